"""Share a pass among threads so that its bits do not depend on how many there are.

The rows are cut into blocks by the problem's shape alone. A thread claims the next block, sums it
into a slot of a small ring, and adds to the total whichever finished blocks are next in order.
"""

from typing import Any

import numpy as np

from ..compiler.atomics import atomic_load, atomic_swap, compare_and_swap
from ..compiler.jit import entry, helper
from ..compiler.machine import TILE
from ..core.buffers import Model, Shape, Statistics, Workspace
from ..core.estep.complete import accumulate_rows
from ..core.estep.scoring import score_rows
from ..core.model.statistics import add_statistics, clear_like
from ..core.rows import part, reading, writing
from ..core.status import OK
from .threads import SHARED_WORK

STALLED = 1
"""A status: call again."""

_CLAIMED, _MERGED, _MERGING, _FINISHED = range(4)  # the ledger; a slot's last block follows

_BLOCKS, _GRAIN = 128, 2 * TILE


def row_work(shape: Shape) -> int:
    K, D, _ = shape
    return K * (4 * D + 24) + shape.covariances[0] * shape.matrix_side**2 + 32


def block_rows(shape: Shape, n: int) -> int:
    """Enough blocks to balance many threads, each long enough to outweigh its merge."""
    rows = max(n / _BLOCKS, SHARED_WORK / 2 / row_work(shape))
    return max(1, round(rows / _GRAIN)) * _GRAIN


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
    model: np.ndarray,
    workspace: np.ndarray,
    ledger: np.ndarray,
    slots: np.ndarray,
    statistics: np.ndarray,
) -> int:
    """Work on blocks of `rows` until none is left to claim, or return STALLED."""
    data, total = reading(X), Statistics(statistics)
    while True:
        block = atomic_load(ledger, _CLAIMED)
        if block * rows >= data.n:
            return OK
        if block - atomic_load(ledger, _MERGED) >= len(slots):
            return STALLED  # every slot waits for a slow thread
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


@entry
def score_blocks(
    result: int,
    X: Any,
    rows: int,
    model: np.ndarray,
    workspace: np.ndarray,
    ledger: np.ndarray,
    out: Any,
) -> int:
    """Score blocks of `rows` until none is left to claim."""
    data, outputs = reading(X), writing(out)
    while True:
        block = atomic_load(ledger, _CLAIMED)
        if block * rows >= data.n:
            return OK
        if compare_and_swap(ledger, _CLAIMED, block, block + 1):
            inputs, results = part(data, block * rows, rows), part(outputs, block * rows, rows)
            status = score_rows(result, inputs, Model(model), Workspace(workspace), results)
            if status != OK:
                return status
