"""Rows that are read or converted a chunk at a time, on every pass."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from . import frames
from .chunk import Chunk
from .source import LocalSource

CHUNK_VALUES = 2**20


def read_slice(X: Any, weights: Any, start: int, end: int, columns: Sequence[str] | None) -> Chunk:
    rows = frames.take_rows(X, start, end)
    row_weights = None if weights is None else frames.take_rows(weights, start, end)
    names = frames.column_names(X)
    return Chunk(
        frames.to_array(rows, columns), row_weights, start, names and tuple(columns or names)
    )


class Sliced(LocalSource):
    """Anything with a shape and row slicing: an HDF5 or Zarr array, a frame, a float16 array."""

    def __init__(self, X: Any, weights: Any, columns: Sequence[str] | None) -> None:
        self._X, self._weights, self.n_rows = X, weights, int(X.shape[0])
        head = read_slice(X, weights, 0, 1, columns)
        self.n_features, self.columns = head.X.shape[1], head.columns
        self.single = head.X.dtype == np.float32
        self._step = max(1, CHUNK_VALUES // (self.n_features + (weights is not None)))
        stored = getattr(X, "chunks", None)
        if isinstance(stored, tuple) and isinstance(stored[0], int):  # decode each one once
            self._step = max(1, self._step // stored[0]) * stored[0]

    def chunks(self) -> Iterator[Chunk]:
        n, step = int(self._X.shape[0]), self._step
        return (
            read_slice(self._X, self._weights, start, min(start + step, n), self.columns)
            for start in range(0, n, step)
        )


class Streamed(LocalSource):
    """A function that returns a fresh iterator of `X` or `(X, weights)` chunks."""

    def __init__(
        self, function: Callable[[], Iterable[Any]], columns: Sequence[str] | None
    ) -> None:
        self._function, self.n_rows, self.n_features = function, None, 0
        self.columns = None
        self._wanted_columns = columns
        rest = self._read()
        first = next(rest, None)
        if first is None:
            raise ValueError("the chunk function yielded no rows")
        self.single = first.X.dtype == np.float32
        self._begun: Iterator[Chunk] | None = itertools.chain([first], rest)  # the first pass

    def chunks(self) -> Iterator[Chunk]:
        chunks, self._begun = self._begun or self._read(), None
        return chunks

    def _read(self) -> Iterator[Chunk]:
        n_rows = 0
        items = self._function()
        if hasattr(items, "shape"):
            raise TypeError("the chunk function must return an iterator of chunks, not one array")
        for item in items:
            X, weights = item if isinstance(item, tuple) and len(item) == 2 else (item, None)
            if np.shape(X)[:1] == (0,):
                continue
            if not self.n_features and (names := frames.column_names(X)):
                self.columns = tuple(self._wanted_columns or names)
            chunk = Chunk(frames.to_array(X, self.columns), weights, n_rows, self.columns)
            if self.n_features not in (0, chunk.X.shape[1]):
                raise ValueError(
                    f"the chunk at row {n_rows} has {chunk.X.shape[1]} columns, "
                    f"but earlier chunks had {self.n_features}"
                )
            self.n_features = chunk.X.shape[1]
            step = max(1, CHUNK_VALUES // self.n_features)
            for start in range(0, len(chunk.X), step):
                # A copy: the next chunk is read while this is in use, perhaps into the same buffer.
                yield chunk.part(start, min(start + step, len(chunk.X))).copy()
            n_rows += len(chunk.X)
        if self.n_rows not in (None, n_rows):
            raise ValueError(
                f"the chunk function yielded {self.n_rows} rows on one pass and {n_rows} on the "
                "next: it must return a fresh iterator over the same rows each time"
            )
        self.n_rows = n_rows
