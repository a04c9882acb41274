"""What a reader of a data file provides, and the one for .npy."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from ..sources.chunk import as_numbers, check_matrix_shape

BLOCK_VALUES = 2**18


def blocks_of(values: np.ndarray, width: int = 1) -> Iterator[np.ndarray]:
    """Short enough for results `width` wide, too."""
    step = 1 + BLOCK_VALUES // max(values.shape[1], width)
    return (np.asarray(values[first : first + step]) for first in range(0, len(values), step))


class Reader(ABC):
    path: str
    labels: list[str]  # a column without a name is x0, x1, ... by its position
    has_names: bool
    index_column: int | None = None  # one that holds row labels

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
        self.path, self.has_names = path, False
        self.array = array if array.ndim == 2 else array[:, None]
        self.labels = [f"x{j}" for j in range(self.array.shape[1])]

    def blocks(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        return (block[:, columns] for block in blocks_of(self.array))
