"""Fetch the next tile's rows from memory, a little at a time, while a kernel works on this one.

Otherwise the processor would wait for them as they are packed. A burst of requests would stall it
just as long, so the distance kernels spread them over all their steps.
"""

from typing import NamedTuple

from ..compiler.buffers import Buffer
from ..compiler.jit import inlined
from ..compiler.memory import prefetch
from ..compiler.views import Rows

_CACHE_LINE = 64
_MOST_BYTES = 2**18  # more would push the first of them out of the cache again


class Ahead(Buffer):
    """The rows are runs of adjacent bytes: one in all, or one for each column."""

    address: int
    length: int  # of a run
    stride: int  # from one to the next
    size: int  # the bytes to fetch


class Fetcher(NamedTuple):
    """The same in a kernel's registers, and how far it has come."""

    address: int
    length: int
    stride: int
    size: int
    offset: int  # in the run
    pace: int  # bytes a step


@inlined
def aim(ahead: Ahead, X: Rows, first: int, n: int) -> None:
    """At up to `n` rows from `first` on. Rows with gaps in both directions are not fetched."""
    is_by_rows, length = X.row_stride == X.columns * X.width, min(n, X.n - first) * X.row_stride
    runs = 1 if is_by_rows else X.columns * (X.row_stride == X.width)
    ahead.address, ahead.size = X.address + first * X.row_stride, min(runs * length, _MOST_BYTES)
    ahead.length, ahead.stride = length, X.column_stride


@inlined
def take_on(ahead: Ahead, steps: int) -> Fetcher:
    """The first kernel to ask does all the fetching, in so many steps."""
    size, ahead.size = ahead.size, 0
    return Fetcher(ahead.address, ahead.length, ahead.stride, size, 0, size // max(steps, 1))


@inlined
def fetch(fetcher: Fetcher) -> Fetcher:
    address, length, stride, size, offset, pace = fetcher
    end = max(size - pace, 0)
    while size > end:
        prefetch(address + offset)
        size, offset = size - _CACHE_LINE, offset + _CACHE_LINE
        if offset >= length:
            address, offset = address + stride, 0
    return Fetcher(address, length, stride, size, offset, pace)
