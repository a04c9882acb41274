"""The threads that compiled code may share its work with. Python owns them."""

from typing import Any, NamedTuple

import numpy as np

from ..compiler.atomics import atomic_add, atomic_load
from ..compiler.blocks import on_stack
from ..compiler.callbacks import as_task, call_back
from ..compiler.jit import helper, inlined, portable
from ..compiler.memory import Counters, address_of, pointer_to
from .status import CANCELLED, OK

# Work is counted in multiply-adds, of which a core does some 4e10 a second.
SHARED_WORK = 4e6
"""Less than this is done before another thread could wake up to take a part."""

BRIEF_WORK = 2e9
"""Less than this is over before anyone waits for Ctrl-C, which compiled code cannot hear."""

STALLED = 1
"""What a task returns to be called again, once other threads have had a turn."""


class Team(NamedTuple):
    size: int
    summon: int  # a callback that runs a task on several threads; or 0
    cancelled: int  # the address of a flag that another thread sets to end the work; or 0


@inlined
def no_team() -> Team:
    return Team(1, 0, 0)


@inlined
def alone(team: Team) -> Team:
    """For one worker of a team. It can still be cancelled."""
    return Team(1, 0, team.cancelled)


@inlined
def is_cancelled(team: Team) -> bool:
    return team.cancelled != 0 and atomic_load(pointer_to(team.cancelled, np.int64)) != 0


@portable
def workers_for(work: float, most: int) -> int:
    """How many threads this much work keeps busy."""
    return max(1, int(min(most, work / SHARED_WORK)))


@inlined
def share(team: Team, pieces: int, work: float, task: Any, arguments: Any) -> int:
    """Call `task(worker, *arguments)` on as many threads as pay. Each claims pieces until the end.

    Returns the first bad status.
    """
    workers = workers_for(work, min(team.size, pieces))
    if team.summon == 0 or work < SHARED_WORK:  # even one worker is summoned, so Ctrl-C is heard
        return task(0, *arguments)
    address, packed = as_task(task, arguments)
    return call_back(team.summon, (address, packed, workers, int(min(work, 1e18))))


@helper
def _claim_each(
    worker: int, claimed: Counters, count: int, team: Team, task: Any, arguments: Any
) -> int:
    status = OK
    while status == OK:
        index = atomic_add(claimed, 1)
        if index >= count:
            break
        status = CANCELLED if is_cancelled(team) else task(worker, index, *arguments)
    return status


@inlined
def share_each(team: Team, count: int, work: float, task: Any, arguments: Any) -> int:
    """Call `task(worker, index, *arguments)` for each index below `count`."""
    claimed = pointer_to(address_of(on_stack(1)), np.int64)
    claimed[0] = 0
    return share(team, count, work, _claim_each, (claimed, count, team, task, arguments))
