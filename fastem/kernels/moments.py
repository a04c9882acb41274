"""Add a tile's moments about each component's centre to float64 sums.

`r` is one component's line of weighted responsibilities, in units of `unit`. Rows whose share is
below `negligible` times its mass so far are left out, when that saves time.
"""

from ..compiler.jit import Constant, inlined, portable
from ..compiler.machine import PRODUCT_LINES, STRIP, WIDE
from ..compiler.memory import Doubles, Indices, Reals
from ..compiler.simd import (
    Vectors,
    add_lower_outer,
    add_outer_by_rows,
    add_totals,
    bits_above,
    broadcast_each,
    chunk,
    count_bits,
    filled,
    gather,
    lanes,
    line,
    list_bits,
    load,
    load_lines,
    store,
    store_lines,
    total,
)
from ..compiler.table import kernel

BLOCK = STRIP * STRIP
"""Second moments are stored as the lower triangle of 4 by 4 blocks, each column-major.

What lies above the diagonal has no meaning.
"""

_WIDE_BLOCK, _PRODUCT_BLOCK = STRIP * WIDE, STRIP * PRODUCT_LINES


def blocked_size(D: int) -> int:
    strips = -(-D // STRIP)
    return BLOCK * strips * (strips + 1) // 2


@portable
def last_strip(D: int) -> int:
    """The columns in the last strip."""
    return (D - 1) % STRIP + 1


@inlined
def blocked_index(i: int, j: int) -> int:
    """Where the moment of columns i >= j is stored."""
    strip = i >> 2
    return BLOCK * ((strip * (strip + 1) >> 1) + (j >> 2)) + STRIP * (j & 3) + (i & 3)


@inlined
def list_chunk(
    values: Vectors, limit: float, first: int, is_crowded: bool, like: Reals, rows: Indices
) -> int:
    """List and count the rows of a chunk that are above `limit`. It may write 8 indices too many.

    Listing takes no branch. One that passes empty chunks by pays unless they are hard to foresee.
    """
    bits, count = bits_above(values, limit), 0
    if bits | is_crowded:
        for i in range(0, chunk(like), 8):
            list_bits(bits >> i, first + i, rows + count)
            count += count_bits(bits >> i & 255)
    return count


@kernel
def select_rows(
    r: Reals, n: int, unit: float, negligible: float, most: int, mass: Doubles, rows: Indices
) -> None:
    """Add one line of `r` to `mass[0]`, and count in `rows[-1]` the rows that matter.

    If there are fewer than `most`, list them.
    """
    sums = filled(r, 0, WIDE)
    for row in range(0, n, chunk(r)):
        sums += load(r + row, WIDE)
    mass[0] += total(sums) * unit
    count = n if total(sums) != 0 else 0
    if count > 0 and most > 0:
        limit, count = negligible * mass[0] / unit, 0
        for row in range(0, n, chunk(r)):
            count += count_bits(bits_above(load(r + row, WIDE), limit))
        if 0 < count < most:
            listed, is_crowded = 0, 4 * count * chunk(r) > n
            for row in range(0, n, chunk(r)):
                listed += list_chunk(load(r + row, WIDE), limit, row, is_crowded, r, rows + listed)
    rows[-1] = count


@kernel
def compact(x: Reals, r: Reals, D: int, rows: Indices, x_out: Reals, r_out: Reals) -> None:
    """Copy the rows that `select_rows` listed, and pad them to a register with weightless ones."""
    count = rows[-1]
    for i in range(count, count + lanes(x)):
        rows[i] = rows[0]
    for first in range(0, count, lanes(x)):
        store(r_out + first, gather(r, rows + first))
        for j in range(D):
            store(line(x_out, j) + first, gather(line(x, j), rows + first))
    store(r_out + count, filled(x, 0, 1))


@kernel
def axis_moments(
    x: Reals,
    r: Reals,
    n: int,
    D: int,
    centre: Doubles,
    unit: float,
    squares: Constant,
    first: Doubles,
    second: Doubles,
) -> None:
    """One component's first moments and, if `squares`, the diagonal of its second moments."""
    for j in range(0, D - D % STRIP, STRIP):
        centres = broadcast_each(x, centre + j, STRIP)
        sums = squared = filled(x, 0, STRIP)
        for row in range(0, n, lanes(x)):
            difference = load_lines(line(x, j) + row, STRIP) - centres
            weighted = difference * load(r + row, 1)
            sums += weighted
            squared += weighted * difference
        add_totals(first + j, sums, unit)
        if squares:
            add_totals(second + j, squared, unit)
    for j in range(D - D % STRIP, D):
        whole = n - n % chunk(x)
        sums_wide = squared_wide = filled(x, 0, WIDE)
        for row in range(0, whole, chunk(x)):
            difference_wide = load(line(x, j) + row, WIDE) - centre[j]
            weighted_wide = difference_wide * load(r + row, WIDE)
            sums_wide += weighted_wide
            squared_wide += weighted_wide * difference_wide
        sum_rest = squared_rest = filled(x, 0, 1)
        for row in range(whole, n, lanes(x)):
            difference_rest = load(line(x, j) + row, 1) - centre[j]
            weighted_rest = difference_rest * load(r + row, 1)
            sum_rest += weighted_rest
            squared_rest += weighted_rest * difference_rest
        first[j] += (total(sums_wide) + total(sum_rest)) * unit
        if squares:
            second[j] += (total(squared_wide) + total(squared_rest)) * unit


@inlined
def _add_block(
    x: Reals,
    weighted: Reals,
    n: int,
    height: Constant,
    width: Constant,
    block: Vectors,
    centre: Doubles,
    unit: float,
    second: Doubles,
) -> None:
    """The moments of `height` weighted lines with `width` columns. `block` holds zeros."""
    centres = broadcast_each(x, centre, width)
    for row in range(0, n, lanes(x)):
        difference = load_lines(x + row, width) - centres
        block = add_outer_by_rows(block, load_lines(weighted + row, height), difference)
    add_totals(second, block, unit)


@inlined
def _add_strip(
    x: Reals,
    r: Reals,
    n: int,
    i: int,
    height: Constant,
    centre: Doubles,
    unit: float,
    weighted: Reals,
    first: Doubles,
    second: Doubles,
) -> None:
    """The moments of `height` columns from `i` on, with themselves and all columns before them."""
    centres = broadcast_each(x, centre + i, height)
    sums, diagonal = filled(x, 0, height), filled(x, 0, BLOCK)
    # With 16 registers the diagonal block would spill, so it is summed whole, like the others.
    is_split = height == STRIP and WIDE < STRIP
    for row in range(0, n, lanes(x)):
        difference = load_lines(line(x, i) + row, height) - centres
        product = difference * load(r + row, 1)
        if i > 0 or is_split:
            store_lines(weighted + row, product)
        sums += product
        if not is_split:
            diagonal = add_lower_outer(diagonal, product, difference)
    add_totals(first + i, sums, unit)
    if not is_split:
        add_totals(second + blocked_index(i, i), diagonal, unit)
    end = i + STRIP * is_split
    grouped = end - WIDE * (-end % PRODUCT_LINES)  # the rest come WIDE at a time
    for j in range(0, grouped, PRODUCT_LINES):
        zeros, out = filled(x, 0, _PRODUCT_BLOCK), second + blocked_index(i, j)
        _add_block(line(x, j), weighted, n, height, PRODUCT_LINES, zeros, centre + j, unit, out)
    for j in range(grouped, end, WIDE):
        fewer, out = filled(x, 0, _WIDE_BLOCK), second + blocked_index(i, j)
        _add_block(line(x, j), weighted, n, height, WIDE, fewer, centre + j, unit, out)


@kernel
def full_moments(
    x: Reals,
    r: Reals,
    n: int,
    D: int,
    last: Constant,
    centre: Doubles,
    unit: float,
    weighted: Reals,
    first: Doubles,
    second: Doubles,
) -> None:
    """One component's first and second moments. `last` is `last_strip(D)`.

    `weighted` is scratch of STRIP lines.
    """
    for i in range(0, D - last, STRIP):
        _add_strip(x, r, n, i, STRIP, centre, unit, weighted, first, second)
    _add_strip(x, r, n, D - last, last, centre, unit, weighted, first, second)
