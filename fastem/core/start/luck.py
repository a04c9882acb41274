"""What a search can gain by luck, where components have few rows for their matrices.

It can then find a wrong partition whose covariances happen to be thin, and which is as likely as
the right one. One covariance for all the components cannot be so flattered. So the optima of a
model are compared partly as if they were tied. With fewer rows still, the matrices fit any
partition, and only the variances can tell a good one.
"""

import math

from ...compiler.jit import helper, inlined
from ...compiler.memory import zero
from ...kernels.linalg import add_scaled, factorise
from ..model.buffers import Model, Scratch, owner, variance

# The share that is judged as if tied rises from 0 at _AMPLE rows a column in the mean component. A
# steeper rise or a higher cap would miss clusters that differ only in shape.
_AMPLE, _SLOPE, _MOST_TIED = 7.0, 4.0, 0.6
_SCANT = 2.0  # rows a column, below which the matrices say nothing of the partition
_OUTLIERS_GAIN = 6.0  # for each column; much more would merge small clusters that are clear
# The share of a matrix's overfit that it loses on new rows, which says nothing against a partition.
_LOST_ON_NEW_ROWS = 0.85
_NO_ACCIDENT = 1 / 25  # a column's variance over the pooled one
# Rows with holes overfit as fewer whole rows would, by about this power of the coverage.
_COVERAGE_POWER = 0.55


@inlined
def as_whole_rows(model: Model, mass: float) -> float:
    return mass / model.row_weight * model.coverage**_COVERAGE_POWER


@inlined
def _rows_a_column(model: Model, weight: float) -> float:
    return as_whole_rows(model, weight) / model.parameters.count / (model.D + 1)


@inlined
def has_scant_rows(model: Model, weight: float) -> bool:
    return model.matrices and _rows_a_column(model, weight) < _SCANT


@inlined
def _tied_share(model: Model, weight: float) -> float:
    if model.shared or not model.matrices or model.K == 1:
        return 0.0
    return min(max(_SLOPE * (1 / _rows_a_column(model, weight) - 1 / _AMPLE), 0.0), _MOST_TIED)


@helper
def _gain_over_tied(model: Model, scratch: Scratch) -> float:
    """A row's, from the components' own matrices. It is Box's M statistic over twice the rows."""
    weights, covariances = model.parameters.weights, model.parameters.covariances
    D, pooled, weight, gain = model.D, scratch.square, 0.0, 0.0
    zero(pooled[0], D * D)
    for k in range(model.K):
        weight += weights[k]
    for k in range(model.K):
        add_scaled(weights[k] / weight, covariances[k], D * D, pooled[0])
    for k in range(model.K):
        for j in range(D):
            narrowness = min(covariances[k, j * D + j] / pooled[j, j] / _NO_ACCIDENT, 1.0)
            gain += weights[k] * math.log(model.double_form.scales[k, j] * math.sqrt(narrowness))
    if not factorise(pooled, D, scratch.scales, scratch.lower):
        return 0.0
    for j in range(D):
        gain -= weight * math.log(scratch.scales[j])
    return gain


@helper
def _gain_of_collapses(model: Model) -> float:
    """A tied model gains by setting a few outlying rows apart, and does not collapse on them."""
    count = 0
    for k in range(model.K):
        count += model.collapsed[k] > 0
    return count * _OUTLIERS_GAIN * (model.D + 1) * model.row_weight


@helper
def pooled_variance(model: Model, j: int) -> float:
    parameters, pooled = model.parameters, 0.0
    for k in range(model.K):
        covariance = parameters.covariances[owner(model, k)]
        pooled += parameters.weights[k] * variance(model, covariance, j)
    return pooled


@helper
def _pooled_log_density(model: Model) -> float:
    """A row's, if the components were apart and had only their pooled variances."""
    weights, box, density = model.parameters.weights, model.parameters.noise_box, 0.0
    clustered = max(1 - weights[model.K], 1e-9) if model.noise else 1.0
    for k in range(model.n_weights):
        density += weights[k] * math.log(weights[k] + 1e-300)
    for j in range(model.D):
        pooled = pooled_variance(model, j) / clustered + 1e-300
        density -= clustered * math.log(2 * math.pi * math.e * pooled) / 2
        if model.noise:
            density -= weights[model.K] * math.log(box[1, j] - box[0, j])
    return density


@helper
def luck(
    rank: float, overfit: float, sound_overfit: float, weight: float, model: Model, scratch: Scratch
) -> float:
    """What to take off a rank. It was charged `overfit`, in part for matrices that are sound."""
    if has_scant_rows(model, weight):
        return rank - weight * _pooled_log_density(model)
    share, gain = _tied_share(model, weight), 0.0
    if share > 0:
        gain = weight * _gain_over_tied(model, scratch) + _gain_of_collapses(model)
    return share * (gain - overfit) - (1 - share) * _LOST_ON_NEW_ROWS * sound_overfit
