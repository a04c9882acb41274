"""Read several files with the same columns as one table."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .readers import ROW_LABELS, File, Reader


def _content(reader: Reader) -> set[str]:
    return {name for j, name in enumerate(reader.names) if reader.unused.get(j) != ROW_LABELS}


class JoinedReader(Reader):
    """Only one file is open at a time, so memory does not grow with their number."""

    def __init__(self, files: list[File], open_one: Callable[[File], Reader]) -> None:
        self._files, self._open, first = files, open_one, open_one(files[0])
        super().__init__(first.file, first.header, len(first.names))
        self.unused, self.maybe_text, self.doubt = first.unused, first.maybe_text, first.doubt
        self.is_text, self.pandas_metadata = first.is_text, first.pandas_metadata
        self.n_counts = first.n_counts * len(files)
        self._first_rows: list[int] = []
        self._decimals: dict[File, str | None] = {}

    def _part(self, file: File, columns: Sequence[int]) -> tuple[Reader, list[int]]:
        """The file's reader, and where it has these columns."""
        reader = self._open(file)
        reader.decimal = self._decimals.get(file, reader.decimal)
        if reader.names == self.names:
            return reader, list(columns)
        positions = {name: j for j, name in enumerate(reader.names)}
        wanted = {self.names[j] for j in columns}
        # pandas stores the index of some frames as a column, and not that of others.
        others = (_content(reader) ^ _content(self)) | (wanted - positions.keys())
        if len(positions) < len(reader.names) or others:
            odd = min(others or reader.names)
            raise ValueError(f"{file} and {self.file} differ in their columns, such as {odd!r}")
        return reader, [positions[self.names[j]] for j in columns]

    def blocks(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        n_rows, notes, self._first_rows = 0, [], []
        for file in self._files:
            reader, places = self._part(file, columns)
            self._first_rows.append(n_rows)
            for block in reader.blocks(places):
                n_rows += len(block)
                yield block
            self._decimals[file] = reader.decimal
            notes += [f"{file}: {note}" for note in reader.notes]
        self.notes += notes

    def cells(self, columns: Sequence[int]) -> Iterator[list[Any]]:
        for file in self._files:
            reader, places = self._part(file, columns)
            yield from reader.cells(places)

    def _find(self, row: int, column: int) -> tuple[Reader, int, int]:
        index = bisect.bisect_right(self._first_rows, row) - 1
        reader, (place,) = self._part(self._files[index], [column])
        return reader, row - self._first_rows[index], place

    def place(self, row: int, column: int) -> str:
        reader, *cell = self._find(row, column)
        return reader.place(*cell)

    def fault(self, row: int, column: int) -> str:
        reader, *cell = self._find(row, column)
        return reader.fault(*cell)
