"""Dense linear algebra in float64. NumPy's allocates and raises, so `core` cannot use it.

A covariance is factored as S^-1 U U' S^-1, with `scales` on the diagonal of S and a unit lower
triangle U whose rows are packed one after another in `lower`.

Narrow matrices get plain loops, which are quick to compile. Wide ones go to `blocked` through the
kernel table, which `load_for` fills.
"""

import math

from ..compiler.jit import Constant, helper, inlined, vectorised
from ..compiler.memory import Doubles, Matrix, matrix, zero
from ..compiler.simd import filled, lanes, load, store, total
from ..compiler.table import is_loaded
from .blocked import PANEL_WIDTH, blocked_cholesky, blocked_product, blocked_substitution
from .grids import Grid, dense, row_of, row_step
from .grids import triangle as triangle

WIDE_SIDE = 16
"""From here up, blocked code is quicker by enough to be worth the seconds it takes to compile."""

_BAND = 8  # columns transposed together: they fill a cache line, and their rows fit one cache set


def load_for(side: int, solving: bool = True) -> None:
    """Load what matrices of this side need. Unless `solving`, they will only be factorised."""
    if side >= WIDE_SIDE:
        blocked_product.load()
        blocked_cholesky.load()
        if solving:
            blocked_substitution.load()


@helper
def dot(a: Doubles, b: Doubles, n: int) -> float:
    result, done = 0.0, n - n % lanes(a)
    if done:
        sums = others = filled(a, 0, 1)
        for i in range(0, done, lanes(a)):  # two sums take turns, so that neither is waited for
            sums, others = others, sums + load(a + i, 1) * load(b + i, 1)
        result = total(sums + others)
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
def subtract_product(a: Grid, b: Matrix, m: int, n: int, k: int, is_lower: bool, c: Matrix) -> None:
    """c -= a @ b, for an m by k `a` and a k by n `b`; if `is_lower`, in c's lower triangle alone.

    `a` is dense or the transpose of a dense matrix.
    """
    if n >= WIDE_SIDE:
        blocked_product(a, dense(b), m, n, k, is_lower, dense(c))
        return
    for i in range(m):
        for p in range(k):
            add_scaled(-row_of(a, i)[p * a.column_step], b[p], i + 1 if is_lower else n, c[i])


@helper
def factorise(covariance: Matrix, D: int, scales: Doubles, lower: Doubles) -> bool:
    """Cholesky, from the lower triangle. False if the matrix is not positive definite."""
    # A model from another process can be prepared before anything is loaded.
    if D >= WIDE_SIDE and is_loaded("blocked_cholesky"):
        return blocked_cholesky(covariance, D, scales, lower) != 0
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


@inlined
def _substitute(
    scales: Doubles,
    lower: Doubles,
    first: int,
    end: int,
    columns: int,
    backward: Constant,
    values: Matrix,
) -> None:
    """Multiply rows `first` to `end` by the inverse of that block of the Cholesky factor.

    If `backward`, by the inverse of its transpose.
    """
    if end - first >= WIDE_SIDE:
        blocked_substitution(scales, lower, first, end, columns, backward, values)
        return
    for n in range(end - first):
        j = end - 1 - n if backward else first + n
        row, unit = values[j], lower + triangle(j)
        if not backward:
            scale(scales[j], row, columns, row)
        for i in range(first, j):
            source, target = (row, values[i]) if backward else (values[i], row)
            add_scaled(-unit[i], source, columns, target)
        if backward:
            scale(scales[j], row, columns, row)


@helper
def whiten_columns(scales: Doubles, lower: Doubles, D: int, columns: int, values: Matrix) -> None:
    """Multiply a D by `columns` matrix, in place, by the inverse of the Cholesky factor."""
    if row_step(values) == 1:
        for j in range(D):
            values[j, 0] = values[j, 0] * scales[j] - dot(lower + triangle(j), values[0], j)
    else:
        _substitute(scales, lower, 0, D, columns, False, values)


@helper
def solve_columns(scales: Doubles, lower: Doubles, D: int, columns: int, values: Matrix) -> None:
    """Multiply a D by `columns` matrix, in place, by the inverse of the covariance."""
    whiten_columns(scales, lower, D, columns, values)
    if row_step(values) == 1:
        for j in range(D - 1, -1, -1):
            add_scaled(-values[j, 0], lower + triangle(j), j, values[0])
            values[j, 0] *= scales[j]
    else:
        _substitute(scales, lower, 0, D, columns, True, values)


@inlined
def _stair_width(D: int) -> int:
    """Columns in a step of the staircase over a triangle. Wider ones run faster, and waste more."""
    return PANEL_WIDTH * (1 + D // 512)


@helper
def sandwich(scales: Doubles, lower: Doubles, D: int, values: Matrix) -> None:
    """Multiply a whole symmetric matrix, in place, by the inverse covariance on both sides."""
    if D < WIDE_SIDE:  # the triangles would save less than they cost
        solve_columns(scales, lower, D, D, values)
        transpose(values, D)
        solve_columns(scales, lower, D, D, values)
        mirror_lower(values, D)
        return
    width, step = _stair_width(D), row_step(values)
    blocked_substitution(scales, lower, 0, D, D, False, values)
    transpose(values, D)
    # The product from both sides is symmetric, so one triangle of it is enough.
    for j in range(0, D, width):
        end = min(j + width, D)
        blocked_substitution(scales, lower, 0, end, end - j, False, matrix(values[0] + j, step))
    _reflect(values, D, False, True)
    blocked_substitution(scales, lower, 0, D, D, True, values)
    transpose(values, D)
    for j in range(0, D, width):
        blocked_substitution(
            scales, lower, j, D, min(width, D - j), True, matrix(values[0] + j, step)
        )
    mirror_lower(values, D)


@helper
def precision_diagonal(
    scales: Doubles, lower: Doubles, D: int, scratch: Matrix, out: Doubles
) -> None:
    """Write the diagonal of the inverse covariance to `out`. `scratch` is D by D."""
    width = _stair_width(D)
    zero(out, D)
    for j in range(0, D, width):
        n = min(width, D - j)
        inverse = matrix(scratch[0], n)  # these columns of the Cholesky factor's inverse
        zero(inverse[j], (D - j) * n)
        for i in range(n):
            inverse[j + i, i] = 1.0
        _substitute(scales, lower, j, D, n, False, inverse)
        for i in range(j, D):
            _add_squares(inverse[i], n, out + j)


@vectorised
def _add_squares(source: Doubles, n: int, target: Doubles) -> None:
    for i in range(n):
        target[i] += source[i] * source[i]


@helper
def _reflect(square: Matrix, D: int, upward: Constant, downward: Constant) -> None:
    """Copy the lower triangle `upward`, the upper one `downward`, or swap them."""
    for first in range(0, D, _BAND):
        for i in range(first + 1, D):
            for j in range(first, min(first + _BAND, i)):
                below, above = square[i, j], square[j, i]
                if upward:
                    square[j, i] = below
                if downward:
                    square[i, j] = above


@inlined
def transpose(square: Matrix, D: int) -> None:
    _reflect(square, D, True, True)


@inlined
def mirror_lower(square: Matrix, D: int) -> None:
    _reflect(square, D, True, False)
