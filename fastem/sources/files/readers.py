"""What a reader of a data file provides, and the one for .npy."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np

from ..numbers import as_numbers, check_matrix_shape

BLOCK_VALUES = 2**18
ROW_LABELS = "holds row labels"

BlankRows = Literal["none", "inner", "all"]
"""The rows of empty cells that are kept. The inner ones are those that data follow."""


class File(NamedTuple):
    name: str
    copy: BinaryIO | None = None  # of a stream, which could be read only once

    def __str__(self) -> str:
        return self.name

    def open(self) -> BinaryIO:
        """From the start. A copy has one position, so read it once at a time."""
        if self.copy is not None:
            os.lseek(self.copy.fileno(), 0, os.SEEK_SET)
            return open(self.copy.fileno(), "rb", closefd=False)
        return open(self.name, "rb")


class Reading(NamedTuple):
    """How to read a text table. What is None is worked out from the file."""

    skip: int | None = None
    decimal: str | None = None
    header: bool | None = None
    blank_rows: BlankRows = "none"


def blocks_of(values: np.ndarray, width: int = 1) -> Iterator[np.ndarray]:
    """Short enough for results `width` wide, too."""
    step = 1 + BLOCK_VALUES // max(*values.shape[1:], width, 1)
    return (np.asarray(values[first : first + step]) for first in range(0, len(values), step))


class Reader(ABC):
    is_text = False
    n_counts = 1  # how many times a column that counts the rows may start

    def __init__(self, file: File, header: list[str] | None, width: int) -> None:
        self.file, self.header = file, header
        self.names = [name or f"x{j}" for j, name in enumerate(header or [""] * width)]
        self.unused: dict[int, str] = {}  # the columns to leave out unless they are named, and why
        self.maybe_text: set[int] = set()  # the columns that have shown no number so far
        self.doubt: str | None = None  # why the two columns might be one
        self.decimal: str | None = None  # the mark, once it is given or `blocks` has found it
        self.notes: list[str] = []  # on what was left out, and what was assumed
        self.pandas_metadata: dict[str, Any] | None = None

    @abstractmethod
    def blocks(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        """Blocks of rows: NaN where a cell is missing, and infinity where it is no number."""

    @abstractmethod
    def cells(self, columns: Sequence[int]) -> Iterator[list[Any]]:
        """The same rows as the file has them: in each block, an array for each column."""

    def place(self, row: int, column: int) -> str:
        """Where a cell is, for a person to find it."""
        return f"{self.file}: row {row + 1}, column {self.names[column]!r}"

    def fault(self, row: int, column: int) -> str:
        """What is wrong with a cell that `blocks` gave as infinity."""
        return f"{self.place(row, column)} is infinite"


class ArrayReader(Reader):
    n_counts = 0  # a program made the array, so every column is meant

    def __init__(self, file: File) -> None:
        try:
            array = np.lib.format.open_memmap(file.name, "r")
        except (ValueError, EOFError) as error:
            raise ValueError(
                f"{file} cannot be read as a .npy array of numbers: {error}"
            ) from error
        check_matrix_shape(as_numbers(array, file.name).shape)
        self.array = array if array.ndim == 2 else array[:, None]
        super().__init__(file, None, self.array.shape[1])

    def blocks(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        return (block[:, columns] for block in blocks_of(self.array))

    def cells(self, columns: Sequence[int]) -> Iterator[list[Any]]:
        return (list(block.T) for block in self.blocks(columns))
