"""Blocks of a text table's rows, as Arrow lists of cells.

Arrow works on all the cells of a block as one array, so no step is paid for once a column.
"""

import contextlib
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import MISSING, NUMBER
from .lines import SPACES

TEXT = pa.large_string()


def as_floats(cells: pa.Array, decimal: str) -> np.ndarray:
    """NaN where a cell is missing, and infinity where it is anything else but a number."""
    numbers = cells
    if decimal == ",":
        numbers = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    # Arrow casts all the cells or none, so each step below is taken only when it is needed.
    with contextlib.suppress(pa.ArrowInvalid):
        _floats(numbers[:64])  # a cast that fails is slow, so try a few first
        return _floats(numbers)
    numbers = pc.if_else(pc.match_substring_regex(cells, f"^(?:{MISSING})$"), None, numbers)
    with contextlib.suppress(pa.ArrowInvalid):
        return _floats(numbers)
    is_valid = pc.match_substring_regex(numbers, f"^(?:{NUMBER})$")
    return _floats(
        pc.if_else(pc.and_not(is_valid, pc.match_substring(numbers, ",")), numbers, "inf")
    )


def _floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def split_plain(lines: list[str], separator: str) -> pa.Array | None:
    """Split much faster than the csv module, or give None if only that can follow the quotes."""
    text = pa.array(lines, TEXT)
    _, offsets, data = text.buffers()
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    runs = np.diff(quotes, prepend=0, append=len(codes))
    is_quoted = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
    openings = quotes[::2]
    before = codes[openings[openings > 0] - 1]
    opens_cells = np.isin(before, list(f"{separator}\r\n".encode())).all()
    is_break = codes <= ord(" " if separator == SPACES else "\r")
    if len(quotes) % 2 or not opens_cells or (is_quoted & is_break).any():
        return None
    if separator == SPACES:
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(text))
    else:  # a byte that UTF-8 never uses marks the separators outside quotes
        marked = pa.py_buffer(codes | ((codes == ord(separator)) & ~is_quoted) * np.uint8(255))
        text = pa.Array.from_buffers(pa.large_binary(), len(lines), [None, offsets, marked])
        rows = pc.split_pattern(text, b"\xff")
    return trimmed(rows, string.whitespace + '"')


def trimmed(rows: pa.Array, characters: str) -> pa.Array:
    return pa.ListArray.from_arrays(rows.offsets, pc.ascii_trim(rows.values.view(TEXT), characters))


def blank(rows: pa.Array, first: int = 0) -> np.ndarray:
    """For each row, whether its cells from the `first` on are all empty."""
    offsets = rows.offsets.to_numpy()
    filled = np.r_[0, np.cumsum(pc.binary_length(rows.values).to_numpy())]
    return filled[offsets[1:]] == filled[np.minimum(offsets[:-1] + first, offsets[1:])]


def picked(rows: pa.Array, columns: Sequence[int], order: Any) -> pa.Array:
    """These columns' cells, by rows or by columns, with nulls where a row is too short."""
    offsets, places = rows.offsets.to_numpy()[:, None], np.asarray(columns, int)
    wanted = offsets[:-1] + places
    return rows.values.take(
        pa.array(wanted.ravel(order), mask=(wanted >= offsets[1:]).ravel(order))
    )


def first_filled(rows: pa.Array) -> pa.Array:
    """Each row's first cell that is not empty, or null."""
    offsets = rows.offsets.to_numpy()
    is_filled = pc.binary_length(rows.values).to_numpy() > 0
    places = np.r_[np.flatnonzero(is_filled), len(is_filled)][np.r_[0, is_filled.cumsum()][offsets]]
    return rows.values.take(pa.array(places[:-1], mask=places[:-1] >= offsets[1:]))
