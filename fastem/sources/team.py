"""A few threads, each with its workspace, that make passes over one array in memory."""

import time
from collections.abc import Callable

import numpy as np

from ..core.buffers import Shape, Workspace, statistics_plan, workspace_plan
from ..core.rows import output_view
from ..core.start import sampling
from ..core.status import CANCELLED, OK
from . import blocks
from .chunk import Chunk, raise_for
from .threads import hands_for, run_together

_SLOT_BYTES = 2**21


class Team:
    """It serves one caller, until an error or Ctrl-C."""

    def __init__(self, shape: Shape, single: bool, threads: int) -> None:
        self.shape, self.single, self.threads = shape, single, threads
        self._workspaces = [workspace_plan(shape, single).allocate()]
        self._slots = np.empty((0, 0))
        self._cancelled = False

    @property
    def workspace(self) -> np.ndarray:
        """Free for the caller between passes."""
        return self._workspaces[0]

    def cancel(self) -> None:
        self._cancelled = True
        for workspace in self._workspaces:
            Workspace(workspace).cancelled = True

    def _run(
        self, task: Callable[[int, np.ndarray], int], hands: int, work: float, chunk: Chunk
    ) -> None:
        """Call `task(hand, its workspace)` on each thread, and raise for the first bad status."""
        while len(self._workspaces) < hands:
            self._workspaces.append(workspace_plan(self.shape, self.single).allocate())
        failures = []

        def attempt(hand: int) -> None:
            if (status := task(hand, self._workspaces[hand])) not in (OK, CANCELLED):
                failures.append(status)
                self.cancel()

        run_together(attempt, hands, work, self.cancel)
        if failures:
            raise_for(failures[0], chunk)

    def _cut(self, n: int) -> tuple[int, int, int]:
        """The rows in a block, the threads to use and the work, for a pass over `n` rows."""
        rows, work = blocks.block_rows(self.shape, n), n * blocks.row_work(self.shape)
        return rows, hands_for(work, min(self.threads, -(-n // rows))), work

    def accumulate(self, chunk: Chunk, model: np.ndarray, statistics: np.ndarray) -> None:
        rows, hands, work = self._cut(len(chunk.X))
        # Spare slots let the others run on while one thread is held up.
        wanted = 1 if hands == 1 else hands * min(max(_SLOT_BYTES // statistics.nbytes, 2), 8)
        if len(self._slots) < wanted:
            self._slots = statistics_plan(self.shape).allocate_many(wanted)
        shared = blocks.new_ledger(len(self._slots)), self._slots, statistics

        def task(_: int, workspace: np.ndarray) -> int:
            while not self._cancelled:
                status = blocks.accumulate_blocks(*chunk.views, rows, model, workspace, *shared)
                if status != blocks.STALLED:
                    return status
                time.sleep(0)
            return CANCELLED

        self._run(task, hands, work, chunk)

    def draw(self, chunk: Chunk, seed: int, sample: np.ndarray) -> None:
        """Offer the chunk's rows to an open sample."""
        n, view = len(chunk.X), sampling.Sample(sample)
        work = n * (32 + 2 * view.K * view.D * view.has_landmarks)
        hands = hands_for(work, min(self.threads, n // (16 * view.room)))  # each fills a sample
        samples = [sample, *(sample.copy() for _ in range(1, hands))]
        for later in samples[1:]:
            sampling.Sample(later).count = 0

        def task(hand: int, workspace: np.ndarray) -> int:
            part = chunk.part(n * hand // hands, n * (hand + 1) // hands)
            return sampling.draw(*part.views, part.first_row, seed, workspace, samples[hand])

        self._run(task, hands, work, chunk)
        for later in samples[1:]:
            sampling.merge_samples(later, sample)

    def score(self, chunk: Chunk, result: int, model: np.ndarray, out: np.ndarray) -> None:
        X, target, (rows, hands, work) = chunk.views[0], output_view(out), self._cut(len(out))
        ledger = blocks.new_ledger(0)
        self._run(
            lambda _, workspace: blocks.score_blocks(
                result, X, rows, model, workspace, ledger, target
            ),
            hands,
            work,
            chunk,
        )
