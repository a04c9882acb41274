"""MAP adaptation (Reynolds, Quatieri and Dunn, 2000): each component is its own prior.

That prior is worth `relevance` rows, so the step is an M-step with so many more rows of each.
"""

from ...compiler.jit import helper, vectorised
from ..status import OK
from .buffers import Model, Workers, owner, variance
from .covariances import estimate_covariances
from .maximization import normalise
from .preparation import prepare_again
from .shape import FIXED_COVARIANCES, FIXED_MEANS, FIXED_WEIGHTS
from .statistics import Statistics, moment_index


@helper
def _adapt_weights(relevance: float, stats: Statistics, model: Model) -> None:
    weights = model.parameters.weights
    for k in range(model.n_weights):
        trust = stats.mass[k] / (stats.mass[k] + relevance)
        weights[k] += trust * (stats.mass[k] / stats.weight - weights[k])
    normalise(weights, model.n_weights)


@helper
def _add_own_rows(relevance: float, model: Model, k: int, stats: Statistics) -> None:
    D, mean, centre = model.D, model.parameters.means[k], stats.centres[k]
    covariance = model.parameters.covariances[owner(model, k)]
    second = stats.second[owner(model, k)]
    stats.mass[k] += relevance
    for i in range(D):
        stats.first[k, i] += relevance * (mean[i] - centre[i])
        for j in range(0 if model.matrices else i, i + 1):
            own = covariance[i * D + j] if j < i else variance(model, covariance, i)
            own += (mean[i] - centre[i]) * (mean[j] - centre[j])
            second[moment_index(stats, i, j)] += relevance * own


@vectorised
def _move_mean(relevance: float, stats: Statistics, k: int, model: Model) -> None:
    """By the rows' pull, beside `relevance` rows that stay."""
    mean, centre, first = model.parameters.means[k], stats.centres[k], stats.first[k]
    mass = stats.mass[k]
    unit = 1 / (mass + relevance)
    for j in range(model.D):
        mean[j] += (first[j] + mass * (centre[j] - mean[j])) * unit


@helper
def adapt_model(
    relevance: float, fixed: int, stats: Statistics, workers: Workers, model: Model
) -> int:
    """From a pass under the model's parameters. The statistics are used up."""
    has_covariances = not fixed & FIXED_COVARIANCES
    if not fixed & FIXED_WEIGHTS:
        _adapt_weights(relevance, stats, model)
    for k in range(model.K):
        if has_covariances:
            _add_own_rows(relevance, model, k, stats)
        if not fixed & FIXED_MEANS:
            _move_mean(0.0 if has_covariances else relevance, stats, k, model)
    status = OK
    if has_covariances:
        status = estimate_covariances(model.kind, stats, model, workers, model.parameters)
    return status or prepare_again(fixed, workers.team, model)
