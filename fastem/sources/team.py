"""A few threads, each with its scratch, that make passes over rows in memory."""

import functools
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.callbacks import Callback, Task
from ..core import entries, needs
from ..core.allocators import allowing_holes
from ..core.data import output_view
from ..core.estep.blocks import share_done
from ..core.estep.workspace import Workspace, workspace_plan
from ..core.model.shape import Shape
from ..core.start.sample import Sample, resized
from ..core.status import CANCELLED, NOT_FINITE, OK
from ..core.team import SHARED_WORK, STALLED, workers_for
from .chunk import Chunk, raise_for
from .threads import run_together

_ROWS_TO_SPLIT_A_DRAW = 32  # samples' worth; each thread fills a sample, which must then be merged
_WAVES = 8  # in which a large sample is drawn; more would hold less memory, and wait more often


def _run(flag: np.ndarray, task: Callable[[int], int], workers: int, work: float) -> int:
    """Call `task(worker)` on each thread. The first bad status cancels the others."""
    failures = []

    def cancel() -> None:
        flag[0] = 1

    def attempt(worker: int) -> None:
        while (status := task(worker)) == STALLED and not flag[0]:
            time.sleep(0)
        if status not in (OK, STALLED, CANCELLED):
            failures.append(status)
            cancel()

    run_together(attempt, workers, work, cancel)
    return failures[0] if failures else CANCELLED if flag[0] else OK


def _summon(flag: np.ndarray, task: int, arguments: int, workers: int, work: int) -> int:
    return _run(flag, functools.partial(Task(task), arguments), workers, work)


class Team:
    """It serves one caller, until an error or Ctrl-C.

    `work` says, as `core.needs` does, what it will be asked to do with up to `n_rows` at a time.
    """

    def __init__(
        self, shape: Shape, single: bool, threads: int, work: int, n_rows: int | None
    ) -> None:
        self.threads, self._single, self._n_rows = threads, single, n_rows
        self._model_for_holes: np.ndarray | None = None
        self._equip(shape, work)

    def _equip(self, shape: Shape, work: int) -> None:
        self.shape, single, threads, n_rows = shape, self._single, self.threads, self._n_rows
        needs.load(shape, single, work)
        self._work = work
        self._workers = threads if n_rows is None else workers_for(n_rows * shape.row_work, threads)
        plan = workspace_plan(
            shape, needs.has_single(single, work), self._workers, bool(work & needs.E_STEP)
        )
        self.workspace, self._flag = plan.allocate(), np.zeros(1, np.int64)
        self._summon, self._handle, self._span = None, (1, 0, 0), (0, 0)
        if work & needs.SOLVING or n_rows is None or n_rows * shape.row_work >= SHARED_WORK:
            self._summon = Callback(functools.partial(_summon, self._flag), 4)
            self._handle = threads, self._summon.address, self._flag.ctypes.data

    def cancel(self) -> None:
        self._flag[0] = 1

    def call(self, entry: Callable[..., int], *arguments: Any) -> int:
        """Call one of `core.entries`, with this team and its workspace in front."""
        status = entry(self._handle, self.workspace, *arguments)
        if self._summon:
            self._summon.raise_error()
        return status

    @property
    def rows_done(self) -> float:
        """Of the pass in progress, for another thread to report."""
        first, n = self._span
        return first + n * share_done(Workspace(self.workspace))

    def accumulate(self, chunk: Chunk, model: np.ndarray, statistics: np.ndarray) -> None:
        self._span = chunk.first_row, len(chunk.X)
        chunk = chunk if self.shape.labelled else chunk.unlabelled(keeps_weights=True)
        raise_for(self.call(entries.accumulate, chunk.views, model, statistics), chunk, self.shape)

    def score(self, chunk: Chunk, result: int, model: np.ndarray, out: np.ndarray) -> None:
        self._evaluate(entries.score, chunk, (result, chunk.views), model, out)

    def rank(
        self, chunk: Chunk, model: np.ndarray, indices: np.ndarray, shares: np.ndarray
    ) -> None:
        self._work |= needs.RANKING
        needs.load(self.shape, self._single, self._work)
        self._evaluate(entries.rank, chunk, (chunk.views,), model, indices, shares)

    def _evaluate(
        self,
        entry: Callable[..., int],
        chunk: Chunk,
        inputs: Any,
        model: np.ndarray,
        *outputs: np.ndarray,
    ) -> None:
        """A team scores under one model. From the first missing cell on, it allows for those."""
        model = model if self._model_for_holes is None else self._model_for_holes
        status = self.call(entry, *inputs, model, *map(output_view, outputs))
        if status == NOT_FINITE and self._model_for_holes is None:
            self._evaluate(entry, chunk, inputs, self._allow_holes(model, self._work), *outputs)
        else:
            raise_for(status, chunk, self.shape)

    def impute(self, chunk: Chunk, seed: int, model: np.ndarray, out: np.ndarray) -> None:
        model = self._allow_holes(model, needs.SCORING | needs.IMPUTING)
        arguments = chunk.views, chunk.first_row, seed, model, output_view(out)
        raise_for(self.call(entries.impute, *arguments), chunk, self.shape)

    def _allow_holes(self, model: np.ndarray, work: int) -> np.ndarray:
        if self._model_for_holes is None:
            self._model_for_holes = allowing_holes(model)
            self._equip(self.shape._replace(missing=True), work)
        return self._model_for_holes

    def draw(self, chunk: Chunk, seed: int, sample: np.ndarray) -> None:
        """Offer the chunk's rows to an open sample."""
        n, view, self._span = len(chunk.X), Sample(sample), (chunk.first_row, 0)
        work = n * (32 + 2 * view.K * view.D * view.has_landmarks)
        most = min(self._workers, n // (_ROWS_TO_SPLIT_A_DRAW * view.start_rows))
        workers = workers_for(work, most)
        # A large sample's threshold is set beforehand, so each part expects only its share of it.
        waves = _WAVES if workers > 1 and view.keep > view.start_rows else 1
        room = 2 * view.keep // (workers * waves) if waves > 1 else None
        cuts = [n * i // (workers * waves) for i in range(workers * waves + 1)]
        parts = [chunk.part(*ends) for ends in itertools.pairwise(cuts)]
        for first in range(0, len(parts), workers):
            status = self._draw_parts(parts[first : first + workers], room, work, seed, sample)
            raise_for(status, chunk, self.shape)

    def _draw_parts(
        self, parts: list[Chunk], room: int | None, work: float, seed: int, sample: np.ndarray
    ) -> int:
        """Each thread but the first fills a sample of its own, with `room` for so many rows."""
        others = [resized(sample, self.shape, room or len(part.X), False) for part in parts[1:]]
        targets, threshold = [sample, *others], Sample(sample).threshold
        for other in others if room else []:
            Sample(other).keep = Sample(other).capacity // 2

        def offer(part: Chunk, target: np.ndarray, worker: int) -> int:
            return self.call(entries.draw, worker, part.views, part.first_row, seed, target)

        status = _run(self._flag, lambda i: offer(parts[i], targets[i], i), len(parts), work)
        for part, other in zip(parts[1:], others, strict=True):
            if room and Sample(other).threshold > threshold:  # it ran out of room, and dropped rows
                status = status or _run(self._flag, functools.partial(offer, part, sample), 1, work)
            else:
                entries.merge_draws(other, sample)
        return status
