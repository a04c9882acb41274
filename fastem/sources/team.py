"""A few threads, each with its workspace, that make passes over one array in memory."""

import time
from collections.abc import Callable

import numpy as np

from ..core import sampling
from ..core.buffers import Shape, Workspace, statistics_plan, workspace_plan
from ..core.rows import output_view
from ..core.status import CANCELLED, OK
from . import blocks
from .blocks import SHARED_WORK, UNBROKEN_WORK, UNFINISHED
from .chunk import Chunk, raise_for
from .threads import run_together

_SLOT_BYTES = 2**21


class Team:
    def __init__(self, shape: Shape, single: bool, threads: int) -> None:
        self._shape, self._threads = shape, threads
        self._row_work = blocks.row_work(shape)
        self._workspace_plan = workspace_plan(shape, single)
        self._workspaces = [self._workspace_plan.allocate()]
        self._slots = np.empty((0, 0))
        self._cancelled = False

    @property
    def workspace(self) -> np.ndarray:
        """Free for the caller between passes."""
        return self._workspaces[0]

    def _hands_for(self, work: float, parts: int) -> int:
        return max(1, min(self._threads, parts, int(work / SHARED_WORK)))

    def _cancel(self) -> None:
        self._cancelled = True
        for workspace in self._workspaces:
            Workspace(workspace).cancelled = True

    def _run(self, task: Callable[[int, np.ndarray], int], hands: int, chunk: Chunk) -> None:
        """Call `task(hand, its workspace)` on each thread, and raise for the first bad status."""
        while len(self._workspaces) < hands:
            self._workspaces.append(self._workspace_plan.allocate())
        failures = []

        def work(hand: int) -> None:
            if (status := task(hand, self._workspaces[hand])) not in (OK, CANCELLED):
                failures.append(status)
                self._cancel()

        run_together(work, hands, self._cancel)
        if failures:
            raise_for(failures[0], chunk)

    def accumulate(self, chunk: Chunk, model: np.ndarray, statistics: np.ndarray) -> None:
        X, weights, n = *chunk.views, len(chunk.X)
        rows = blocks.block_rows(self._shape, n)
        hands = self._hands_for(n * self._row_work, -(-n // rows))
        # Spare slots let the others run on while one thread is held up.
        wanted = 1 if hands == 1 else hands * min(max(_SLOT_BYTES // statistics.nbytes, 2), 8)
        if len(self._slots) < wanted:
            self._slots = statistics_plan(self._shape).allocate_many(wanted)
        ledger = blocks.new_ledger(len(self._slots))
        most_blocks = 1 + int(UNBROKEN_WORK / (rows * self._row_work))

        def task(_: int, workspace: np.ndarray) -> int:
            while not self._cancelled:
                status = blocks.accumulate_blocks(
                    X, weights, rows, most_blocks, model, workspace, ledger, self._slots, statistics
                )
                if status != UNFINISHED:
                    return status
                time.sleep(0)
            return CANCELLED

        self._run(task, hands, chunk)

    def draw(self, chunk: Chunk, seed: int, sample: np.ndarray) -> None:
        """Offer the chunk's rows to an open sample."""
        n, view = len(chunk.X), sampling.Sample(sample)
        row_work = 32 + (2 * view.K * view.D if view.has_landmarks else 0)
        # Each further thread has to fill a sample of its own.
        hands = self._hands_for(n * row_work, n // (16 * view.room)) if view.has_landmarks else 1
        samples = [sample, *(sample.copy() for _ in range(1, hands))]
        for later in samples[1:]:
            sampling.Sample(later).count = 0
        step = 1 + int(UNBROKEN_WORK / row_work)

        def task(hand: int, workspace: np.ndarray) -> int:
            start, end = n * hand // hands, n * (hand + 1) // hands
            for first in range(start, end, step):
                views = chunk.part(first, min(first + step, end)).views
                if status := sampling.draw(
                    *views, chunk.first_row + first, seed, workspace, samples[hand]
                ):
                    return status
            return OK

        self._run(task, hands, chunk)
        for later in samples[1:]:
            sampling.merge_samples(later, sample)

    def score(self, chunk: Chunk, result: int, model: np.ndarray, out: np.ndarray) -> None:
        X, target, n = chunk.views[0], output_view(out), len(out)
        work = n * self._row_work / 2
        hands = self._hands_for(work, n)
        parts = max(
            1 if hands == 1 else min(8 * hands, int(work / SHARED_WORK)), int(work / UNBROKEN_WORK)
        )
        rows = -(-n // parts // 1024) * 1024 or 1  # whole tiles, so that the cuts change no bits
        firsts = iter(range(0, n, rows))

        def task(_: int, workspace: np.ndarray) -> int:
            for first in firsts:
                if status := blocks.score_block(result, X, first, rows, model, workspace, target):
                    return status
            return OK

        self._run(task, hands, chunk)
