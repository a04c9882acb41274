"""The scratch of passes and M-steps, for each thread of a team."""

import functools

from ...compiler.buffers import Buffer, Fixed, Plan
from ...compiler.jit import inlined
from ...compiler.memory import Counters
from ...compiler.table import PROCESS_TOKEN
from ..model.buffers import Scratch, Workers, scratch_plan
from ..model.shape import Shape
from ..model.statistics import Statistics, statistics_plan
from ..team import Team
from .tiles import Tile, tile_plan

_SLOT_VALUES = 2**18  # for each thread; spare slots let the others run on while one is held up


class Workspace(Buffer):
    K: Fixed[int]
    D: Fixed[int]
    kind: Fixed[int]
    missing: Fixed[bool]
    labelled: Fixed[bool]
    noise: Fixed[bool]
    conjugate: Fixed[bool]
    variational: Fixed[bool]
    token: Fixed[int]
    workers: Fixed[int]
    n_slots: Fixed[int]
    n_blocks: int  # `blocks` keeps these four
    counters: Counters
    finished: Counters
    slots: list[Statistics]
    tiles: list[Tile]
    scratches: list[Scratch]


@functools.lru_cache
def workspace_plan(shape: Shape, single: bool, workers: int = 1, sums_blocks: bool = True) -> Plan:
    statistics = statistics_plan(shape)
    n_slots = 1 if workers == 1 else workers * min(max(_SLOT_VALUES // statistics.size, 2), 8)
    return Workspace.plan(
        **shape._asdict(),
        token=PROCESS_TOKEN,
        workers=workers,
        n_slots=n_slots,
        counters=3,
        finished=n_slots,
        slots=[statistics] * (n_slots * sums_blocks),
        tiles=[tile_plan(shape, single)] * workers,
        scratches=[scratch_plan(shape)] * workers,
    )


@inlined
def workers_of(team: Team, workspace: Workspace) -> Workers:
    size = min(team.size, workspace.workers)
    return Workers(Team(size, team.summon, team.cancelled), workspace.scratches)
