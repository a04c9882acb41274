"""Share a pass among threads so that its bits do not depend on how many there are.

The rows are cut into blocks by the problem's shape alone. A thread claims the next block, sums it
into a slot of a small ring, and adds to the total whichever finished blocks are next in order.
"""

from typing import Any

import numpy as np

from ...compiler.atomics import atomic_add, atomic_load, atomic_swap, compare_and_swap
from ...compiler.jit import helper, inlined
from ...compiler.machine import TILE
from ...compiler.memory import zero
from ...compiler.table import routine
from ...compiler.views import Rows
from ..data import Data, part, rows_part
from ..model.buffers import Model
from ..model.statistics import Statistics, add_statistics, clear_like
from ..status import OK
from ..team import SHARED_WORK, STALLED, Team, share
from .complete import add_complete_rows
from .incomplete import add_incomplete_rows
from .scoring import score_rows
from .tiles import Tile, for_each_tile, may_be_single
from .workspace import Workspace

_CLAIMED, _MERGED, _MERGING = range(3)  # the workspace's counters

_BLOCKS = 128  # more would balance more threads, and cost more merges
_GRAIN, _FINEST_GRAIN = 2 * TILE, 64


@inlined
def _block_rows(model: Model, n: int) -> int:
    rows = max(n / _BLOCKS, SHARED_WORK / 2 / model.row_work)
    whole = max(1, int(rows / _GRAIN + 0.5)) * _GRAIN
    if n < 16 * whole and n * model.row_work > 32 * SHARED_WORK:  # few long blocks must be even
        blocks = 4 * -(-n // (4 * whole))
        return _FINEST_GRAIN * -(-n // (_FINEST_GRAIN * blocks))
    return whole


@inlined
def _begin(data: Data, model: Model, workspace: Workspace) -> tuple[int, float]:
    """Reset the counters. Returns how many threads the pass can use, and its work."""
    zero(workspace.counters, 3)
    blocks = -(-data.X.n // _block_rows(model, data.X.n))
    workspace.n_blocks = blocks
    return min(blocks, workspace.workers), data.X.n * float(model.row_work)


def share_done(workspace: Workspace) -> float:
    """Of the E-step in progress, for another thread to report."""
    return workspace.counters.view(np.int64)[_MERGED] / max(workspace.n_blocks, 1)


@inlined
def _add_tile(tile: Tile, n_rows: int, model: Model, stats: Statistics) -> int:
    if model.missing:
        return add_incomplete_rows(tile, n_rows, model, stats)
    return add_complete_rows(tile, n_rows, model, stats)


@helper
def add_rows(data: Data, model: Model, team: Team, tile: Tile, stats: Statistics) -> int:
    """The E-step of one block, on one thread."""
    single = stats.allow_single and may_be_single(data, model, tile)
    return for_each_tile(data, single, team, tile, _add_tile, (data.X.n, model, stats))


@helper
def _merge_finished(workspace: Workspace, total: Statistics) -> None:
    merged, merging = workspace.counters + _MERGED, workspace.counters + _MERGING
    while True:
        block = atomic_load(merged)
        slot = block % workspace.n_slots
        if atomic_load(workspace.finished + slot) != block + 1 or atomic_swap(merging, 1):
            return  # whoever is merging looks again once it has let go
        if atomic_load(merged) == block:
            add_statistics(workspace.slots[slot], total)
            atomic_swap(merged, block + 1)
        atomic_swap(merging, 0)


@helper
def _add_blocks(
    worker: int,
    add: Any,
    arguments: Any,
    data: Data,
    model: Model,
    team: Team,
    workspace: Workspace,
    total: Statistics,
) -> int:
    counters, rows = workspace.counters, _block_rows(model, data.X.n)
    while True:
        block = atomic_load(counters + _CLAIMED)
        if block * rows >= data.X.n:
            return OK
        if block - atomic_load(counters + _MERGED) >= workspace.n_slots:
            return STALLED  # every slot waits for a slow thread
        if compare_and_swap(counters + _CLAIMED, block, block + 1):
            slot, tile = block % workspace.n_slots, workspace.tiles[worker]
            stats = workspace.slots[slot]
            clear_like(total, stats)
            status = add(
                part(data, block * rows, rows), block * rows, team, tile, stats, *arguments
            )
            if status != OK:
                return status
            atomic_swap(workspace.finished + slot, block + 1)
            _merge_finished(workspace, total)


@inlined
def sum_blocks(
    add: Any,
    arguments: Any,
    data: Data,
    model: Model,
    team: Team,
    workspace: Workspace,
    total: Statistics,
) -> int:
    """Call `add(block, its first row, team, tile, statistics, *arguments)` for each, and merge."""
    zero(workspace.finished, workspace.n_slots)
    pieces, work = _begin(data, model, workspace)
    return share(
        team, pieces, work, _add_blocks, (add, arguments, data, model, team, workspace, total)
    )


@inlined
def _add_block(block: Data, _: int, team: Team, tile: Tile, stats: Statistics, model: Model) -> int:
    return add_rows(block, model, team, tile, stats)


@routine
def add_blocks(
    data: Data, model: Model, team: Team, workspace: Workspace, total: Statistics
) -> int:
    """The E-step of rows in memory."""
    return sum_blocks(_add_block, (model,), data, model, team, workspace, total)


@helper
def _score_blocks(
    worker: int, result: int, data: Data, model: Model, team: Team, workspace: Workspace, out: Rows
) -> int:
    rows, tile, status = _block_rows(model, data.X.n), workspace.tiles[worker], OK
    while status == OK:
        first = rows * atomic_add(workspace.counters + _CLAIMED, 1)
        if first >= data.X.n:
            break
        block = part(data, first, rows)
        status = score_rows(result, block, model, team, tile, rows_part(out, first, rows))
    return status


@helper
def score_blocks(
    result: int, data: Data, model: Model, team: Team, workspace: Workspace, out: Rows
) -> int:
    """Write a result for each row in memory."""
    pieces, work = _begin(data, model, workspace)
    return share(team, pieces, work, _score_blocks, (result, data, model, team, workspace, out))
