"""Plane rotations of LANES symmetric matrices at once, one in each lane of a register.

Unlike `eigen`, Jacobi's method finds every eigenvalue to its own precision, however much the
columns differ in scale. `cells` is a packed lower triangle of registers, and `axes` a square of
them whose rows are orthonormal. Values along the axes are a matrix with a register in each row.
"""

from ..compiler.blocks import LANES
from ..compiler.elementary import sqrt
from ..compiler.jit import helper, inlined
from ..compiler.memory import Doubles, Matrix, zero
from ..compiler.simd import Vectors, bits_above, filled, load, store, where_above
from .grids import triangle

_NEGLIGIBLE = 1e-24  # a squared correlation
_MOST_SWEEPS = 40  # about six are usual; this only guarantees an end


@inlined
def cell(cells: Doubles, i: int, j: int) -> Doubles:
    return cells + (triangle(max(i, j)) + min(i, j)) * LANES


@inlined
def _at(registers: Doubles, i: int) -> Vectors:
    return load(registers + i * LANES, 1)


@inlined
def plane(cells: Doubles, i: int, j: int) -> tuple[Vectors, Vectors, Vectors]:
    """The two diagonal entries, and the one between them."""
    return load(cell(cells, i, i), 1), load(cell(cells, j, j), 1), load(cell(cells, i, j), 1)


@inlined
def _mix(first: Doubles, second: Doubles, cosine: Vectors, sine: Vectors) -> None:
    x, y = load(first, 1), load(second, 1)
    store(first, cosine * x - sine * y)
    store(second, sine * x + cosine * y)


@inlined
def rotate(cells: Doubles, axes: Doubles, D: int, i: int, j: int, tangent: Vectors) -> None:
    """Turn axes i < j in their plane, and the matrices with them."""
    cosine = 1 / sqrt(1 + tangent * tangent)
    sine, (first, second, between) = tangent * cosine, plane(cells, i, j)
    upper, lower = cell(cells, i, 0), cell(cells, j, 0)
    for m in range(i):
        _mix(upper + m * LANES, lower + m * LANES, cosine, sine)
    for m in range(i + 1, j):
        _mix(cells + (triangle(m) + i) * LANES, lower + m * LANES, cosine, sine)
    for m in range(j + 1, D):
        row = cells + triangle(m) * LANES
        _mix(row + i * LANES, row + j * LANES, cosine, sine)
    for m in range(D):
        _mix(axes + (i * D + m) * LANES, axes + (j * D + m) * LANES, cosine, sine)
    kept, moved, mixed = cosine * cosine, sine * sine, cosine * sine
    store(upper + i * LANES, kept * first + moved * second - 2 * mixed * between)
    store(lower + j * LANES, moved * first + kept * second + 2 * mixed * between)
    store(lower + i * LANES, mixed * (first - second) + (kept - moved) * between)


@helper
def diagonalise(cells: Doubles, D: int, axes: Doubles) -> None:
    """Write the eigenvectors, and leave the eigenvalues on the diagonal. No entry may exceed 1."""
    zero(axes, D * D * LANES)
    for j in range(D):
        store(axes + j * (D + 1) * LANES, filled(axes, 1, 1))
    for _ in range(_MOST_SWEEPS):
        is_diagonal = True
        for distance in range(1, D):  # so that one rotation seldom waits for the last
            for i in range(D - distance):
                first, second, between = plane(cells, i, i + distance)
                square, product = between * between, first * second
                limit = _NEGLIGIBLE * where_above(product, 0, product, 0 - product)
                if bits_above(square - limit, 0):
                    gap = (second - first) * 0.5
                    radius = sqrt(gap * gap + square)
                    tangent = between / where_above(gap, 0, gap + radius, gap - radius)
                    rotate(cells, axes, D, i, i + distance, where_above(square, limit, tangent, 0))
                    is_diagonal = False
        if is_diagonal:
            break


@helper
def sort_axes(cells: Doubles, D: int, axes: Doubles) -> None:
    """Put eigenvectors and their eigenvalues in rising order."""
    for i in range(D):
        for j in range(i + 1, D):
            first, second, _ = plane(cells, i, j)
            if bits_above(first - second, 0):
                _swap_where(first, second, cell(cells, i, i), cell(cells, j, j))
                for m in range(D):
                    _swap_where(
                        first, second, axes + (i * D + m) * LANES, axes + (j * D + m) * LANES
                    )


@inlined
def _swap_where(value: Vectors, limit: Vectors, first: Doubles, second: Doubles) -> None:
    x, y = load(first, 1), load(second, 1)
    store(first, where_above(value, limit, y, x))
    store(second, where_above(value, limit, x, y))


@helper
def turn(cells: Doubles, axes: Doubles, D: int, scratch: Doubles, out: Doubles) -> None:
    """Write the matrices in the coordinates of the axes. `scratch` is D registers."""
    for i in range(D):
        axis = axes + i * D * LANES
        for j in range(D):
            row, along, product = cell(cells, j, 0), _at(axis, j), filled(cells, 0, 1)
            for m in range(j):
                product += _at(row, m) * _at(axis, m)
                store(scratch + m * LANES, _at(scratch, m) + _at(row, m) * along)
            store(scratch + j * LANES, product + _at(row, j) * along)
        for j in range(i + 1):
            store(cell(out, i, j), _dot(scratch, axes + j * D * LANES, D))


@inlined
def _dot(a: Doubles, b: Doubles, n: int) -> Vectors:
    product = filled(a, 0, 1)
    for m in range(n):
        product += _at(a, m) * _at(b, m)
    return product


@helper
def turn_diagonal(diagonal: Matrix, axes: Doubles, D: int, out: Matrix) -> None:
    """Write the variances that diagonal matrices have along the axes."""
    for i in range(D):
        axis, along = axes + i * D * LANES, filled(axes, 0, 1)
        for m in range(D):
            along += _at(axis, m) * _at(axis, m) * load(diagonal[m], 1)
        store(out[i], along)


@helper
def compose(variances: Matrix, axes: Doubles, D: int, out: Doubles) -> None:
    """Write the matrices that have these eigenvalues and eigenvectors."""
    zero(out, triangle(D) * LANES)
    for m in range(D):
        axis = axes + m * D * LANES
        for i in range(D):
            row, scaled = cell(out, i, 0), _at(axis, i) * load(variances[m], 1)
            for j in range(i + 1):
                store(row + j * LANES, _at(row, j) + scaled * _at(axis, j))
