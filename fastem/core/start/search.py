"""The search for a start: k-means in several metrics, then moves, within one budget of work.

Candidates are tried in rounds whose size depends on the problem alone, so the result does not
depend on the threads.
"""

import math

from ...compiler.atomics import atomic_add
from ...compiler.buffers import assign
from ...compiler.jit import helper, inlined
from ...compiler.memory import copy
from ...compiler.table import routine
from ...kernels.random import substream
from ..estep.workspace import Workspace
from ..model.buffers import Model
from ..model.preparation import prepare_model
from ..model.prior import ROWS_PER_DIMENSION, dimensions
from ..state import Solver, Surrogate
from ..status import CANCELLED, OK, TOO_FEW_ROWS
from ..team import SHARED_WORK, Team, alone, is_cancelled, share
from .candidates import (
    REMEMBERED,
    TRIAL_STEPS,
    TRIAL_TOL,
    Lane,
    Search,
    complete,
    iteration_work,
    trial,
    try_move,
    try_start,
    whole_rows,
)
from .clutter import LEVELS, rate_density, trim
from .completion import draw_values
from .diagnosis import diagnose
from .luck import has_scant_rows
from .matching import fewest_labelled
from .narrowing import single_copier, single_pays
from .sample import Sample, total_weight
from .survey import adapt_to_sample

# The budget, in multiply-adds: an allowance that nobody notices, a pass over all the rows, and a
# multiple of the first trial, which shows how hard the problem is. The multiple is lower where
# that trial was slow. A larger budget finds higher optima on hard problems.
_ALLOWANCE, _MOST_ALLOWANCES = 2e8, 8  # one for each component
_QUICK_TRIALS, _SLOW_TRIALS, _QUICK_WORK = 5.0, 1.5, 2e9
# Moves end after so many failures in a row. Overfitted components have far more optima to try.
_FAILURES, _FAILURES_PER_OVERFITTED = 16, 20
# Among more components than this, a start's luck averages out and a move changes little.
_MANY_COMPONENTS = 128
_LEAST_ITERATIONS = 6  # that the budget must still hold for a move to be worth beginning

_AMPLE_LABELS = 3.0  # times the rows that a covariance needs


@inlined
def _outcome_of(job: int, search: Search) -> int:
    """A round's candidates take the places that the best so far leaves free."""
    return job + (job >= search.best)


@helper
def _try_candidates(
    worker: int, count: int, seed: int, sample: Sample, search: Search, own: Lane
) -> int:
    lane, status = own, OK
    if worker > 0:
        spare = search.spares[worker - 1]
        lane = Lane(own.team, spare.workspace, spare.solver, spare.model, own.large, own.surrogate)
    while status == OK:
        job = atomic_add(search.claimed, 1)
        if job >= count:
            break
        index, outcome = search.n_tried + job, search.outcomes[_outcome_of(job, search)]
        noise = math.sqrt(lane.model.n_parameters) / (2 * sample.count) * (sample.threshold > 0)
        outcome.rank, outcome.margin = -math.inf, max(noise, TRIAL_TOL)
        own_seed = substream(seed, index)
        if index < search.n_starts:
            status = try_start(index, own_seed, sample, search, worker, lane, outcome)
        else:
            try_move(search.failures + job, own_seed, sample, search, worker, lane, outcome)
    return CANCELLED if is_cancelled(own.team) else status


@helper
def _run_round(count: int, seed: int, sample: Sample, search: Search, own: Lane) -> int:
    """Try `count` candidates: side by side or, if a pass can keep more threads busy, in turn."""
    team, work, search.claimed[0] = own.team, iteration_work(own.model, sample), 0
    if own.model.noise and search.fewest_labelled == 0 and search.n_tried < search.n_starts:
        level = search.n_tried // search.round_size % LEVELS
        trim(level, search.densities, sample, own.model, search.completed)
    if count == 1 or (team.size > count and work > 4 * count * SHARED_WORK):
        status = _try_candidates(0, count, seed, sample, search, own)
    else:
        lane = Lane(alone(team), own.workspace, own.solver, own.model, own.large, own.surrogate)
        arguments = count, seed, sample, search, lane
        status = share(team, search.lanes, 20 * count * work, _try_candidates, arguments)
    best = search.best
    search.failures += count
    for job in range(count):
        outcome = search.outcomes[_outcome_of(job, search)]
        search.signatures[(search.n_tried + job) % REMEMBERED] = outcome.signature
        search.spent += outcome.work
        bar = max(search.outcomes[best].rank, search.outcomes[search.best].rank)
        if outcome.rank > bar + outcome.margin:
            best, search.failures = _outcome_of(job, search), 0
    search.n_tried, search.best = search.n_tried + count, best
    return status


@helper
def _try_starts(seed: int, sample: Sample, search: Search, own: Lane) -> int:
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
    slow_trials = _SLOW_TRIALS * min(1.0, _MANY_COMPONENTS / model.K)
    budget += first + min(_QUICK_TRIALS * first, slow_trials * first + _QUICK_WORK)
    while status == OK and search.n_tried < search.n_starts:
        do_agree = search.signatures[(search.n_tried - 1) % REMEMBERED] < 0
        is_costly = search.spent > (allowance if do_agree else budget / 2)
        is_enough = search.n_tried >= 2 or model.K > _MANY_COMPONENTS
        if search.n_init == 0 and is_enough and is_costly and not model.noise:
            break
        status = _run_round(min(size, search.n_starts - search.n_tried), seed, sample, search, own)
    search.n_starts, search.budget = search.n_tried, budget + search.spent * (search.n_init > 0)
    return status


@helper
def _diagnose(seed: int, sample: Sample, search: Search, own: Lane) -> int:
    team, workspace, model, rows = own.team, own.workspace, own.model, whole_rows(sample, search)
    status, tile = prepare_model(team, model), workspace.tiles[0]
    if sample.has_holes:
        status = status or draw_values(seed, sample, model, team, workspace, rows)
    return status or diagnose(search.is_thorough, model, rows, team, tile, search.diagnosis)


@helper
def _try_moves(seed: int, sample: Sample, search: Search, own: Lane) -> int:
    model, diagnosis, status = own.model, search.diagnosis, OK
    work, search.failures = iteration_work(model, sample), 0
    is_scant = has_scant_rows(model, total_weight(sample))
    while status == OK and search.spent + _LEAST_ITERATIONS * work < search.budget:
        if search.failures == 0:
            assign(search.outcomes[search.best].parameters, model.parameters)
            search.is_solved, search.spent = False, search.spent + work
            if _diagnose(seed, sample, search, own) != OK:
                break
        most = _FAILURES_PER_OVERFITTED * model.K if diagnosis.is_overfitted else _FAILURES
        if diagnosis.is_sound or not search.is_thorough or is_scant:
            most = int(diagnosis.stray >= 0)
        if search.failures >= most:
            break
        if search.outcomes[search.best].rank == -math.inf:  # a lone start has had no trial yet
            trial(sample, search, own, search.outcomes[_outcome_of(0, search)])
            search.best, search.spent = _outcome_of(0, search), search.spent + TRIAL_STEPS * work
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
    own = Lane(team, workspace, solver, model, large, surrogate)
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
