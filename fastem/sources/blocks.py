"""Share a pass among threads so that its bits do not depend on how many there are.

The rows are cut into blocks by the problem's shape alone. A thread claims the next block, sums it
into a slot of a small ring, and adds to the total whichever finished blocks are next in order.
"""

from typing import Any

import numpy as np

from ..core.buffers import Model, Shape, Statistics, Workspace
from ..core.expectation import accumulate_rows
from ..core.rows import part, reading, writing
from ..core.scoring import score_rows
from ..core.statistics import add_statistics, clear_like
from ..core.status import OK
from ..kernels.atomics import atomic_load, atomic_swap, compare_and_swap
from ..kernels.jit import entry, helper

UNFINISHED = 1
"""A status: call again."""

_CLAIMED, _MERGED, _MERGING, _FINISHED = range(4)  # the ledger; a slot's last block follows

# Work is counted in multiply-adds, of which a core does some 4e10 a second.
SHARED_WORK = 4e6  # worth waking another thread for
UNBROKEN_WORK = 2e9  # the most between two looks for Ctrl-C
_BLOCKS, _LEAST_ROWS = 128, 1024


def row_work(shape: Shape) -> int:
    K, D, _ = shape
    return K * (4 * D + 24) + shape.covariances[0] * shape.matrix_side**2 + 32


def block_rows(shape: Shape, n: int) -> int:
    """Enough blocks to balance many threads, each long enough to outweigh its merge."""
    work = row_work(shape)
    rows = min(max(n / _BLOCKS, SHARED_WORK / 2 / work), UNBROKEN_WORK / 4 / work)
    grain = _LEAST_ROWS if _LEAST_ROWS * work < 4 * UNBROKEN_WORK else _LEAST_ROWS // 8
    return max(1, round(rows / grain)) * grain


def new_ledger(slots: int) -> np.ndarray:
    return np.zeros(_FINISHED + slots, np.int64)


@helper
def _merge_finished(ledger: np.ndarray, slots: np.ndarray, total: Statistics) -> None:
    while True:
        block = atomic_load(ledger, _MERGED)
        is_finished = atomic_load(ledger, _FINISHED + block % len(slots)) == block + 1
        if not is_finished or atomic_swap(ledger, _MERGING, 1):
            return  # whoever is merging looks again once it has let go
        if atomic_load(ledger, _MERGED) == block:
            add_statistics(Statistics(slots[block % len(slots)]), total)
            atomic_swap(ledger, _MERGED, block + 1)
        atomic_swap(ledger, _MERGING, 0)


@entry
def accumulate_blocks(
    X: Any,
    weights: Any,
    rows: int,
    most_blocks: int,
    model: np.ndarray,
    workspace: np.ndarray,
    ledger: np.ndarray,
    slots: np.ndarray,
    statistics: np.ndarray,
) -> int:
    """Work on blocks of `rows` until none is left to claim, or return UNFINISHED."""
    data, total = reading(X), Statistics(statistics)
    for _ in range(most_blocks):
        block = atomic_load(ledger, _CLAIMED)
        if block * rows >= data.n:
            return OK
        if block - atomic_load(ledger, _MERGED) >= len(slots):
            break  # every slot waits for a slow thread
        if compare_and_swap(ledger, _CLAIMED, block, block + 1):
            slot, first = Statistics(slots[block % len(slots)]), block * rows
            clear_like(total, slot)
            status = accumulate_rows(
                part(data, first, rows),
                part(reading(weights), first, rows),
                Model(model),
                Workspace(workspace),
                slot,
            )
            if status != OK:
                return status
            atomic_swap(ledger, _FINISHED + block % len(slots), block + 1)
            _merge_finished(ledger, slots, total)
    return UNFINISHED


@entry
def score_block(
    result: int, X: Any, first: int, n: int, model: np.ndarray, workspace: np.ndarray, out: Any
) -> int:
    rows, outputs = part(reading(X), first, n), part(writing(out), first, n)
    return score_rows(result, rows, Model(model), Workspace(workspace), outputs)
