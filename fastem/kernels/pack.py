"""Between the caller's matrices and tiles: the only code that sees a dtype or a layout."""

from ..compiler.jit import Constant, inlined
from ..compiler.machine import STRIP, WIDE
from ..compiler.memory import Doubles, Reals, width_of
from ..compiler.simd import chunk, filled, lanes, line, load_transposed, store, store_lines
from ..compiler.table import kernel


@inlined
def _pack_dense(source: Reals, n: int, D: Constant, tile: Reals) -> None:
    for row in range(0, n, lanes(tile)):
        store_lines(tile + row, load_transposed(tile, source + row * D, D, D))


def pack(source: Reals, row_stride: int, column_stride: int, n: int, D: int, tile: Reals) -> None:
    """Convert and transpose `n` rows of any number type into `tile`. Strides are in bytes."""
    row_step, column_step = row_stride // width_of(source), column_stride // width_of(source)
    done = n - n % lanes(tile)
    if row_step == 1:
        for j in range(D):
            _pack_dense(source + j * column_step, done, 1, line(tile, j))
    elif column_step == 1 and D >= STRIP:
        for row in range(0, done, lanes(tile)):
            for first in range(0, D, STRIP):
                j = min(first, D - STRIP)  # the last strip overlaps the one before
                strip = load_transposed(tile, source + (row * row_step + j), row_step, STRIP)
                store_lines(line(tile, j) + row, strip)
    elif column_step == 1 and row_step == D == 2:
        _pack_dense(source, done, 2, tile)
    elif column_step == 1 and row_step == D == 3:
        _pack_dense(source, done, 3, tile)
    else:
        done = 0
    for j in range(D):
        column, target = source + j * column_step, line(tile, j)
        for row in range(done, n):
            target[row] = column[row * row_step]


def unpack(target: Reals, row_stride: int, column_stride: int, n: int, D: int, tile: Reals) -> None:
    """The inverse of `pack`."""
    row_step, column_step = row_stride // width_of(target), column_stride // width_of(target)
    if D == 1:
        for row in range(n):
            target[row * row_step] = tile[row]
    else:
        for row in range(n):
            for j in range(D):
                target[row * row_step + j * column_step] = line(tile, j)[row]


@kernel
def pad(tile: Reals, n: int, D: int) -> None:
    """Fill the last chunk with copies of the first row, so that it holds no stale values."""
    if n % chunk(tile):
        for j in range(D):
            store(line(tile, j) + n, filled(tile, line(tile, j)[0], WIDE))


@kernel
def lay_weights(weights: Doubles, step: int, n: int, unit: float, out: Reals) -> None:
    """Write a line of `n` weights, `step` apart, in units of `unit`, and pad it with zeros."""
    if step == 0:
        for row in range(0, n, chunk(out)):
            store(out + row, filled(out, weights[0] / unit, WIDE))
    else:
        for row in range(n):
            out[row] = weights[row] / unit
    store(out + n, filled(out, 0, WIDE))
