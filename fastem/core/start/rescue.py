"""Give a component to rows that a model explains badly.

k-means would rather halve a large cluster than spend a centre on a small, distant one. The
likelihood says otherwise.
"""

import math

from ...compiler.buffers import Buffer, Plan
from ...compiler.jit import helper
from ...compiler.memory import Doubles, copy, zero
from ...compiler.simd import line
from ..estep.tiles import COST, RUNNER_UP, Tile, find_nearest, for_each_tile, measure
from ..model.buffers import Model, owner
from ..model.maximization import normalise
from ..model.preparation import prepare_model
from ..status import OK
from ..team import Team
from .kmeans import index_of_least
from .sampling import Sample, rows_of

_WORTHWHILE = 2e-3  # excess squared distance per unit of weight


class Stray(Buffer):
    row: int
    host: int
    furthest: float
    excess: float
    loss: Doubles


def stray_plan(K: int) -> Plan:
    return Stray.plan(loss=K)


@helper
def _inspect(tile: Tile, model: Model, stray: Stray) -> int:
    reach = model.D + 7 * math.sqrt(model.D) + 18  # one normal row in a million lies further out
    measure(model, tile)
    find_nearest(model, tile)
    found, loss, excess = tile.nearest, stray.loss, 0.0
    for row in range(tile.n):
        k, weight = int(found[row]), tile.given_weights[row]
        beyond = line(tile.r, k)[row] - reach
        loss[k] += weight * (line(found, RUNNER_UP)[row] - line(found, COST)[row])
        excess += weight * (max(beyond, 0.0) - _WORTHWHILE)
        if weight * beyond > stray.furthest:
            stray.row, stray.host, stray.furthest = tile.first + row, k, weight * beyond
    stray.excess += excess
    return OK


@helper
def find_stray(model: Model, sample: Sample, team: Team, tile: Tile, stray: Stray) -> bool:
    stray.furthest = stray.excess = 0.0
    zero(stray.loss, model.K)
    status = prepare_model(model)
    status = status or for_each_tile(rows_of(sample), False, team, tile, _inspect, (model, stray))
    return status == OK and stray.excess > 0


@helper
def move_to_stray(stray: Stray, sample: Sample, model: Model) -> None:
    """Move the component that is cheapest to lose onto the row that `find_stray` found."""
    parameters, host = model.parameters, stray.host
    k = index_of_least(stray.loss, model.K)
    for j in range(model.D):
        parameters.means[k, j] = sample.columns[j, stray.row]
    source = parameters.covariances[owner(model, host)]
    target = parameters.covariances[owner(model, k)]
    copy(source, parameters.each, target)
    parameters.weights[k] = parameters.weights[host] / 100
    normalise(parameters.weights, model.K)
