"""Merge two components of a variational model, and foresee what that gains."""

import math

from ...compiler.jit import helper
from ...compiler.memory import zero
from ...kernels.linalg import factorise
from ...kernels.special import wishart_sums
from .buffers import Model, Scratch, owner, variance
from .statistics import Statistics, moment_index, recentring

NONE = -1
"""In place of a component."""


@helper
def _posterior_scale(a: int, b: int, i: int, j: int, model: Model) -> float:
    """An entry of the Wishart scale that a component has, or two would have together."""
    prior, parameters, D = model.prior, model.parameters, model.D
    stated = prior.scale[i if model.matrices else 0, j] / prior.row_dof
    if a == NONE and not prior.is_pooled:
        return stated
    prior_rows = prior.dof / prior.row_dof
    scale, rows, pull_i, pull_j = 0.0, prior.mean_rows, 0.0, 0.0
    for k in (a, b):
        covariance = parameters.covariances[owner(model, max(k, 0))]
        own = covariance[i * D + j] if j < i else variance(model, covariance, i)
        if prior.is_pooled:  # as if each component had its own, and the prior agreed with it
            stated = prior_rows * own
        if k != NONE:
            count = prior.posterior_rows * parameters.weights[k]
            scale, rows = scale + (prior_rows + count) * own - stated, rows + count
    if b != NONE:  # about a's mean: b's rows, less the prior's, which both have counted
        own_rows = prior.mean_rows + prior.posterior_rows * parameters.weights[b]
        origin = parameters.means[a]
        for weight, mean in ((own_rows, parameters.means[b]), (-prior.mean_rows, prior.mean)):
            gap_i, gap_j = mean[i] - origin[i], mean[j] - origin[j]
            scale += weight * gap_i * gap_j
            pull_i, pull_j = pull_i + weight * gap_i, pull_j + weight * gap_j
    return stated + scale - pull_i * pull_j / rows


@helper
def log_evidence(a: int, b: int, model: Model, scratch: Scratch) -> float:
    """Of the rows of no component, of one, or of two together, up to a constant for each row."""
    prior, D, count = model.prior, model.D, 0.0
    for k in (a, b):
        count += 0.0 if k == NONE else prior.posterior_rows * model.parameters.weights[k]
    diagonal, mean, size = scratch.pooled, 0.0, 0.0
    for i in range(D):
        diagonal[i] = _posterior_scale(a, b, i, i, model)
        mean += diagonal[i] / D
        for j in range(i + 1 if model.matrices else 0):
            scratch.square[i, j] = _posterior_scale(a, b, i, j, model)
    if model.matrices and not factorise(scratch.square, D, scratch.scales, scratch.lower):
        return math.nan
    for j in range(D):
        spread = mean if model.isotropic else diagonal[j]
        size += math.log(scratch.scales[j] ** -2.0 if model.matrices else spread)
    dof = prior.dof + prior.row_dof * count
    evidence = (D / prior.side * wishart_sums(dof, prior.side)[0] - dof / 2 * size) / prior.row_dof
    evidence -= D / 2 * math.log(prior.mean_rows + count)
    return evidence + math.lgamma(prior.concentration + count)


@helper
def pour(source: int, target: int, stats: Statistics) -> None:
    """Give all the rows of one component to another."""
    mass, first, D = stats.mass[source], stats.first[source], stats.D
    old, new = stats.centres[source], stats.centres[target]
    second = stats.second[owner(stats, target)]
    for i in range(D):
        for j in range(0 if stats.matrices else i, i + 1):
            at = moment_index(stats, i, j)
            second[at] += recentring(mass, first[i], first[j], new[i] - old[i], new[j] - old[j])
            if not stats.shared:
                second[at] += stats.second[source, at]
                stats.second[source, at] = 0.0
        stats.first[target, i] += first[i] - mass * (new[i] - old[i])
    zero(first, D)
    stats.mass[target], stats.mass[source] = stats.mass[target] + mass, 0.0
