"""The threads that compiled code may share its work with. Python owns them."""

from typing import Any, NamedTuple

import numpy as np

from ..compiler.atomics import atomic_load
from ..compiler.callbacks import as_task, call_back
from ..compiler.jit import inlined, portable
from ..compiler.memory import pointer_to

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
    if team.summon == 0 or (workers == 1 and work < BRIEF_WORK):
        return task(0, *arguments)
    address, packed = as_task(task, arguments)
    return call_back(team.summon, (address, packed, workers, int(min(work, 1e18))))
