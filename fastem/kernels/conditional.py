"""The normal distribution of a row's m missing cells, given the others, under full covariances.

It needs only the m by m block of the precision matrix, whose inverse is the conditional covariance.
All components see the same holes, so here each lane of a register holds a *component*, and no value
is gathered. It works in float64, in units of each column's deviation.
"""

import math

from ..compiler.blocks import LANES
from ..compiler.buffers import Buffer
from ..compiler.elementary import exp2, log
from ..compiler.jit import helper, inlined
from ..compiler.memory import Doubles, Indices, Matrix, Reals, zero
from ..compiler.simd import Vectors, filled, line, load, store, where_above
from ..compiler.table import kernel
from .grids import triangle
from .holes import Holes

_PIVOTS_PER_LOGARITHM = 8  # their product cannot overflow


class Precisions(Buffer):
    """A row for each group of LANES components, with a register for each value."""

    means: Matrix
    deviations: Matrix
    per_deviation: Matrix
    costs: Matrix  # -log(2 pi variance)
    matrices: Matrix  # the inverse correlation matrices; one row serves all if they are shared
    inverse: Matrix  # D by D scratch, to prepare them


@inlined
def _at(registers: Doubles, i: int) -> Vectors:
    return load(registers + i * LANES, 1)


@inlined
def _less_products(value: Vectors, a: Doubles, b: Doubles, first: int, end: int) -> Vectors:
    for i in range(first, end):
        value -= _at(a, i) * _at(b, i)
    return value


@inlined
def _factorise(precision: Doubles, D: int, columns: Indices, m: int, holes: Holes) -> Vectors:
    """Factor the block as L diag(d) L', and return the logarithm of its determinant.

    `factor` gets L below its diagonal, L' above it, and 1 / d on it.
    """
    factor, unscaled = holes.factor, holes.solution
    product, logarithm = filled(factor, 1, 1), filled(factor, 0, 1)
    for i in range(m):
        source, row = precision + columns[i] * D * LANES, factor + i * m * LANES
        for j in range(i):
            above = factor + j * m * LANES
            value = _less_products(_at(source, columns[j]), unscaled, above, 0, j)
            store(unscaled + j * LANES, value)
            store(row + j * LANES, value * _at(above, j))
            store(above + i * LANES, value * _at(above, j))
        pivot = _less_products(_at(source, columns[i]), unscaled, row, 0, i)
        pivot = where_above(pivot, 1, pivot, 1)  # knowing more never widens a column
        store(row + i * LANES, 1 / pivot)
        product *= pivot
        if i % _PIVOTS_PER_LOGARITHM == _PIVOTS_PER_LOGARITHM - 1:
            product, logarithm = filled(factor, 1, 1), logarithm + log(product)
    return logarithm + log(product)


@inlined
def _less_dot(a: Doubles, b: Doubles, D: int) -> Vectors:
    """Four sums take turns, so that none is waited for."""
    s0 = s1 = s2 = s3 = filled(a, 0, 1)
    for j in range(0, D - 3, 4):
        s0, s1 = s0 - _at(a, j) * _at(b, j), s1 - _at(a, j + 1) * _at(b, j + 1)
        s2, s3 = s2 - _at(a, j + 2) * _at(b, j + 2), s3 - _at(a, j + 3) * _at(b, j + 3)
    return _less_products((s0 + s1) + (s2 + s3), a, b, D & ~3, D)


@kernel
def fill_patterns(
    x: Reals, D: int, group: int, matrix: int, is_drawn: bool, precisions: Precisions, holes: Holes
) -> None:
    """Set a group's `costs`, and its `fills` to the conditional means.

    If `is_drawn`, the holes of `x` hold standard normal numbers, and the fills are draws.
    """
    means, deviations = precisions.means[group], precisions.deviations[group]
    per_deviation, column_costs = precisions.per_deviation[group], precisions.costs[group]
    precision, fills, costs = precisions.matrices[matrix], holes.fills[group], holes.costs[group]
    starts, following, leaders = holes.starts, holes.following, holes.leaders
    z, solution, factor = holes.standardised, holes.solution, holes.factor
    for pattern in range(holes.n_patterns):
        row = leaders[pattern]
        columns, m = holes.columns + starts[row], starts[row + 1] - starts[row]
        cost = _factorise(precision, D, columns, m, holes)
        for i in range(m):
            cost += _at(column_costs, columns[i])
        store(costs + pattern * LANES, cost)
        while row >= 0:
            for j in range(D):
                store(z + j * LANES, (line(x, j)[row] - _at(means, j)) * _at(per_deviation, j))
            for i in range(m):
                store(z + columns[i] * LANES, filled(z, 0, 1))
            for i in range(m):
                pull = _less_dot(precision + columns[i] * D * LANES, z, D)
                pull = _less_products(pull, factor + i * m * LANES, solution, 0, i)
                store(solution + i * LANES, pull)
            for i in range(m - 1, -1, -1):
                j, upper = columns[i], factor + i * m * LANES
                value = _at(solution, i) * _at(upper, i)
                if is_drawn:
                    value += exp2(log(1 / _at(upper, i)) * (-0.5 / math.log(2))) * line(x, j)[row]
                value = _less_products(value, upper, solution, i + 1, m)
                store(solution + i * LANES, value)
                fill = _at(means, j) + value * _at(deviations, j)
                store(fills + (starts[row] + i) * LANES, fill)
            row = following[row]


@helper
def sum_covariances(precision: Doubles, D: int, holes: Holes) -> None:
    """Set `covariances`, a packed triangle, to the conditional ones times the patterns' `masses`.

    Each block is inverted from its factor by Takahashi's recurrence.
    """
    starts, leaders, masses = holes.starts, holes.leaders, holes.masses
    factor, inverse, sums = holes.factor, holes.inverse, holes.covariances
    zero(sums, triangle(D) * LANES)
    for pattern in range(holes.n_patterns):
        row, mass = leaders[pattern], _at(masses, pattern)
        columns, m = holes.columns + starts[row], starts[row + 1] - starts[row]
        _factorise(precision, D, columns, m, holes)
        for j in range(m - 1, -1, -1):
            upper = factor + j * m * LANES
            for i in range(m - 1, j - 1, -1):
                value = _at(upper, j) if i == j else filled(sums, 0, 1)
                value = _less_products(value, inverse + i * m * LANES, upper, j + 1, m)
                store(inverse + (i * m + j) * LANES, value)
                store(inverse + (j * m + i) * LANES, value)
                at = triangle(columns[i]) + columns[j]
                store(sums + at * LANES, _at(sums, at) + value * mass)
