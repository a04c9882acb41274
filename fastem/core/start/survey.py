"""Describe each column of a sample, and set a model's variance floor from that.

The floor must lie far below the narrowest real cluster, however far apart the clusters are. So
a column's *spread* is taken where its distinct values are densest: it is about the standard
deviation for one normal cluster, and stays so beside outliers, distant clusters and ties.
"""

import math
from typing import Any

import numpy as np

from ...compiler.buffers import assign
from ...compiler.jit import helper, inlined, vectorised
from ...compiler.machine import WIDE
from ...compiler.memory import Doubles, Indices, copy, zero
from ...compiler.simd import chunk, filled, line, load, store, where_above
from ...compiler.table import routine
from ...kernels.linalg import add_scaled, dot, scale
from ..estep.tiles import Sorting, Tile
from ..model.buffers import Model, variance
from ..model.noise import enclose
from ..status import OK, OVERFLOW
from ..team import Team, share_each
from .resolution import (
    ADJOINS,
    OWN_WIDTH,
    PILE_SIZE,
    PILES,
    SHARE,
    cell_width,
    grid_step,
    is_on_grid,
    take_pile,
)
from .sample import SORTED_ROWS, Sample, total_weight
from .sampling import close_sample

FLOOR = 1e-9
"""The least variance, in units of a column's squared spread."""

_WINDOW = 16  # distinct values over which density is measured; fewer would be noisier
_CHANCE = 20.0  # how many times closer than usual three values can be by chance
_DEPENDENT_FLOOR = 1e-6  # higher makes the likelihood less noisy, and a dependence less sharp
_RARE_VALUES = 32
_FINE_GRID = 300.0  # steps in a spread, beyond which a grid is as good as none
_SMALLEST_DEVIATION = 1e-120
# With holes, EM runs to a singular matrix unless enough rows have about this many given columns.
# That holds from 8 columns to 40, with up to 40% of the cells missing.
_JOINT_COLUMNS = 5


@helper
def _sort_distinct(values: Doubles, weights: Doubles, n: int, out: Doubles, counts: Doubles) -> int:
    """Write a subsample's distinct values in order, and the rows at each. Returns their number.

    Counting the values below each is quadratic, but on vectors it beats a merge sort tenfold.
    """
    for i in range(n):
        counts[i] = 0.0
    for i in range(0, n, chunk(values)):
        these, ranks = load(values + i, WIDE), filled(values, 0, WIDE)
        for other in range(n):
            ranks = where_above(these, values[other], ranks + 1, ranks)
        store(out + n, ranks)
        for lane in range(min(chunk(values), n - i)):
            place = int(out[n + lane])
            out[place] = values[i + lane]
            counts[place] += weights[i + lane]
    count = 0
    for i in range(n):
        rows = counts[i]
        out[count], counts[count] = out[i], rows
        count += rows > 0
    return count


@inlined
def _has_columns(sample: Sample, i: int, first: int, end: int) -> bool:
    total = 0.0
    for j in range(first, end):
        total += sample.columns[j, i]
    return not math.isnan(total)


@helper
def _pick_rows(sample: Sample, first: int, end: int, picks: Indices) -> int:
    """Pick evenly among the rows that have the columns from `first` to `end`. Returns how many."""
    count = sample.count
    for i in range(sample.count if sample.has_holes else 0):
        count -= not _has_columns(sample, i, first, end)
    n = min(count, SORTED_ROWS)
    for pick in range(n):
        picks[pick] = int(pick * (count / n))
    place = pick = 0  # so far a pick is a place among those rows
    for i in range(sample.count if count < sample.count else 0):
        if pick < n and _has_columns(sample, i, first, end):
            if picks[pick] == place:
                picks[pick], pick = i, pick + 1
            place += 1
    return n


@helper
def _densest(values: Doubles, gaps: int, window: int) -> tuple[float, float]:
    """Where a window of so many gaps is narrowest, and the spread that this density implies."""
    window, narrowest, middle = max(1, min(window, gaps // 2)), math.inf, 0
    for i in range(gaps - window + 1):
        if values[i + window] - values[i] < narrowest * (1 - 1e-6):  # the first of equals
            narrowest, middle = values[i + window] - values[i], i + window // 2
    return values[middle], narrowest * gaps / window / 2 if gaps else 0.0


@helper
def _describe_subsample(sample: Sample, j: int, sorting: Sorting) -> float:
    """Returns the resolution that a pile implies, or 0."""
    unsorted, values, counts = sorting.unsorted, sorting.values, sorting.counts
    n, weights = _pick_rows(sample, j, j + 1, sorting.picks), sorting.weights
    unsorted[0], weights[0] = 0.0, 1.0  # a column without any value is taken for a constant one
    for i in range(n):
        unsorted[i] = sample.columns[j, sorting.picks[i]]
        weights[i] = sample.weights[sorting.picks[i]] if sample.are_counts else 1.0
    gaps = _sort_distinct(unsorted, weights, max(n, 1), values, counts) - 1
    sample.location[j], spread = _densest(values, gaps, _WINDOW)
    # Three close values are a cluster too small for the window, if chance cannot explain them.
    sample.spread[j] = min(spread, _CHANCE * _densest(values, gaps, 2)[1])
    sample.step[j] = step = grid_step(values, counts, gaps + 1)
    sample.cell[j] = 0.0
    if step == 0:  # no value repeats
        zero(sample.piles[j], PILES * PILE_SIZE)
        return 0.0
    for pile in range(PILES):
        widest = math.sqrt(12) * spread  # a cell whose deviation is the spread
        take_pile(values, counts, gaps + 1, step, widest, sample.piles[j] + pile * PILE_SIZE)
    sample.cell[j] = cell_width(values, counts, gaps + 1, step, spread) if gaps else 0.0
    # Where most rows are on a pile, and no grid bounds its gain, EM would trade clusters for it.
    pile = sample.piles[j]
    dominates = pile[SHARE] > 0.5 and pile[ADJOINS] > 0
    if dominates and not (spread < _FINE_GRID * step and is_on_grid(values, gaps + 1, step)):
        return pile[OWN_WIDTH]
    return 0.0


@helper
def _step_among_rare(sample: Sample, j: int, rare: Doubles) -> float:
    """The least gap among the values that differ from the commonest, which a subsample can miss."""
    column, location, n = sample.columns[j], sample.location[j], 0
    step = math.inf
    for i in range(sample.count):
        if abs(column[i] - location) > 0:
            step = min(step, abs(column[i] - location))
            if n < _RARE_VALUES:
                rare[n], n = column[i], n + 1
    for i in range(n):
        for other in range(i):
            step = min(step, abs(rare[i] - rare[other]) or math.inf)
    return step


@helper
def _describe_column(worker: int, j: int, sample: Sample, tiles: Any) -> int:
    sorting = tiles[worker].sorting
    pile_step = _describe_subsample(sample, j, sorting)
    column, weights, location = sample.columns[j], sample.weights, sample.location[j]
    weight = first = second = reach = 0.0
    step = sample.step[j]
    if step > 0:
        step = min(step, _step_among_rare(sample, j, sorting.unsorted))
    for i in range(sample.count):
        if not math.isnan(column[i]):
            weight += weights[i]
            reach = max(reach, abs(column[i] - location))
    sample.observed[j] = weight
    sample.step[j] = step
    sample.cell[j] = max(sample.cell[j], step) if reach > 0 else 1.0
    if reach == 0:  # no scale but its value; and any row that differs is worth sampling
        sample.spread[j] = max(min(abs(location), 1.0), _SMALLEST_DEVIATION) if location else 1.0
        sample.deviation[j] = max(1e-10 * abs(location), 1e-60)
        return OK
    per_weight = 1 / weight
    for i in range(sample.count):
        offset = 0.0 if math.isnan(column[i]) else column[i] - location
        first += weights[i] * per_weight * offset
        second += weights[i] * per_weight * offset**2
    sample.spread[j] = max(sample.spread[j] or reach / 2, 1e-100 * reach)
    sample.deviation[j] = math.sqrt(max(second - first * first, FLOOR * sample.spread[j] ** 2))
    # A pile's floor stays below the column's variance, so that it never widens a single Gaussian.
    sample.step[j] = max(step, min(pile_step, math.sqrt(12 / 2) * sample.deviation[j]))
    return OK if reach > _SMALLEST_DEVIATION else OVERFLOW


@helper
def _raise_dependent_floors(sample: Sample, tile: Tile) -> None:
    """Find by Gram-Schmidt the columns that earlier ones determine.

    Every component will sit on their floor, where rounding errors grow as the floor falls, until
    they hide the last gains.
    """
    picks = tile.sorting.picks
    n = _pick_rows(sample, 0, sample.D, picks)
    for j in range(sample.D if n // 2 > sample.D else 0):
        column, mean = line(tile.x, j), 0.0
        for i in range(n):
            column[i] = (sample.columns[j, picks[i]] - sample.location[j]) / sample.spread[j]
            mean += column[i] / n
        for i in range(n):
            column[i] -= mean
        before = dot(column, column, n)
        for earlier in range(j):
            basis = line(tile.x, earlier)
            add_scaled(-dot(column, basis, n), basis, n, column)
        left = dot(column, column, n)
        scale(1 / math.sqrt(left) if left > n * FLOOR else 0.0, column, n, column)
        if left <= n * FLOOR < before:
            sample.floor[j] *= _DEPENDENT_FLOOR / FLOOR


@vectorised
def _are_whole(values: Doubles, n: int) -> bool:
    fractions = 0
    for i in range(n):
        fractions += values[i] != np.floor(values[i])
    return fractions == 0


@helper
def _find_coverage(sample: Sample) -> None:
    """The share of the rows that have the scarcest column and, for matrices, a few others too."""
    weight, least, mean = total_weight(sample), 1.0, 0.0
    for j in range(sample.D if sample.has_holes else 0):
        share = sample.observed[j] / weight
        least, mean = min(least, share), mean + share / sample.D
    others = (
        min(sample.D - 1, _JOINT_COLUMNS - 1) if sample.has_holes and sample.for_matrices else 0
    )
    sample.coverage = least * mean**others


@routine
def survey(sample: Sample, team: Team, tile: Tile) -> int:
    """Close a sample that has been offered every row, and describe its columns.

    `tile` is the first of a list, which has one for each of the team.
    """
    close_sample(sample)
    sample.are_counts = sample.threshold == 0 and _are_whole(sample.weights, sample.count)
    sample.has_holes = False
    for j in range(sample.D if sample.missing else 0):
        sample.has_holes |= math.isnan(dot(sample.columns[j], sample.columns[j], sample.count))
    work = sample.D * (min(sample.count, SORTED_ROWS) ** 2 + 100.0 * sample.count)
    status = share_each(team, sample.D, work, _describe_column, (sample, tile))
    if status != OK:
        return status
    for j in range(sample.D):
        sample.floor[j] = FLOOR * sample.spread[j] ** 2
    if sample.for_matrices and sample.D > 1:
        _raise_dependent_floors(sample, tile)
    _find_coverage(sample)
    return OK


@helper
def set_floor(sample: Sample, at_resolution: bool, has_start: bool, model: Model) -> None:
    """And the noise's box. `at_resolution`, a variance is at least that of its rounding."""
    D, floor, shared, n_varying = model.D, model.resolution, 0.0, 0
    model.coverage = sample.coverage
    for j in range(D):
        is_constant = sample.step[j] == math.inf
        floor[j] = (1.0 if is_constant else sample.step[j] ** 2) / 12 * at_resolution
        if not is_constant:
            shared, n_varying = shared + floor[j], n_varying + 1
    for j in range(D):
        if model.isotropic and n_varying:  # a constant column has no units to share
            floor[j] = shared / n_varying
        narrowest = math.inf  # a resumed fit's sample may imply a higher floor than the first had
        for c in range(model.parameters.count if has_start else 0):
            narrowest = min(narrowest, variance(model, model.parameters.covariances[c], j))
        if sample.threshold > 0:
            floor[j] = min(floor[j], narrowest)
        model.floor[j] = min(sample.floor[j], narrowest)
        if sample.has_holes and model.missing:
            model.column_variances[j] = max(sample.deviation[j] ** 2, sample.floor[j], floor[j])
    if model.noise:
        enclose(sample.reach, model)


@helper
def adapt_to_sample(sample: Sample, target: Model, model: Model) -> None:
    """Ready a model for trials on behalf of `target`. They always have the floor and the prior."""
    model.has_noise_box, model.noise_density = target.has_noise_box, target.noise_density
    copy(target.parameters.noise_box[0], 2 * model.D * model.noise, model.parameters.noise_box[0])
    set_floor(sample, True, False, model)
    copy(target.reg_covar, model.D, model.reg_covar)
    copy(target.classes, model.K * model.labelled, model.classes)
    model.has_ridge, model.has_prior = target.has_ridge, True
    assign(target.prior, model.prior)
    model.prior.posterior_rows = 0.0  # trials are of points
    is_whole = sample.threshold == 0
    model.row_weight = sample.row_weight if is_whole else total_weight(sample) / sample.count
