"""The canonical order of components, so that two fits of one optimum give the same labels."""

from ...compiler.jit import helper
from ...compiler.memory import Doubles
from .buffers import Model, is_posterior, owner, variance

_TIE = 1e-6  # squared deviations; means that close may swap places within a fit's tolerance


@helper
def _precedes(model: Model, k: int, other: int) -> bool:
    """By the mean in the first column in which they differ, and else the heavier first.

    A variational fit goes by weight alone, which leaves its unused components for last.
    """
    parameters = model.parameters
    own = parameters.covariances[owner(model, k)]
    theirs = parameters.covariances[owner(model, other)]
    for j in range(0 if is_posterior(model) else model.D):
        gap = parameters.means[k, j] - parameters.means[other, j]
        if gap * gap > _TIE * min(variance(model, own, j), variance(model, theirs, j)):
            return gap < 0
    return parameters.weights[k] > parameters.weights[other]


@helper
def _swap_rows(values: Doubles, length: int, k: int, other: int) -> None:
    first, second = values + k * length, values + other * length
    for i in range(length):
        first[i], second[i] = second[i], first[i]


@helper
def swap_components(model: Model, k: int, other: int) -> None:
    """The model must then be prepared again."""
    parameters = model.parameters
    _swap_rows(parameters.weights, 1, k, other)
    _swap_rows(parameters.means[0], model.D, k, other)
    _swap_rows(model.collapsed, 1, k, other)
    _swap_rows(model.prior.names, int(model.variational), k, other)
    if not model.shared:
        _swap_rows(parameters.covariances[0], parameters.each, k, other)
        _swap_rows(model.prior_switches, 1, k, other)


@helper
def sort_components(model: Model) -> bool:
    """Returns whether any moved. Where there are labels, those have decided the order."""
    has_moved = False
    for k in range(0 if model.labelled else model.K):
        first = k
        for other in range(k + 1, model.K):
            if _precedes(model, other, first):
                first = other
        if first != k:
            has_moved = True
            swap_components(model, k, first)
    return has_moved
