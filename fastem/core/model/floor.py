"""Hold a covariance above the model's floor: the M-step under that constraint.

With the floor as the unit of each column, the best covariance is the unconstrained one with its
eigenvalues raised to 1. One that is already above the floor keeps its bits.
"""

import math

from ...compiler.jit import helper, inlined
from ...compiler.memory import Doubles, copy, matrix
from ...compiler.table import alternatives
from ...kernels.eigen import small_eigenvectors
from ...kernels.grids import dense, transposed
from ...kernels.linalg import add_scaled, dot, factorise, mirror_lower, subtract_product, triangle
from .buffers import Model, Parameters, Scratch, variance

_LEAST_VARIANCE = 1e-280

# float64 loses an eigenvalue below about 2**-52 of a matrix's diagonal, so such a matrix gets a
# higher floor, at _TARGET of its diagonal. Moving a floor changes the objective. It therefore stays
# where it is for as long as it lies between _LOWEST and _HIGHEST of the diagonal.
_LOWEST, _TARGET, _HIGHEST = 2.0**-43, 2.0**-40, 2.0**-37


@inlined
def least_variance(model: Model, j: int, mean: float) -> float:
    """Column j's floor, raised if float64 cannot place a mean that finely."""
    return max(model.floor[j], (mean * 2.0**-50) ** 2, _LEAST_VARIANCE)


@inlined
def precision_floor(so_far: float, floor: float, diagonal: float, D: int) -> float:
    """The higher floor that a matrix with this entry on its diagonal needs, or 0."""
    diagonal *= max(1, D / 16)
    if max(floor, so_far) < _LOWEST * diagonal:
        return _TARGET * diagonal
    if so_far > _HIGHEST * diagonal:
        return _TARGET * diagonal if floor < _LOWEST * diagonal else 0.0
    return so_far


@helper
def _raise_eigenvalues(covariance: Doubles, D: int, floor: Doubles, scratch: Scratch) -> int:
    square, values, whole = scratch.square, scratch.eigenvalues, matrix(covariance, D)
    copy(covariance, D * D, square[0])
    for j in range(D):
        square[j, j] -= floor[j]
    if factorise(square, D, scratch.scales, scratch.lower):
        return 0
    units = scratch.scales
    for i in range(D):
        units[i] = 1 / math.sqrt(floor[i])
        for j in range(i + 1):
            scratch.lower[triangle(i) + j] = whole[i, j] * (units[i] * units[j])
    count = small_eigenvectors(scratch.lower, D, 2.0, values, scratch.direction, square)
    products, room, raised = matrix(scratch.lower, D), (D + 1) // 2, 0
    for first in range(0, count, room):
        n, vectors = min(room, count - first), matrix(square[first], D)
        for e in range(n):
            for j in range(D):
                vectors[e, j], products[e, j] = vectors[e, j] * units[j], 0.0
        subtract_product(dense(vectors), whole, n, D, D, False, products)
        for e in range(n):  # Rayleigh's quotient is more accurate than a small eigenvalue
            shortfall = max(1 + dot(vectors[e], products[e], D), 0.0)
            numerical = 0.0  # the part of the floor in this direction
            for j in range(D):
                numerical += vectors[e, j] ** 2 * scratch.numerical_floor[j]
                vectors[e, j] *= floor[j]
                products[e, j] = -shortfall * vectors[e, j]
            raised += shortfall > max(1 - numerical, 0.0)
        subtract_product(transposed(dense(products)), vectors, D, D, n, True, whole)
        mirror_lower(whole, D)
    return raised


@helper
def _floor_of(model: Model, parameters: Parameters, c: int, scratch: Scratch) -> None:
    for j in range(model.D):
        least = least_variance(model, j, 0.0 if model.shared else parameters.means[c, j])
        scratch.numerical_floor[j], scratch.floor[j] = least, max(least, model.resolution[j])


def _raise_axes(model: Model, parameters: Parameters, c: int, scratch: Scratch) -> int:
    covariance, floor, raised = parameters.covariances[c], scratch.floor, 0
    numerical = scratch.numerical_floor
    _floor_of(model, parameters, c, scratch)
    for j in range(model.D if model.isotropic else 0):
        floor[0], numerical[0] = min(floor[0], floor[j]), min(numerical[0], numerical[j])
    for j in range(parameters.each):
        raised += covariance[j] < numerical[j]
        covariance[j] = max(covariance[j], floor[j])
    return raised * model.D if model.isotropic else raised


def _raise_matrix(model: Model, parameters: Parameters, c: int, scratch: Scratch) -> int:
    covariance, floor, D = parameters.covariances[c], scratch.floor, model.D
    higher = model.precision_floor[c]
    _floor_of(model, parameters, c, scratch)
    for j in range(D):
        higher[j] = precision_floor(higher[j], floor[j], variance(model, covariance, j), D)
        floor[j] = max(floor[j], higher[j])
        scratch.numerical_floor[j] = max(scratch.numerical_floor[j], higher[j])
    return _raise_eigenvalues(covariance, D, floor, scratch)


raise_to_floor = alternatives("raise_to_floor", _raise_axes, _raise_matrix)


@inlined
def hold_at_floor(model: Model, parameters: Parameters, c: int, scratch: Scratch) -> int:
    """Constrain covariance `c` of `parameters`, and count the directions in which it collapsed.

    Those were below the numerical floor, and not just narrower than the data's resolution.
    """
    return raise_to_floor(model.matrices, model, parameters, c, scratch)


@helper
def exceeds(
    model: Model, covariance: Doubles, share: float, other: Doubles, scratch: Scratch
) -> bool:
    """Whether a covariance is wider in every direction than this share of another."""
    D, size = model.D, model.parameters.each
    if model.matrices:
        copy(covariance, size, scratch.square[0])
        add_scaled(-share, other, size, scratch.square[0])
        return factorise(scratch.square, D, scratch.scales, scratch.lower)
    is_wider = True
    for j in range(size):
        is_wider &= covariance[j] >= share * other[j]
    return is_wider
