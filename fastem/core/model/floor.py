"""Hold a covariance above the model's floor: the M-step under that constraint.

With the floor as the unit of each column, the best covariance is the unconstrained one with its
eigenvalues raised to 1. One that is already above the floor keeps its bits.
"""

import math

from ...compiler.jit import helper, inlined
from ...compiler.memory import Doubles, copy, matrix
from ...kernels.eigen import decompose
from ...kernels.linalg import add_scaled, dot, factorise, mirror_lower
from ..buffers import DIAG, SPHERICAL, TIED, Model, Parameters, Workspace
from .preparation import variance

_LEAST_VARIANCE = 1e-280
# How small an eigenvalue a matrix can hold, relative to its diagonal: at the very least, with
# room to spare, and with more room than it needs.
_TIGHT, _AMPLE, _LOOSE = 2.0**-43, 2.0**-40, 2.0**-37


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
    for e in range(D):
        if values[e] < 2:  # Rayleigh's quotient is more accurate than a small eigenvalue
            for j in range(D):
                scratch[j] = square[e, j] / floor[j]
            values[e] = 0.0
            for i in range(D):
                values[e] += scratch[i] * dot(covariance + i * D, scratch, D)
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
            # This second floor seldom moves, because a rise costs likelihood.
            diagonal = max(1, D / 16) * variance(model, covariance, j)
            if max(floor[j], model.resolution[c, j]) < _TIGHT * diagonal:
                model.resolution[c, j] = _AMPLE * diagonal
            elif model.resolution[c, j] > _LOOSE * diagonal:
                model.resolution[c, j] = _AMPLE * diagonal if floor[j] < _TIGHT * diagonal else 0.0
            floor[j] = max(floor[j], model.resolution[c, j])
        raised = _raise_eigenvalues(covariance, D, floor, workspace)
    return raised
