"""The iteration loop: when to step, how far, and when to stop.

The solver climbs the model's objective. Every fit, and every trial of a start, runs this loop.
"""

import functools
import math

from ..compiler.buffers import Buffer, Fixed, Plan, assign
from ..compiler.callbacks import call_back
from ..compiler.jit import helper
from ..compiler.memory import Doubles, matrix, zero
from ..compiler.table import routine
from ..kernels.linalg import add_scaled, mirror_lower
from .acceleration import Accelerator, accelerator_plan, observe, propose
from .data import ACCUMULATE, REPORT, Data
from .estep.blocks import add_blocks
from .estep.workspace import Workspace
from .model.buffers import Model, Parameters, Scratch, parameters_plan
from .model.floor import exceeds, hold_at_floor
from .model.maximization import estimate, normalise, review
from .model.objective import is_climbed_by_em, objective, rounding_error
from .model.preparation import prepare_model
from .model.reseeding import reseed
from .model.shape import FIXED_COVARIANCES, FIXED_WEIGHTS, Shape
from .model.statistics import Statistics, clear_for, statistics_plan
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


class Solver(Buffer):
    max_iter: Fixed[int]
    may_accelerate: Fixed[bool]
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
    history: Doubles  # the log-likelihood of each iteration
    recent_gains: Doubles
    statistics: Statistics
    accepted: Parameters
    plain: Parameters  # the EM step from there
    accelerator: Accelerator


@functools.lru_cache
def solver_plan(shape: Shape, accelerated: bool, tol: float, max_iter: int) -> Plan:
    spare = shape if accelerated else shape._replace(K=1, D=1)
    return Solver.plan(
        max_iter=max_iter,
        may_accelerate=accelerated,
        tol=tol,
        history=max_iter + 1,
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
def _next_pass(model: Model, solver: Solver) -> int:
    status, stats = prepare_model(model), solver.statistics
    clear_for(model, stats)
    stats.allow_single = stats.allow_single and not solver.precise
    stats.likelihood_only = not solver.accelerated and solver.iteration + 1 >= solver.max_iter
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
def _has_converged(gain: float, plain_gain: float, to_come: float, solver: Solver) -> bool:
    """The estimate of the gain to come is too low until the slowest direction has been found.

    So either the slope must be negligible, or the gains must have been small and be shrinking.
    """
    solver.recent_gains[solver.iteration % _RECENT] = abs(gain)
    recent, least = 0.0, math.inf
    for i in range(_RECENT):
        recent, least = recent + solver.recent_gains[i], min(least, solver.recent_gains[i])
    is_flat = plain_gain < _SLOWEST_RATE * solver.tol and solver.iteration > 0
    is_settling = recent < solver.tol and to_come < least
    is_stuck = recent < _SLOWEST_RATE * solver.tol
    return is_stuck or (max(to_come, plain_gain) < solver.tol and (is_flat or is_settling))


@helper
def _step_accelerated(gain: float, model: Model, scratch: Scratch, solver: Solver) -> int:
    """Decide from an accepted model whether to stop, and if not, where to go."""
    stats = solver.statistics
    assign(model.parameters, solver.plain)
    status = estimate(stats, model, scratch, solver.plain)
    plain_gain = observe(
        stats, model, solver.plain, solver.accepted, solver.fraction, solver.accelerator
    )
    assign(model.parameters, solver.accepted)
    may_reseed = solver.reseedings < _MOST_RESEEDINGS and solver.max_iter > 0
    if may_reseed and reseed(stats, model, solver.iteration == 0, solver.plain):
        assign(solver.plain, model.parameters)
        solver.reseedings += 1
        solver.stepped = False
        _restart(solver)
        return status
    to_come = propose(solver.accelerator)
    solver.converged = _has_converged(gain, plain_gain, to_come, solver)
    solver.done = solver.converged or solver.iteration >= solver.max_iter
    if not solver.done:
        solver.precise |= plain_gain < _SINGLE_NOISE * math.sqrt(model.D)
        solver.reach = min(1.0, 2 * solver.reach)
        has_direction = solver.accelerator.stored > 0 and to_come > 0
        solver.extrapolated = has_direction and _extrapolate(model, scratch, solver)
        if not solver.extrapolated:
            _take_plain_step(model, solver)
    return status


@helper
def _step_plain(gain: float, model: Model, scratch: Scratch, solver: Solver) -> int:
    assign(model.parameters, solver.accepted)
    solver.converged = abs(gain) < solver.tol
    solver.done = solver.converged or solver.iteration >= solver.max_iter
    return OK if solver.done else estimate(solver.statistics, model, scratch, model.parameters)


@helper
def _advance(model: Model, scratch: Scratch, solver: Solver) -> int:
    """Read the last pass, and either stop or get ready for the next."""
    stats, solver.stepped = solver.statistics, False
    height = objective(stats, model)
    gain = (height - solver.objective) / stats.weight if solver.iteration >= 0 else math.inf
    if solver.extrapolated and not gain >= 0:
        solver.reach /= 4
        _take_plain_step(model, solver)
        return _next_pass(model, solver)
    if solver.accelerated and gain < 0:
        if not is_climbed_by_em(model):  # then the objective cannot guide an extrapolation
            solver.accelerated = False
        elif stats.used_single or solver.was_single:
            solver.precise = True
        elif gain > -rounding_error(stats, model):  # a larger fall stays in the history, to be seen
            assign(solver.accepted, model.parameters)
            solver.done = solver.converged = True
            return prepare_model(model)
    status = review(stats, model)
    if status != OK:
        return OK if status == RECENTRED else status
    solver.stepped, solver.was_single, solver.weight = True, stats.used_single, stats.weight
    solver.iteration += 1
    solver.objective = height
    solver.history[solver.iteration] = solver.log_likelihood = stats.log_likelihood
    if solver.accelerated:
        status = _step_accelerated(gain, model, scratch, solver)
    else:
        status = _step_plain(gain, model, scratch, solver)
    return status if status or solver.done else _next_pass(model, solver)


@routine
def solve(data: Data, team: Team, workspace: Workspace, solver: Solver, model: Model) -> int:
    """Iterate from the model's parameters, raised to its floor, until the solver is done."""
    scratch = workspace.scratches[0]
    solver.accelerated, solver.reseedings, solver.n_passes = solver.may_accelerate, 0, 0
    solver.done = solver.converged = solver.precise = False
    zero(model.precision_floor[0], model.parameters.count * model.D)
    _restart(solver)
    _constrain(model, scratch)
    status = _next_pass(model, solver)
    while status == OK and not solver.done:
        solver.n_passes += 1
        if data.host:
            status = call_back(data.host, (ACCUMULATE, 0))
        else:
            status = add_blocks(data, model, team, workspace, solver.statistics)
        status = status or _advance(model, scratch, solver)
        if data.host:
            status = status or call_back(data.host, (REPORT, 0))
    return status
