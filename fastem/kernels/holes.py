"""The missing cells of a tile, which hold NaN: counted, listed by row, and grouped by pattern."""

import math

from ..compiler.blocks import LANES
from ..compiler.buffers import Buffer, Fixed, Plan
from ..compiler.jit import Constant, helper, inlined
from ..compiler.machine import LINE_STRIDE_BYTES, STRIP, TILE, WIDE
from ..compiler.memory import Doubles, Indices, Matrix, Reals, width_of, zero
from ..compiler.simd import (
    add_totals,
    bits_above,
    broadcast_each,
    chunk,
    filled,
    lanes,
    line,
    load,
    load_lines,
    load_transposed,
    lowest_bit,
    store,
    store_apart,
    where_above,
    where_known,
)
from ..compiler.table import kernel
from .grids import triangle

SLOTS = 2048
"""Of the table that finds rows with the same pattern. Patterns that collide are solved twice."""

LEAST_ROWS = 64
"""Whole chunks in either precision. The lists must have room for this many empty rows."""

_MOST_FILLS = 2**17  # with more, fewer tiles would be cut short, but they would leave the cache


class Holes(Buffer):
    """Cells are numbered row after row. A *pattern* is the set of columns that a row lacks."""

    capacity: Fixed[int]  # in cells
    n_rows: int  # that have a hole
    n_patterns: int
    starts: Indices  # of each row's cells, and the end
    columns: Indices  # of each cell
    places: Indices  # of each cell in the tile
    column_starts: Indices  # of each column's part of the next two, and the end
    cells_by_column: Indices
    rows_by_column: Indices
    normals: Doubles  # for each cell, a standard normal number to draw it from, or 0
    values: Matrix  # the tile, untransposed and in float64
    rows: Indices  # those that have a hole
    pattern_of: Indices  # each of those
    leaders: Indices  # the first row of each pattern, those with fewest holes first
    following: Indices  # the next row with the same pattern, or -1
    slots: Indices  # scratch for the grouping, as are the next two
    cursors: Indices
    by_size: Indices
    fills: Matrix  # for each group of components, a register for each cell
    costs: Matrix  # the same for each pattern: what it adds to the distances
    masses: Doubles  # a register for each pattern
    absent: Matrix  # the mass that each component has in the holes of each column
    vector: Doubles  # scratch for `conditional`, as are the rest
    factor: Doubles
    inverse: Doubles
    covariances: Doubles


def holes_plan(K: int, D: int, matrices: bool) -> Plan:
    """For a tile of either precision. If D is 0, there are no holes."""
    rows, groups, side = 2 * TILE * (D > 0), -(-K // LANES) * matrices, D * matrices
    cells = min(rows * D, max(LEAST_ROWS * D, _MOST_FILLS // (groups * LANES or 1)))
    lists = dict.fromkeys(("starts", "rows", "pattern_of", "leaders", "following", "cursors"), rows)
    lists |= dict.fromkeys(("columns", "places", "cells_by_column", "rows_by_column"), cells)
    lists |= {"slots": SLOTS * (side > 0), "by_size": side, "column_starts": D}
    return Holes.plan(
        capacity=cells,
        **{name: size and size // 2 + 1 for name, size in lists.items()},  # two to a float64
        fills=(groups, cells * LANES),
        costs=(groups, rows * LANES),
        masses=rows * LANES * matrices,
        absent=(K, D - side),
        normals=cells,
        values=(rows, side),
        vector=side * LANES,
        **dict.fromkeys(("factor", "inverse"), side * side * LANES),
        covariances=triangle(side) * LANES,
    )


@kernel
def count_holes(
    x: Reals, n: int, D: int, drops_empty: bool, weights: Reals, counts: Reals, holes: Holes
) -> None:
    """Set `starts`. If it `drops_empty` rows, those get no weight. `counts` is a scratch line."""
    for row in range(0, n, chunk(x)):
        count = filled(x, 0, WIDE)
        for j in range(D):
            count = where_known(load(line(x, j) + row, WIDE), count, count + 1)
        store(counts + row, count)
        if drops_empty:
            store(weights + row, where_above(count, D - 0.5, 0, load(weights + row, WIDE)))
    starts, cells = holes.starts, 0
    for row in range(n):
        starts[row], cells = cells, cells + int(counts[row])
    starts[n] = cells


@kernel
def list_holes(x: Reals, n: int, D: int, holes: Holes) -> None:
    """Set the lists of cells, from `starts`."""
    starts, cursors, columns, places = holes.starts, holes.cursors, holes.columns, holes.places
    cells_by_column, rows_by_column, count = holes.cells_by_column, holes.rows_by_column, 0
    for row in range(n):
        cursors[row] = starts[row]
    holes.column_starts[0] = 0
    for j in range(D):
        place = j * (LINE_STRIDE_BYTES // width_of(x))
        for first in range(0, n, chunk(x)):
            bits = bits_above(where_known(load(x + (place + first), WIDE), 0, 1), 0)
            while bits:
                row, bits = first + lowest_bit(bits), bits & (bits - 1)
                if row < n:
                    cell = cursors[row]
                    columns[cell], places[cell], cursors[row] = j, place + row, cell + 1
                    cells_by_column[count], rows_by_column[count], count = cell, row, count + 1
        holes.column_starts[j + 1] = count


@kernel
def copy_rows(x: Reals, n: int, D: int, holes: Holes) -> None:
    """Set `values`."""
    values, line_step, whole = holes.values[0], LINE_STRIDE_BYTES // width_of(x), D - D % LANES
    for j in range(0, whole, LANES):
        for row in range(0, n, STRIP):
            rows = load_transposed(values, line(x, j) + row, line_step, STRIP)
            store_apart(values + (row * D + j), D, rows)
    for j in range(whole, D):
        for row in range(n):
            values[row * D + j] = line(x, j)[row]


@inlined
def _are_alike(row: int, other: int, starts: Indices, columns: Indices) -> bool:
    count = starts[row + 1] - starts[row]
    differences = count - (starts[other + 1] - starts[other])
    for i in range(0 if differences else count):
        differences |= columns[starts[row] + i] - columns[starts[other] + i]
    return differences == 0


@helper
def group_by_pattern(n: int, D: int, holes: Holes) -> None:
    """Patterns of one size come together, so that the processor foresees their loops."""
    starts, columns, slots, following = holes.starts, holes.columns, holes.slots, holes.following
    rows, by_size, next_of_size, count = holes.rows, holes.by_size, holes.cursors, 0
    zero(slots, SLOTS)  # these two hold rows counted from 1
    zero(by_size, D + 1)
    for row in range(n):
        rows[count] = row
        count += starts[row + 1] > starts[row]
    for i in range(count):
        row, key = rows[i], 0
        for cell in range(starts[row], starts[row + 1]):
            key = (key + columns[cell] + 1) * 0x2545F4914F6CDD1D
        slot, size = (key >> 40) & (SLOTS - 1), starts[row + 1] - starts[row]
        leader = slots[slot] - 1
        if leader >= 0 and _are_alike(row, leader, starts, columns):
            following[row], following[leader] = following[leader], row
        else:
            following[row], slots[slot] = -1, row + 1
            next_of_size[row], by_size[size] = by_size[size], row + 1
    leaders, pattern_of, patterns = holes.leaders, holes.pattern_of, 0
    for size in range(1, D + 1):
        leader = by_size[size] - 1
        while leader >= 0:
            leaders[patterns] = row = leader
            while row >= 0:
                pattern_of[row], row = patterns, following[row]
            leader, patterns = next_of_size[leader] - 1, patterns + 1
    holes.n_rows, holes.n_patterns = count, patterns


@kernel
def fill_holes(n: int, k: int, holes: Holes, x: Reals) -> None:
    """Write component k's `fills` to the tile or, if k is negative, NaN again."""
    places, count = holes.places, holes.starts[n]
    if k < 0:
        for cell in range(count):
            x[places[cell]] = math.nan
    else:
        fills = holes.fills[k // LANES] + k % LANES
        for cell in range(count):
            x[places[cell]] = fills[cell * LANES]


@kernel
def add_costs(k: int, holes: Holes, distances: Reals) -> None:
    """Add the `costs` of the patterns to component k's line."""
    costs, rows, pattern_of = holes.costs[k // LANES] + k % LANES, holes.rows, holes.pattern_of
    for i in range(holes.n_rows):
        row = rows[i]
        distances[row] += costs[pattern_of[row] * LANES]


@kernel
def sum_masses(r: Reals, count: int, holes: Holes) -> None:
    """Set the `masses` of the patterns, from the first `count` lines of `r`."""
    masses, rows, pattern_of = holes.masses, holes.rows, holes.pattern_of
    zero(masses, holes.n_patterns * LANES)
    for i in range(holes.n_rows):
        row, mass = rows[i], masses + pattern_of[rows[i]] * LANES
        for k in range(count):
            mass[k] += line(r, k)[row]


@inlined
def _add_observed(
    x: Reals,
    r: Reals,
    n: int,
    count: Constant,
    centre: Doubles,
    unit: float,
    first: Doubles,
    second: Doubles,
    absent: Doubles,
) -> None:
    centres = broadcast_each(x, centre, count)
    sums = squared = unseen = filled(x, 0, count)
    for row in range(0, n, lanes(x)):
        values, share = load_lines(x + row, count), load(r + row, 1)
        difference = where_known(values, values - centres, 0)
        weighted = difference * share
        sums += weighted
        squared += weighted * difference
        unseen = where_known(values, unseen, unseen + share)
    add_totals(first, sums, unit)
    add_totals(second, squared, unit)
    add_totals(absent, unseen, unit)


@kernel
def observed_moments(
    x: Reals,
    r: Reals,
    n: int,
    D: int,
    centre: Doubles,
    unit: float,
    first: Doubles,
    second: Doubles,
    absent: Doubles,
) -> None:
    """As `axis_moments`, of the observed cells. The mass of the others is added to `absent`."""
    for j in range(0, D - D % STRIP, STRIP):
        _add_observed(line(x, j), r, n, STRIP, centre + j, unit, first + j, second + j, absent + j)
    for j in range(D - D % STRIP, D):
        _add_observed(line(x, j), r, n, 1, centre + j, unit, first + j, second + j, absent + j)
