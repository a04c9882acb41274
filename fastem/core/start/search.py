"""Find a start: cluster a sample, try EM from there, and rank the result."""

import functools
import math

from ...compiler.atomics import atomic_add
from ...compiler.buffers import Buffer, Fixed, Plan, assign
from ...compiler.jit import helper
from ...compiler.memory import Counters, Doubles, zero
from ...compiler.simd import line
from ...compiler.table import routine
from ...kernels.linalg import add_scaled
from ...kernels.random import substream
from ..data import Data
from ..estep.moments import add_moments
from ..estep.tiles import Tile, for_each_tile
from ..estep.workspace import Workspace, workspace_plan
from ..model.buffers import Model, Parameters, model_plan, parameters_plan
from ..model.maximization import estimate
from ..model.shape import Shape
from ..model.statistics import Statistics, clear_for
from ..settings import Settings
from ..solver import Solver, solve, solver_plan
from ..status import CANCELLED, OK, TOO_FEW_ROWS
from ..team import Team, alone, is_cancelled, share, workers_for
from .kmeans import Clustering, cluster, clustering_plan, forget_labels, label_points, seed_centres
from .metrics import AS_GIVEN, BY_DEVIATION, metric_count, place_points
from .ranking import rank
from .rescue import Stray, find_stray, move_to_stray, stray_plan
from .sampling import PADDING, Sample, rows_of, total_weight
from .survey import set_floor, take_sample

_TRIAL_TOL, _TRIAL_STEPS = 1e-3, 40
_TIE = 1e-7
_MOST_ROUNDS, _ROWS_PER_ROUND = 3, 8
_MOST_RESCUES = 8
PASSES_IN_A_TRIAL = 50


class Start(Buffer):
    rank: float
    margin: float  # by which a later start must outrank an earlier one: more than noise
    parameters: Parameters


class Trial(Buffer):
    """All that one thread needs to try starts."""

    heaviest: Doubles  # row of each cluster
    model: Model
    origin: Parameters  # where the trial under way began
    clustering: Clustering
    stray: Stray
    solver: Solver
    workspace: Workspace


class Search(Buffer):
    accelerated: Fixed[bool]
    n_init: Fixed[int]
    metrics: Fixed[int]
    n_trials: Fixed[int]
    n_starts: int
    claimed: Counters
    starts: list[Start]
    trials: list[Trial]


@functools.lru_cache
def search_plan(shape: Shape, settings: Settings, rows: int, threads: int) -> Plan:
    trial = Trial.plan(
        heaviest=shape.K,
        model=model_plan(shape),
        origin=parameters_plan(shape),
        clustering=clustering_plan(shape, rows),
        stray=stray_plan(shape.K),
        solver=solver_plan(shape, True, 0.0, _TRIAL_STEPS),
        workspace=workspace_plan(shape, False),
    )
    n_init = settings.n_init or int(not settings.accelerated or shape.K == 1)
    most = n_init or metric_count(shape) * _MOST_ROUNDS
    n_trials = workers_for(most * PASSES_IN_A_TRIAL * rows * shape.row_work, min(threads, most))
    return Search.plan(
        accelerated=settings.accelerated,
        n_init=n_init,
        metrics=metric_count(shape),
        n_trials=n_trials,
        claimed=1,
        starts=[Start.plan(parameters=parameters_plan(shape))] * most,
        trials=[trial] * n_trials,
    )


@helper
def _add_labelled(tile: Tile, label: Doubles, stats: Statistics) -> int:
    for k in range(stats.K):
        zero(line(tile.r, k), tile.n + PADDING)
    for row in range(tile.n):
        line(tile.r, int(label[tile.first + row]))[row] = tile.weights[row]
    add_moments(0.0, tile, stats)
    return OK


@helper
def _fit_partition(sample: Sample, team: Team, trial: Trial) -> int:
    """One M-step in which each row belongs to its cluster alone."""
    model, stats, label = trial.model, trial.solver.statistics, trial.clustering.label
    parameters, members, workspace = model.parameters, trial.heaviest, trial.workspace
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
    tile = workspace.tiles[0]
    status = for_each_tile(rows_of(sample), False, team, tile, _add_labelled, (label, stats))
    stats.rows = sample.count
    for k in range(model.K):
        stats.weight += stats.mass[k]
    return status or estimate(stats, model, workspace.scratches[0], parameters)


@helper
def _widen_collapsed(model: Model, scratch: Parameters, parameters: Parameters) -> None:
    average = scratch.covariances[0]
    zero(average, parameters.each)
    for c in range(parameters.count):
        add_scaled(parameters.weights[c], parameters.covariances[c], parameters.each, average)
    for c in range(parameters.count if parameters.count > 1 else 0):
        if model.collapsed[c] > 0:
            add_scaled(1.0, average, parameters.each, parameters.covariances[c])


@helper
def _try_model(sample: Sample, team: Team, trial: Trial, start: Start) -> bool:
    """Run EM briefly from the trial's model, and keep the start if it is the best so far."""
    model, solver = trial.model, trial.solver
    assign(model.parameters, trial.origin)
    overfit = 0.0 if sample.threshold == 0 else model.n_parameters / sample.count
    solver.tol = max(_TRIAL_TOL, overfit / 20)
    start.margin = max(_TIE, 3 * math.sqrt(overfit / sample.count))
    if solve(rows_of(sample), team, trial.workspace, solver, model) != OK:
        return False  # the fit itself will meet the cause, and report it
    reached = rank(model, solver)
    if not reached > start.rank + max(solver.tol, start.margin):
        return False
    start.rank = reached
    if sample.threshold == 0:  # these are all the rows: let the fit's own history show the steps
        assign(trial.origin, start.parameters)
    else:
        assign(model.parameters, start.parameters)
        _widen_collapsed(model, solver.plain, start.parameters)
    return True


@helper
def _try_start(
    index: int, seed: int, sample: Sample, team: Team, search: Search, trial: Trial
) -> int:
    model, tile, clustering = trial.model, trial.workspace.tiles[0], trial.clustering
    start, is_whole = search.starts[index], sample.threshold == 0
    zero(model.precision_floor[0], model.parameters.count * model.D)
    start.rank = -math.inf
    place_points(AS_GIVEN if model.isotropic else index % search.metrics, sample, tile, clustering)
    cluster(substream(seed, index), sample, team, tile, clustering)
    status = _fit_partition(sample, team, trial)
    assign(model.parameters, start.parameters)
    if not is_whole:
        _widen_collapsed(model, trial.origin, start.parameters)
    is_tried = search.n_starts > 1 or (search.accelerated and not is_whole)
    if is_tried:
        _try_model(sample, team, trial, start)
    rescues = search.accelerated and index < search.metrics and model.K > 1
    for _ in range(_MOST_RESCUES if rescues else 0):
        if not find_stray(model, sample, team, tile, trial.stray):
            break
        if is_tried:
            move_to_stray(trial.stray, sample, model)
        if not _try_model(sample, team, trial, start):
            break
        is_tried = True
    return CANCELLED if is_cancelled(team) else status


@helper
def _try_starts(
    worker: int, seed: int, sample: Sample, reg_covar: float, team: Team, search: Search
) -> int:
    trial, status = search.trials[worker], OK
    trial.model.reg_covar = reg_covar
    set_floor(sample, False, trial.model)
    while status == OK:
        index = atomic_add(search.claimed, 1)
        if index >= search.n_starts:
            break
        status = _try_start(index, seed, sample, team, search, trial)
    return status


@helper
def _place_landmarks(seed: int, team: Team, trial: Trial, sample: Sample) -> None:
    """Sketch where a sample's rows lie, so that the next draw favours rows elsewhere."""
    clustering, tile = trial.clustering, trial.workspace.tiles[0]
    place_points(BY_DEVIATION, sample, tile, clustering)
    seed_centres(seed, 2, sample, team, tile, clustering)
    forget_labels(sample, clustering)
    error, weight = label_points(sample, tile, clustering), total_weight(sample)
    for k in range(sample.K):
        mass = clustering.mass[k]
        sample.rarity[k] = weight / (sample.K * mass) if mass > 0 else 1.0
        for j in range(sample.D):
            origin = sample.location[j] / sample.deviation[j]
            sample.landmarks[k, j] = clustering.centres[k, j] + origin
    sample.typical_distance, sample.has_landmarks = max(error / weight, 1e-30), True


@routine
def find_start(
    data: Data, seed: int, team: Team, sample: Sample, search: Search, model: Model
) -> int:
    """Try starts on the sample, side by side, and write the best to the model."""
    if sample.threshold > 0 and not sample.has_landmarks:  # it may have missed a small cluster
        _place_landmarks(seed, team, search.trials[0], sample)
        status = take_sample(data, seed + 1, team, search.trials[0].workspace.tiles[0], sample)
        if status != OK:
            return status
    if sample.count < model.K:
        return TOO_FEW_ROWS
    rounds = min(_MOST_ROUNDS, 1 + sample.n_rows // (_ROWS_PER_ROUND * sample.count))
    search.n_starts, search.claimed[0] = search.n_init or search.metrics * rounds, 0
    work = float(search.n_starts * PASSES_IN_A_TRIAL * sample.count * model.row_work)
    arguments = seed, sample, model.reg_covar, alone(team), search
    status = share(team, min(search.n_trials, search.n_starts), work, _try_starts, arguments)
    best = search.starts[0]
    for index in range(1, search.n_starts):
        if search.starts[index].rank > best.rank + search.starts[index].margin:
            best = search.starts[index]
    model.prepared = False
    assign(best.parameters, model.parameters)
    return status
