"""Give a component that has lost all its rows, or copies another, half of another's."""

import math

from ...compiler.jit import helper
from ...compiler.memory import copy
from .buffers import Model, Parameters, owner, variance
from .statistics import Statistics, is_empty

_ALIKE = 1e-12


@helper
def split(donor: int, k: int, model: Model, parameters: Parameters) -> None:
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
            covariance[widest * D + j] / deviation if model.matrices else deviation * (j == widest)
        )
        parameters.means[k, j] = parameters.means[donor, j] + distance * slope
        parameters.means[donor, j] -= distance * slope
    copy(covariance, parameters.each, parameters.covariances[owner(model, k)])
    parameters.weights[k] = parameters.weights[donor] = (
        parameters.weights[donor] + parameters.weights[k]
    ) / 2


@helper
def _are_twins(k: int, other: int, model: Model, parameters: Parameters) -> bool:
    """Whether two components have the same mean and covariance. EM cannot part those."""
    own = parameters.covariances[owner(model, k)]
    theirs = parameters.covariances[owner(model, other)]
    for i in range(model.D):
        gap, spread = parameters.means[k, i] - parameters.means[other, i], variance(model, own, i)
        if max(gap * gap, abs(variance(model, theirs, i) - spread)) > _ALIKE * spread:
            return False
        for j in range(i if model.matrices else 0):
            unit = math.sqrt(spread) * math.sqrt(variance(model, own, j))
            if abs(own[i * model.D + j] - theirs[i * model.D + j]) > _ALIKE * unit:
                return False
    return True


@helper
def _twin_of(k: int, model: Model, parameters: Parameters) -> int:
    """An earlier component, or -1."""
    for other in range(k):
        if _are_twins(k, other, model, parameters):
            return other
    return -1


@helper
def _heaviest(model: Model, parameters: Parameters) -> int:
    """Of the components that have not collapsed to a point; or -1."""
    donor, most = -1, 0.0
    for k in range(model.K):
        if model.collapsed[k] < model.D and parameters.weights[k] > most:
            donor, most = k, parameters.weights[k]
    return donor


@helper
def reseed(stats: Statistics, model: Model, is_start: bool, parameters: Parameters) -> bool:
    """Revive the useless components of an M-step's `parameters`, and say whether any was."""
    revived = False
    for k in range(0 if model.fixed else model.K):
        donor = -1
        if is_empty(stats, k):
            donor = _heaviest(model, parameters)
        elif is_start and model.collapsed[k] < model.D:
            donor = _twin_of(k, model, parameters)
        if donor >= 0:
            split(donor, k, model, parameters)
            model.collapsed[k], revived = model.collapsed[donor], True
    return revived
