"""What the façade asks of rows, wherever they live, and how this process answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiler.callbacks import Callback
from ..core.data import ABSENT_VIEW
from ..core.model.shape import Shape
from .chunk import Chunk, raise_for
from .numbers import is_native
from .team import Team
from .threads import overlap

_PIECE_VALUES = 2**19
_OVERLAP_EFFORT: Any = 10**6  # steps of NumPy's exact search, before it assumes an overlap


@dataclass(frozen=True)
class Scoring:
    """One of the results that a model gives for each row."""

    result: int  # as `core.scoring` names it
    row_shape: tuple[int, ...]
    dtype: Any
    labels: range | None  # that there can be, if the results are labels
    finish: Callable[[np.ndarray], Any] | None = None  # changes an array of results in place

    def check_output(self, out: Any, n_rows: int | None) -> None:
        wanted = (out.shape[0] if n_rows is None else n_rows, *self.row_shape)
        if tuple(out.shape) != wanted:
            raise ValueError(f"out must have shape {wanted}, not {tuple(out.shape)}")
        if isinstance(out, np.ndarray) and not out.flags.writeable:
            raise ValueError("out is read-only")
        dtype, labels = np.dtype(out.dtype), self.labels
        holds_labels = (
            dtype.kind in "iu"
            and labels is not None
            and np.iinfo(dtype).min <= labels[0] <= labels[-1] <= np.iinfo(dtype).max
        )
        if dtype.kind != "f" and not holds_labels:
            raise ValueError(f"out is of type {dtype}, which cannot hold the result")

    def run(self, team: Team, chunk: Chunk, model: np.ndarray, out: np.ndarray) -> None:
        team.score(chunk, self.result, model, out)
        if self.finish:
            self.finish(out)

    def write(self, team: Team, chunk: Chunk, model: np.ndarray, out: Any) -> None:
        """Put the results in the chunk's rows of `out`: directly, or else a piece at a time."""
        n = len(chunk.X)
        if isinstance(out, np.ndarray) and np.may_share_memory(chunk.X, out, _OVERLAP_EFFORT):
            raise ValueError("out overlaps X, whose values it would destroy before they are read")
        if isinstance(out, np.ndarray) and out.dtype == self.dtype and is_native(out):
            self.run(team, chunk, model, np.asarray(out[chunk.first_row : chunk.first_row + n]))
            return
        step = 1 + _PIECE_VALUES // max(self.row_shape, default=1)
        for first in range(0, n, step):
            piece = chunk.part(first, min(first + step, n))
            results = np.empty((len(piece.X), *self.row_shape), self.dtype)
            self.run(team, piece, model, results)
            out[piece.first_row : piece.first_row + len(results)] = results


class Source(ABC):
    n_features: int
    n_rows: int | None  # None until a stream has been read once
    single: bool  # the rows are float32
    labelled = False
    label_names: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None

    def call(
        self,
        team: Team,
        entry: Callable[..., int],
        serve: Callable[[int, int], int],
        is_brief: bool,
        *arguments: Any,
    ) -> int:
        """Call one of `core.entries` that reads all the rows, and `serve` what it asks of its host.

        Where the work `is_brief` and the rows are in memory, it reads them by itself.
        """
        host = Callback(serve, 2)
        status = team.call(entry, (ABSENT_VIEW,) * 3, host.address, *arguments)
        host.raise_error()
        return status

    def raise_for(self, status: int, shape: Shape) -> None:
        raise_for(status)

    @abstractmethod
    def accumulate(self, team: Team, model: np.ndarray, statistics: np.ndarray) -> None:
        """Add every row to the statistics."""

    @abstractmethod
    def draw(self, team: Team, seed: int, sample: np.ndarray) -> None:
        """Offer every row to an open sample."""

    @abstractmethod
    def score(self, team: Team, scoring: Scoring, model: np.ndarray, out: Any) -> Any:
        """Return the result for every row, in `out` unless that is None."""


class LocalSource(Source):
    """Rows that this process reads, a chunk at a time."""

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]: ...

    def _pass(self, team: Team, action: Callable[[Chunk], None]) -> None:
        overlap(self.chunks(), action, team.cancel)

    def accumulate(self, team: Team, model: np.ndarray, statistics: np.ndarray) -> None:
        self._pass(team, lambda chunk: team.accumulate(chunk, model, statistics))

    def draw(self, team: Team, seed: int, sample: np.ndarray) -> None:
        self._pass(team, lambda chunk: team.draw(chunk, seed, sample))

    def score(self, team: Team, scoring: Scoring, model: np.ndarray, out: Any) -> Any:
        grows = out is None and self.n_rows is None
        if out is None:
            out = np.empty((self.n_rows or 0, *scoring.row_shape), scoring.dtype)

        def write(chunk: Chunk) -> None:
            end = chunk.first_row + len(chunk.X)
            if grows:
                out.resize((end, *scoring.row_shape), refcheck=False)
            if end > out.shape[0]:
                raise ValueError(f"out has only {out.shape[0]} rows, and X has more")
            scoring.write(team, chunk.unlabelled(keeps_weights=False), model, out)

        self._pass(team, write)
        if self.n_rows != out.shape[0]:
            raise ValueError(f"out has {out.shape[0]} rows, but X has {self.n_rows}")
        return out


class InMemory(LocalSource):
    def __init__(self, chunk: Chunk) -> None:
        self._chunk, self.columns = chunk, chunk.columns
        self.n_rows, self.n_features = chunk.X.shape
        self.single, self.labelled = chunk.X.dtype == np.float32, chunk.labels is not None

    def chunks(self) -> Iterator[Chunk]:
        yield self._chunk

    def call(
        self,
        team: Team,
        entry: Callable[..., int],
        serve: Callable[[int, int], int],
        is_brief: bool,
        *arguments: Any,
    ) -> int:
        if is_brief:
            return team.call(entry, self._chunk.views, 0, *arguments)
        return super().call(team, entry, serve, is_brief, *arguments)

    def raise_for(self, status: int, shape: Shape) -> None:
        raise_for(status, self._chunk, shape)

    def _pass(self, team: Team, action: Callable[[Chunk], None]) -> None:
        action(self._chunk)
