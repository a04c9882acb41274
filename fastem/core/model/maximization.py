"""The M-step: from sufficient statistics to parameters."""

import math
from typing import Any

import numpy as np

from ...compiler.jit import entry, helper, inlined, vectorised
from ...compiler.memory import Doubles, matrix, zero
from ...kernels.linalg import mirror_lower
from ..buffers import (
    FIXED_COVARIANCES,
    FIXED_MEANS,
    FIXED_WEIGHTS,
    SPHERICAL,
    TIED,
    Model,
    Parameters,
    Statistics,
    Workspace,
    check_pair,
    check_workspace,
    has_matrices,
)
from ..estep.complete import LEAST_MASS, LEAST_SINGLE_MASS, accumulate_rows, check_pass
from ..rows import reading
from ..status import NO_WEIGHT, NOT_PREPARED, OK, OVERFLOW, RECENTRED
from .floor import hold_at_floor, least_variance
from .preparation import prepare_model
from .statistics import clear_for, moment_index, recentring, zero_sums

# A variance is a difference: the moment about the old centre less the squared move of the mean.
# These bound how many times larger than the result that may be.
_SINGLE_CANCELLATION, _DOUBLE_CANCELLATION = 256.0, 1e6

_EMPTY_ROWS = 1e-6


@inlined
def is_empty(stats: Statistics, k: int) -> bool:
    """Whether a component holds next to nothing of even one average row."""
    return stats.mass[k] < _EMPTY_ROWS * stats.weight / stats.rows


@inlined
def _is_measured(stats: Statistics, k: int) -> bool:
    return stats.mass[k] > LEAST_MASS * stats.weight


@helper
def _new_mean(stats: Statistics, model: Model, k: int, j: int) -> float:
    if model.fixed & FIXED_MEANS or not _is_measured(stats, k):
        return model.parameters.means[k, j]
    return stats.centres[k, j] + stats.first[k, j] / stats.mass[k]


@inlined
def _sharers(model: Model, c: int) -> range:
    """The components that have covariance `c`."""
    return range(c, model.K if model.kind == TIED else c + 1)


@helper
def _are_accurate(stats: Statistics, model: Model) -> bool:
    limit = _SINGLE_CANCELLATION if stats.used_single else _DOUBLE_CANCELLATION
    for k in range(model.K):
        is_faint = (
            model.parameters.weights[k] > 0 and stats.mass[k] < LEAST_SINGLE_MASS * stats.weight
        )
        if stats.used_single and is_faint:
            return False
    for c in range(model.parameters.count):
        for j in range(model.D):
            before = after = stats.second[c, moment_index(stats, j, j)]
            least = 0.0
            for k in _sharers(model, c):
                mean, first = _new_mean(stats, model, k, j), stats.first[k, j]
                move = mean - stats.centres[k, j]
                after += recentring(stats.mass[k], first, first, move, move)
                least += stats.mass[k] * least_variance(model, j, mean)
            if before > limit * max(after, least) and _is_measured(stats, c) | (model.kind == TIED):
                return False
    return True


@helper
def review(stats: Statistics, model: Model) -> int:
    """Whether the statistics can give an M-step. If not quite, reset them about the new means."""
    if not stats.weight > 0:
        return NO_WEIGHT
    finite = 0 * stats.weight + 0 * stats.log_likelihood
    for c in range(model.parameters.count):
        for j in range(model.D):
            finite += 0 * stats.second[c, moment_index(stats, j, j)]
    if math.isnan(finite):
        return OVERFLOW
    if stats.likelihood_only or _are_accurate(stats, model):
        return OK
    for k in range(model.K):
        for j in range(model.D):
            stats.centres[k, j] = _new_mean(stats, model, k, j)
    stats.allow_single = stats.pooled = False
    zero_sums(stats)
    return RECENTRED


@vectorised
def _estimate_covariance(
    stats: Statistics, model: Model, c: int, move: Doubles, out: Parameters
) -> None:
    D, second, covariance, mass = model.D, stats.second[c], out.covariances[c], 0.0
    is_matrix, is_spherical = has_matrices(model), model.kind == SPHERICAL
    zero(covariance, out.each)
    for k in _sharers(model, c):
        share, first = stats.mass[k], stats.first[k]
        mass += share
        for i in range(D):
            move[i] = out.means[k, i] - stats.centres[k, i]
            if is_matrix:
                row, first_i, move_i = covariance + i * D, first[i], move[i]
                for j in range(i + 1):
                    row[j] += recentring(share, first_i, first[j], move_i, move[j])
            else:
                gain = recentring(share, first[i], first[i], move[i], move[i])
                covariance[0 if is_spherical else i] += gain + second[i]
    if is_matrix:
        for i in range(D):
            row = covariance + i * D
            for j in range(i + 1):
                row[j] = (row[j] + second[moment_index(stats, i, j)]) / mass
            row[i] += model.reg_covar
        mirror_lower(matrix(covariance, D), D)
    elif is_spherical:
        covariance[0] = covariance[0] / (mass * D) + model.reg_covar
    else:
        for i in range(D):
            covariance[i] = covariance[i] / mass + model.reg_covar


@helper
def estimate(stats: Statistics, model: Model, workspace: Workspace, out: Parameters) -> None:
    """Update `out`, which starts as the model's parameters, and the model's `collapsed`.

    A component without any mass keeps its mean and covariance.
    """
    for k in range(model.K):
        if not model.fixed & FIXED_WEIGHTS:
            out.weights[k] = stats.mass[k] / stats.weight if _is_measured(stats, k) else 0.0
        for j in range(model.D):
            out.means[k, j] = _new_mean(stats, model, k, j)
    for c in range(out.count):
        raised = 0
        if not model.fixed & FIXED_COVARIANCES and (model.kind == TIED or _is_measured(stats, c)):
            _estimate_covariance(stats, model, c, workspace.vectors[0], out)
            raised = hold_at_floor(model, out, c, workspace)
        for k in _sharers(model, c):
            model.collapsed[k] = model.D if is_empty(stats, k) else raised
    if not model.fixed & FIXED_WEIGHTS:
        normalise(out.weights, model.K)


@helper
def normalise(weights: Doubles, K: int) -> None:
    whole = 0.0
    for k in range(K):
        whole += weights[k]
    for k in range(K):
        weights[k] /= whole


@helper
def maximize_model(stats: Statistics, workspace: Workspace, model: Model) -> int:
    status = review(stats, model)
    if status != OK:
        return status
    estimate(stats, model, workspace, model.parameters)
    return prepare_model(model)


@entry
def maximize(statistics: np.ndarray, workspace: np.ndarray, model: np.ndarray) -> int:
    """Replace the model by the one that fits the statistics best, prepared.

    RECENTRED means that the model is unchanged, and the same rows must be accumulated again.
    """
    view, scratch, stats = Model(model), Workspace(workspace), Statistics(statistics)
    status = check_pair(view, stats) or check_workspace(view, scratch)
    return status or (maximize_model(stats, scratch, view) if view.prepared else NOT_PREPARED)


@entry
def step(
    X: Any, weights: Any, workspace: np.ndarray, statistics: np.ndarray, model: np.ndarray
) -> int:
    """One EM iteration on `X`. The statistics are left holding the pass under the old model."""
    rows, row_weights = reading(X), reading(weights)
    view, scratch, stats = Model(model), Workspace(workspace), Statistics(statistics)
    status = check_pair(view, stats) or check_pass(rows, row_weights, view, scratch)
    if status == OK:
        clear_for(view, stats)
        status = RECENTRED
    while status == RECENTRED:
        status = accumulate_rows(rows, row_weights, view, scratch, stats)
        status = status or maximize_model(stats, scratch, view)
    return status
