"""Rows that are read or converted a chunk at a time, on every pass."""

import itertools
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from . import frames
from .chunk import BESIDE, Chunk
from .numbers import check_matrix_shape
from .source import LocalSource, Scoring
from .team import Team
from .threads import overlap

CHUNK_VALUES = 2**20

# What it costs to read ahead: a copy of the chunk, and handing that to another thread. Higher
# figures make fewer copies, and leave slower readers without overlap.
_COPY_SECONDS_A_BYTE, _HANDOVER_SECONDS = 2e-10, 1e-4
_MEMORY = (
    0.75  # of earlier reads: more rides out an uneven reader, but is slower to notice a change
)


def _slices(beside: tuple[Any, Any], start: int, end: int) -> tuple[Any, Any]:
    weights, labels = (None if values is None else values[start:end] for values in beside)
    return weights, labels


def read_slice(X: Any, beside: tuple[Any, Any], start: int, end: int) -> Chunk:
    """`X`, and the weights and labels `beside` it, are as `frames.wrap` returns them."""
    return Chunk(X[start:end], *_slices(beside, start, end), start, frames.column_names(X))


class Sliced(LocalSource):
    """Anything with a shape and row slicing: an HDF5 or Zarr array, a frame, a float16 array."""

    def __init__(self, X: Any, beside: tuple[Any, Any]) -> None:
        self._X, self._beside, self.n_rows = X, beside, int(X.shape[0])
        head = read_slice(X, beside, 0, 1)
        self.n_features, self.columns = head.X.shape[1], head.columns
        self.single, self.labelled = head.X.dtype == np.float32, head.labels is not None
        self._step = max(1, CHUNK_VALUES // (self.n_features + sum(v is not None for v in beside)))
        stored = getattr(X, "chunks", None)
        if isinstance(stored, tuple) and isinstance(stored[0], int):  # decode each one once
            self._step = max(1, self._step // stored[0]) * stored[0]

    def chunks(self) -> Iterator[Chunk]:
        n, step = int(self._X.shape[0]), self._step
        return (
            read_slice(self._X, self._beside, start, min(start + step, n))
            for start in range(0, n, step)
        )


class Queried(LocalSource):
    """A lazy frame, whose query is run again on each pass."""

    def __init__(self, query: frames.Query, beside: tuple[Any, Any]) -> None:
        check_matrix_shape((0, query.n_features))
        self._query, self._beside, self.labelled = query, beside, beside[1] is not None
        self._by_position = [n for n, v in zip(BESIDE, beside, strict=True) if v is not None]
        self.n_rows = query.shape[0] if self._by_position else None
        self.n_features, self.columns, self.single = query.n_features, query.columns, query.single
        self._checksum: int | None = None

    def chunks(self) -> Iterator[Chunk]:
        n_rows = checksum = 0
        for X in self._query.batches(max(1, CHUNK_VALUES // self.n_features)):
            start, n_rows = n_rows, n_rows + len(X)
            if self.n_rows is not None and n_rows > self.n_rows:
                break
            if self._by_position:  # they would slip unseen if the order changed
                checksum = zlib.crc32(np.ascontiguousarray(X, np.float64).data, checksum)
            yield Chunk(X, *_slices(self._beside, start, n_rows), start, self.columns)
        if self.n_rows not in (None, n_rows):
            raise ValueError(
                f"the lazy frame gave {self.n_rows} rows on one pass and another number on the "
                "next: collect it first"
            )
        if self._checksum not in (None, checksum):
            raise ValueError(
                f"the lazy frame's rows changed order between passes, so {self._by_position[0]} "
                "cannot be matched to them: sort or collect it first"
            )
        self.n_rows, self._checksum = n_rows, checksum


class Streamed(LocalSource):
    """A function that returns a fresh iterator of `X`, `(X, weights)` or `(X, weights, labels)`.

    The function may reuse its buffer, so a chunk from `chunks` lasts only until the next is read.
    A pass reads ahead only where a read takes longer than the copy which that needs.
    """

    def __init__(
        self, function: Callable[[], Iterable[Any]], columns: Sequence[str] | None
    ) -> None:
        self._function, self.n_rows, self.n_features = function, None, 0
        self.columns = None
        self._wanted_columns = columns
        self._saving = 0.0  # the seconds that reading ahead would have saved lately
        self._reads_ahead = False  # of the chunk last yielded
        self._out: np.ndarray | None = None  # where scores go, perhaps over the rows
        rest = self._read()
        first = next(rest, None)
        if first is None:
            raise ValueError("the chunk function yielded no rows")
        self.single, self.labelled = first.X.dtype == np.float32, first.labels is not None
        self._begun: Iterator[Chunk] | None = itertools.chain([first], rest)  # the first pass

    def chunks(self) -> Iterator[Chunk]:
        chunks, self._begun = self._begun or self._read(), None
        return chunks

    def score(self, team: Team, scoring: Scoring, model: np.ndarray, out: Any) -> Any:
        self._out = out if isinstance(out, np.ndarray) else None
        return super().score(team, scoring, model, out)

    def _needs_copy(self, chunk: Chunk) -> bool:
        is_overwritten = self._out is not None and np.may_share_memory(chunk.X, self._out)
        return self._reads_ahead or is_overwritten

    def _pass(self, team: Team, action: Callable[[Chunk], None]) -> None:
        for needs_copy, chunks in itertools.groupby(self.chunks(), self._needs_copy):
            if needs_copy:
                overlap(map(Chunk.copy, chunks), action, team.cancel)
            else:
                for chunk in chunks:
                    action(chunk)

    def _read(self) -> Iterator[Chunk]:
        n_rows, asked = 0, None
        items = self._function()
        if isinstance(frames.wrap(items), frames.Query) or hasattr(items, "shape"):
            raise TypeError("the chunk function must return an iterator of chunks, not one array")
        for item in items:
            is_tuple = isinstance(item, tuple) and len(item) in (2, 3)
            X, weights, labels = (*item, None)[:3] if is_tuple else (item, None, None)
            shape = (len(X),) if isinstance(X, Sequence) else getattr(X, "shape", ())
            if tuple(shape[:1]) == (0,):  # it may lack the columns too
                continue
            X = frames.collected(X, self.columns or self._wanted_columns)
            if not self.n_features:
                self.columns = frames.column_names(X)
            weights = frames.to_array(frames.wrap(weights, name="sample_weight"), None)
            labels = frames.to_array(frames.wrap(labels, name="labels"), None)
            chunk = Chunk(frames.to_array(X, None), weights, labels, n_rows, self.columns)
            if self.n_features and labels is not None and not self.labelled:
                raise ValueError(
                    f"the chunk at row {n_rows} has labels, but the first had none: give it -1s"
                )
            if self.n_features not in (0, chunk.X.shape[1]):
                raise ValueError(
                    f"the chunk at row {n_rows} has {chunk.X.shape[1]} columns, "
                    f"but earlier chunks had {self.n_features}"
                )
            self.n_features = chunk.X.shape[1]
            step, n = max(1, CHUNK_VALUES // self.n_features), len(chunk.X)
            if asked is not None:
                cost = _HANDOVER_SECONDS + _COPY_SECONDS_A_BYTE * chunk.X[:step].nbytes
                self._saving = _MEMORY * self._saving + time.perf_counter() - asked - cost
            for start in range(0, n, step):
                self._reads_ahead = start + step >= n and self._saving >= 0
                yield chunk.part(start, min(start + step, n))
            asked = time.perf_counter()
            n_rows += len(chunk.X)
        if self.n_rows not in (None, n_rows):
            raise ValueError(
                f"the chunk function yielded {self.n_rows} rows on one pass and {n_rows} on the "
                "next: it must return a fresh iterator over the same rows each time"
            )
        self.n_rows = n_rows
