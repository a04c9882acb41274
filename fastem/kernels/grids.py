"""One view for a matrix that is dense or a packed triangle, transposed or in reverse order.

A product or a substitution that is written for a grid then serves all of these.
"""

from typing import NamedTuple

from ..compiler.jit import inlined, portable
from ..compiler.memory import Doubles, Matrix, address_of


@portable
def triangle(i: int) -> int:
    """Where row `i` of a packed lower triangle starts."""
    return i * (i + 1) >> 1


class Grid(NamedTuple):
    """The step to the next row or column grows each time by its `growth`: 1 in a triangle."""

    data: Doubles
    row_step: int
    row_growth: int
    column_step: int
    column_growth: int


@inlined
def row_step(values: Matrix) -> int:
    return (address_of(values[1]) - address_of(values[0])) >> 3


@inlined
def dense(values: Matrix) -> Grid:
    return Grid(values[0], row_step(values), 0, 1, 0)


@inlined
def packed(lower: Doubles) -> Grid:
    return Grid(lower, 1, 1, 1, 0)


@inlined
def row_of(grid: Grid, i: int) -> Doubles:
    return grid.data + (i * grid.row_step + triangle(i - 1) * grid.row_growth)


@inlined
def transposed(grid: Grid) -> Grid:
    return Grid(grid.data, grid.column_step, grid.column_growth, grid.row_step, grid.row_growth)


@inlined
def corner(grid: Grid, i: int, j: int) -> Grid:
    """The part that starts at row `i` and column `j`."""
    _, down, down_growth, across, across_growth = grid
    data = row_of(grid, i) + (j * across + triangle(j - 1) * across_growth)
    return Grid(
        data, down + i * down_growth, down_growth, across + j * across_growth, across_growth
    )


@inlined
def upside_down(grid: Grid, rows: int) -> Grid:
    data, step, growth, column_step, column_growth = corner(grid, rows - 1, 0)
    return Grid(data, growth - step, growth, column_step, column_growth)
