"""What a fit maximises, and what the solver may assume of it."""

from ...compiler.jit import helper, inlined
from .buffers import Model, Scratch, owner, variance
from .prior import log_prior
from .statistics import Statistics


@inlined
def objective(stats: Statistics, model: Model, scratch: Scratch) -> float:
    """Its value for the model that the statistics were gathered under."""
    return stats.log_likelihood + log_prior(model, scratch)


@inlined
def is_climbed_by_em(model: Model) -> bool:
    """A ridge added after the M-step maximises nothing, so the objective may then fall."""
    return not model.has_ridge


@helper
def rounding_error(stats: Statistics, model: Model) -> float:
    """A bound on the float64 error of the objective, per unit of weight.

    A covariance or a mean is rounded relative to its own size, and a density feels that relative
    to the deviation of each column given the others.
    """
    parameters, scales = model.parameters, model.double_form.scales
    error = abs(stats.log_likelihood / stats.weight) + abs(model.log_normaliser) + model.D
    for k in range(model.K):
        covariance, mean = parameters.covariances[owner(model, k)], parameters.means[k]
        for j in range(model.D):
            size = variance(model, covariance, j) + 2.0**-52 * mean[j] * mean[j]
            error += parameters.weights[k] * size * scales[k, j] * scales[k, j]
    return 16 * 2.0**-52 * error
