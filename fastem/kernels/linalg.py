"""Small dense linear algebra in float64. NumPy's allocates and raises, so `core` cannot use it.

A covariance is factored as S^-1 U U' S^-1, with `scales` on the diagonal of S and a unit lower
triangle U whose rows are packed one after another in `lower`.
"""

import math

from ..compiler.jit import helper, portable, vectorised
from ..compiler.memory import Doubles, Matrix
from ..compiler.simd import filled, lanes, load, store, total


@portable
def triangle(i: int) -> int:
    """Where row `i` of a packed lower triangle starts."""
    return i * (i + 1) >> 1


@helper
def dot(a: Doubles, b: Doubles, n: int) -> float:
    result, done = 0.0, n - n % lanes(a)
    if done:
        sums = filled(a, 0, 1)
        for i in range(0, done, lanes(a)):
            sums += load(a + i, 1) * load(b + i, 1)
        result = total(sums)
    for i in range(done, n):
        result += a[i] * b[i]
    return result


@helper
def add_scaled(factor: float, source: Doubles, n: int, target: Doubles) -> None:
    done = n - n % lanes(source)
    for i in range(0, done, lanes(source)):
        store(target + i, load(target + i, 1) + load(source + i, 1) * factor)
    for i in range(done, n):
        target[i] += source[i] * factor


@vectorised
def scale(factor: float, source: Doubles, n: int, target: Doubles) -> None:
    for i in range(n):
        target[i] = source[i] * factor


@helper
def factorise(covariance: Matrix, D: int, scales: Doubles, lower: Doubles) -> bool:
    """Cholesky, from the lower triangle. False if the matrix is not positive definite."""
    for j in range(D):  # by columns, so that the dot products do not wait for each other
        row = lower + triangle(j)
        pivot = covariance[j, j] - dot(row, row, j)
        if not 0 < pivot < math.inf:
            return False
        scales[j] = 1 / math.sqrt(pivot)
        for i in range(j + 1, D):
            below = lower + triangle(i)
            below[j] = (covariance[i, j] - dot(below, row, j)) * scales[j]
        scale(scales[j], row, j, row)
        row[j] = 1.0
    return True


@helper
def whiten_columns(scales: Doubles, lower: Doubles, D: int, columns: int, values: Matrix) -> None:
    """Multiply a D by `columns` matrix, in place, by the inverse of the Cholesky factor."""
    for j in range(D):
        scale(scales[j], values[j], columns, values[j])
        for i in range(j):
            add_scaled(-lower[triangle(j) + i], values[i], columns, values[j])


@helper
def solve_columns(scales: Doubles, lower: Doubles, D: int, columns: int, values: Matrix) -> None:
    """Multiply a D by `columns` matrix, in place, by the inverse of the covariance."""
    whiten_columns(scales, lower, D, columns, values)
    for j in range(D - 1, -1, -1):
        for i in range(j):
            add_scaled(-lower[triangle(j) + i], values[j], columns, values[i])
        scale(scales[j], values[j], columns, values[j])


@helper
def precision_diagonal(
    scales: Doubles, lower: Doubles, D: int, scratch: Matrix, out: Doubles
) -> None:
    for j in range(D):
        out[j] = 0.0
        for i in range(j):
            scratch[j, i] = 0.0
        scratch[j, j] = scales[j]
        for i in range(j):
            add_scaled(-lower[triangle(j) + i], scratch[i], i + 1, scratch[j])
        for i in range(j + 1):
            out[i] += scratch[j, i] * scratch[j, i]


@helper
def transpose(square: Matrix, D: int) -> None:
    for i in range(D):
        for j in range(i):
            square[i, j], square[j, i] = square[j, i], square[i, j]


@helper
def mirror_lower(square: Matrix, D: int) -> None:
    for i in range(D):
        for j in range(i):
            square[j, i] = square[i, j]
