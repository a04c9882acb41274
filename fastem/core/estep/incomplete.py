"""The E-step for a tile in which cells may be missing: exact EM for values missing at random.

Under covariance matrices, the holes are filled with one component's conditional means at a time,
and the kernels for complete rows do the rest. Under the other types, the holes are masked.
"""

from ...compiler.blocks import LANES
from ...compiler.jit import helper, inlined
from ...compiler.machine import STRIP
from ...compiler.memory import Doubles, zero
from ...compiler.simd import line
from ...compiler.table import alternatives, routine
from ...kernels.conditional import fill_patterns, sum_covariances
from ...kernels.distances import MARGINAL, OBSERVED, axis_distances
from ...kernels.grids import triangle
from ...kernels.holes import (
    LEAST_ROWS,
    add_costs,
    copy_rows,
    count_holes,
    fill_holes,
    group_by_pattern,
    list_holes,
    observed_moments,
    sum_masses,
)
from ...kernels.pack import pad
from ...kernels.sparse import lane_count
from ..model.buffers import Model, owner, variance
from ..model.statistics import Statistics, moment_index
from ..status import OK
from .complete import add_complete_rows, tally, weigh
from .labelled import hold_labels
from .moments import add_mass, add_matrix, negligible_share, select
from .tiles import (
    NEEDS_DOUBLE,
    Tile,
    check_range,
    form_of,
    may_list_rows,
    measure,
    measure_noise,
    measure_some,
)


@inlined
def hole_count(tile: Tile) -> int:
    return tile.holes.starts[tile.n]


@inlined
def is_empty_row(tile: Tile, row: int) -> bool:
    return tile.holes.starts[row + 1] - tile.holes.starts[row] == tile.D


@helper
def list_cells(tile: Tile) -> None:
    """The tile gives up its last rows, if the lists have no room for them."""
    while hole_count(tile) > tile.holes.capacity:
        tile.n = (tile.n - 1) // LEAST_ROWS * LEAST_ROWS
    list_holes(tile.single, tile.x, tile.n, tile.D, tile.holes)


@routine
def find_fills(is_drawn: bool, model: Model, tile: Tile) -> int:
    precisions = model.lane_precisions
    for group in range(-(-model.K // LANES)):
        matrix = precisions.matrices[owner(model, group)]
        fill_patterns(model.D, group, matrix, is_drawn, precisions, tile.holes)
    return OK


@helper
def _fill(k: int, tile: Tile) -> None:
    fill_holes(tile.single, tile.n, k, tile.holes, tile.x)
    pad(tile.single, tile.x, tile.n, tile.D)


def _measure_axes(has_costs: bool, model: Model, tile: Tile) -> int:
    form, mode = form_of(model, tile), MARGINAL if has_costs else OBSERVED
    means, scales = form.means[0], form.scales[0]
    axis_distances(
        tile.single, tile.x, tile.n, model.K, model.D, means, scales, mode, tile.r, tile.ahead
    )
    return OK


def _measure_matrices(has_costs: bool, model: Model, tile: Tile) -> int:
    list_cells(tile)
    copy_rows(tile.single, tile.x, tile.n, model.D, tile.holes)
    group_by_pattern(tile.n, model.D, tile.holes)
    find_fills(False, model, tile)
    for k in range(model.K):
        _fill(k, tile)
        measure_some(tile.single, tile.x, tile.n, k, 1, model, tile, line(tile.r, k))
        if has_costs:
            add_costs(tile.single, k, tile.holes, line(tile.r, k))
        pad(tile.single, line(tile.r, k), tile.n, 1)
    _fill(-1, tile)
    return OK


measure_observed = alternatives("measure_observed", _measure_axes, _measure_matrices)


@helper
def _add_observed(
    x: Doubles, r: Doubles, n: int, k: int, start: int, end: int, tile: Tile, stats: Statistics
) -> None:
    x, centre, absent = line(x, start), stats.centres[k] + start, tile.holes.absent[k] + start
    first, second = stats.first[k] + start, stats.second[k] + start
    observed_moments(tile.single, x, r, n, end - start, centre, tile.unit, first, second, absent)


def _add_axes(negligible: float, model: Model, tile: Tile, stats: Statistics) -> int:
    K, D, absent, dense, n_dense = model.K, model.D, tile.holes.absent, tile.selection.dense, 0
    # To copy a row takes about as long as the moments of a register of rows.
    most = tile.n // (1 + lane_count(tile.single)) if may_list_rows(K, D) else 0
    zero(absent[0], K * D)
    for k in range(K):
        x, r, n = select(
            tile.single, tile.x, line(tile.r, k), tile.n, most, negligible, stats.mass + k, tile
        )
        if n == tile.n:
            dense[n_dense], n_dense = k, n_dense + 1
        elif n > 0:
            _add_observed(x, r, n, k, 0, D, tile, stats)
    for j in range(0, D, STRIP):  # these columns stay in the cache while all components pass
        for i in range(n_dense):
            _add_observed(
                tile.x, line(tile.r, dense[i]), tile.n, dense[i], j, min(j + STRIP, D), tile, stats
            )
    for k in range(K):
        mean, covariance = model.parameters.means[k], model.parameters.covariances[k]
        centre, first, second = stats.centres[k], stats.first[k], stats.second[k]
        for j in range(D):
            offset = mean[j] - centre[j]
            first[j] += absent[k, j] * offset
            second[j] += absent[k, j] * (offset * offset + variance(model, covariance, j))
    return OK


def _add_matrices(negligible: float, model: Model, tile: Tile, stats: Statistics) -> int:
    K, D, unit, holes, precisions = model.K, model.D, tile.unit, tile.holes, model.lane_precisions
    for group in range(-(-K // LANES)):
        first = group * LANES
        sum_masses(tile.single, line(tile.r, first), min(LANES, K - first), holes)
        sum_covariances(
            D, precisions.matrices[owner(model, group)], precisions.variances[group], holes
        )
        for k in range(first, min(first + LANES, K)):
            _fill(k, tile)
            add_matrix(tile.single, tile.x, line(tile.r, k), tile.n, k, negligible, tile, stats)
            second, sums = stats.second[owner(stats, k)], holes.covariances + k % LANES
            for i in range(D):
                for j in range(i + 1):
                    second[moment_index(stats, i, j)] += sums[(triangle(i) + j) * LANES] * unit
    return OK


add_expected_moments = alternatives("add_expected_moments", _add_axes, _add_matrices)


@helper
def _measure_holes(has_costs: bool, model: Model, tile: Tile) -> int:
    if tile.single and model.n_in_double:
        return NEEDS_DOUBLE
    measure_noise(model, tile)
    return measure_observed(model.matrices, has_costs, model, tile)


@routine
def measure_incomplete(has_costs: bool, model: Model, tile: Tile) -> int:
    """As `measure`, over the observed cells. With their costs, the distances give densities."""
    count_holes(tile.single, tile.x, tile.n, model.D, False, tile.weights, tile.nearest, tile.holes)
    return _measure_holes(has_costs, model, tile) if hole_count(tile) else measure(model, tile)


@routine
def add_incomplete_rows(tile: Tile, n_rows: int, model: Model, stats: Statistics) -> int:
    """As `add_complete_rows`. A row with no observed cell adds nothing."""
    count_holes(tile.single, tile.x, tile.n, model.D, True, tile.weights, tile.nearest, tile.holes)
    if not hole_count(tile):
        return add_complete_rows(tile, n_rows, model, stats)
    status = _measure_holes(True, model, tile)
    if status == OK and tile.has_labels:
        for row in range(tile.n):
            tile.labels[row] *= not is_empty_row(tile, row)
        status = hold_labels(model, tile)
    if status != OK:
        return status
    weigh(model, stats, tile)
    status = check_range(tile)
    if status != OK:
        return status
    tally(tile, model, stats)
    stats.n_missing += hole_count(tile)
    if stats.likelihood_only:
        return OK
    if model.noise:
        add_mass(model.K, tile, stats)
    negligible = negligible_share(tile.single, n_rows, model, tile)
    return add_expected_moments(model.matrices, negligible, model, tile, stats)
