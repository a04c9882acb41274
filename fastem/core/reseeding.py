"""Give a component that has lost all its rows half of another's."""

import math

from ..kernels.jit import helper
from ..kernels.memory import copy
from .buffers import Model, Parameters, Statistics, has_matrices, owner
from .maximization import is_empty
from .preparation import variance


@helper
def _split(donor: int, k: int, model: Model, parameters: Parameters) -> None:
    """Put the two either side of the donor's mean, along its widest column."""
    D, covariance = model.D, parameters.covariances[owner(model, donor)]
    widest = 0
    for j in range(D):
        if (
            variance(model, covariance, j) * model.floor[widest]
            > variance(model, covariance, widest) * model.floor[j]
        ):
            widest = j
    deviation = math.sqrt(variance(model, covariance, widest))
    distance = 0.5 + 0.5 * k / model.K  # unequal, so that no two splits end in the same place
    for j in range(D):
        slope = (
            covariance[widest * D + j] / deviation
            if has_matrices(model)
            else deviation * (j == widest)
        )
        parameters.means[k, j] = parameters.means[donor, j] + distance * slope
        parameters.means[donor, j] -= distance * slope
    copy(covariance, parameters.each, parameters.covariances[owner(model, k)])
    parameters.weights[k] = parameters.weights[donor] = (
        parameters.weights[donor] + parameters.weights[k]
    ) / 2


@helper
def reseed(stats: Statistics, model: Model, parameters: Parameters) -> bool:
    """Revive the empty components of an M-step's `parameters`, and say whether any was."""
    revived = False
    for k in range(0 if model.fixed else model.K):
        if not is_empty(stats, k):
            continue
        donor, most = -1, 0.0
        for other in range(model.K):
            if model.collapsed[other] < model.D and parameters.weights[other] > most:
                donor, most = other, parameters.weights[other]
        if donor >= 0:
            _split(donor, k, model, parameters)
            model.collapsed[k], revived = model.collapsed[donor], True
    return revived
