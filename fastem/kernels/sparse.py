"""Moments of a few listed rows of a tile, without products of different columns.

Here a register holds consecutive columns of one row, so a row that is not listed costs nothing.
The tile is first copied into *panels* of STRIP registers a row. The last panel may be narrower.
"""

from ..compiler.jit import Constant, inlined, portable
from ..compiler.machine import LINE_STRIDE_BYTES, REGISTER_BYTES, STRIP
from ..compiler.memory import Doubles, Indices, Reals, width_of
from ..compiler.simd import (
    add_some,
    chunk,
    filled,
    lanes,
    line,
    load,
    load_some,
    load_transposed,
    store_apart,
)
from ..compiler.table import kernel
from .moments import last_strip


@portable
def lane_count(single: bool) -> int:
    return REGISTER_BYTES // (4 if single else 8)


@portable
def last_panel(D: int, single: bool) -> int:
    """The registers that a row of the last panel has."""
    return last_strip(-(-D // lane_count(single)))


@kernel
def to_panels(x: Reals, n: int, D: int, panels: Reals) -> None:
    """Transpose a tile. Both it and `panels` need D lines, rounded up to a register's lanes."""
    full, line_step = STRIP * lanes(x), LINE_STRIDE_BYTES // width_of(x)
    for j in range(0, D, lanes(x)):
        start = j - j % full
        width = min(full, D - start + (-D) % lanes(x))
        target = line(panels, start) + (j - start)
        for row in range(0, n + -n % chunk(x), STRIP):
            rows = load_transposed(x, line(x, j) + row, line_step, STRIP)
            store_apart(target + row * width, width, rows)


@inlined
def _add_panel(
    panel: Reals,
    r: Reals,
    rows: Indices,
    count: int,
    registers: Constant,
    columns: int,
    centre: Doubles,
    unit: float,
    squares: bool,
    first: Doubles,
    second: Doubles,
) -> None:
    width = registers * lanes(r)
    sums = squared = filled(r, 0, registers)
    centres = load_some(r, centre, columns, registers)
    for i in range(count):
        difference = load(panel + rows[i] * width, registers) - centres
        weighted = difference * r[rows[i]]
        sums += weighted
        squared += weighted * difference
    add_some(first, columns, sums, unit)
    if squares:
        add_some(second, columns, squared, unit)


@kernel
def listed_moments(
    panels: Reals,
    r: Reals,
    rows: Indices,
    count: int,
    D: int,
    last: Constant,
    centre: Doubles,
    unit: float,
    squares: bool,
    first: Doubles,
    second: Doubles,
) -> None:
    """As `axis_moments`, of `count` listed rows. `last` is `last_panel`."""
    full = STRIP * lanes(r)
    end = (D - 1) // full * full
    for j in range(0, end, full):
        panel = line(panels, j)
        _add_panel(
            panel, r, rows, count, STRIP, full, centre + j, unit, squares, first + j, second + j
        )
    panel, j = line(panels, end), end
    _add_panel(panel, r, rows, count, last, D - j, centre + j, unit, squares, first + j, second + j)
