"""One candidate of the search, a start or a move, and its trial: a short run of EM."""

import functools
import math
from typing import NamedTuple

from ...compiler.buffers import Buffer, Fixed, Plan, assign
from ...compiler.jit import helper, inlined
from ...compiler.memory import Counters, Doubles, Matrix, address_of, matrix
from ..estep.blocks import add_blocks
from ..estep.tiles import Tile
from ..estep.workspace import Workspace, workers_of, workspace_plan
from ..model.buffers import Model, Parameters, model_plan, parameters_plan
from ..model.ordering import sort_components
from ..model.shape import Shape
from ..model.statistics import clear_for
from ..settings import Settings
from ..solver import solve
from ..state import Solver, Surrogate, solver_plan
from ..status import CANCELLED, OK
from ..stopping import Goal
from ..team import Team, is_cancelled
from .clustering import Clustering, clustering_plan
from .clutter import give_rest_to_noise
from .completion import borrow_values, copy_sample
from .diagnosis import Diagnosis, diagnosis_plan
from .kmeans import cluster
from .matching import match_labels
from .metrics import AS_GIVEN, metric_count, place_points
from .moves import choose_move, make_move
from .narrowing import with_copier
from .partitions import fit_partition, signature
from .ranking import is_stated, rank
from .sample import Sample, rows_of, sample_plan
from .splitting import AT_STRAY, Splitter, splitter_plan

TRIAL_TOL, TRIAL_STEPS = 1e-3, 40  # rough convergence is enough to rank, and far quicker
_MOST_ROUND_VALUES = 2**18  # of the parameters; larger models are tried one at a time, in place
REMEMBERED = 16  # partitions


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


class Lane(NamedTuple):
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
        signatures=REMEMBERED,
        diagnosis=diagnosis_plan(shape.K),
        outcomes=[Outcome.plan(parameters=parameters_plan(shape))] * (round_size + 1),
        clusterings=[clustering_plan(shape, rows, single)] * lanes,
        splitters=[splitter_plan(shape.D, rows)] * lanes,
        spares=[spare] * (lanes - 1),
    )


@inlined
def iteration_work(model: Model, sample: Sample) -> float:
    return float(sample.count) * model.row_work + model.step_work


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
def _match(sample: Sample, search: Search, worker: int, lane: Lane) -> int:
    model, tile = lane.model, lane.workspace.tiles[0]
    if not model.labelled:
        return OK
    agreement = matrix(search.agreements[worker], model.K)
    return match_labels(whole_rows(sample, search), lane.team, tile, agreement, model)


@helper
def _validation_gain(search: Search, lane: Lane) -> float:
    """How much higher a row's log-likelihood is in the large sample than in the trial's."""
    model, solver, stats = lane.model, lane.solver, lane.solver.statistics
    clear_for(model, stats)
    stats.likelihood_only = True
    rows = with_copier(rows_of(lane.large), search.copier)
    status = add_blocks(rows, model, lane.team, lane.workspace, stats)
    gain = stats.log_likelihood / stats.weight - solver.log_likelihood / solver.weight
    return gain if status == OK else -math.inf


@helper
def trial(sample: Sample, search: Search, lane: Lane, outcome: Outcome) -> None:
    """Run EM briefly from the lane's model, and rank it."""
    model, solver, best = lane.model, lane.solver, search.outcomes[search.best]
    is_whole = sample.threshold == 0
    # On a sample, gains far below what overfitting brings are not worth the time.
    overfit = 0.0 if is_whole else model.n_parameters / sample.count
    tol, to_beat = max(TRIAL_TOL, overfit / 20), best.own_rank - overfit / 4
    least = -math.inf if is_stated(model) else to_beat
    goal = Goal(tol, 0.0, 0, TRIAL_STEPS, False, not is_whole, True, least, False, False)
    rows = with_copier(rows_of(sample), search.copier)
    status = solve(rows, goal, lane.team, lane.workspace, lane.surrogate, solver, model)
    outcome.work += solver.n_passes * iteration_work(model, sample)
    if status != OK:  # the fit itself will meet the cause, and report it
        return
    total = rank(model, solver, sample, workers_of(lane.team, lane.workspace))
    # Luck on a sample does not carry over to the large one, where the ranks are compared.
    outcome.own_rank = (total - (solver.luck if is_whole else 0.0)) / solver.weight
    if outcome.own_rank > to_beat:
        outcome.rank = outcome.own_rank + (0.0 if is_whole else _validation_gain(search, lane))
        outcome.work += 0 if is_whole else lane.large.count * model.row_work / 2
    if outcome.rank > best.rank + outcome.margin:
        assign(model.parameters, outcome.parameters)
        search.is_solved = search.round_size == 1 and solver.converged and solver.n_passes == 1
        search.is_solved &= not solver.was_single


@helper
def try_start(
    index: int,
    seed: int,
    sample: Sample,
    search: Search,
    worker: int,
    lane: Lane,
    outcome: Outcome,
) -> int:
    model, tile, clustering = lane.model, lane.workspace.tiles[0], search.clusterings[worker]
    rows, is_supervised = whole_rows(sample, search), index == 0 and search.fewest_labelled > 0
    outcome.work, outcome.signature, label = 0.0, 0.0, sample.labels
    if search.has_guess:
        assign(model.parameters, search.outcomes[search.best].parameters)
        trial(sample, search, lane, outcome)
        return OK
    if not is_supervised:
        metric = AS_GIVEN if model.isotropic else index % search.metrics
        place_points(metric, rows, tile, clustering)
        cluster(seed, rows, workers_of(lane.team, lane.workspace).team, tile, clustering)
        if is_cancelled(lane.team):  # the labels are unfinished
            return CANCELLED
        outcome.work, label = clustering.work, clustering.label
        outcome.signature = signature(sample, clustering) if search.n_starts > 1 else 0.0
    for i in range(min(search.n_tried, REMEMBERED)):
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
        trial(sample, search, lane, outcome)
    return status


@helper
def try_move(
    failures: int,
    seed: int,
    sample: Sample,
    search: Search,
    worker: int,
    lane: Lane,
    outcome: Outcome,
) -> None:
    model, diagnosis, splitter = lane.model, search.diagnosis, search.splitters[worker]
    search.is_solved = False
    splitter.memory = address_of(search.clusterings[worker].points)  # the starts are over
    move = choose_move(failures, seed, model, diagnosis)
    if move.way == AT_STRAY:  # what a few remote rows gain is slight for each row, but sure
        outcome.margin = 0.0
    assign(search.outcomes[search.best].parameters, model.parameters)
    stats, outcome.work = lane.solver.statistics, 3 * iteration_work(model, sample)
    rows = whole_rows(sample, search)
    arguments = diagnosis.stray, seed, rows, lane.team, lane.workspace, splitter, stats, model
    if (make_move(move, *arguments) or _match(sample, search, worker, lane)) == OK:
        trial(sample, search, lane, outcome)
