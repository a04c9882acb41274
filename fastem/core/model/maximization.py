"""The M-step: from sufficient statistics to parameters."""

import math

from ...compiler.jit import helper
from ...compiler.memory import Doubles
from ..status import NO_WEIGHT, OK, OVERFLOW, RECENTRED
from .buffers import Model, Parameters, Workers, is_in_double, is_posterior, owner, sharers
from .conjugate import mean_rows, weight_rows
from .covariances import estimate_covariances
from .floor import least_variance
from .preparation import prepare_model
from .prior import dimensions, prior_weight, revise_prior, rows_for
from .shape import FIXED_COVARIANCES, FIXED_MEANS, FIXED_WEIGHTS
from .statistics import (
    LEAST_SINGLE_MASS,
    Statistics,
    is_empty,
    is_measured,
    moment_index,
    recentring,
    zero_sums,
)

# A variance is a difference: the moment about the old centre less the squared move of the mean.
# These bound how many times larger than the result that may be. Lower ones repeat more passes.
_SINGLE_CANCELLATION, _DOUBLE_CANCELLATION = 256.0, 1e6


@helper
def _new_mean(stats: Statistics, model: Model, k: int, j: int) -> float:
    if model.fixed & FIXED_MEANS or not is_measured(stats, k):
        return model.parameters.means[k, j]
    first, mass = stats.first[k, j], stats.mass[k]
    if model.conjugate and model.prior_switches[0] > 0:  # until then, it may lack its defaults
        first += mean_rows(model) * (model.prior.mean[j] - stats.centres[k, j])
        mass += mean_rows(model)
    return stats.centres[k, j] + first / mass if mass > 0 else stats.centres[k, j]


@helper
def _are_accurate(stats: Statistics, model: Model) -> bool:
    for k in range(0 if model.variational else model.K):  # there the prior swamps a faint mass
        is_faint = (
            model.parameters.weights[k] > 0 and stats.mass[k] < LEAST_SINGLE_MASS * stats.weight
        )
        if stats.used_single and is_faint and not is_in_double(model, k):
            return False
    for c in range(model.parameters.count):
        is_single = stats.used_single and not is_in_double(model, c)
        limit = _SINGLE_CANCELLATION if is_single else _DOUBLE_CANCELLATION
        before = after = least = 0.0
        for j in range(model.D):
            if not model.isotropic:
                before = after = least = 0.0
            second = stats.second[c, moment_index(stats, j, j)]
            before, after = before + second, after + second
            for k in sharers(model, c):
                mean, first = _new_mean(stats, model, k, j), stats.first[k, j]
                move = mean - stats.centres[k, j]
                after += recentring(stats.mass[k], first, first, move, move)
                least += stats.mass[k] * least_variance(model, j, mean)
            is_whole = j == model.D - 1 or not model.isotropic
            if (
                is_whole & (before > limit * max(after, least))
                and is_measured(stats, c) | model.shared
            ):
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


@helper
def estimate(stats: Statistics, model: Model, workers: Workers, out: Parameters) -> int:
    """Update `out`, which starts as the model's parameters, and the model's `collapsed`.

    A component without any mass keeps its mean and covariance.
    """
    status = OK
    for k in range(model.K):
        model.collapsed[k] = 0
        for j in range(model.D):
            out.means[k, j] = _new_mean(stats, model, k, j)
    if not model.fixed & FIXED_WEIGHTS:
        for k in range(model.n_weights):
            mass = stats.mass[k] + weight_rows(model)
            out.weights[k] = mass / stats.weight if is_measured(stats, k) else 0.0
        normalise(out.weights, model.n_weights)
    if not model.fixed & FIXED_COVARIANCES:
        status = estimate_covariances(model.kind, stats, model, workers, out)
    if is_posterior(model):  # in which an empty component is no fault
        model.prior.posterior_rows = stats.weight
        return status
    for k in range(model.K):
        if is_empty(stats, k):
            model.collapsed[k] = model.D
        elif prior_weight(model, owner(model, k)) > 0 and not model.conjugate:
            # The rows alone may give a singular covariance.
            rows = rows_for(model, stats.weight if model.shared else stats.mass[k])
            if rows < dimensions(model) + 0.5:
                model.collapsed[k] = max(model.collapsed[k], 1.0)
    return status


@helper
def normalise(weights: Doubles, K: int) -> None:
    whole = 0.0
    for k in range(K):
        whole += weights[k]
    for k in range(K):
        weights[k] /= whole


@helper
def maximize_model(stats: Statistics, workers: Workers, model: Model) -> int:
    status = review(stats, model)
    if model.conjugate and status == OK:
        revise_prior(stats, workers.scratches[0], model)
        model.prior.posterior_rows = stats.weight * model.variational
    return (
        status
        or estimate(stats, model, workers, model.parameters)
        or prepare_model(workers.team, model)
    )
