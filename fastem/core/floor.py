"""Hold a covariance above the model's floor: the M-step under that constraint.

With the floor as the unit of each column, the best covariance is the unconstrained one with its
eigenvalues raised to 1. One that is already above the floor keeps its bits.
"""

import math

from ..kernels.eigen import decompose
from ..kernels.jit import helper, inlined
from ..kernels.linalg import add_scaled, factorise, mirror_lower
from ..kernels.memory import Doubles, copy, matrix
from .buffers import DIAG, SPHERICAL, TIED, Model, Parameters, Workspace
from .preparation import variance

_LEAST_VARIANCE = 1e-280
_RESOLUTION = 2.0**-42  # of a matrix's smallest eigenvalue, relative to its diagonal


@inlined
def least_variance(model: Model, j: int, mean: float) -> float:
    """Column j's floor, raised if float64 cannot place a mean that finely."""
    return max(model.floor[j], (mean * 2.0**-50) ** 2, _LEAST_VARIANCE)


@helper
def _raise_eigenvalues(covariance: Doubles, D: int, floor: Doubles, workspace: Workspace) -> int:
    square, values, scratch = workspace.square, workspace.vectors[1], workspace.vectors[2]
    copy(covariance, D * D, square[0])
    for j in range(D):
        square[j, j] -= floor[j]
    if factorise(square, D, values, workspace.lower):
        return 0
    for j in range(D):
        floor[j] = math.sqrt(floor[j])
    for i in range(D):
        for j in range(D):
            square[i, j] = covariance[i * D + j] / (floor[i] * floor[j])
    decompose(square, D, values, scratch)
    raised = 0
    for e in range(D):
        if values[e] < 1:
            raised += 1
            for j in range(D):
                square[e, j] *= floor[j]
            for i in range(D):
                add_scaled((1 - values[e]) * square[e, i], square[e], i + 1, covariance + i * D)
    mirror_lower(matrix(covariance, D), D)
    return raised


@helper
def hold_at_floor(model: Model, parameters: Parameters, c: int, workspace: Workspace) -> int:
    """Constrain covariance `c` of `parameters`, and return how many directions that changed."""
    covariance, floor, D = parameters.covariances[c], workspace.vectors[0], model.D
    lowest = math.inf
    for j in range(D):
        floor[j] = least_variance(model, j, 0.0 if model.kind == TIED else parameters.means[c, j])
        lowest = min(lowest, floor[j])
    raised = 0
    if model.kind == SPHERICAL:
        if covariance[0] < lowest:
            covariance[0], raised = lowest, D
    elif model.kind == DIAG:
        for j in range(D):
            if covariance[j] < floor[j]:
                covariance[j], raised = floor[j], raised + 1
    else:
        for j in range(D):
            floor[j] = max(floor[j], _RESOLUTION * max(1, D / 16) * variance(model, covariance, j))
        raised = _raise_eigenvalues(covariance, D, floor, workspace)
    return raised
