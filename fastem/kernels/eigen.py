"""Eigenvalues and eigenvectors of a symmetric matrix: Householder, then implicit QL."""

import math

from ..compiler.jit import helper, vectorised
from ..compiler.memory import Doubles, Matrix, zero
from .linalg import add_scaled, dot, scale

_EPSILON = 2.0**-52
_MOST_SWEEPS = 60  # two or three an eigenvalue are usual; this only guarantees an end


@helper
def _tridiagonalise(a: Matrix, D: int, diagonal: Doubles, beside: Doubles) -> None:
    """Reflect `a` to tridiagonal form, and leave the transformation in its rows."""
    for i in range(D - 1, 0, -1):
        u, p = a[i], diagonal  # the reflection is I - u u'; p is scratch until i is reached
        norm = math.copysign(math.sqrt(dot(u, u, i)), u[i - 1])
        beside[i - 1] = -norm
        u[i - 1] += norm
        half_square = norm * u[i - 1]
        scale(1 / math.sqrt(half_square) if half_square > 0 else 0.0, u, i, u)
        for j in range(i):
            p[j] = dot(a[j], u, i)
        add_scaled(-0.5 * dot(u, p, i), u, i, p)
        for j in range(i):
            add_scaled(-u[j], p, i, a[j])
            add_scaled(-p[j], u, i, a[j])
    beside[D - 1] = 0.0
    for i in range(D):
        diagonal[i] = a[i, i]
        for j in range(i):
            add_scaled(-dot(a[j], a[i], i), a[i], i, a[j])
            a[j, i] = 0.0
        zero(a[i], i)
        a[i, i] = 1.0


@vectorised
def _rotate(upper: Doubles, lower: Doubles, n: int, cosine: float, sine: float) -> None:
    for j in range(n):
        upper[j], lower[j] = (
            cosine * upper[j] - sine * lower[j],
            sine * upper[j] + cosine * lower[j],
        )


@helper
def _sweep(a: Matrix, D: int, values: Doubles, beside: Doubles, low: int, high: int) -> None:
    """One QL step with Wilkinson's shift on the unreduced block from `low` to `high`."""
    gap = (values[low + 1] - values[low]) / (2 * beside[low])
    g = values[high] - values[low] + beside[low] / (gap + math.copysign(math.hypot(gap, 1), gap))
    sine, cosine, change = 1.0, 1.0, 0.0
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


@helper
def decompose(a: Matrix, D: int, values: Doubles, scratch: Doubles) -> None:
    """Replace the rows of the symmetric `a` by its eigenvectors. `scratch` holds D values."""
    _tridiagonalise(a, D, values, scratch)
    negligible = 0.0
    for i in range(D):
        negligible = max(negligible, _EPSILON * (abs(values[i]) + abs(scratch[i])))
    for low in range(D):
        for _ in range(_MOST_SWEEPS):
            high = low
            while abs(scratch[high]) > negligible:
                high += 1
            if high == low:
                break
            _sweep(a, D, values, scratch, low, high)
