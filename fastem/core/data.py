"""A block of data as compiled code sees it: views of the rows, their weights and their labels."""

from typing import Any, NamedTuple

import numpy as np

from ..compiler.jit import entry, helper, inlined
from ..compiler.memory import Doubles, address_of, vector_at
from ..compiler.views import ABSENT, Rows, call_copier, plain, viewer
from ..kernels.pack import pack, unpack

reading = viewer(pack, written=False)
writing = viewer(unpack, written=True)

ABSENT_VIEW: tuple[int, ...] = (0, ABSENT, 0, 0, 0, 0, 0, 0, 0)

DRAW, DRAW_LARGE, ACCUMULATE, REPORT = range(4)
"""What a fit asks of a host: to offer the rows to either sample, to add them to the statistics, or
to look at the solver."""

STOP = 3
"""The host's answer to a report, to end the fit."""


class Data(NamedTuple):
    X: Rows
    weights: Rows
    labels: Rows
    host: int  # a callback that makes the passes, for rows that live elsewhere; or 0


@inlined
def data_of(X: Any, weights: Any, labels: Any) -> Data:
    """From arrays, or from their views. `weights` and `labels` may be None."""
    return Data(reading(X), reading(weights), reading(labels), 0)


@inlined
def hosted(views: Any, host: int) -> Data:
    return Data(reading(views[0]), reading(views[1]), reading(views[2]), host)


@entry
def input_view(array: Any) -> tuple[int, ...]:
    """`reading` for Python, whose caller must keep the array alive."""
    return plain(reading(array))


@entry
def output_view(array: Any) -> tuple[int, ...]:
    return plain(writing(array))


@inlined
def transfer(rows: Rows, first: int, n: int, single: bool, tile: Doubles) -> None:
    """Pack `n` rows of an input into a tile, or unpack a tile into `n` rows of an output."""
    function = rows.copy_single if single else rows.copy_double
    address = rows.address + first * rows.row_stride
    call_copier(function, address, rows.row_stride, rows.column_stride, n, rows.columns, tile)


@inlined
def reshaped(rows: Rows, address: int, n: int, columns: int, down: int, across: int) -> Rows:
    """A view of other values of the same type. The strides are in bytes."""
    copiers = rows.copy_double, rows.copy_single
    return Rows(address, n, columns, down, across, *copiers, rows.width, rows.largest)


@inlined
def rows_part(rows: Rows, first: int, n: int) -> Rows:
    """Up to `n` rows from `first` on."""
    n = ABSENT if rows.n == ABSENT else min(n, rows.n - first)
    address = rows.address + first * rows.row_stride
    return reshaped(rows, address, n, rows.columns, rows.row_stride, rows.column_stride)


@inlined
def part(data: Data, first: int, n: int) -> Data:
    X, weights, labels, _ = data
    return Data(
        rows_part(X, first, n), rows_part(weights, first, n), rows_part(labels, first, n), 0
    )


@inlined
def doubles_at(values: Doubles, n: int, columns: int, column_step: int) -> Rows:
    """View float64 columns inside a buffer as an input."""
    address = address_of(values)
    like = reading(vector_at(address, 1, np.float64))
    return reshaped(like, address, n, columns, 8, 8 * column_step)


@inlined
def doubles_out(values: Doubles, n: int, columns: int, column_step: int) -> Rows:
    """The same, as an output."""
    address = address_of(values)
    like = writing(vector_at(address, 1, np.float64))
    return reshaped(like, address, n, columns, 8, 8 * column_step)


@inlined
def _is_absent_or_vector(rows: Rows, n: int) -> bool:
    return rows.n == ABSENT or (rows.n == n and rows.columns == 1)


@inlined
def has_shape(data: Data, D: int) -> bool:
    """Whether there are D columns and, unless they are absent, a weight and a label a row."""
    X, weights, labels, _ = data
    are_vectors = _is_absent_or_vector(weights, X.n) and _is_absent_or_vector(labels, X.n)
    return X.n >= 0 and X.columns == D and are_vectors


@inlined
def _span(address: int, count: int, stride: int, width: int) -> tuple[int, int]:
    """The first byte of `count` values, and the bytes from there to the end of the last."""
    return address + min(0, (count - 1) * stride), (count - 1) * abs(stride) + width


@helper
def touches(rows: Rows, start: int, size: int) -> bool:
    """Whether any of the `size` bytes from `start` lies between the view's first and last."""
    low, length = _span(rows.address, rows.columns, rows.column_stride, rows.width)
    low, length = _span(low, rows.n, rows.row_stride, length)
    return rows.n > 0 and low < start + size and start < low + length


@helper
def overlap(a: Rows, b: Rows) -> bool:
    """Whether two views may share a byte. Different columns of one matrix do not."""
    period, rest = abs(a.row_stride), abs(b.row_stride)
    while rest:
        period, rest = rest, period % rest
    for j in range(a.columns):
        column = a.address + j * a.column_stride
        start, size = _span(column, a.n, a.row_stride, a.width)
        for k in range(b.columns if touches(b, start, size) else 0):
            other = reshaped(b, b.address + k * b.column_stride, b.n, 1, b.row_stride, 0)
            offset = (other.address - column) % max(period, 1)
            if touches(other, start, size) and not a.width <= offset <= period - b.width:
                return True
    return False
