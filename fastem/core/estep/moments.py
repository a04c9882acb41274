"""Add a tile's rows, under its responsibilities, to the statistics."""

from ...compiler.jit import helper, inlined
from ...compiler.machine import STRIP
from ...compiler.memory import Doubles, Indices
from ...compiler.simd import line
from ...compiler.table import routine
from ...kernels.moments import axis_moments, compact, full_moments, last_strip, select_rows
from ...kernels.products import DIFFERENCES, NORMS, SQUARES, add_products, powers
from ...kernels.sparse import lane_count, last_panel, listed_moments, to_panels
from ..model.buffers import Model, owner
from ..model.statistics import Statistics
from ..status import OK
from .tiles import EXTREME, Tile, may_list_rows

# Cycles, where the dense kernel spends one on a register: for a listed row, for each of its panels,
# and to copy a register into panels. Higher values leave more components to the dense kernels.
_ROW_CYCLES, _PANEL_CYCLES, _COPY_CYCLES = 2.0, 6.0, 4.0

_DENSE = 1  # a component whose moments are still to be added, from every row

_LEAST_POOLED = 16  # fewer dense components do not repay the copies that a matrix product needs


@inlined
def negligible_share(single: bool, n_rows: int, model: Model, tile: Tile) -> float:
    """The share of a component's mass below which a row of the summarised tile may be left out.

    Even if all `n_rows` were left out at this share, and each lay as far out as one with such a
    share can, no moment would change by more than its rounding error.
    """
    farthest = 2 * (tile.summary[EXTREME] + model.single_shift * tile.single + 50)
    return (2.0**-23 if single else 2.0**-52) / (n_rows * farthest)


@inlined
def _add_full(
    single: bool,
    x: Doubles,
    r: Doubles,
    n: int,
    centre: Doubles,
    tile: Tile,
    first: Doubles,
    second: Doubles,
) -> None:
    D, weighted = tile.D, tile.selection.weighted
    full_moments(single, x, r, n, D, last_strip(D), centre, tile.unit, weighted, first, second)


@inlined
def select(
    single: bool,
    x: Doubles,
    r: Doubles,
    n: int,
    most: int,
    negligible: float,
    mass: Doubles,
    tile: Tile,
) -> tuple[Doubles, Doubles, int]:
    """Add a component's mass, and return the rows that matter: a copy, if fewer than `most`."""
    selection, selected = tile.selection, tile.selection.rows + 1
    select_rows(single, r, n, tile.unit, negligible, most, mass, selected)
    if 0 < selected[-1] < most:
        compact(single, x, r, tile.D, selected, selection.x, selection.r)
        return selection.x, selection.r, int(selected[-1])
    return x, r, n * (selected[-1] > 0)


@inlined
def add_matrix(
    single: bool,
    x: Doubles,
    r: Doubles,
    n: int,
    k: int,
    negligible: float,
    tile: Tile,
    stats: Statistics,
) -> None:
    """Component k's mass and moments."""
    cycles = 1 + stats.D / 4  # for a register of rows, in each column
    most = int(n * cycles / (cycles + lane_count(single))) if cycles * stats.D >= 8 else 0
    x, r, n = select(single, x, r, n, most, negligible, stats.mass + k, tile)
    if n > 0:
        second = stats.second[owner(stats, k)]
        _add_full(single, x, r, n, stats.centres[k], tile, stats.first[k], second)


@helper
def _add_columns(
    single: bool,
    x: Doubles,
    r: Doubles,
    n: int,
    k: int,
    start: int,
    end: int,
    unit: float,
    stats: Statistics,
) -> None:
    """Component k's moments in some columns, without products of different columns."""
    x, centre, squares = line(x, start), stats.centres[k] + start, not stats.shared
    first, second = stats.first[k] + start, stats.second[owner(stats, k)] + start
    axis_moments(single, x, r, n, end - start, centre, unit, squares, first, second)


@inlined
def forget_panels(tile: Tile) -> None:
    """Call this before the first component of each new `x`."""
    tile.selection.has_panels, tile.selection.saving = False, 0.0


@routine
def add_listed(
    single: bool,
    x: Doubles,
    r: Doubles,
    n: int,
    rows: Indices,
    count: int,
    k: int,
    tile: Tile,
    stats: Statistics,
) -> int:
    """As `_add_columns`, for `count` of the `n` rows."""
    D, selection, panels, unit = stats.D, tile.selection, tile.selection.x, tile.unit
    if not selection.has_panels:
        to_panels(single, x, n, D, panels)
        selection.has_panels = True
    centre, first, second = stats.centres[k], stats.first[k], stats.second[owner(stats, k)]
    last, squares = last_panel(D, single), not (stats.shared or stats.first_only)
    listed_moments(single, panels, r, rows, count, D, last, centre, unit, squares, first, second)
    return OK


@inlined
def _add_if_sparse(
    single: bool,
    x: Doubles,
    r: Doubles,
    n: int,
    k: int,
    negligible: float,
    tile: Tile,
    stats: Statistics,
) -> int:
    """Add component k's mass and, if few rows matter, its moments. Returns a status, or _DENSE."""
    selection, rows, most = tile.selection, tile.selection.rows + 1, 0
    dense = 0.5 if stats.pooled & (stats.shared | stats.isotropic) else 1.0  # cycles a register
    if may_list_rows(stats.K, stats.D):
        registers = stats.D / lane_count(single)
        row_cycles = _ROW_CYCLES + _PANEL_CYCLES * max(1.0, registers / STRIP)
        most = int(n * dense * registers / row_cycles)
    select_rows(single, r, n, tile.unit, negligible, most, stats.mass + k, rows)
    count = rows[-1]
    if 0 < count < most:
        # The copy into panels must pay, if the components to come save as much as those so far.
        selection.saving += dense * (1 - count / most)
        if selection.has_panels or selection.saving * (stats.K - k) > _COPY_CYCLES * (k + 1):
            return add_listed(single, x, r, n, rows, count, k, tile, stats)
    return _DENSE if count else OK


@helper
def add_double_component(
    x: Doubles, r: Doubles, n: int, k: int, negligible: float, tile: Tile, stats: Statistics
) -> int:
    """Component k's mass and moments, from float64 lines. Its covariance must be its own."""
    status = OK
    if stats.matrices:
        add_matrix(False, x, r, n, k, negligible, tile, stats)
    else:
        status = _add_if_sparse(False, x, r, n, k, negligible, tile, stats)
    if status != _DENSE:
        return status
    _add_columns(False, x, r, n, k, 0, stats.D, tile.unit, stats)
    return OK


@routine
def add_pooled_axes(count: int, tile: Tile, stats: Statistics) -> int:
    """The moments of the first `count` dense components, a multiple of STRIP, about one origin."""
    D, n, single, y, dense = stats.D, tile.n, tile.single, tile.selection.x, tile.selection.dense
    powers(single, tile.x, n, D, stats.centres[0], DIFFERENCES, y)
    add_products(single, y, D, tile.r, n, dense, count, tile.unit, stats.first[0], D)
    if stats.first_only:
        return OK
    power, lines = (NORMS, 1) if stats.isotropic else (SQUARES, D)
    powers(single, tile.x, n, D, stats.centres[0], power, y)
    add_products(single, y, lines, tile.r, n, dense, count, tile.unit, stats.second[0], D)
    return OK


@routine
def add_matrix_moments(negligible: float, tile: Tile, stats: Statistics) -> int:
    for k in range(stats.K):
        add_matrix(tile.single, tile.x, line(tile.r, k), tile.n, k, negligible, tile, stats)
    return OK


@routine
def add_axis_moments(negligible: float, tile: Tile, stats: Statistics) -> int:
    """For diagonal covariances, and for a shared one whose moments are pooled."""
    D, x, n, single, dense = stats.D, tile.x, tile.n, tile.single, tile.selection.dense
    n_dense = done = 0
    forget_panels(tile)
    for k in range(stats.K):
        status = _add_if_sparse(single, x, line(tile.r, k), n, k, negligible, tile, stats)
        if status == _DENSE:
            dense[n_dense], n_dense = k, n_dense + 1
        elif status != OK:
            return status
    if stats.pooled and not stats.shared and n_dense >= _LEAST_POOLED:
        done = n_dense - n_dense % STRIP
        status = add_pooled_axes(done, tile, stats)
        if status != OK:
            return status
    for start in range(0, D, STRIP):  # these columns stay in the cache while all components pass
        for i in range(done, n_dense):
            r, end = line(tile.r, dense[i]), min(start + STRIP, D)
            _add_columns(single, x, r, n, dense[i], start, end, tile.unit, stats)
    if stats.shared:  # with equal centres, shared second moments need no responsibilities
        origin, first = stats.centres[0], tile.selection.pooled_first
        _add_full(single, x, tile.weights, n, origin, tile, first, stats.second[0])
    return OK


@inlined
def add_mass(k: int, tile: Tile, stats: Statistics) -> None:
    rows = tile.selection.rows + 1
    select_rows(tile.single, line(tile.r, k), tile.n, tile.unit, 0.0, 0, stats.mass + k, rows)


@helper
def add_moments(negligible: float, tile: Tile, stats: Statistics) -> int:
    """A row may be left out if its share of a component's mass is below `negligible`."""
    if stats.noise:
        add_mass(stats.K, tile, stats)
    if stats.matrices and not stats.pooled:
        return add_matrix_moments(negligible, tile, stats)
    return add_axis_moments(negligible, tile, stats)
