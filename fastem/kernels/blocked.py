"""The matrix product, triangular solve and Cholesky factorisation of wide matrices, in float64.

As in BLIS, part of the right operand is copied to a *panel* that stays in the first-level cache,
and a strip of the result stays in registers. The panel is on the stack, so none of this needs a
workspace. `linalg` calls these routines, and has the plain loops for narrow matrices.
"""

import math

from ..compiler.blocks import LANES, copy_transposed, load_first, on_stack, store_first
from ..compiler.jit import helper, inlined
from ..compiler.machine import STRIP, WIDE
from ..compiler.memory import Doubles, Matrix, copy
from ..compiler.simd import Vectors, filled, load, store
from ..compiler.table import routine
from .grids import Grid, corner, dense, packed, row_of, transposed, upside_down

PANEL_WIDTH = WIDE * LANES

_DEPTH = 128  # rows of a panel: more visit the result less often, but leave the first-level cache
_PANEL_VALUES = _DEPTH * PANEL_WIDTH
_HEIGHT = 512  # rows that share a panel: more copy it less often, but leave the second-level cache


@inlined
def _as_grid(panel: Doubles) -> Grid:
    return Grid(panel, PANEL_WIDTH, 0, 1, 0)


@helper
def _transpose(source: Grid, m: int, n: int, target: Grid) -> None:
    """Copy an m by n matrix to an n by m one. The rows of both are contiguous."""
    for i in range(0, m, LANES):
        for j in range(0, n, LANES):
            a, b = corner(source, i, j), corner(target, j, i)
            if i + LANES <= m and j + LANES <= n:
                copy_transposed(a.data, a.row_step, a.row_growth, b.data, b.row_step, b.row_growth)
                continue
            for row in range(min(LANES, m - i)):
                for column in range(min(LANES, n - j)):
                    corner(b, column, row).data[0] = corner(a, row, column).data[0]


@helper
def _pack(source: Grid, depth: int, width: int, panel: Doubles) -> None:
    """Copy a `depth` by `width` matrix to a panel, padded with zeros."""
    if source.column_step == 1 and source.column_growth == 0:
        for i in range(depth):
            store(panel + i * PANEL_WIDTH, load_first(row_of(source, i), width, WIDE))
    else:
        for i in range(depth if width < PANEL_WIDTH else 0):
            store(panel + i * PANEL_WIDTH, filled(panel, 0, WIDE))
        _transpose(transposed(source), width, depth, _as_grid(panel))


@inlined
def _put(target: Doubles, n: int, values: Vectors) -> None:
    if n >= PANEL_WIDTH:  # masked stores are slow on some processors
        store(target, values)
    else:
        store_first(target, n, values)


@helper
def _scale_rows(scales: Doubles, m: int, n: int, grid: Grid) -> None:
    for i in range(m):
        row = row_of(grid, i)
        for j in range(0, n, PANEL_WIDTH):
            _put(row + j, n - j, load_first(row + j, n - j, WIDE) * scales[i])


@helper
def _subtract_panel(
    a: Grid, m: int, depth: int, panel: Doubles, c: Grid, width: int, first_width: int
) -> None:
    """c -= a @ panel, in the first `min(width, first_width + i)` columns of each row i < m."""
    for i in range(max(0, 1 - first_width), m, STRIP):
        # Where the rows run out, a strip repeats the last one.
        i1, i2, i3 = min(i + 1, m - 1), min(i + 2, m - 1), min(i + 3, m - 1)
        a0, c0, n0 = row_of(a, i), row_of(c, i), min(width, first_width + i)
        a1, c1, n1 = row_of(a, i1), row_of(c, i1), min(width, first_width + i1)
        a2, c2, n2 = row_of(a, i2), row_of(c, i2), min(width, first_width + i2)
        a3, c3, n3 = row_of(a, i3), row_of(c, i3), min(width, first_width + i3)
        z0, z1 = load_first(c0, n0, WIDE), load_first(c1, n1, WIDE)
        z2, z3 = load_first(c2, n2, WIDE), load_first(c3, n3, WIDE)
        at, step = 0, a.column_step
        for p in range(depth):
            row = load(panel + p * PANEL_WIDTH, WIDE)
            z0 -= row * a0[at]
            z1 -= row * a1[at]
            z2 -= row * a2[at]
            z3 -= row * a3[at]
            at, step = at + step, step + a.column_growth
        _put(c0, n0, z0)
        _put(c1, n1, z1)
        _put(c2, n2, z2)
        _put(c3, n3, z3)


@helper
def _substitute_panel(unit: Grid, depth: int, panel: Doubles) -> None:
    """Multiply a panel by the inverse of a unit lower triangle."""
    for first in range(0, depth, STRIP):
        end, strip = min(first + STRIP, depth), _as_grid(panel + first * PANEL_WIDTH)
        left = corner(unit, first, 0)
        _subtract_panel(left, end - first, first, panel, strip, PANEL_WIDTH, PANEL_WIDTH)
        for i in range(first + 1, end):
            z = load(panel + i * PANEL_WIDTH, WIDE)
            for p in range(first, i):
                z -= load(panel + p * PANEL_WIDTH, WIDE) * corner(unit, i, p).data[0]
            store(panel + i * PANEL_WIDTH, z)


@routine
def blocked_product(a: Grid, b: Grid, m: int, n: int, k: int, is_lower: bool, c: Grid) -> int:
    """c -= a @ b, for an m by k `a` and a k by n `b`; if `is_lower`, in c's lower triangle alone.

    The rows of `c` must be contiguous, and the rows or the columns of `b`.
    """
    panel = on_stack(_PANEL_VALUES)
    for p in range(0, k, _DEPTH):
        depth = min(_DEPTH, k - p)
        for i in range(0, m, _HEIGHT):
            height, left = min(_HEIGHT, m - i), corner(a, i, p)
            for j in range(0, min(n, i + height) if is_lower else n, PANEL_WIDTH):
                width = min(PANEL_WIDTH, n - j)
                first_width = i - j + 1 if is_lower else width
                _pack(corner(b, p, j), depth, width, panel)
                _subtract_panel(left, height, depth, panel, corner(c, i, j), width, first_width)
    return 0


@routine
def blocked_substitution(
    scales: Doubles,
    lower: Doubles,
    first: int,
    end: int,
    columns: int,
    backward: bool,
    values: Matrix,
) -> int:
    """As `linalg._substitute`."""
    panel, n = on_stack(_PANEL_VALUES), end - first
    unit, b = corner(packed(lower), first, first), corner(dense(values), first, 0)
    if not backward:
        _scale_rows(scales + first, n, columns, b)
    else:  # an upper triangle is a lower one with its rows and columns in reverse order
        unit, b = upside_down(transposed(upside_down(unit, n)), n), upside_down(b, n)
    for p in range(0, n, _DEPTH):
        depth = min(_DEPTH, n - p)
        for j in range(0, columns, PANEL_WIDTH):
            width = min(PANEL_WIDTH, columns - j)
            _pack(corner(b, p, j), depth, width, panel)
            _substitute_panel(corner(unit, p, p), depth, panel)
            for i in range(depth):
                _put(corner(b, p + i, j).data, width, load(panel + i * PANEL_WIDTH, WIDE))
        below = p + depth
        left, known, unknown = corner(unit, below, p), corner(b, p, 0), corner(b, below, 0)
        blocked_product(left, known, n - below, columns, depth, False, unknown)
    if backward:
        _scale_rows(scales + first, n, columns, upside_down(b, n))
    return 0


@helper
def _factorise_diagonal(block: Grid, n: int, scales: Doubles, panel: Doubles) -> bool:
    """Cholesky, in place, of a triangle that fits a panel, which holds its columns as rows."""
    for j in range(n):
        store(panel + j * PANEL_WIDTH, filled(panel, 0, WIDE))
    for i in range(n):
        row = row_of(block, i)
        for j in range(i + 1):
            panel[j * PANEL_WIDTH + i] = row[j]
    for j in range(n):
        row, column = row_of(block, j), load(panel + j * PANEL_WIDTH, WIDE)
        pivot = row[j]
        for p in range(j):
            row[p] = known = panel[p * PANEL_WIDTH + j]
            column -= load(panel + p * PANEL_WIDTH, WIDE) * known
            pivot -= known * known
        if not 0 < pivot < math.inf:
            return False
        scales[j] = 1 / math.sqrt(pivot)
        store(panel + j * PANEL_WIDTH, column * scales[j])
    return True


@routine
def blocked_cholesky(covariance: Matrix, D: int, scales: Doubles, lower: Doubles) -> int:
    """As `linalg.factorise`, a panel's width of columns at a time. Returns 1 for True."""
    panel, factor = on_stack(_PANEL_VALUES), packed(lower)
    for i in range(D):
        copy(covariance[i], i + 1, row_of(factor, i))
    for j in range(0, D, PANEL_WIDTH):
        width, left, block = min(PANEL_WIDTH, D - j), corner(factor, j, 0), corner(factor, j, j)
        blocked_product(left, transposed(left), D - j, width, j, True, block)
        if not _factorise_diagonal(block, width, scales + j, panel):
            return 0
        for i in range(j, j + width):
            _scale_rows(scales + i, 1, i, corner(factor, i, 0))
            corner(factor, i, i).data[0] = 1.0
        for i in range(j + width, D, PANEL_WIDTH):
            height, below = min(PANEL_WIDTH, D - i), corner(factor, i, j)
            _pack(transposed(below), width, height, panel)
            _scale_rows(scales + j, width, PANEL_WIDTH, _as_grid(panel))
            _substitute_panel(block, width, panel)
            _transpose(_as_grid(panel), width, height, below)
    return 1
