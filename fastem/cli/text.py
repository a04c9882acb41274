"""Stream the numbers of a text table.

Arrow works on all the cells of a block as one array, so no step is paid for once a column.
"""

import contextlib
import itertools
import re
import string
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..mixture.formatting import counted
from .layout import (
    MISSING,
    NUMBER,
    SPACES,
    Record,
    find_layout,
    is_number,
    open_lines,
    records,
    split,
)
from .readers import Reader

_BLOCK_CELLS = 2**15  # more spreads the cost of a call to Arrow; fewer stay in the cache
_TEXT = pa.large_string()


def _numbers(cells: pa.Array, decimal: str | None) -> np.ndarray:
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


def _split_plain(lines: list[str], separator: str) -> pa.Array | None:
    """Split much faster than the csv module, or give None if only that can follow the quotes."""
    text = pa.array(lines, _TEXT)
    _, offsets, data = text.buffers()
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    runs = np.diff(quotes, prepend=0, append=len(codes))
    is_quoted = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
    before = codes[np.maximum(quotes[::2] - 1, 0)]
    opens_cells = np.isin(before, list(f'{separator}\r\n"'.encode())).all()
    is_break = codes <= ord(" " if separator == SPACES else "\r")
    if len(quotes) % 2 or not opens_cells or (is_quoted & is_break).any():
        return None
    if separator == SPACES:
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(text))
    else:  # a byte that UTF-8 never uses marks the separators outside quotes
        marked = pa.py_buffer(codes | ((codes == ord(separator)) & ~is_quoted) * np.uint8(255))
        text = pa.Array.from_buffers(pa.large_binary(), len(lines), [None, offsets, marked])
        rows = pc.split_pattern(text, b"\xff")
    return _trimmed(rows, string.whitespace + '"')


def _trimmed(rows: pa.Array, characters: str) -> pa.Array:
    return pa.ListArray.from_arrays(
        rows.offsets, pc.ascii_trim(rows.values.view(_TEXT), characters)
    )


class TextReader(Reader):
    def __init__(self, path: str, skip: int, decimal: str | None, header: bool | None) -> None:
        self._layout = layout = find_layout(path, skip, decimal, header)
        self._decimal = decimal
        super().__init__(path, layout.names, layout.width)
        self.doubt = layout.doubt
        is_unnamed = [re.fullmatch(r"|Unnamed: 0(\.\d+)?", name) for name in layout.names or []]
        self.index_columns = range(len(list(itertools.takewhile(bool, is_unnamed[:-1]))))

    def _rows(self) -> Iterator[pa.Array]:
        """Blocks of rows, each row a list of cells."""
        separator, width, quotes_checked = self._layout.separator, self._layout.width, False
        with open_lines(self.path, self._layout.lines_above) as file:
            if width > 1 and separator != SPACES:  # otherwise an empty line is a row of empty cells
                file = itertools.filterfalse(("\n", "\r\n", "\r").__contains__, file)
            while lines := list(itertools.islice(file, 1 + _BLOCK_CELLS // width)):
                if (plain := _split_plain(lines, separator)) is not None:
                    yield plain
                    continue
                reader = split(itertools.chain(lines, file), separator)
                rows = list(itertools.islice(reader, len(lines)))
                spans_lines = reader.line_num > len(rows) or "\n" in "".join(rows[-1])
                if spans_lines and not quotes_checked:
                    deque(self._records(strict=True), maxlen=0)  # a stray quote swallows rows
                    quotes_checked = True
                yield _trimmed(pa.array(rows, pa.list_(_TEXT)), string.whitespace)

    def blocks(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        width, is_spaced = self._layout.width, self._layout.separator == SPACES
        places, n_rows, n_blank = np.asarray(columns, int), 0, 0
        for rows in self._rows():
            cells, offsets = rows.values, rows.offsets.to_numpy()
            starts, ends, lengths = offsets[:-1], offsets[1:], np.diff(offsets)
            filled = np.r_[0, np.cumsum(pc.binary_length(cells).to_numpy())]
            is_blank = filled[ends] == filled[starts]
            is_ragged = filled[ends] > filled[np.minimum(starts + width, ends)]
            if is_spaced:  # which of its cells a short row lacks is anyone's guess
                is_ragged |= lengths < width
            is_absent = places >= lengths[:, None]
            wanted = pa.array((starts[:, None] + places).ravel(), mask=is_absent.ravel())
            block = _numbers(cells.take(wanted), self._decimal).reshape(is_absent.shape)
            full = block[~is_blank] if is_blank.any() else block
            self._check(full, is_ragged[~is_blank], n_rows, columns)
            n_rows, n_blank = n_rows + len(full), n_blank + int(is_blank.sum())
            yield block if self.keeps_blank_rows else full
        if n_blank and not self.keeps_blank_rows:
            self.notes.append(f"passed over {counted(n_blank, 'row')} in which every cell is empty")

    def _check(
        self, rows: np.ndarray, is_ragged: np.ndarray, first_row: int, columns: Sequence[int]
    ) -> None:
        is_text = np.isinf(rows)
        if is_ragged.any() or is_text.any():
            row = int((is_ragged | is_text.any(axis=1)).argmax())
            column = None if is_ragged[row] else columns[is_text[row].argmax()]
            raise ValueError(self._explain(first_row + row, column))

    def _records(self, strict: bool = False) -> Iterator[Record]:
        return records(self.path, self._layout.lines_above, self._layout.separator, strict)

    def _record(self, row: int) -> Record:
        (record,) = deque(itertools.islice(self._records(), row + 1), maxlen=1)
        return record

    def place(self, row: int, column: int) -> str:
        return f"{self.path}: line {self._record(row)[0]}, column {self.labels[column]!r}"

    def _explain(self, row: int, column: int | None) -> str:
        line, cells = self._record(row)
        if column is None:
            return (
                f"{self.path}: line {line} has {counted(len(cells), 'cell')}, but the table has "
                f"{counted(self._layout.width, 'column')}; for a title above the table use --skip, "
                "and for decimal commas --decimal ,"
            )
        cell = "".join(cells[column : column + 1])
        advice = "correct it, or choose other columns with --columns"
        if is_number(cell) and "," in cell:
            advice = "if that is a decimal comma, and no thousands separator, use --decimal ,"
        elif row < 10:
            advice += ", or pass over lines above the table with --skip"
        place = self.place(row, column)
        return f"{place} holds {cell[:40]!r}, which is not a finite number; {advice}"
