"""Describe each column of a sample, and set a model's variance floor from that.

The floor must lie far below the narrowest real cluster, however far apart the clusters are. So
a column's *spread* is taken where its distinct values are densest: it is about the standard
deviation for one normal cluster, and stays so beside outliers, distant clusters and ties.
"""

import math

import numpy as np

from ..kernels.jit import entry, helper
from ..kernels.machine import WIDE
from ..kernels.memory import Doubles
from ..kernels.simd import chunk, filled, load, store, where_above
from .buffers import Model
from .sampling import SORTED_ROWS, Sample, close_sample
from .status import NO_WEIGHT, OK, OVERFLOW

FLOOR = 1e-9
"""The least variance, in units of a column's squared spread."""

COLLAPSE_GAIN = -math.log(FLOOR) / 2
"""The log density that a row gains from each direction held at the floor, not at the spread."""

_WINDOW = 16  # distinct values over which their density is measured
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
def _find_densest(sample: Sample, j: int) -> None:
    n, values = min(sample.count, SORTED_ROWS), sample.sorting[1]
    for i in range(n):
        sample.sorting[0, i] = sample.columns[j, int(i * (sample.count / n))]
    gaps = _sort_distinct(sample.sorting[0], n, values) - 1
    window, narrowest, middle = max(1, min(_WINDOW, gaps // 2)), math.inf, 0
    for i in range(gaps - window + 1):
        if values[i + window] - values[i] < narrowest * (1 - 1e-6):  # the first of equals
            narrowest, middle = values[i + window] - values[i], i + window // 2
    sample.location[j] = values[middle]
    sample.spread[j] = narrowest * gaps / window / 2 if gaps else 0.0


@helper
def _describe_column(sample: Sample, j: int) -> bool:
    _find_densest(sample, j)
    column, weights, location = sample.columns[j], sample.weights, sample.location[j]
    weight = first = second = reach = 0.0
    for i in range(sample.count):
        weight += weights[i]
        reach = max(reach, abs(column[i] - location))
    if reach == 0:  # a constant column has no scale but its value
        sample.spread[j] = sample.deviation[j] = (
            max(abs(location), _SMALLEST_DEVIATION) if location else 1.0
        )
        return True
    per_weight = 1 / weight
    for i in range(sample.count):
        first += weights[i] * per_weight * (column[i] - location)
        second += weights[i] * per_weight * (column[i] - location) ** 2
    sample.spread[j] = max(sample.spread[j] or reach / 2, 1e-100 * reach)
    sample.deviation[j] = math.sqrt(max(second - first * first, FLOOR * sample.spread[j] ** 2))
    return reach > _SMALLEST_DEVIATION


@helper
def survey_sample(sample: Sample, model: Model) -> int:
    """Close a sample that has been offered every row, and set the model's floor."""
    close_sample(sample)
    if sample.count == 0:
        return NO_WEIGHT
    for j in range(sample.D):
        if not _describe_column(sample, j):
            return OVERFLOW
        model.floor[j] = FLOOR * sample.spread[j] ** 2
    for k in range(max(sample.K, 8)):
        sample.ones[k] = 1.0
    return OK


@entry
def survey(sample: np.ndarray, model: np.ndarray) -> int:
    return survey_sample(Sample(sample), Model(model))
