"""Reset and add sufficient statistics."""

import numpy as np

from ...compiler.jit import entry, helper, inlined
from ...compiler.memory import copy, zero
from ...kernels.linalg import add_scaled
from ...kernels.moments import blocked_index
from ..buffers import TIED, Model, Statistics, check_pair, has_matrices, owner
from ..status import NOT_PREPARED, OK
from .preparation import variance


@helper
def zero_sums(stats: Statistics) -> None:
    stats.rows = 0
    stats.weight = 0.0
    stats.log_likelihood = 0.0
    stats.used_single = False
    zero(stats.mass, stats.size)


@helper
def clear_for(model: Model, stats: Statistics) -> None:
    """Empty the statistics and centre them where the model's next pass is most accurate."""
    stats.allow_single, stats.pooled = model.single, model.pooled
    stats.likelihood_only = stats.classified = False
    for k in range(model.K):
        source = model.double_form.origin if model.pooled else model.parameters.means[k]
        centre = stats.centres[k]
        for j in range(model.D):
            centre[j] = np.float32(source[j]) if model.single else source[j]
    zero_sums(stats)


@helper
def clear_like(source: Statistics, target: Statistics) -> None:
    target.allow_single, target.pooled = source.allow_single, source.pooled
    target.likelihood_only, target.classified = source.likelihood_only, source.classified
    copy(source.centres[0], source.K * source.D, target.centres[0])
    zero_sums(target)


@inlined
def moment_index(stats: Statistics, i: int, j: int) -> int:
    """Where the second moment of columns i >= j is; without matrices, i must equal j."""
    return blocked_index(i, j) if has_matrices(stats) else i


@inlined
def recentring(mass: float, first_i: float, first_j: float, move_i: float, move_j: float) -> float:
    """What a second moment gains when its centre moves."""
    return move_i * (mass * move_j - first_j) - move_j * first_i


@helper
def add_statistics(source: Statistics, target: Statistics) -> None:
    target.rows += source.rows
    target.weight += source.weight
    target.log_likelihood += source.log_likelihood
    target.used_single |= source.used_single
    add_scaled(1.0, source.mass, source.size, target.mass)


@helper
def merge_statistics(source: Statistics, target: Statistics) -> None:
    """As `add_statistics`, where the centres may differ."""
    add_statistics(source, target)
    for k in range(source.K):
        old = source.centres[k]
        new = target.centres[k]
        mass = source.mass[k]
        first = source.first[k]
        second = target.second[owner(target, k)]
        for i in range(source.D):
            move = new[i] - old[i]
            target.first[k, i] -= mass * move
            for j in range(0 if has_matrices(source) else i, i + 1):
                gain = recentring(mass, first[i], first[j], move, new[j] - old[j])
                second[moment_index(source, i, j)] += gain


@entry
def recall(model: np.ndarray, weight: float, statistics: np.ndarray) -> None:
    """Write the statistics, of rows of this total weight, whose M-step would give the model."""
    view, stats = Model(model), Statistics(statistics)
    parameters, D = view.parameters, view.D
    copy(parameters.means[0], view.K * D, stats.centres[0])
    zero_sums(stats)
    stats.weight = weight
    for k in range(view.K):
        stats.mass[k] = weight * parameters.weights[k]
    for c in range(parameters.count):
        covariance, mass = parameters.covariances[c], weight if view.kind == TIED else stats.mass[c]
        for i in range(D):
            for j in range(i if has_matrices(view) else 0):
                stats.second[c, moment_index(stats, i, j)] = mass * covariance[i * D + j]
            spread = max(variance(view, covariance, i) - view.reg_covar, 0.0)
            stats.second[c, moment_index(stats, i, i)] = mass * spread


@entry
def clear(model: np.ndarray, statistics: np.ndarray) -> int:
    """Empty the statistics, ready for a pass under this model."""
    view, stats = Model(model), Statistics(statistics)
    status = check_pair(view, stats) or (OK if view.prepared else NOT_PREPARED)
    if status == OK:
        clear_for(view, stats)
    return status


@entry
def merge(part: np.ndarray, whole: np.ndarray) -> int:
    """Add the statistics `part` to `whole`."""
    source, target = Statistics(part), Statistics(whole)
    status = check_pair(source, target)
    if status == OK:
        merge_statistics(source, target)
    return status


@entry
def log_likelihood(statistics: np.ndarray) -> float:
    """The total over the rows accumulated, or NaN if this is no statistics buffer."""
    stats = Statistics(statistics)
    return stats.log_likelihood if check_pair(stats, stats) == OK else np.nan
