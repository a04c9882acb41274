"""The iteration loop. Every fit, every trial of a start and every surrogate runs it.

After each pass it decides whether to keep the model, whether to stop, and where to go next.
"""

import math

import numpy as np

from ..compiler.buffers import assign
from ..compiler.callbacks import call_back
from ..compiler.jit import helper, inlined
from ..compiler.memory import pointer_to, zero
from ..compiler.table import routine
from ..compiler.views import ABSENT
from ..kernels.linalg import scale
from .acceleration import observe, propose, remember, set_step
from .data import ACCUMULATE, REPORT, STOP, Data, doubles_at
from .estep.blocks import add_blocks
from .estep.workspace import Workspace, workers_of
from .extrapolation import backtrack, constrain_all, extrapolate, take_plain_step
from .model.buffers import Model, Scratch, is_posterior
from .model.maximization import estimate, review
from .model.objective import is_climbed_by_em, objective, rounding_error
from .model.offset import add_offset, expected_log_density
from .model.preparation import prepare_model
from .model.prior import forget_prior, revise_prior
from .model.reseeding import reseed
from .model.statistics import Statistics, clear_for, merge_statistics
from .model.variational import log_partition
from .state import RECENT, Solver, Surrogate
from .status import CANCELLED, OK, RECENTRED
from .stopping import Goal, has_converged, is_fixed_point, is_over, rough_goal
from .team import Team

_SINGLE_NOISE = 2e-7  # of a row's log density in float32, for each square root of a column
_MOST_RESEEDINGS = 3
_LEAST_FRACTION = 0.2  # of a surrogate's step, down to which it backtracks
_DAMPING_FACTOR = 2.0  # by which its damping then rises; it falls more slowly
_SURROGATE_TOL = 0.02  # of the fit's; a looser one misses the flat directions
_SURROGATE_STEPS = 30  # together they cost about one pass over all the rows


@helper
def _restart(solver: Solver) -> None:
    solver.iteration, solver.extrapolated, solver.fraction, solver.reach = -1, False, 0.0, 1.0
    if not solver.has_offset:  # a new offset leaves the curvature as it was
        solver.accelerator.stored = 0
    for i in range(RECENT):
        solver.recent_gains[i] = math.inf


@helper
def _next_pass(goal: Goal, team: Team, model: Model, solver: Solver) -> int:
    status, stats = prepare_model(team, model), solver.statistics
    clear_for(model, stats)
    stats.allow_single = stats.allow_single and not solver.precise
    stats.likelihood_only = not goal.accelerated and solver.iteration + 1 >= goal.max_iter
    stats.likelihood_only &= not model.conjugate or solver.iteration >= 0  # its defaults need sums
    return status


@inlined
def sample_of(surrogate: Surrogate) -> Data:
    n, model = surrogate.n_rows, surrogate.model
    X = doubles_at(pointer_to(surrogate.columns, np.float64), n, model.D, surrogate.column_step)
    weights = doubles_at(pointer_to(surrogate.weights, np.float64), n, 1, 0)
    labels = doubles_at(
        pointer_to(surrogate.labels, np.float64), n if model.labelled else ABSENT, 1, 0
    )
    return Data(X, weights, labels, 0)


@routine
def take_in_offset(model: Model, scratch: Scratch, solver: Solver) -> int:
    """Add the offset to the last pass. After the first, it is what all the rows gave."""
    offset, stats = solver.offset, solver.statistics
    if solver.n_passes == 1:
        scale(-1.0, stats.mass, stats.size, stats.mass)
        stats.weight, stats.rows = -stats.weight, -stats.rows
        merge_statistics(stats, offset)
        scale(-1.0, stats.mass, stats.size, stats.mass)
        stats.weight, stats.rows, offset.log_likelihood = -stats.weight, -stats.rows, 0.0
    add_offset(offset, model, scratch, stats)
    return OK


@routine
def note_midway_bound(model: Model, scratch: Scratch, solver: Solver) -> int:
    """scikit-learn takes the bound between an M-step and the next pass."""
    stats, solver.midway_bound = solver.statistics, solver.entropy + log_partition(model)
    solver.entropy = stats.log_likelihood - expected_log_density(stats, model, scratch)
    return OK


@routine
def solve_surrogate(
    tol: float,
    stats: Statistics,
    model: Model,
    team: Team,
    workspace: Workspace,
    surrogate: Surrogate,
) -> int:
    """From the model and its statistics, find where many more EM steps would lead."""
    inner, offset, share = surrogate.solver, surrogate.solver.offset, 1 + surrogate.damping
    assign(model, surrogate.model)
    assign(stats, offset)
    scale(share, offset.mass, offset.size, offset.mass)
    offset.weight, offset.used_single, inner.has_offset = share * offset.weight, False, True
    surrogate.model.prior.is_held = model.conjugate
    surrogate.model.prior.strength *= share  # or the fixed point would move
    goal = rough_goal(tol, _SURROGATE_STEPS)
    status = solve(sample_of(surrogate), goal, team, workspace, surrogate, inner, surrogate.model)
    surrogate.n_passes += inner.n_passes
    return status


@helper
def _accelerate(
    gain: float,
    goal: Goal,
    team: Team,
    workspace: Workspace,
    surrogate: Surrogate,
    solver: Solver,
    model: Model,
) -> int:
    """Decide from an accepted model and its EM step whether to stop, and if not, where to go."""
    accelerator, stats, workers = solver.accelerator, solver.statistics, workers_of(team, workspace)
    plain_gain = observe(stats, model, solver.plain, solver.accepted, workers.team, accelerator)
    assign(model.parameters, solver.accepted)
    if goal.uses_surrogate and solver.iteration < goal.max_iter:
        if solver.to_come * solver.fraction < gain < math.inf:  # it could have gone further
            surrogate.damping = max(
                surrogate.damping / math.sqrt(_DAMPING_FACTOR), surrogate.least_damping
            )
        status = solve_surrogate(
            solver.goal_tol * _SURROGATE_TOL, stats, model, team, workspace, surrogate
        )
        if status == CANCELLED:
            return status
        if status == OK:
            set_step(model.parameters, surrogate.model.parameters, accelerator)
    if solver.fraction > 0:
        remember(accelerator, solver.fraction)
    to_come = propose(accelerator)
    if goal.uses_surrogate and to_come < plain_gain / 4:  # what it has learnt no longer holds
        accelerator.stored = 0
        to_come = propose(accelerator)
    solver.to_come = to_come
    solver.converged = has_converged(gain, plain_gain, to_come, goal, solver)
    solver.done = solver.converged or is_over(max(gain, plain_gain, to_come), goal, solver)
    if not solver.done:
        solver.precise |= plain_gain < _SINGLE_NOISE * math.sqrt(model.D)
        solver.reach = min(1.0, 2 * solver.reach)
        if (accelerator.stored > 0 or goal.uses_surrogate) and to_come > 0:
            extrapolate(model, workers, solver)
        else:
            take_plain_step(model, solver)
    return OK


@helper
def _step(
    gain: float,
    goal: Goal,
    team: Team,
    workspace: Workspace,
    surrogate: Surrogate,
    solver: Solver,
    model: Model,
) -> int:
    """From an accepted model, stop or move on."""
    stats, is_first = solver.statistics, solver.iteration == 0
    solver.converged = is_first and goal.is_fitted and is_fixed_point(stats, model)
    if solver.converged or not solver.accelerated:
        assign(model.parameters, solver.accepted)
        solver.converged |= abs(gain) < solver.goal_tol
        solver.done = solver.converged or is_over(gain, goal, solver)
        if solver.done:
            return OK
    step = solver.plain if solver.accelerated else model.parameters
    if solver.accelerated:
        assign(model.parameters, step)
    status = estimate(stats, model, workers_of(team, workspace), step)
    may_reseed = not goal.textbook and solver.reseedings < _MOST_RESEEDINGS and goal.max_iter > 0
    if may_reseed and not is_posterior(model) and reseed(stats, model, is_first, step):
        assign(step, model.parameters)
        solver.reseedings, solver.stepped = solver.reseedings + 1, False
        _restart(solver)
    elif status == OK and solver.accelerated:
        status = _accelerate(gain, goal, team, workspace, surrogate, solver, model)
    return status


@helper
def _record(height: float, log_likelihood: float, solver: Solver) -> None:
    solver.stepped, solver.iteration = True, solver.iteration + 1
    solver.objective, solver.log_likelihood = height, log_likelihood
    if solver.iteration <= solver.max_iter:
        solver.history[solver.iteration] = log_likelihood
        solver.objectives[solver.iteration] = height


@helper
def _change_objective(height: float, solver: Solver) -> None:
    """An objective is defined up to a constant, so the earlier values move to meet the new one."""
    for i in range(min(solver.iteration, solver.max_iter) + 1):
        solver.objectives[i] = height - (solver.objective - solver.objectives[i])
    solver.objective, solver.fraction, solver.accelerator.stored = height, 0.0, 0


@helper
def _advance(
    goal: Goal, team: Team, workspace: Workspace, surrogate: Surrogate, solver: Solver, model: Model
) -> int:
    """Read the last pass, and either stop or get ready for the next."""
    stats, workers, solver.stepped = solver.statistics, workers_of(team, workspace), False
    height = objective(stats, model, workers)
    gain = (height - solver.objective) / stats.weight if solver.iteration >= 0 else math.inf
    if solver.extrapolated and not gain >= 0:
        if goal.uses_surrogate and solver.fraction > _LEAST_FRACTION:
            surrogate.damping *= _DAMPING_FACTOR
            backtrack(model, solver)
        else:
            solver.reach /= 4
            take_plain_step(model, solver)
            solver.fraction *= not goal.uses_surrogate  # the step was not the one that it proposed
        return _next_pass(goal, workers.team, model, solver)
    if solver.accelerated and gain < 0:
        if not is_climbed_by_em(model):  # then the objective cannot guide an extrapolation
            solver.accelerated = False
        elif stats.used_single or solver.was_single:
            solver.precise = True
        elif solver.has_offset or gain > -rounding_error(stats, model, workers):
            # A larger fall of a true objective stays in the history, to be seen.
            assign(solver.accepted, model.parameters)
            solver.done = solver.converged = True
            return prepare_model(workers.team, model)
    status = review(stats, model)
    if status != OK:
        return OK if status == RECENTRED and not solver.has_offset else status
    solver.was_single, solver.weight = stats.used_single, stats.weight
    solver.n_missing = stats.n_missing
    _record(height, stats.log_likelihood, solver)
    if solver.notes_midway and is_posterior(model):
        note_midway_bound(model, workers.scratches[0], solver)
    if revise_prior(stats, workers.scratches[0], model):
        _change_objective(objective(stats, model, workers), solver)
        gain = math.inf
    status = _step(gain, goal, team, workspace, surrogate, solver, model)
    return status if status or solver.done else _next_pass(goal, workers.team, model, solver)


@inlined
def make_pass(data: Data, model: Model, team: Team, workspace: Workspace, solver: Solver) -> int:
    solver.n_passes += 1
    if data.host:
        return call_back(data.host, (ACCUMULATE, 0))
    return add_blocks(data, model, team, workspace, solver.statistics)


@routine
def solve(
    data: Data,
    goal: Goal,
    team: Team,
    workspace: Workspace,
    surrogate: Surrogate,
    solver: Solver,
    model: Model,
) -> int:
    """Iterate from the model's parameters, raised to its floor, until the goal is met."""
    workers = workers_of(team, workspace)
    solver.accelerated, solver.reseedings, solver.n_passes = goal.accelerated, 0, 0
    solver.done = solver.converged = solver.precise = False
    solver.goal_tol = goal.tol
    forget_prior(model)
    _restart(solver)
    if not goal.is_fitted:
        zero(model.precision_floor[0], model.parameters.count * model.D)
        constrain_all(model, workers, solver)
    status = _next_pass(goal, workers.team, model, solver)
    while status == OK and not solver.done:
        if solver.n_passes == goal.quick_passes:
            solver.goal_tol = max(goal.tol, goal.late_tol)
        status = make_pass(data, model, team, workspace, solver)
        if solver.has_offset:
            status = status or take_in_offset(model, workers.scratches[0], solver)
        status = status or _advance(goal, team, workspace, surrogate, solver, model)
        if solver.converged and solver.iteration == 0 < goal.max_iter:
            _record(solver.objective, solver.log_likelihood, solver)  # a step that stands still
        if data.host:
            status = status or call_back(data.host, (REPORT, 0))
            if status == STOP:
                assign(solver.accepted, model.parameters)
                return prepare_model(workers.team, model)
    return status
