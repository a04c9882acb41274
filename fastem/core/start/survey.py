"""Describe each column of a sample, and set a model's variance floor from that.

The floor must lie far below the narrowest real cluster, however far apart the clusters are. So
a column's *spread* is taken where its distinct values are densest: it is about the standard
deviation for one normal cluster, and stays so beside outliers, distant clusters and ties.
"""

import math

import numpy as np

from ...compiler.jit import entry, helper
from ...compiler.machine import WIDE
from ...compiler.memory import Doubles
from ...compiler.simd import chunk, filled, line, load, store, where_above
from ...kernels.linalg import add_scaled, dot, scale
from ..buffers import Model, Workspace, has_matrices
from ..model.preparation import variance
from ..status import NO_WEIGHT, OK, OVERFLOW
from .sampling import SORTED_ROWS, Sample, close_sample

FLOOR = 1e-9
"""The least variance, in units of a column's squared spread."""

COLLAPSE_GAIN = -math.log(FLOOR) / 2
"""The log density that a row gains from each direction held at the floor, not at the spread."""

_WINDOW = 16  # distinct values over which their density is measured
_CHANCE = 20.0
_DEPENDENT_FLOOR = 1e-6
_SMALLEST_DEVIATION = 1e-120


@helper
def _sort_distinct(values: Doubles, n: int, out: Doubles) -> int:
    """Write the distinct values in order, and return how many there are.

    Counting the values below each is quadratic, but on vectors it beats a merge sort tenfold.
    """
    for i in range(n):
        out[i] = math.nan
    for i in range(0, n, chunk(values)):
        these, ranks = load(values + i, WIDE), filled(values, 0, WIDE)
        for other in range(n):
            ranks = where_above(these, values[other], ranks + 1, ranks)
        store(out + n, ranks)
        for lane in range(min(chunk(values), n - i)):
            out[int(out[n + lane])] = values[i + lane]
    count = 0
    for i in range(n):
        out[count] = out[i]
        count += not math.isnan(out[i])
    return count


@helper
def _subsample(sample: Sample, j: int, out: Doubles) -> int:
    n = min(sample.count, SORTED_ROWS)
    for i in range(n):
        out[i] = sample.columns[j, int(i * (sample.count / n))]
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
def _find_spread(sample: Sample, j: int) -> None:
    unsorted, values = sample.sorting[0], sample.sorting[1]
    gaps = _sort_distinct(unsorted, _subsample(sample, j, unsorted), values) - 1
    sample.location[j], spread = _densest(values, gaps, _WINDOW)
    # Three close values are a cluster too small for the window, if chance cannot explain them.
    sample.spread[j] = min(spread, _CHANCE * _densest(values, gaps, 2)[1])


@helper
def _describe_column(sample: Sample, j: int) -> bool:
    _find_spread(sample, j)
    column, weights, location = sample.columns[j], sample.weights, sample.location[j]
    weight = first = second = reach = 0.0
    for i in range(sample.count):
        weight += weights[i]
        reach = max(reach, abs(column[i] - location))
    if reach == 0:  # no scale but its value; and any row that differs is worth sampling
        sample.spread[j] = max(min(abs(location), 1.0), _SMALLEST_DEVIATION) if location else 1.0
        sample.deviation[j] = max(1e-10 * abs(location), 1e-60)
        return True
    per_weight = 1 / weight
    for i in range(sample.count):
        first += weights[i] * per_weight * (column[i] - location)
        second += weights[i] * per_weight * (column[i] - location) ** 2
    sample.spread[j] = max(sample.spread[j] or reach / 2, 1e-100 * reach)
    sample.deviation[j] = math.sqrt(max(second - first * first, FLOOR * sample.spread[j] ** 2))
    return reach > _SMALLEST_DEVIATION


@helper
def _raise_dependent_floors(sample: Sample, workspace: Workspace, model: Model) -> None:
    """Find by Gram-Schmidt the columns that earlier ones determine.

    Every component will sit on their floor, where rounding errors grow as the floor falls, until
    they hide the last gains.
    """
    for j in range(sample.D):
        column = line(workspace.x, j)
        n, mean = _subsample(sample, j, column), 0.0
        for i in range(n):
            column[i] = (column[i] - sample.location[j]) / sample.spread[j]
            mean += column[i] / n
        for i in range(n):
            column[i] -= mean
        before = dot(column, column, n)
        for earlier in range(j):
            basis = line(workspace.x, earlier)
            add_scaled(-dot(column, basis, n), basis, n, column)
        left = dot(column, column, n)
        scale(1 / math.sqrt(left) if left > n * FLOOR else 0.0, column, n, column)
        if left <= n * FLOOR < before:
            model.floor[j] *= _DEPENDENT_FLOOR / FLOOR


@helper
def survey_sample(sample: Sample, workspace: Workspace, model: Model) -> int:
    """Close a sample that has been offered every row, and set the model's floor."""
    close_sample(sample)
    if sample.count == 0:
        return NO_WEIGHT
    for j in range(sample.D):
        if not _describe_column(sample, j):
            return OVERFLOW
        model.floor[j] = FLOOR * sample.spread[j] ** 2
    if has_matrices(model) and 1 < sample.D < min(sample.count, SORTED_ROWS) // 2:
        _raise_dependent_floors(sample, workspace, model)
    for k in range(max(sample.K, 8)):
        sample.ones[k] = 1.0
    return OK


@helper
def admit_start(model: Model) -> None:
    """Lower the floor to a given start's variances: a resumed fit's sample may imply another."""
    for c in range(model.parameters.count):
        for j in range(model.D):
            model.floor[j] = min(
                model.floor[j], variance(model, model.parameters.covariances[c], j)
            )


@entry
def survey(sample: np.ndarray, workspace: np.ndarray, has_start: bool, model: np.ndarray) -> int:
    status = survey_sample(Sample(sample), Workspace(workspace), Model(model))
    if has_start:
        admit_start(Model(model))
    return status
