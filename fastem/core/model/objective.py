"""What a fit maximises, and what the solver may assume of it."""

import math

from ...compiler.jit import helper, inlined
from .buffers import Model, Workers, is_posterior, sharers, variance
from .prior import find_precisions, log_prior
from .statistics import Statistics


@inlined
def objective(stats: Statistics, model: Model, workers: Workers) -> float:
    """Its value for the model that the statistics were gathered under."""
    divergence = model.prior.divergence if is_posterior(model) else 0.0
    return stats.log_likelihood + log_prior(model, workers) - divergence


@inlined
def is_climbed_by_em(model: Model) -> bool:
    """A ridge added after the M-step maximises nothing, so the objective may then fall."""
    return not model.has_ridge


@helper
def rounding_error(stats: Statistics, model: Model, workers: Workers) -> float:
    """A bound on the float64 error of the objective, per unit of weight.

    A covariance or a mean is rounded relative to its own size, and a density feels that relative
    to the deviation of each column given the others.
    """
    parameters = model.parameters
    error = abs(stats.log_likelihood / stats.weight) + abs(model.log_normaliser) + model.D
    if model.conjugate:  # its terms cancel, and so do the gamma functions of a bound
        rows = model.K * (model.prior.covariance_rows + model.prior.concentration) / stats.weight
        error += model.D * (1 + rows) * math.log(2 + stats.weight * (1 + rows))
    find_precisions(True, workers, model)
    for c in range(parameters.count):
        precision = model.precisions[c]
        for k in sharers(model, c):
            for j in range(model.D):
                size = variance(model, parameters.covariances[c], j)
                size += 2.0**-52 * parameters.means[k, j] ** 2
                error += parameters.weights[k] * size * precision[j]
    return 16 * 2.0**-52 * error
