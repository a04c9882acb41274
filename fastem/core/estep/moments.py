"""Add a tile's rows, under its responsibilities, to the statistics."""

from ...compiler.jit import helper, inlined
from ...compiler.machine import REGISTER_BYTES, STRIP
from ...compiler.memory import Doubles
from ...compiler.simd import line
from ...kernels.moments import axis_moments, compact, full_moments, last_strip, select_rows
from ..model.buffers import owner
from ..model.statistics import Statistics
from .tiles import Tile


@inlined
def _is_pooled(stats: Statistics) -> bool:
    return stats.shared and stats.pooled


@inlined
def _most_to_select(stats: Statistics, tile: Tile) -> int:
    """Below how many of a tile's rows it pays to copy those and leave out the rest."""
    lanes = REGISTER_BYTES // (4 if tile.single else 8)
    cycles = 1 + stats.D / 4 if stats.matrices and not _is_pooled(stats) else 1.0  # a vector
    if cycles * stats.D < 8:
        return 0
    return int(tile.n * cycles / (cycles + lanes))


@inlined
def _add_full(
    x: Doubles, r: Doubles, n: int, centre: Doubles, tile: Tile, first: Doubles, second: Doubles
) -> None:
    D, weighted = tile.D, tile.selection.weighted
    full_moments(tile.single, x, r, n, D, last_strip(D), centre, tile.unit, weighted, first, second)


@helper
def _add_columns(
    x: Doubles, r: Doubles, n: int, k: int, start: int, end: int, tile: Tile, stats: Statistics
) -> None:
    """Component k's moments in some columns, without products of different columns."""
    x, centre, squares = line(x, start), stats.centres[k] + start, not _is_pooled(stats)
    first, second = stats.first[k] + start, stats.second[owner(stats, k)] + start
    axis_moments(tile.single, x, r, n, end - start, centre, tile.unit, squares, first, second)


@helper
def add_moments(negligible: float, tile: Tile, stats: Statistics) -> None:
    """A row may be left out if its share of a component's mass is below `negligible`."""
    D, n, single, selection = stats.D, tile.n, tile.single, tile.selection
    selected, dense, n_dense = selection.rows + 1, selection.dense, 0
    most, by_columns = _most_to_select(stats, tile), _is_pooled(stats) or not stats.matrices
    for k in range(stats.K):
        x, r = tile.x, line(tile.r, k)
        select_rows(single, r, n, tile.unit, negligible, most, stats.mass + k, selected)
        count = selected[-1] if selected[-1] < most else n
        if 0 < count < n:
            compact(single, x, r, D, selected, selection.x, selection.r)
            x, r = selection.x, selection.r
        if count == n and by_columns:
            dense[n_dense], n_dense = k, n_dense + 1
        elif count > 0 and by_columns:
            _add_columns(x, r, count, k, 0, D, tile, stats)
        elif count > 0:
            second = stats.second[owner(stats, k)]
            _add_full(x, r, count, stats.centres[k], tile, stats.first[k], second)
    for start in range(0, D, STRIP):  # these columns stay in the cache while all components pass
        for i in range(n_dense):
            r, end = line(tile.r, dense[i]), min(start + STRIP, D)
            _add_columns(tile.x, r, n, dense[i], start, end, tile, stats)
    if _is_pooled(stats):
        origin, first = stats.centres[0], selection.pooled_first
        _add_full(tile.x, tile.weights, n, origin, tile, first, stats.second[0])
