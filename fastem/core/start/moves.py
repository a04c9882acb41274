"""A move of the search: drop one component, and split another to take its place.

k-means cannot see clusters that differ in shape, and would rather halve a large cluster than spend
a centre on a small, distant one. Moves mend both, because the likelihood judges them.
"""

from typing import NamedTuple

from ...compiler.jit import helper, inlined
from ...compiler.memory import Doubles
from ...compiler.simd import line
from ...kernels.random import uniform
from ..estep.blocks import add_blocks
from ..estep.tiles import Tile, find_responsibilities, measure
from ..estep.workspace import Workspace
from ..model.buffers import Model
from ..model.maximization import normalise
from ..model.preparation import prepare_model
from ..model.statistics import LEAST_SINGLE_SHARE, Statistics, clear_for
from ..status import OK
from ..team import Team
from .diagnosis import Diagnosis
from .partitions import fit_assignment, maximize_afresh
from .sample import Sample, rows_of
from .splitting import AT_STRAY, BY_AXIS, BY_RADIUS, Splitter, split_rows

REPLACE, SHED, RESAMPLE = range(3)
"""Drop a component and split another; split a component and give one part to its neighbours; or fit
the model to a random part of the rows."""

_LEAST_KEPT, _MOST_KEPT = 0.15, 0.5  # shares of the rows; more would lead back to the same optimum


class Move(NamedTuple):
    kind: int
    dropped: int
    split: int
    way: int  # to split


@helper
def _at_place(scores: Doubles, sign: float, place: int, excluded: int, K: int) -> int:
    """The component that has this place, from 0, in the order of `sign` times the scores."""
    for k in range(K):
        ahead = 0
        for other in range(K):
            gap = sign * (scores[other] - scores[k])
            ahead += other != excluded and (gap < 0 or (gap == 0 and other < k))
        if ahead == place and k != excluded:
            return k
    return (excluded + 1) % K


@inlined
def _below(limit: int, seed: int, index: int) -> int:
    return int(limit * (1 - uniform(seed, index)))


@helper
def choose_move(failures: int, seed: int, model: Model, diagnosis: Diagnosis) -> Move:
    """The likeliest moves come first, and after more failures the choice widens."""
    K, attempt = model.K, failures - (diagnosis.stray >= 0)
    if attempt < 0:
        dropped = _at_place(diagnosis.loss, 1.0, 0, diagnosis.host, K)
        return Move(REPLACE, dropped, diagnosis.host, AT_STRAY)
    if diagnosis.is_overfitted:  # EM cannot move a row out of a component that has fitted it
        if attempt % 3 != REPLACE:
            return Move(attempt % 3, 0, _below(K, seed, 2), _below(AT_STRAY, seed, 3))
        attempt //= 3
    split = _at_place(diagnosis.misfit, -1.0, _below(min(K, 1 + attempt), seed, 2), -1, K)
    dropped = _at_place(diagnosis.loss, 1.0, _below(min(K - 1, 1 + attempt), seed, 3), split, K)
    way = attempt % AT_STRAY
    return Move(REPLACE, dropped, split, BY_AXIS if way == BY_RADIUS and model.shared else way)


@helper
def _reassign(tile: Tile, move: Move, seed: int, model: Model, leaves: Doubles) -> int:
    measure(model, tile)
    old, new, leaves = line(tile.r, move.split), line(tile.r, move.dropped), leaves + tile.first
    if move.kind == RESAMPLE:
        kept = _LEAST_KEPT + (_MOST_KEPT - _LEAST_KEPT) * uniform(seed, 0)
        for row in range(tile.n):
            tile.weights[row] *= uniform(seed, 4 + tile.first + row) < kept
    for row in range(tile.n if move.kind == SHED else 0):
        old[row] += 1e30 * leaves[row]
    find_responsibilities(model, LEAST_SINGLE_SHARE, tile)
    for row in range(tile.n if move.kind == REPLACE else 0):
        new[row] = old[row] * leaves[row]
        old[row] -= new[row]
    return OK


@helper
def _drop(
    k: int, sample: Sample, team: Team, workspace: Workspace, stats: Statistics, model: Model
) -> int:
    """One EM step without component k lets its neighbours take over its rows."""
    model.parameters.weights[k] = 0.0
    normalise(model.parameters.weights, model.n_weights)
    status = prepare_model(team, model)
    if status != OK:
        return status
    clear_for(model, stats)
    status = add_blocks(rows_of(sample), model, team, workspace, stats)
    return status or maximize_afresh(stats, team, workspace, model)


@helper
def make_move(
    move: Move,
    stray: int,
    seed: int,
    sample: Sample,
    team: Team,
    workspace: Workspace,
    splitter: Splitter,
    stats: Statistics,
    model: Model,
) -> int:
    status, means, tile = OK, model.parameters.means, workspace.tiles[0]
    if move.kind == REPLACE:
        status = _drop(move.dropped, sample, team, workspace, stats, model)
        for j in range(model.D):  # where its new rows will be
            near = sample.columns[j, stray] if move.way == AT_STRAY else means[move.split, j]
            means[move.dropped, j] = near
    status = status or prepare_model(team, model)
    if status == OK and move.kind != RESAMPLE:
        status = split_rows(move.split, move.way, stray, seed, model, sample, team, tile, splitter)
    arguments = move, seed, model, splitter.leaves
    return status or fit_assignment(_reassign, arguments, sample, team, workspace, stats, model)
