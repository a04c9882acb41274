"""Find a start: cluster a sample, try EM from there, and rank the result."""

import functools
import math

import numpy as np
from numba.extending import register_jitable

from ...compiler.buffers import Buffer, Plan, assign
from ...compiler.jit import entry, helper
from ...compiler.machine import TILE
from ...compiler.memory import copy, zero
from ...compiler.simd import line
from ...kernels import distances
from ...kernels.linalg import add_scaled, dot
from ...kernels.random import substream
from ..buffers import (
    SPHERICAL,
    Model,
    Parameters,
    Shape,
    Statistics,
    Workspace,
    free_parameters,
    model_plan,
    parameters_plan,
    statistics_plan,
    workspace_plan,
)
from ..estep.complete import add_moments
from ..estep.tiles import load_rows, load_weights
from ..model.maximization import estimate
from ..model.statistics import clear_for
from ..solver import Solver, begin_solving, solve, solver_plan
from ..status import CANCELLED, OK, TOO_FEW_ROWS
from .kmeans import Clustering, cluster, clustering_plan, forget_labels, label_points, seed_centres
from .metrics import AS_GIVEN, BY_DEVIATION, metric_count, place_points
from .rescue import find_stray, move_to_stray
from .sampling import PADDING, Sample, rows_of, total_weight
from .survey import COLLAPSE_GAIN

_TRIAL_TOL, _TRIAL_STEPS = 1e-3, 40
_TIE = 1e-7
_MOST_ROUNDS, _ROWS_PER_ROUND = 3, 8
_MOST_RESCUES = 8


class Search(Buffer):
    """All that one thread needs to try starts. After a trial, `best` holds the start to use."""

    rank: float
    margin: float  # by which a later start must outrank an earlier one: more than noise
    model: Model
    candidate: Parameters  # where the trial under way began
    best: Parameters
    clustering: Clustering
    solver: Solver
    statistics: Statistics
    workspace: Workspace


@functools.lru_cache
def search_plan(shape: Shape, room: int, single: bool = False) -> Plan:
    if shape.matrix_side:
        distances.whiten.load(False)
    return Search.plan(
        model=model_plan(shape),
        candidate=parameters_plan(shape),
        best=parameters_plan(shape),
        clustering=clustering_plan(shape, room),
        solver=solver_plan(shape, True),
        statistics=statistics_plan(shape),
        workspace=workspace_plan(shape, single),
    )


@register_jitable
def starts_to_try(
    K: int, D: int, kind: int, accelerated: bool, n_init: int, n_rows: int, sampled: int
) -> int:
    """By default one in each metric, and more where they are cheap beside a pass."""
    if n_init or not accelerated or K == 1:
        return max(n_init, 1)
    return metric_count(D, kind) * min(_MOST_ROUNDS, 1 + n_rows // (_ROWS_PER_ROUND * sampled))


@register_jitable
def outranks(rank: float, margin: float, best: float) -> bool:
    return rank > best + margin


@helper
def _fit_partition(sample: Sample, search: Search) -> None:
    """One M-step in which each row belongs to its cluster alone."""
    model = search.model
    stats = search.statistics
    workspace = search.workspace
    label = search.clustering.label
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
    return solver.log_likelihood / solver.weight - held * COLLAPSE_GAIN


@helper
def _widen_collapsed(model: Model, scratch: Parameters, parameters: Parameters) -> None:
    """A component that collapsed on a sample's few rows would never gain the rest of its own."""
    average = scratch.covariances[0]
    zero(average, parameters.each)
    for c in range(parameters.count):
        add_scaled(parameters.weights[c], parameters.covariances[c], parameters.each, average)
    for c in range(parameters.count if parameters.count > 1 else 0):
        if model.collapsed[c] > 0:
            add_scaled(1.0, average, parameters.each, parameters.covariances[c])


@helper
def _try_model(sample: Sample, search: Search) -> bool:
    """Run EM briefly from the search's model, and keep the start if it is the best so far."""
    model = search.model
    workspace = search.workspace
    solver = search.solver
    stats = search.statistics
    X, weights = rows_of(sample)
    assign(model.parameters, search.candidate)
    # On a sample, gains far below what overfitting brings are not worth the time.
    overfit = (
        0.0
        if sample.threshold == 0
        else free_parameters(model.K, model.D, model.kind, 0) / sample.count
    )
    tol = max(_TRIAL_TOL, overfit / 20)
    search.margin = max(_TIE, 3 * math.sqrt(overfit / sample.count))
    status = begin_solving(True, tol, _TRIAL_STEPS, workspace, model, solver, stats)
    if status or solve(X, weights, workspace, model, solver, stats):
        return False  # the fit itself will meet the cause, and report it
    rank = _rank(model, solver)
    if not outranks(rank, max(tol, search.margin), search.rank):
        return False
    search.rank = rank
    if sample.threshold == 0:  # these are all the rows: let the fit's own history show the steps
        assign(search.candidate, search.best)
    else:
        assign(model.parameters, search.best)
        _widen_collapsed(model, solver.plain, search.best)
    return True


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
    """Leave start number `index` for the model `target` in the search's `best`, and rank it."""
    model, workspace, clustering = search.model, search.workspace, search.clustering
    if sample.count < model.K:
        return TOO_FEW_ROWS
    copy(target.floor, model.D, model.floor)
    zero(model.resolution[0], model.parameters.count * model.D)
    model.reg_covar, search.rank = target.reg_covar, -math.inf
    metrics, is_whole = metric_count(model.D, model.kind), sample.threshold == 0
    place_points(
        AS_GIVEN if model.kind == SPHERICAL else index % metrics, sample, workspace, clustering
    )
    cluster(substream(seed, index), sample, workspace, clustering)
    _fit_partition(sample, search)
    assign(model.parameters, search.best)
    if not is_whole:
        _widen_collapsed(model, search.candidate, search.best)
    is_tried = n_starts > 1 or (accelerated and not is_whole)
    if is_tried:
        _try_model(sample, search)
    for _ in range(_MOST_RESCUES if accelerated and index < metrics and model.K > 1 else 0):
        stray = find_stray(model, sample, workspace, clustering)
        if stray < 0:
            break
        if is_tried:
            move_to_stray(stray, sample, clustering, model)
        if not _try_model(sample, search):
            break
        is_tried = True
    return CANCELLED if workspace.cancelled else OK


@helper
def place_landmarks(seed: int, search: Search, sample: Sample) -> None:
    """Sketch where a surveyed sample's rows lie, and reopen it to favour rows elsewhere."""
    clustering = search.clustering
    place_points(BY_DEVIATION, sample, search.workspace, clustering)
    seed_centres(seed, 2, sample, search.workspace, clustering)
    forget_labels(sample, clustering)
    error, weight = label_points(sample, search.workspace, clustering), total_weight(sample)
    for k in range(sample.K):
        sample.rarity[k] = (
            weight / (sample.K * clustering.mass[k]) if clustering.mass[k] > 0 else 1.0
        )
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
