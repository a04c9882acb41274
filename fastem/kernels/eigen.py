"""Eigenvalues and eigenvectors of a symmetric matrix: Householder, then implicit QL."""

import math

from ..compiler.jit import helper, inlined, vectorised
from ..compiler.memory import Doubles, Matrix, copy, zero
from .grids import Grid, packed, row_of
from .linalg import add_scaled, dot, scale

_EPSILON = 2.0**-52
_TINY = 1e-150  # smaller values have subnormal squares, and count as 0
_MOST_SWEEPS = 60  # two or three an eigenvalue are usual; this only guarantees an end
_AIMED_SWEEPS = 8  # spent steering towards the small eigenvalues, before any other will do
_GROUP = 16  # vectors that share each read of a reflection: more would leave the cache


@helper
def _tridiagonalise(a: Grid, D: int, diagonal: Doubles, beside: Doubles) -> float:
    """Reflect a lower triangle to tridiagonal form. Returns the size of its rounding errors.

    Row i is left holding the u of a reflection I - u u', which ends in 0 if none was needed.
    """
    precision, noise = _EPSILON * max(1.0, math.sqrt(D) / 4), _TINY
    beside[D - 1] = 0.0
    for i in range(D - 1, 0, -1):
        u, p = row_of(a, i), diagonal  # p is scratch until i is reached
        diagonal[i], norm = u[i], math.copysign(math.sqrt(dot(u, u, i)), u[i - 1])
        noise = max(noise, precision * (abs(u[i]) + abs(norm)))
        if abs(norm) <= noise:  # as are most rows of a matrix of low rank
            beside[i - 1] = u[i - 1] = 0.0
            continue
        beside[i - 1] = -norm
        u[i - 1] += norm
        scale(1 / math.sqrt(norm * u[i - 1]), u, i, u)
        for j in range(i):  # p = a @ u
            row = row_of(a, j)
            p[j] = dot(row, u, j + 1)
            add_scaled(u[j], row, j, p)
        add_scaled(-0.5 * dot(u, p, i), u, i, p)
        for j in range(i):
            row = row_of(a, j)
            add_scaled(-u[j], p, j + 1, row)
            add_scaled(-p[j], u, j + 1, row)
    diagonal[0] = a.data[0]
    return max(noise, precision * abs(diagonal[0]))


@helper
def _reflect(reflections: Grid, start: int, D: int, vectors: Matrix, first: int, end: int) -> None:
    """Apply the reflections from `start` on to the rows from `first` to `end`."""
    for i in range(start, D):
        u = row_of(reflections, i)
        if u[i - 1] != 0:
            for e in range(first, end):
                add_scaled(-dot(vectors[e], u, i), u, i, vectors[e])


@vectorised
def _rotate(upper: Doubles, lower: Doubles, n: int, cosine: float, sine: float) -> None:
    for j in range(n):
        upper[j], lower[j] = (
            cosine * upper[j] - sine * lower[j],
            sine * upper[j] + cosine * lower[j],
        )


@helper
def _sweep(
    a: Matrix, D: int, values: Doubles, beside: Doubles, low: int, high: int, shift: float
) -> None:
    """One QL step on the unreduced block from `low` to `high`."""
    g, sine, cosine, change = values[high] - shift, 1.0, 1.0, 0.0
    for i in range(high - 1, low - 1, -1):
        f, b = sine * beside[i], cosine * beside[i]
        radius = math.sqrt(f * f + g * g)
        beside[i + 1] = radius
        sine, cosine = (f / radius, g / radius) if radius > 0 else (0.0, 1.0)
        g = values[i + 1] - change
        radius = (values[i] - g) * sine + 2 * cosine * b
        change = sine * radius
        values[i + 1] = g + change
        g = cosine * radius - b
        _rotate(a[i], a[i + 1], D, cosine, sine)
    values[low] -= change
    beside[low], beside[high] = g, 0.0


@inlined
def _are_above(limit: float, values: Doubles, beside: Doubles, low: int, high: int) -> bool:
    """Whether all of a block's eigenvalues are. Shifted by `limit`, it has only positive pivots."""
    pivot = values[low] - limit
    while pivot > 0 and low < high:
        pivot, low = values[low + 1] - limit - beside[low] * (beside[low] / pivot), low + 1
    return pivot > 0


@helper
def _diagonalise(
    a: Matrix, D: int, values: Doubles, beside: Doubles, noise: float, limit: float
) -> None:
    """Rotate the rows of `a` until each eigenvalue up to `limit` is alone on the diagonal."""
    low = sweeps = 0
    while low < D:
        high = low
        while abs(beside[high]) > noise:
            high += 1
        if high == low or sweeps == _MOST_SWEEPS:
            low, sweeps = low + 1, 0
        elif sweeps == 0 and _are_above(limit, values, beside, low, high):
            low = high + 1
        else:
            gap = (values[low + 1] - values[low]) / (2 * beside[low])
            shift = values[low] - beside[low] / (gap + math.copysign(math.sqrt(gap * gap + 1), gap))
            if shift > 4 * limit and sweeps < _AIMED_SWEEPS:
                shift = 0.0  # Wilkinson's would find an eigenvalue that is not wanted
            _sweep(a, D, values, beside, low, high, shift)
            sweeps += 1


@helper
def small_eigenvectors(
    lower: Doubles, D: int, limit: float, values: Doubles, scratch: Doubles, vectors: Matrix
) -> int:
    """Find the eigenvalues below a positive `limit`, and return how many there are.

    `lower` is the packed triangle of a symmetric matrix, and is destroyed. The eigenvectors go to
    the first rows of the D by D `vectors`. `values` and `scratch` hold D values each.
    """
    reflections, count = packed(lower), 0
    noise = _tridiagonalise(reflections, D, values, scratch)
    zero(vectors[0], D * D)
    for j in range(D):
        vectors[j, j] = 1.0
    _diagonalise(vectors, D, values, scratch, noise, limit)
    for e in range(D):
        if values[e] < limit:
            copy(vectors[e], D, vectors[count])
            values[count], count = values[e], count + 1
    for first in range(0, count, _GROUP):
        _reflect(reflections, 1, D, vectors, first, min(first + _GROUP, count))
    return count
