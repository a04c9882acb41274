"""A move of the search: drop one component, and split another to take its place.

k-means cannot see clusters that differ in shape, and would rather halve a large cluster than spend
a centre on a small, distant one. Moves mend both, because the likelihood judges them.
"""

from typing import NamedTuple

from ...compiler.jit import helper
from ...compiler.memory import Doubles
from ...compiler.simd import line
from ...kernels.random import uniform
from ..estep.blocks import add_blocks
from ..estep.tiles import Tile, find_responsibilities, measure
from ..estep.workspace import Workspace
from ..model.buffers import Model
from ..model.maximization import estimate, normalise
from ..model.preparation import prepare_model
from ..model.prior import forget_prior, revise_prior
from ..model.statistics import LEAST_SINGLE_SHARE, Statistics, clear_for
from ..status import OK
from ..team import Team
from .diagnosis import Diagnosis
from .partitions import fit_assignment
from .sampling import Sample, rows_of
from .splitting import AT_STRAY, BY_AXIS, BY_RADIUS, Splitter, split_rows


class Move(NamedTuple):
    dropped: int
    split: int
    way: int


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


@helper
def choose_move(failures: int, seed: int, model: Model, diagnosis: Diagnosis) -> Move:
    """The likeliest moves come first, and after more failures the choice widens."""
    K, attempt = model.K, failures - (diagnosis.stray >= 0)
    if attempt < 0:
        return Move(_at_place(diagnosis.loss, 1.0, 0, diagnosis.host, K), diagnosis.host, AT_STRAY)
    width = 1 + attempt // 2
    split = _at_place(diagnosis.misfit, -1.0, int(min(K, width) * (1 - uniform(seed, 2))), -1, K)
    place = int(min(K - 1, width) * (1 - uniform(seed, 3)))
    way = attempt % AT_STRAY
    way = BY_AXIS if way == BY_RADIUS and model.shared else way
    return Move(_at_place(diagnosis.loss, 1.0, place, split, K), split, way)


@helper
def _hand_over(tile: Tile, move: Move, model: Model, leaves: Doubles) -> int:
    measure(model, tile)
    find_responsibilities(model, LEAST_SINGLE_SHARE, tile)
    old, new = line(tile.r, move.split), line(tile.r, move.dropped)
    for row in range(tile.n):
        new[row] = old[row] * leaves[tile.first + row]
        old[row] -= new[row]
    return OK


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
    parameters = model.parameters
    parameters.weights[move.dropped] = 0.0
    normalise(parameters.weights, model.K)
    status = prepare_model(model)
    if status == OK:  # one EM step lets the neighbours take over its rows
        clear_for(model, stats)
        status = add_blocks(rows_of(sample), model, team, workspace, stats)
        forget_prior(model)
        revise_prior(stats, model)
        status = status or estimate(stats, model, workspace.scratches[0], parameters)
    for j in range(model.D):
        near = sample.columns[j, stray] if move.way == AT_STRAY else parameters.means[move.split, j]
        parameters.means[move.dropped, j] = near
    tile, arguments = workspace.tiles[0], (move, model, splitter.leaves)
    return (
        status
        or prepare_model(model)
        or split_rows(move.split, move.way, stray, seed, model, sample, team, tile, splitter)
        or fit_assignment(_hand_over, arguments, sample, team, workspace, stats, model)
    )
