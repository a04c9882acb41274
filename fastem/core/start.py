"""Find a start: cluster a sample in one of a few metrics, try EM from there, and rank the result.

No metric suits all data, but none depends on the columns' units. A spherical model, which does,
uses the units as they are.
"""

import functools
import math

import numpy as np
from numba.extending import register_jitable

from ..kernels import distances
from ..kernels.distances import whiten
from ..kernels.jit import entry, helper, vectorised
from ..kernels.linalg import add_scaled, dot, factorise
from ..kernels.machine import TILE
from ..kernels.memory import copy, zero
from ..kernels.random import substream
from ..kernels.simd import line
from .buffers import (
    DIAG,
    SPHERICAL,
    Model,
    Parameters,
    Shape,
    Statistics,
    Workspace,
    has_matrices,
    model_plan,
    parameters_plan,
    statistics_plan,
    workspace_plan,
)
from .expectation import add_moments
from .kmeans import Clustering, cluster, clustering_plan, point, seed_centres
from .layout import Buffer, Plan, assign
from .maximization import estimate
from .sampling import PADDING, Sample, rows_of
from .solver import Solver, begin_solving, solve, solver_plan
from .statistics import clear_for
from .status import CANCELLED, OK, TOO_FEW_ROWS
from .survey import FLOOR
from .tiles import load_rows, load_weights

BY_DEVIATION, BY_SPREAD, WHITENED = range(3)

_TRIAL_TOL, _TRIAL_STEPS = 1e-3, 40
_TIE = 1e-7
_MOST_ROUNDS, _ROWS_PER_ROUND = 4, 8


class Search(Buffer):
    """All that one thread needs to try starts. After a trial, `model` holds the start to use."""

    rank: float
    model: Model
    partition: Parameters  # as k-means left it
    clustering: Clustering
    solver: Solver
    statistics: Statistics
    workspace: Workspace


@functools.lru_cache
def search_plan(shape: Shape, room: int) -> Plan:
    if shape.matrix_side:
        distances.whiten.load(False)
    return Search.plan(
        model=model_plan(shape),
        partition=parameters_plan(shape),
        clustering=clustering_plan(shape, room),
        solver=solver_plan(shape, True),
        statistics=statistics_plan(shape),
        workspace=workspace_plan(shape, False),
    )


@register_jitable
def default_starts(K: int, D: int, kind: int, accelerated: bool, n_rows: int, sampled: int) -> int:
    """One in each metric that makes a difference, and more where they are cheap beside a pass."""
    if not accelerated or K == 1:
        return 1
    metrics = 1 if D == 1 or kind == SPHERICAL else 2 if kind == DIAG else 3
    return metrics * min(_MOST_ROUNDS, 1 + n_rows // (_ROWS_PER_ROUND * sampled))


@vectorised
def _scale_points(metric: int, is_spherical: bool, sample: Sample, clustering: Clustering) -> None:
    units = sample.spread if metric == BY_SPREAD else sample.deviation
    for j in range(sample.D):
        location, factor = sample.location[j], 1.0 if is_spherical else 1 / units[j]
        for first in range(0, sample.count, TILE):
            n, column, out = (
                min(TILE, sample.count - first),
                sample.columns[j] + first,
                line(point(clustering, first), j),
            )
            for row in range(n):
                out[row] = (column[row] - location) * factor
            zero(out + n, PADDING)


@helper
def _whiten_points(sample: Sample, workspace: Workspace, clustering: Clustering) -> None:
    """Remove the correlations of points that have unit variances."""
    D, square, weighted = sample.D, workspace.square, workspace.weights
    mean, scales, weight = workspace.vectors[0], workspace.vectors[1], 0.0
    for i in range(sample.count):
        weight += sample.weights[i]
    zero(mean, D)
    zero(square[0], D * D)
    for first in range(0, sample.count, TILE):
        n, x, weights = (
            min(TILE, sample.count - first),
            point(clustering, first),
            sample.weights + first,
        )
        for i in range(D):
            mean[i] += dot(line(x, i), weights, n) / weight
            for row in range(n):
                weighted[row] = line(x, i)[row] * weights[row]
            for j in range(i + 1):
                square[i, j] += dot(weighted, line(x, j), n) / weight
    for i in range(D):
        add_scaled(-mean[i], mean, i + 1, square[i])
        square[i, i] += FLOOR
    if factorise(square, D, scales, workspace.lower):
        for first in range(0, sample.count, TILE):
            n, x = min(TILE, sample.count - first), point(clustering, first)
            whiten(False, x, n, D, mean, scales, workspace.lower, workspace.substituted, x)


@helper
def _fit_partition(sample: Sample, search: Search) -> None:
    """One M-step in which each row belongs to its cluster alone."""
    model, stats, workspace, label = (
        search.model,
        search.statistics,
        search.workspace,
        search.clustering.label,
    )
    parameters, (X, weights), members = model.parameters, rows_of(sample), workspace.vectors[3]
    zero(parameters.weights, parameters.size)
    zero(members, model.K)
    for i in range(sample.count):  # centre each cluster on its heaviest row
        if sample.weights[i] > parameters.weights[int(label[i])]:
            parameters.weights[int(label[i])], members[int(label[i])] = sample.weights[i], i
    for k in range(model.K):
        for j in range(model.D):
            parameters.means[k, j] = sample.columns[j, int(members[k])]
    model.single = model.pooled = False
    clear_for(model, stats)
    for first in range(0, X.n, TILE):
        n = min(TILE, X.n - first)
        load_rows(X, first, n, False, workspace)
        load_weights(weights, first, n, False, workspace)
        for k in range(model.K):
            zero(line(workspace.r, k), n + PADDING)
        for row in range(n):
            line(workspace.r, int(label[first + row]))[row] = workspace.weights[row]
        add_moments(n, False, 0.0, workspace, stats)
    stats.rows = X.n
    for k in range(model.K):
        stats.weight += stats.mass[k]
    estimate(stats, model, workspace, parameters)


@helper
def _rank(model: Model, solver: Solver) -> float:
    """The log-likelihood, had each direction held at the floor been as wide as its column's spread.

    So a collapse gains nothing, and a direction in which all rows are flat costs all starts alike.
    """
    held = dot(model.parameters.weights, model.collapsed, model.K)
    return solver.log_likelihood / solver.weight + 0.5 * held * math.log(FLOOR)


@helper
def _widen_collapsed(model: Model, scratch: Parameters) -> None:
    """A component that collapsed on a sample's few rows would never gain the rest of its own."""
    parameters, average = model.parameters, scratch.covariances[0]
    zero(average, parameters.each)
    for c in range(parameters.count):
        add_scaled(parameters.weights[c], parameters.covariances[c], parameters.each, average)
    for c in range(parameters.count if parameters.count > 1 else 0):
        if model.collapsed[c] > 0:
            add_scaled(1.0, average, parameters.each, parameters.covariances[c])


@helper
def try_start(
    index: int,
    n_starts: int,
    accelerated: bool,
    seed: int,
    sample: Sample,
    target: Model,
    search: Search,
) -> int:
    """Leave start number `index` for the model `target` in the search's model, and rank it."""
    model, workspace, solver, stats = (
        search.model,
        search.workspace,
        search.solver,
        search.statistics,
    )
    if sample.count < model.K:
        return TOO_FEW_ROWS
    copy(target.floor, model.D, model.floor)
    model.reg_covar, search.rank = target.reg_covar, 0.0
    metric = index % (3 if has_matrices(model) else 2)
    _scale_points(metric, model.kind == SPHERICAL, sample, search.clustering)
    if metric == WHITENED:
        _whiten_points(sample, workspace, search.clustering)
    cluster(substream(seed, index), sample, workspace, search.clustering)
    _fit_partition(sample, search)
    status, is_whole = CANCELLED if workspace.cancelled else OK, sample.threshold == 0
    if n_starts > 1 or (accelerated and not is_whole):
        assign(model.parameters, search.partition)
        X, weights = rows_of(sample)
        status = status or begin_solving(
            True, _TRIAL_TOL, _TRIAL_STEPS, workspace, model, solver, stats
        )
        status = status or solve(X, weights, workspace, model, solver, stats)
        search.rank = _rank(model, solver)
        if is_whole:  # the fit itself takes these steps, where its history shows them
            assign(search.partition, model.parameters)
    if not is_whole:
        _widen_collapsed(model, solver.plain)
    return status


@register_jitable
def outranks(rank: float, best: float) -> bool:
    """Of starts that reach the same optimum the first wins, whatever the rounding."""
    return rank > best + _TIE


@helper
def place_landmarks(seed: int, search: Search, sample: Sample) -> None:
    """Sketch where a surveyed sample's rows lie, and reopen it to favour rows elsewhere."""
    clustering = search.clustering
    _scale_points(BY_DEVIATION, False, sample, clustering)
    error = seed_centres(seed, 2, sample, search.workspace, clustering)
    weight = 0.0
    for i in range(sample.count):
        weight += sample.weights[i]
    for k in range(sample.K):
        for j in range(sample.D):
            sample.landmarks[k, j] = (
                clustering.centres[k, j] + sample.location[j] / sample.deviation[j]
            )
    sample.typical_distance = max(error / weight, 1e-30)
    sample.has_landmarks, sample.count, sample.threshold = True, 0, 0.0


@entry
def run_trial(
    index: int,
    n_starts: int,
    accelerated: bool,
    seed: int,
    sample: np.ndarray,
    model: np.ndarray,
    search: np.ndarray,
) -> int:
    return try_start(
        index, n_starts, accelerated, seed, Sample(sample), Model(model), Search(search)
    )


@entry
def sketch(seed: int, search: np.ndarray, sample: np.ndarray) -> None:
    place_landmarks(seed, Search(search), Sample(sample))
