"""The normal distribution of a row's m missing cells, given the others, under full covariances.

It needs only the m by m block of the precision matrix, whose inverse is the conditional covariance.
All components see the same holes, so here each lane of a register holds a *component*, and no value
is gathered. The algebra is in float64, whatever the tile's precision.
"""

from typing import Any

from ..compiler.blocks import LANES, on_stack
from ..compiler.buffers import Buffer
from ..compiler.elementary import log, sqrt
from ..compiler.jit import helper, inlined, vectorised
from ..compiler.memory import Doubles, Indices, Matrix, zero
from ..compiler.simd import Vectors, filled, load, store, where_above, where_known
from .grids import triangle
from .holes import Holes

_PIVOTS_PER_LOGARITHM = 8  # their product cannot overflow
_SMALL_BLOCK = 9 * LANES  # up to three holes get code of their own, which stays in registers


class Precisions(Buffer):
    """A row for each group of LANES components, with a register for each value."""

    means: Matrix
    variances: Matrix
    costs: Matrix  # -log(2 pi variance)
    matrices: Matrix  # one row serves all groups if the covariance is shared
    inverse: Matrix  # D by D scratch, to prepare them


@inlined
def _at(registers: Doubles, i: int) -> Vectors:
    return load(registers + i * LANES, 1)


@inlined
def _put(registers: Doubles, i: int, value: Vectors) -> None:
    store(registers + i * LANES, value)


@inlined
def _less_products(value: Vectors, a: Doubles, b: Doubles, first: int, end: int) -> Vectors:
    for i in range(first, end):
        value -= _at(a, i) * _at(b, i)
    return value


@inlined
def _pull(total: Vectors, value: float, mean: Vectors, precision: Vectors) -> Vectors:
    offset = mean - value
    return where_known(offset, total + offset * precision, total)


@helper
def find_pulls(D: int, means: Doubles, precision: Doubles, holes: Holes, fills: Doubles) -> None:
    """For each cell, its row of the precision matrix times the means less the observed values.

    The cells of one column share that row, so they are taken together, four at a time.
    """
    cells, rows, values = holes.cells_by_column, holes.rows_by_column, holes.values
    for i in range(D):
        start, end = holes.column_starts[i], holes.column_starts[i + 1]
        weights = precision + i * D * LANES
        for a in range(start, end, 4):
            b, c, d = min(a + 1, end - 1), min(a + 2, end - 1), min(a + 3, end - 1)
            x0, x1, x2, x3 = values[rows[a]], values[rows[b]], values[rows[c]], values[rows[d]]
            s0 = s1 = s2 = s3 = filled(means, 0, 1)
            for j in range(D):
                mean, weight = _at(means, j), _at(weights, j)
                s0, s1 = _pull(s0, x0[j], mean, weight), _pull(s1, x1[j], mean, weight)
                s2, s3 = _pull(s2, x2[j], mean, weight), _pull(s3, x3[j], mean, weight)
            _put(fills, cells[a], s0)
            _put(fills, cells[b], s1)
            _put(fills, cells[c], s2)
            _put(fills, cells[d], s3)


@inlined
def _factorise(
    m: int,
    columns: Indices,
    D: int,
    precision: Doubles,
    variances: Doubles,
    unscaled: Doubles,
    factor: Doubles,
) -> Vectors:
    """Factor the block as L diag(d) L'. Returns the sum of log(d times the column's variance).

    `factor` gets L below its diagonal, L' above it, and 1 / d on it.
    """
    product, logarithm = filled(factor, 1, 1), filled(factor, 0, 1)
    for i in range(m):
        source, row = precision + columns[i] * D * LANES, factor + i * m * LANES
        for j in range(i):
            above = factor + j * m * LANES
            value = _less_products(_at(source, columns[j]), unscaled, above, 0, j)
            _put(unscaled, j, value)
            _put(row, j, value * _at(above, j))
            _put(above, i, _at(row, j))
        variance = _at(variances, columns[i])
        narrowing = _less_products(_at(source, columns[i]), unscaled, row, 0, i) * variance
        narrowing = where_above(narrowing, 1, narrowing, 1)  # knowing more never widens a column
        _put(row, i, variance / narrowing)
        product *= narrowing
        if i % _PIVOTS_PER_LOGARITHM == _PIVOTS_PER_LOGARITHM - 1:
            product, logarithm = filled(factor, 1, 1), logarithm + log(product)
    return logarithm + log(product)


@helper
def _visit_rolled(visit: Any, leading: Any, arguments: Any) -> None:
    """Short loops of unknown length are slower unrolled."""
    visit(leading[0], leading[1], leading[2], leading[3], *arguments)


@inlined
def _for_each_pattern(visit: Any, arguments: Any, holes: Holes) -> None:
    """Call `visit(m, pattern, its columns, scratch, *arguments)`, with a constant m if small."""
    starts, leaders, cells = holes.starts, holes.leaders, holes.columns
    small = on_stack(_SMALL_BLOCK), on_stack(_SMALL_BLOCK), on_stack(_SMALL_BLOCK)
    large = holes.vector, holes.factor, holes.inverse
    for pattern in range(holes.n_patterns):
        row = leaders[pattern]
        columns, m = cells + starts[row], starts[row + 1] - starts[row]
        if m == 1:
            visit(1, pattern, columns, small, *arguments)
        elif m == 2:
            visit(2, pattern, columns, small, *arguments)
        elif m == 3:
            visit(3, pattern, columns, small, *arguments)
        else:
            _visit_rolled(visit, (m, pattern, columns, large), arguments)


@inlined
def _solve(
    m: int,
    pattern: int,
    columns: Indices,
    scratch: Any,
    D: int,
    normals: Doubles,
    is_drawn: bool,
    lanes: Any,
    lists: Any,
) -> None:
    precision, means, variances, column_costs, fills, costs = lanes
    (solution, factor, _), (starts, leaders, following) = scratch, lists
    cost = _factorise(m, columns, D, precision, variances, solution, factor)
    for i in range(m):
        cost += _at(column_costs, columns[i])
    _put(costs, pattern, cost)
    row = leaders[pattern]
    while row >= 0:
        first = starts[row]
        for i in range(m):
            pull = _at(fills, first + i)
            _put(solution, i, _less_products(pull, factor + i * m * LANES, solution, 0, i))
        for i in range(m - 1, -1, -1):
            upper = factor + i * m * LANES
            value = _at(solution, i) * _at(upper, i)
            if is_drawn:
                value += sqrt(_at(upper, i)) * normals[first + i]
            _put(solution, i, _less_products(value, upper, solution, i + 1, m))
            _put(fills, first + i, _at(means, columns[i]) + _at(solution, i))
        row = following[row]


@vectorised
def fill_patterns(
    D: int, group: int, precision: Doubles, is_drawn: bool, precisions: Precisions, holes: Holes
) -> None:
    """Set a group's `costs`, and its `fills` to the conditional means.

    If `is_drawn`, the fills are draws, which it makes from the `normals`.
    """
    means, fills = precisions.means[group], holes.fills[group]
    find_pulls(D, means, precision, holes, fills)
    variances, column_costs = precisions.variances[group], precisions.costs[group]
    lanes = precision, means, variances, column_costs, fills, holes.costs[group]
    lists = holes.starts, holes.leaders, holes.following
    _for_each_pattern(_solve, (D, holes.normals, is_drawn, lanes, lists), holes)


@inlined
def _add_inverse(
    m: int,
    pattern: int,
    columns: Indices,
    scratch: Any,
    D: int,
    precision: Doubles,
    variances: Doubles,
    masses: Doubles,
    sums: Doubles,
) -> None:
    """The block is inverted from its factor by Takahashi's recurrence."""
    unscaled, factor, inverse = scratch
    _factorise(m, columns, D, precision, variances, unscaled, factor)
    for j in range(m - 1, -1, -1):
        upper = factor + j * m * LANES
        for i in range(m - 1, j - 1, -1):
            value = _at(upper, j) if i == j else filled(sums, 0, 1)
            value = _less_products(value, inverse + i * m * LANES, upper, j + 1, m)
            _put(inverse, i * m + j, value)
            _put(inverse, j * m + i, value)
            at = triangle(columns[i]) + columns[j]
            _put(sums, at, _at(sums, at) + value * _at(masses, pattern))


@vectorised
def sum_covariances(D: int, precision: Doubles, variances: Doubles, holes: Holes) -> None:
    """Set `covariances`, a packed triangle, to the conditional ones times their `masses`."""
    zero(holes.covariances, triangle(D) * LANES)
    arguments = D, precision, variances, holes.masses, holes.covariances
    _for_each_pattern(_add_inverse, arguments, holes)
