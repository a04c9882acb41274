"""From an assignment of a sample's rows to components, to a model."""

from typing import Any

from ...compiler.jit import helper
from ...compiler.memory import Doubles, zero
from ...compiler.simd import line
from ...kernels.random import substream
from ..data import Data
from ..estep.blocks import sum_blocks
from ..estep.moments import add_moments
from ..estep.tiles import Tile, for_each_tile
from ..estep.workspace import Workspace, workers_of
from ..model.buffers import Model, owner
from ..model.maximization import estimate
from ..model.prior import forget_prior, revise_prior
from ..model.statistics import Statistics, clear_for, moment_index
from ..team import Team
from .clustering import Clustering
from .sample import PADDING, Sample, rows_of


@helper
def maximize_afresh(stats: Statistics, team: Team, workspace: Workspace, model: Model) -> int:
    """An M-step with the prior that these statistics call for."""
    forget_prior(model)
    revise_prior(stats, workspace.scratches[0], model)
    return estimate(stats, model, workers_of(team, workspace), model.parameters)


@helper
def _add_assigned(tile: Tile, first: int, assign: Any, arguments: Any, stats: Statistics) -> int:
    tile.first += first
    return assign(tile, *arguments) or add_moments(0.0, tile, stats)


@helper
def _add_block(
    block: Data, first: int, team: Team, tile: Tile, stats: Statistics, assign: Any, arguments: Any
) -> int:
    visit = first, assign, arguments, stats
    return for_each_tile(block, False, team, tile, _add_assigned, visit)


@helper
def fit_assignment(
    assign: Any,
    arguments: Any,
    sample: Sample,
    team: Team,
    workspace: Workspace,
    stats: Statistics,
    model: Model,
) -> int:
    """An M-step from the responsibilities that `assign(tile, *arguments)` writes.

    The model's means must lie near the new ones, because the moments are taken about them.
    """
    model.pooled = False
    clear_for(model, stats)
    status = sum_blocks(
        _add_block, (assign, arguments), rows_of(sample), model, team, workspace, stats
    )
    stats.rows = sample.count
    for k in range(model.n_weights):
        stats.weight += stats.mass[k]
    for k in range(model.K if model.missing else 0):
        for j in range(model.D):
            stats.second[owner(model, k), moment_index(stats, j, j)] += (
                stats.mass[k] * sample.doubt[j]
            )
    return status or maximize_afresh(stats, team, workspace, model)


@helper
def _by_label(tile: Tile, K: int, label: Doubles) -> int:
    for k in range(K):
        zero(line(tile.r, k), tile.n + PADDING)
    for row in range(tile.n):
        if label[tile.first + row] >= 0:
            line(tile.r, int(label[tile.first + row]))[row] = tile.weights[row]
    return 0


@helper
def fit_partition(
    label: Doubles,
    sample: Sample,
    team: Team,
    workspace: Workspace,
    stats: Statistics,
    model: Model,
) -> int:
    """The model in which each row belongs to its cluster alone, or if that is -1, to none."""
    parameters = model.parameters
    zero(parameters.weights, model.K)
    for k in range(model.K):  # an empty cluster has no rows to centre on
        for j in range(model.D):
            parameters.means[k, j] = sample.columns[j, 0]
    for i in range(sample.count):  # centre each cluster on a heavy row of its own
        k = int(label[i])
        if k >= 0 and sample.weights[i] > 2 * parameters.weights[k]:
            parameters.weights[k] = sample.weights[i]
            for j in range(model.D):
                parameters.means[k, j] = sample.columns[j, i]
    zero(parameters.covariances[0], parameters.count * parameters.each)
    zero(model.precision_floor[0], parameters.count * model.D)
    model.single = False
    return fit_assignment(
        _by_label, (model.n_weights, label), sample, team, workspace, stats, model
    )


@helper
def signature(sample: Sample, clustering: Clustering) -> float:
    """A number that is equal for equal partitions, however their clusters are numbered."""
    sums, whole = clustering.error, 0
    zero(sums, clustering.K)
    for i in range(sample.count):
        sums[int(clustering.label[i])] += substream(0, i) >> 32
    for k in range(clustering.K):
        whole ^= substream(1, int(sums[k]))
    return float(whole)
