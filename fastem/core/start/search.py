"""The search for a start: k-means in several metrics, then moves, within one budget of work.

Each candidate gets a trial: a short run of EM on the sample. Candidates are tried in rounds whose
size depends on the problem alone, so the result does not depend on the threads.
"""

import functools
import math
from typing import NamedTuple

from ...compiler.atomics import atomic_add
from ...compiler.buffers import Buffer, Fixed, Plan, assign
from ...compiler.jit import helper, inlined
from ...compiler.memory import Counters, Doubles, Matrix, address_of, copy, matrix
from ...compiler.table import routine
from ...kernels.random import substream
from ..estep.blocks import add_blocks
from ..estep.tiles import Tile
from ..estep.workspace import Workspace, workers_of, workspace_plan
from ..model.buffers import Model, Parameters, model_plan, parameters_plan
from ..model.ordering import sort_components
from ..model.preparation import prepare_model
from ..model.prior import ROWS_PER_DIMENSION, dimensions
from ..model.shape import Shape
from ..model.statistics import clear_for
from ..settings import Settings
from ..solver import solve
from ..state import Solver, Surrogate, solver_plan
from ..status import CANCELLED, OK, TOO_FEW_ROWS
from ..stopping import Goal
from ..team import SHARED_WORK, Team, alone, is_cancelled, share
from .clutter import LEVELS, give_rest_to_noise, rate_density, trim
from .completion import borrow_values, copy_sample, draw_values
from .diagnosis import Diagnosis, diagnose, diagnosis_plan
from .kmeans import Clustering, cluster, clustering_plan
from .matching import fewest_labelled, match_labels
from .metrics import AS_GIVEN, metric_count, place_points
from .moves import choose_move, make_move
from .narrowing import single_copier, single_pays, with_copier
from .partitions import fit_partition, signature
from .ranking import rank
from .sample import Sample, rows_of, sample_plan
from .splitting import AT_STRAY, Splitter, splitter_plan
from .survey import adapt_to_sample

# The budget, in multiply-adds: an allowance that nobody notices, a pass over all the rows, and a
# multiple of the first trial, which shows how hard the problem is. The multiple is lower where
# that trial was slow. A larger budget finds higher optima on hard problems.
_ALLOWANCE, _MOST_ALLOWANCES = 2e8, 8  # one for each component
_QUICK_TRIALS, _SLOW_TRIALS, _QUICK_WORK = 5.0, 1.5, 2e9
# Moves end after so many failures in a row. Overfitted components have far more optima to try.
_FAILURES, _FAILURES_PER_OVERFITTED = 16, 20
_MOST_REPEATED_WORK = 5e10  # a k-means that takes longer is not run in a second metric
_LEAST_ITERATIONS = 6  # that the budget must still hold for a move to be worth beginning

_TRIAL_TOL, _TRIAL_STEPS = 1e-3, 40  # rough convergence is enough to rank, and far quicker
_MOST_ROUND_VALUES = 2**18  # of the parameters; larger models are tried one at a time, in place
_AMPLE_LABELS = 3.0  # times the rows that a covariance needs
_REMEMBERED = 16  # partitions


class Outcome(Buffer):
    """Of one candidate. The parameters are only written if they may be the best."""

    rank: float  # for each unit of weight; on the large sample, if there is one
    own_rank: float  # on the rows that it was fitted to
    margin: float  # by which it must outrank the best so far
    work: float
    signature: float  # of its partition; -1 if an earlier candidate had the same
    parameters: Parameters


class Spare(Buffer):
    """For a second thread. The first uses the fit's own."""

    model: Model
    solver: Solver
    workspace: Workspace


class Search(Buffer):
    n_init: Fixed[int]  # 0 leaves it to the budget
    is_thorough: Fixed[bool]  # it goes on from its starts to moves
    rescues: Fixed[bool]  # it makes at least those moves that remote rows call for
    metrics: Fixed[int]
    round_size: Fixed[int]
    lanes: Fixed[int]  # threads that have buffers here
    may_be_single: bool  # its float32 code is loaded, and the fit's workspace has such tiles
    skips_moves: bool
    has_guess: bool  # the model holds the only start, and the search makes moves from there
    copier: int  # lets trials take the rows in float32; or 0
    n_tried: int
    n_starts: int  # candidates that were partitions; the later ones are moves
    failures: int  # since the last improvement
    best: int  # the outcome
    spent: float
    budget: float  # known after the first round
    fewest_labelled: float  # rows that a component has
    is_settled: bool  # those are so many that their own fit is the start
    is_solved: bool  # the only trial left the fit's solver with nothing to do
    claimed: Counters
    signatures: Doubles
    completed: Sample  # the sample with its holes filled in and, for starts, its noise weightless
    densities: Doubles  # of its rows, if there is noise
    diagnosis: Diagnosis
    outcomes: list[Outcome]
    clusterings: list[Clustering]
    splitters: list[Splitter]
    spares: list[Spare]
    agreements: Matrix  # K by K for each lane, if there are labels


class _Lane(NamedTuple):
    team: Team
    workspace: Workspace
    solver: Solver
    model: Model
    large: Sample
    surrogate: Surrogate  # which trials do not use


@functools.lru_cache
def search_plan(
    shape: Shape, settings: Settings, rows: int, threads: int, single: bool = False
) -> Plan:
    is_plain = settings.textbook or shape.K == 1
    n_init = settings.n_init or int(is_plain)
    round_size = 2 if n_init != 1 and parameters_plan(shape).size < _MOST_ROUND_VALUES else 1
    lanes = min(threads, round_size)
    spare = Spare.plan(
        model=model_plan(shape),
        solver=solver_plan(shape, settings._replace(max_iter=0)),
        workspace=workspace_plan(shape, single),
    )
    is_copied = shape.missing or shape.noise
    completed = (shape._replace(missing=False), rows) if is_copied else (Shape(1, 1, 0), 0)
    return Search.plan(
        completed=sample_plan(*completed),
        densities=rows * shape.noise,
        agreements=(lanes, shape.K**2 * shape.labelled),
        n_init=n_init,
        may_be_single=single,
        is_thorough=not is_plain and n_init != 1,
        rescues=not is_plain,
        metrics=metric_count(shape),
        round_size=round_size,
        lanes=lanes,
        claimed=1,
        signatures=_REMEMBERED,
        diagnosis=diagnosis_plan(shape.K),
        outcomes=[Outcome.plan(parameters=parameters_plan(shape))] * (round_size + 1),
        clusterings=[clustering_plan(shape, rows, single)] * lanes,
        splitters=[splitter_plan(shape.D, rows)] * lanes,
        spares=[spare] * (lanes - 1),
    )


@inlined
def _iteration_work(model: Model, sample: Sample) -> float:
    return float(sample.count) * model.row_work + model.step_work


@inlined
def _outcome_of(job: int, search: Search) -> int:
    """A round's candidates take the places that the best so far leaves free."""
    return job + (job >= search.best)


@inlined
def whole_rows(sample: Sample, search: Search) -> Sample:
    """Only trials read rows with holes."""
    return search.completed if sample.has_holes or sample.noise else sample


@inlined
def complete(sample: Sample, team: Team, tile: Tile, search: Search) -> int:
    if sample.has_holes or sample.noise:
        copy_sample(sample, search.completed)
    return borrow_values(sample, team, tile, search.completed) if sample.has_holes else OK


@helper
def _match(sample: Sample, search: Search, worker: int, lane: _Lane) -> int:
    model, tile = lane.model, lane.workspace.tiles[0]
    if not model.labelled:
        return OK
    agreement = matrix(search.agreements[worker], model.K)
    return match_labels(whole_rows(sample, search), lane.team, tile, agreement, model)


@helper
def _validation_gain(search: Search, lane: _Lane) -> float:
    """How much higher a row's log-likelihood is in the large sample than in the trial's."""
    model, solver, stats = lane.model, lane.solver, lane.solver.statistics
    clear_for(model, stats)
    stats.likelihood_only = True
    rows = with_copier(rows_of(lane.large), search.copier)
    status = add_blocks(rows, model, lane.team, lane.workspace, stats)
    gain = stats.log_likelihood / stats.weight - solver.log_likelihood / solver.weight
    return gain if status == OK else -math.inf


@helper
def _trial(sample: Sample, search: Search, lane: _Lane, outcome: Outcome) -> None:
    """Run EM briefly from the lane's model, and rank it."""
    model, solver, best = lane.model, lane.solver, search.outcomes[search.best]
    is_whole = sample.threshold == 0
    # On a sample, gains far below what overfitting brings are not worth the time.
    overfit = 0.0 if is_whole else model.n_parameters / sample.count
    tol, to_beat = max(_TRIAL_TOL, overfit / 20), best.own_rank - overfit / 4
    goal = Goal(tol, _TRIAL_STEPS, False, not is_whole, True, to_beat, False, False)
    rows = with_copier(rows_of(sample), search.copier)
    status = solve(rows, goal, lane.team, lane.workspace, lane.surrogate, solver, model)
    outcome.work += solver.n_passes * _iteration_work(model, sample)
    if status != OK:  # the fit itself will meet the cause, and report it
        return
    outcome.own_rank = (
        rank(model, solver, sample, workers_of(lane.team, lane.workspace)) / solver.weight
    )
    if outcome.own_rank > to_beat:
        outcome.rank = outcome.own_rank + (0.0 if is_whole else _validation_gain(search, lane))
        outcome.work += 0 if is_whole else lane.large.count * model.row_work / 2
    if outcome.rank > best.rank + outcome.margin:
        assign(model.parameters, outcome.parameters)
        search.is_solved = search.round_size == 1 and solver.converged and solver.n_passes == 1
        search.is_solved &= not solver.was_single


@helper
def _try_start(
    index: int,
    seed: int,
    sample: Sample,
    search: Search,
    worker: int,
    lane: _Lane,
    outcome: Outcome,
) -> int:
    model, tile, clustering = lane.model, lane.workspace.tiles[0], search.clusterings[worker]
    rows, is_supervised = whole_rows(sample, search), index == 0 and search.fewest_labelled > 0
    outcome.work, outcome.signature, label = 0.0, 0.0, sample.labels
    if search.has_guess:
        assign(model.parameters, search.outcomes[search.best].parameters)
        _trial(sample, search, lane, outcome)
        return OK
    if not is_supervised:
        metric = AS_GIVEN if model.isotropic else index % search.metrics
        place_points(metric, rows, tile, clustering)
        cluster(seed, rows, workers_of(lane.team, lane.workspace).team, tile, clustering)
        if is_cancelled(lane.team):  # the labels are unfinished
            return CANCELLED
        outcome.work, label = clustering.work, clustering.label
        outcome.signature = signature(sample, clustering) if search.n_starts > 1 else 0.0
    for i in range(min(search.n_tried, _REMEMBERED)):
        if search.signatures[i] == outcome.signature:
            outcome.signature = -1.0
            return OK
    stats, search.is_solved = lane.solver.statistics, False
    status = fit_partition(label, rows, lane.team, lane.workspace, stats, model)
    if model.noise:
        give_rest_to_noise(sample, rows, model)
    if not is_supervised:
        sort_components(model)
        status = status or _match(sample, search, worker, lane)
    if index == 0:  # it stands if no trial succeeds
        assign(model.parameters, search.outcomes[search.best].parameters)
    is_compared = search.n_init != 1 or (search.rescues and sample.threshold > 0)
    if status == OK and is_compared and not search.is_settled:
        _trial(sample, search, lane, outcome)
    return status


@helper
def _try_move(
    failures: int,
    seed: int,
    sample: Sample,
    search: Search,
    worker: int,
    lane: _Lane,
    outcome: Outcome,
) -> None:
    model, diagnosis, splitter = lane.model, search.diagnosis, search.splitters[worker]
    search.is_solved = False
    splitter.memory = address_of(search.clusterings[worker].points)  # the starts are over
    move = choose_move(failures, seed, model, diagnosis)
    if move.way == AT_STRAY:  # what a few remote rows gain is slight for each row, but sure
        outcome.margin = 0.0
    assign(search.outcomes[search.best].parameters, model.parameters)
    stats, outcome.work = lane.solver.statistics, 3 * _iteration_work(model, sample)
    rows = whole_rows(sample, search)
    arguments = diagnosis.stray, seed, rows, lane.team, lane.workspace, splitter, stats, model
    if (make_move(move, *arguments) or _match(sample, search, worker, lane)) == OK:
        _trial(sample, search, lane, outcome)


@helper
def _try_candidates(
    worker: int, count: int, seed: int, sample: Sample, search: Search, own: _Lane
) -> int:
    lane, status = own, OK
    if worker > 0:
        spare = search.spares[worker - 1]
        lane = _Lane(own.team, spare.workspace, spare.solver, spare.model, own.large, own.surrogate)
    while status == OK:
        job = atomic_add(search.claimed, 1)
        if job >= count:
            break
        index, outcome = search.n_tried + job, search.outcomes[_outcome_of(job, search)]
        noise = math.sqrt(lane.model.n_parameters) / (2 * sample.count) * (sample.threshold > 0)
        outcome.rank, outcome.margin = -math.inf, max(noise, _TRIAL_TOL)
        own_seed = substream(seed, index)
        if index < search.n_starts:
            status = _try_start(index, own_seed, sample, search, worker, lane, outcome)
        else:
            _try_move(search.failures + job, own_seed, sample, search, worker, lane, outcome)
    return CANCELLED if is_cancelled(own.team) else status


@helper
def _run_round(count: int, seed: int, sample: Sample, search: Search, own: _Lane) -> int:
    """Try `count` candidates: side by side or, if a pass can keep more threads busy, in turn."""
    team, work, search.claimed[0] = own.team, _iteration_work(own.model, sample), 0
    if own.model.noise and search.fewest_labelled == 0 and search.n_tried < search.n_starts:
        level = search.n_tried // search.round_size % LEVELS
        trim(level, search.densities, sample, own.model, search.completed)
    if count == 1 or (team.size > count and work > 4 * count * SHARED_WORK):
        status = _try_candidates(0, count, seed, sample, search, own)
    else:
        lane = _Lane(alone(team), own.workspace, own.solver, own.model, own.large, own.surrogate)
        arguments = count, seed, sample, search, lane
        status = share(team, search.lanes, 20 * count * work, _try_candidates, arguments)
    best = search.best
    search.failures += count
    for job in range(count):
        outcome = search.outcomes[_outcome_of(job, search)]
        search.signatures[(search.n_tried + job) % _REMEMBERED] = outcome.signature
        search.spent += outcome.work
        bar = max(search.outcomes[best].rank, search.outcomes[search.best].rank)
        if outcome.rank > bar + outcome.margin:
            best, search.failures = _outcome_of(job, search), 0
    search.n_tried, search.best = search.n_tried + count, best
    return status


@helper
def _try_starts(seed: int, sample: Sample, search: Search, own: _Lane) -> int:
    """Also sets the budget."""
    model, size = own.model, search.round_size
    search.n_starts = (
        1 if search.is_settled else search.n_init or search.metrics + (search.fewest_labelled > 0)
    )
    if model.noise and not (search.n_init or search.is_settled):
        search.n_starts = LEVELS * size
    if search.has_guess:
        search.n_starts = 1
    status = _run_round(min(size, search.n_starts), seed, sample, search, own)
    first, allowance = search.spent / search.n_tried, _ALLOWANCE * min(model.K, _MOST_ALLOWANCES)
    budget = allowance + sample.n_rows * float(model.row_work) * (sample.threshold > 0)
    budget += first + min(_QUICK_TRIALS * first, _SLOW_TRIALS * first + _QUICK_WORK)
    while status == OK and search.n_tried < search.n_starts:
        do_agree = search.signatures[(search.n_tried - 1) % _REMEMBERED] < 0
        is_costly = search.spent > (allowance if do_agree else budget / 2)
        is_enough = search.n_tried >= 2 or search.clusterings[0].work > _MOST_REPEATED_WORK
        if search.n_init == 0 and is_enough and is_costly and not model.noise:
            break
        status = _run_round(min(size, search.n_starts - search.n_tried), seed, sample, search, own)
    search.n_starts, search.budget = search.n_tried, budget + search.spent * (search.n_init > 0)
    return status


@helper
def _diagnose(seed: int, sample: Sample, search: Search, own: _Lane) -> int:
    team, workspace, model, rows = own.team, own.workspace, own.model, whole_rows(sample, search)
    status, tile = prepare_model(team, model), workspace.tiles[0]
    if sample.has_holes:
        status = status or draw_values(seed, sample, model, team, workspace, rows)
    return status or diagnose(search.is_thorough, model, rows, team, tile, search.diagnosis)


@helper
def _try_moves(seed: int, sample: Sample, search: Search, own: _Lane) -> int:
    model, diagnosis, status = own.model, search.diagnosis, OK
    work, search.failures = _iteration_work(model, sample), 0
    while status == OK and search.spent + _LEAST_ITERATIONS * work < search.budget:
        if search.failures == 0:
            assign(search.outcomes[search.best].parameters, model.parameters)
            search.is_solved, search.spent = False, search.spent + work
            if _diagnose(seed, sample, search, own) != OK:
                break
        most = _FAILURES_PER_OVERFITTED * model.K if diagnosis.is_overfitted else _FAILURES
        if diagnosis.is_sound or not search.is_thorough:
            most = int(diagnosis.stray >= 0)
        if search.failures >= most:
            break
        if search.outcomes[search.best].rank == -math.inf:  # a lone start has had no trial yet
            _trial(sample, search, own, search.outcomes[_outcome_of(0, search)])
            search.best, search.spent = _outcome_of(0, search), search.spent + _TRIAL_STEPS * work
        else:
            status = _run_round(search.round_size, seed, sample, search, own)
    return status


@helper
def _choose_precision(sample: Sample, model: Model, search: Search) -> None:
    single = search.may_be_single and single_pays(sample.count, model.row_work, model.D)
    for lane in range(search.lanes):
        search.clusterings[lane].may_be_single = single
    # On few wide rows, the first pass of a trial is often the whole fit, and must be exact.
    search.copier = (
        single_copier() if single and (sample.threshold > 0 or not model.matrices) else 0
    )


@routine
def find_start(
    seed: int,
    team: Team,
    workspace: Workspace,
    sample: Sample,
    large: Sample,
    search: Search,
    surrogate: Surrogate,
    solver: Solver,
    model: Model,
) -> int:
    """Write the best start to the model."""
    if sample.count < model.K:
        return TOO_FEW_ROWS
    adapt_to_sample(sample, model, model)
    for i in range(search.lanes - 1):
        adapt_to_sample(sample, model, search.spares[i].model)
    search.n_tried, search.best, search.is_solved = 0, 0, False
    search.spent, search.outcomes[0].rank, search.outcomes[0].own_rank = 0.0, -math.inf, -math.inf
    own = _Lane(team, workspace, solver, model, large, surrogate)
    _choose_precision(sample, model, search)
    search.fewest_labelled = 0.0
    if model.labelled:
        search.fewest_labelled = fewest_labelled(sample, model.K, search.agreements)
    search.is_settled = search.fewest_labelled >= _AMPLE_LABELS * ROWS_PER_DIMENSION * (
        dimensions(model) + 1
    )
    status = complete(sample, team, workspace.tiles[0], search)
    if model.noise:
        arguments = team, workspace.tiles[0], search.clusterings[0], search.densities
        status = status or rate_density(search.completed, model, *arguments)
    status = status or _try_starts(seed, sample, search, own)
    copy(sample.weights, sample.count * model.noise, search.completed.weights)
    if status == OK and search.rescues and not (search.is_settled or search.skips_moves):
        status = _try_moves(seed, sample, search, own)
    if not search.is_solved:
        model.prepared = False
        assign(search.outcomes[search.best].parameters, model.parameters)
    return status
