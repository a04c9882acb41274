"""The iteration loop: when to step, how far, and when to stop.

The solver climbs the model's objective. Every fit, and every trial of a start, runs this loop.
"""

import functools
import math
from typing import NamedTuple

from ..compiler.buffers import Buffer, Fixed, Plan, assign
from ..compiler.callbacks import call_back
from ..compiler.jit import helper, inlined
from ..compiler.memory import Doubles, matrix, zero
from ..compiler.table import routine
from ..kernels.linalg import add_scaled, mirror_lower
from .acceleration import Accelerator, accelerator_plan, observe, propose
from .data import ACCUMULATE, REPORT, STOP, Data
from .estep.blocks import add_blocks
from .estep.workspace import Workspace
from .model.buffers import Model, Parameters, Scratch, parameters_plan
from .model.floor import exceeds, hold_at_floor
from .model.maximization import estimate, normalise, review
from .model.objective import is_climbed_by_em, objective, rounding_error
from .model.preparation import prepare_model
from .model.prior import forget_prior, revise_prior
from .model.reseeding import reseed
from .model.shape import FIXED_COVARIANCES, FIXED_WEIGHTS, Shape
from .model.statistics import Statistics, clear_for, statistics_plan
from .settings import Settings
from .status import OK, RECENTRED
from .team import Team

# A lone EM step is trusted to close at least this much of the gap. A higher rate would stop sooner,
# and short of the top on flat ridges.
_SLOWEST_RATE = 1e-5
_RECENT = 5  # steps whose gains must also be small; each costs a pass at the end of a slow fit
_SINGLE_NOISE = 2e-7  # of a row's log density in float32, for each square root of a column
# An extrapolation keeps this much of each weight and covariance of the EM step. Less would allow
# longer steps, and more collapses.
_LEAST_SHRINK = 0.2
_MOST_RESEEDINGS = 3
_FIXED_POINT = 1e-12  # a squared move, in deviations; about the gain that another step would bring
_STEPS_TO_COME = 8  # at its pace, that a run is credited with; more would give fewer runs up


class Goal(NamedTuple):
    """When a run of the solver ends."""

    tol: float
    max_iter: int
    to_beat: float  # an objective per unit of weight; a run that will not reach it is given up
    textbook: bool  # it never reseeds
    accelerated: bool  # else it takes plain steps, and stops at the first small gain
    is_fitted: bool  # the start is itself an M-step, and so may already be a fixed point


class Solver(Buffer):
    textbook: Fixed[bool]  # these four are the fit's settings
    has_prior: Fixed[bool]
    max_iter: Fixed[int]
    tol: float
    accelerated: bool
    iteration: int  # of `accepted`; -1 before the first pass
    n_passes: int
    objective: float  # of `accepted`
    log_likelihood: float
    weight: float
    rank: float  # of the finished fit, among others of the same rows
    stepped: bool  # the last pass was accepted
    done: bool
    converged: bool
    precise: bool  # float32 is too noisy from here on
    was_single: bool  # the pass that measured `accepted`
    extrapolated: bool  # the model is no plain EM step
    fraction: float  # of the proposed direction that led to it
    reach: float  # the most of a proposed direction to take
    reseedings: int
    history: Doubles  # the log-likelihood of each iteration, up to `max_iter`
    objectives: Doubles
    recent_gains: Doubles
    statistics: Statistics
    accepted: Parameters
    plain: Parameters  # the EM step from there
    accelerator: Accelerator


@functools.lru_cache
def solver_plan(shape: Shape, settings: Settings) -> Plan:
    spare = shape._replace(K=1, D=1) if settings.textbook else shape
    return Solver.plan(
        **settings._asdict(),
        history=settings.max_iter + 1,
        objectives=settings.max_iter + 1,
        recent_gains=_RECENT,
        statistics=statistics_plan(shape),
        accepted=parameters_plan(shape),
        plain=parameters_plan(spare),
        accelerator=accelerator_plan(spare),
    )


@helper
def _constrain(model: Model, scratch: Scratch) -> None:
    for c in range(0 if model.fixed & FIXED_COVARIANCES else model.parameters.count):
        hold_at_floor(model, model.parameters, c, scratch)


@helper
def _restart(solver: Solver) -> None:
    solver.iteration, solver.accelerator.stored = -1, 0
    solver.extrapolated, solver.fraction, solver.reach = False, 0.0, 1.0
    for i in range(_RECENT):
        solver.recent_gains[i] = math.inf


@helper
def _next_pass(goal: Goal, model: Model, solver: Solver) -> int:
    status, stats = prepare_model(model), solver.statistics
    clear_for(model, stats)
    stats.allow_single = stats.allow_single and not solver.precise
    stats.likelihood_only = goal.textbook and solver.iteration + 1 >= goal.max_iter
    return status


@helper
def _is_safe(point: Parameters, plain: Parameters, model: Model, scratch: Scratch) -> bool:
    """Whether a point keeps well clear of weights and covariances that are not positive."""
    for k in range(model.K):
        if not point.weights[k] >= _LEAST_SHRINK * plain.weights[k]:
            return False
    for c in range(point.count):
        if model.matrices:
            mirror_lower(matrix(point.covariances[c], model.D), model.D)
        if not exceeds(model, point.covariances[c], _LEAST_SHRINK, plain.covariances[c], scratch):
            return False
    return True


@helper
def _extrapolate(model: Model, scratch: Scratch, solver: Solver) -> bool:
    """Move the model from the EM step towards the proposed point, as far as is safe."""
    point, plain, accelerator = model.parameters, solver.plain, solver.accelerator
    solver.fraction = solver.reach
    for _ in range(4):
        assign(plain, point)
        add_scaled(solver.fraction, accelerator.direction.weights, point.size, point.weights)
        add_scaled(-solver.fraction, accelerator.step.weights, point.size, point.weights)
        if _is_safe(point, plain, model, scratch):
            if not model.fixed & FIXED_WEIGHTS:
                normalise(point.weights, model.K)
            _constrain(model, scratch)
            return True
        solver.fraction /= 3
    return False


@helper
def _take_plain_step(model: Model, solver: Solver) -> None:
    assign(solver.plain, model.parameters)
    solver.extrapolated, solver.fraction, solver.accelerator.stored = False, 1.0, 0


@helper
def _has_converged(
    gain: float, plain_gain: float, to_come: float, tol: float, solver: Solver
) -> bool:
    """The estimate of the gain to come is too low until the slowest direction has been found.

    So either the slope must be negligible, or the gains must have been small and be shrinking.
    """
    solver.recent_gains[solver.iteration % _RECENT] = abs(gain)
    recent, least = 0.0, math.inf
    for i in range(_RECENT):
        recent, least = recent + solver.recent_gains[i], min(least, solver.recent_gains[i])
    is_flat = plain_gain < _SLOWEST_RATE * tol and solver.iteration > 0
    is_settling = recent < tol and to_come < least
    is_stuck = recent < _SLOWEST_RATE * tol
    return is_stuck or (max(to_come, plain_gain) < tol and (is_flat or is_settling))


@inlined
def _is_over(pace: float, goal: Goal, solver: Solver) -> bool:
    """Whether the run is out of iterations, or out of hope."""
    best_hope = solver.objective / solver.weight + _STEPS_TO_COME * abs(pace)
    return solver.iteration >= goal.max_iter or best_hope < goal.to_beat


@helper
def _accelerate(gain: float, goal: Goal, model: Model, scratch: Scratch, solver: Solver) -> None:
    """Decide from an accepted model and its EM step whether to stop, and if not, where to go."""
    accelerator = solver.accelerator
    plain_gain = observe(
        solver.statistics, model, solver.plain, solver.accepted, solver.fraction, accelerator
    )
    assign(model.parameters, solver.accepted)
    to_come = propose(accelerator)
    solver.converged = _has_converged(gain, plain_gain, to_come, goal.tol, solver)
    solver.done = solver.converged or _is_over(max(gain, plain_gain, to_come), goal, solver)
    if not solver.done:
        solver.precise |= plain_gain < _SINGLE_NOISE * math.sqrt(model.D)
        solver.reach = min(1.0, 2 * solver.reach)
        has_direction = accelerator.stored > 0 and to_come > 0
        solver.extrapolated = has_direction and _extrapolate(model, scratch, solver)
        if not solver.extrapolated:
            _take_plain_step(model, solver)


@helper
def _is_fixed_point(stats: Statistics, model: Model) -> bool:
    """Whether the next M-step would leave the weights and means where they are."""
    move = 0.0
    for k in range(model.K):
        mass, weight, scales = (
            stats.mass[k],
            model.parameters.weights[k],
            model.double_form.scales[k],
        )
        move += (mass / stats.weight - weight) ** 2 / weight
        for j in range(model.D):
            gap = stats.centres[k, j] + stats.first[k, j] / mass - model.parameters.means[k, j]
            move += weight * (gap * scales[j]) ** 2
    return move < _FIXED_POINT


@helper
def _step(gain: float, goal: Goal, model: Model, scratch: Scratch, solver: Solver) -> int:
    """From an accepted model, stop or move on."""
    stats, is_first = solver.statistics, solver.iteration == 0
    solver.converged = is_first and goal.is_fitted and _is_fixed_point(stats, model)
    if solver.converged or not solver.accelerated:
        assign(model.parameters, solver.accepted)
        solver.converged |= abs(gain) < goal.tol
        solver.done = solver.converged or _is_over(gain, goal, solver)
        if solver.done:
            return OK
    step = solver.plain if solver.accelerated else model.parameters
    assign(model.parameters, step)
    status = estimate(stats, model, scratch, step)
    may_reseed = not goal.textbook and solver.reseedings < _MOST_RESEEDINGS and goal.max_iter > 0
    if may_reseed and reseed(stats, model, is_first, step):
        assign(step, model.parameters)
        solver.reseedings, solver.stepped = solver.reseedings + 1, False
        _restart(solver)
    elif solver.accelerated:
        _accelerate(gain, goal, model, scratch, solver)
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
def _advance(goal: Goal, model: Model, scratch: Scratch, solver: Solver) -> int:
    """Read the last pass, and either stop or get ready for the next."""
    stats, solver.stepped = solver.statistics, False
    height = objective(stats, model, scratch)
    gain = (height - solver.objective) / stats.weight if solver.iteration >= 0 else math.inf
    if solver.extrapolated and not gain >= 0:
        solver.reach /= 4
        _take_plain_step(model, solver)
        return _next_pass(goal, model, solver)
    if solver.accelerated and gain < 0:
        if not is_climbed_by_em(model):  # then the objective cannot guide an extrapolation
            solver.accelerated = False
        elif stats.used_single or solver.was_single:
            solver.precise = True
        elif gain > -rounding_error(stats, model, scratch):  # a larger fall stays, to be seen
            assign(solver.accepted, model.parameters)
            solver.done = solver.converged = True
            if solver.iteration == 0:  # every fit shows a step, if only one that stands still
                _record(solver.objective, solver.log_likelihood, solver)
            return prepare_model(model)
    status = review(stats, model)
    if status != OK:
        return OK if status == RECENTRED else status
    solver.was_single, solver.weight = stats.used_single, stats.weight
    _record(height, stats.log_likelihood, solver)
    if revise_prior(stats, model):
        _change_objective(objective(stats, model, scratch), solver)
        gain = math.inf
    status = _step(gain, goal, model, scratch, solver)
    return status if status or solver.done else _next_pass(goal, model, solver)


@routine
def solve(
    data: Data, goal: Goal, team: Team, workspace: Workspace, solver: Solver, model: Model
) -> int:
    """Iterate from the model's parameters, raised to its floor, until the solver is done."""
    scratch = workspace.scratches[0]
    solver.accelerated, solver.reseedings, solver.n_passes = goal.accelerated, 0, 0
    solver.done = solver.converged = solver.precise = False
    zero(model.precision_floor[0], model.parameters.count * model.D)
    forget_prior(model)
    _restart(solver)
    _constrain(model, scratch)
    status = _next_pass(goal, model, solver)
    while status == OK and not solver.done:
        solver.n_passes += 1
        if data.host:
            status = call_back(data.host, (ACCUMULATE, 0))
        else:
            status = add_blocks(data, model, team, workspace, solver.statistics)
        status = status or _advance(goal, model, scratch, solver)
        if data.host:
            status = status or call_back(data.host, (REPORT, 0))
            if status == STOP:
                assign(solver.accepted, model.parameters)
                return prepare_model(model)
    return status
