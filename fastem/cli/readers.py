"""What a reader of a data file provides, and the one for .npy."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from ..sources.numbers import as_numbers, check_matrix_shape

BLOCK_VALUES = 2**18


def blocks_of(values: np.ndarray, width: int = 1) -> Iterator[np.ndarray]:
    """Short enough for results `width` wide, too."""
    step = 1 + BLOCK_VALUES // max(values.shape[1], width)
    return (np.asarray(values[first : first + step]) for first in range(0, len(values), step))


class Reader(ABC):
    def __init__(self, path: str, names: list[str] | None, width: int) -> None:
        self.path, self.has_names = path, names is not None
        self.labels = [name or f"x{j}" for j, name in enumerate(names or [""] * width)]
        self.index_columns: Sequence[int] = ()  # those that hold row labels
        self.keeps_blank_rows = False
        self.doubt: str | None = None  # why the two columns might be one
        self.notes: list[str] = []  # on what was left out

    @abstractmethod
    def blocks(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        """The columns' values, a block of rows at a time, with NaN where a cell is missing."""

    def place(self, row: int, column: int) -> str:
        """Where a cell is, for a person to find it."""
        return f"{self.path}: row {row + 1}, column {self.labels[column]!r}"


class ArrayReader(Reader):
    def __init__(self, path: str) -> None:
        try:
            array = np.lib.format.open_memmap(path, "r")
        except (ValueError, EOFError) as error:
            raise ValueError(
                f"{path} cannot be read as a .npy array of numbers: {error}"
            ) from error
        check_matrix_shape(as_numbers(array, path).shape)
        self.array = array if array.ndim == 2 else array[:, None]
        super().__init__(path, None, self.array.shape[1])

    def blocks(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        return (block[:, columns] for block in blocks_of(self.array))
