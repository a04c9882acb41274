"""When to step, how far, and when to stop: written once, for Python's loop and the compiled one.

The caller makes the passes. After each, `advance` reads the statistics and either sets `done` or
leaves the model and the statistics ready for the next pass.
"""

import functools
import math

import numpy as np

from ..compiler.buffers import Buffer, Plan, assign
from ..compiler.jit import entry, helper
from ..compiler.memory import Doubles, copy, matrix, zero
from ..kernels.linalg import add_scaled, factorise, mirror_lower
from .acceleration import Accelerator, accelerator_plan, observe, propose
from .buffers import (
    FIXED_COVARIANCES,
    FIXED_WEIGHTS,
    SPHERICAL,
    Model,
    Parameters,
    Shape,
    Statistics,
    Workspace,
    has_matrices,
    parameters_plan,
)
from .estep.complete import accumulate_rows
from .model.floor import hold_at_floor
from .model.maximization import estimate, normalise, review
from .model.preparation import prepare_model
from .model.reseeding import reseed
from .model.statistics import clear_for
from .rows import Rows
from .status import OK, RECENTRED

_SLOWEST_RATE = 1e-5  # a lone EM step is trusted to close at least this much of the gap
_RECENT = 5  # steps whose gains must also be small
_SINGLE_NOISE = 2e-7  # of a row's log density in float32, for each square root of a column
_LEAST_SHRINK = 0.2  # a leap keeps this much of each weight and covariance of the EM step
_WORST_NOISE = 3e-3  # a row; a larger fall means that a floor rose, and is no reason to stop
_MOST_RESEEDINGS = 3


class Solver(Buffer):
    accelerated: bool
    tol: float
    max_iter: int
    iteration: int  # of `accepted`; -1 before the first pass
    log_likelihood: float  # of `accepted`
    weight: float
    stepped: bool  # the last pass was accepted
    done: bool
    converged: bool
    precise: bool  # float32 is too noisy from here on
    was_single: bool  # the pass that measured `accepted`
    leapt: bool  # the model is an extrapolation
    fraction: float  # of the proposed direction that led to it
    reach: float  # the most of a proposed direction to take
    reseedings: int
    recent_gains: Doubles
    accepted: Parameters
    plain: Parameters  # the EM step from there
    accelerator: Accelerator


@functools.lru_cache
def solver_plan(shape: Shape, accelerated: bool) -> Plan:
    spare = shape if accelerated else Shape(1, 1, SPHERICAL)
    return Solver.plan(
        recent_gains=_RECENT,
        accepted=parameters_plan(shape),
        plain=parameters_plan(spare),
        accelerator=accelerator_plan(spare),
    )


@helper
def _constrain(model: Model, workspace: Workspace) -> None:
    for c in range(0 if model.fixed & FIXED_COVARIANCES else model.parameters.count):
        hold_at_floor(model, model.parameters, c, workspace)


@helper
def _restart(solver: Solver) -> None:
    solver.iteration, solver.accelerator.stored = -1, 0
    solver.leapt, solver.fraction, solver.reach = False, 0.0, 1.0
    for i in range(_RECENT):
        solver.recent_gains[i] = math.inf


@helper
def _next_pass(model: Model, solver: Solver, stats: Statistics) -> int:
    status = prepare_model(model)
    clear_for(model, stats)
    stats.allow_single = stats.allow_single and not solver.precise
    stats.likelihood_only = not solver.accelerated and solver.iteration + 1 >= solver.max_iter
    return status


@helper
def begin_solving(
    accelerated: bool,
    tol: float,
    max_iter: int,
    workspace: Workspace,
    model: Model,
    solver: Solver,
    stats: Statistics,
) -> int:
    """Start from the model's parameters, raised to its floor."""
    solver.accelerated, solver.tol, solver.max_iter = accelerated, tol, max_iter
    solver.done = solver.converged = solver.precise = False
    solver.reseedings = 0
    zero(model.resolution[0], model.parameters.count * model.D)
    _restart(solver)
    _constrain(model, workspace)
    return _next_pass(model, solver, stats)


@helper
def _is_safe(leap: Parameters, plain: Parameters, model: Model, workspace: Workspace) -> bool:
    """Whether a leap keeps well clear of weights and covariances that are not positive."""
    D = model.D
    for k in range(model.K):
        if not leap.weights[k] >= _LEAST_SHRINK * plain.weights[k]:
            return False
    for c in range(leap.count):
        if has_matrices(model):
            mirror_lower(matrix(leap.covariances[c], D), D)
            copy(leap.covariances[c], D * D, workspace.square[0])
            add_scaled(-_LEAST_SHRINK, plain.covariances[c], D * D, workspace.square[0])
            if not factorise(workspace.square, D, workspace.vectors[0], workspace.lower):
                return False
        else:
            for j in range(leap.each):
                if not leap.covariances[c, j] >= _LEAST_SHRINK * plain.covariances[c, j]:
                    return False
    return True


@helper
def _leap(model: Model, workspace: Workspace, solver: Solver) -> bool:
    """Move the model from the EM step towards the proposed point, as far as is safe."""
    leap, plain, accelerator = model.parameters, solver.plain, solver.accelerator
    solver.fraction = solver.reach
    for _ in range(4):
        assign(plain, leap)
        add_scaled(solver.fraction, accelerator.direction.weights, leap.size, leap.weights)
        add_scaled(-solver.fraction, accelerator.step.weights, leap.size, leap.weights)
        if _is_safe(leap, plain, model, workspace):
            if not model.fixed & FIXED_WEIGHTS:
                normalise(leap.weights, model.K)
            _constrain(model, workspace)
            return True
        solver.fraction /= 3
    return False


@helper
def _take_plain_step(model: Model, solver: Solver) -> None:
    assign(solver.plain, model.parameters)
    solver.leapt, solver.fraction, solver.accelerator.stored = False, 1.0, 0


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
def _accelerate(
    gain: float, stats: Statistics, model: Model, workspace: Workspace, solver: Solver
) -> None:
    """Decide from an accepted model whether to stop, and if not, where to go."""
    assign(model.parameters, solver.plain)
    estimate(stats, model, workspace, solver.plain)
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
        return
    to_come = propose(solver.accelerator)
    solver.converged = _has_converged(gain, plain_gain, to_come, solver)
    solver.done = solver.converged or solver.iteration >= solver.max_iter
    if solver.done:
        return
    solver.precise |= plain_gain < _SINGLE_NOISE * math.sqrt(model.D)
    solver.leapt = solver.accelerator.stored > 0 and to_come > 0 and _leap(model, workspace, solver)
    if not solver.leapt:
        _take_plain_step(model, solver)


@helper
def advance_solver(workspace: Workspace, model: Model, solver: Solver, stats: Statistics) -> int:
    solver.stepped = False
    gain = (stats.log_likelihood - solver.log_likelihood) / stats.weight
    if solver.iteration < 0:
        gain = math.inf
    if solver.leapt and not gain >= 0:
        solver.reach /= 4
        _take_plain_step(model, solver)
        return _next_pass(model, solver, stats)
    if solver.accelerated and gain < 0:
        if model.reg_covar > 0:  # it leads to no maximum, so the likelihood cannot guide leaps
            solver.accelerated = False
        elif stats.used_single or solver.was_single:
            solver.precise = True
        elif gain > -_WORST_NOISE:  # an EM step cannot fall, so only rounding error is left
            assign(solver.accepted, model.parameters)
            solver.done = solver.converged = True
            return prepare_model(model)
    status = review(stats, model)
    if status != OK:
        return OK if status == RECENTRED else status
    solver.stepped, solver.was_single = True, stats.used_single
    solver.log_likelihood, solver.weight = stats.log_likelihood, stats.weight
    solver.iteration += 1
    if solver.accelerated:
        solver.reach = min(1.0, 2 * solver.reach)
        _accelerate(gain, stats, model, workspace, solver)
    else:
        assign(model.parameters, solver.accepted)
        solver.converged = abs(gain) < solver.tol
        solver.done = solver.converged or solver.iteration >= solver.max_iter
        if not solver.done:
            estimate(stats, model, workspace, model.parameters)
    return OK if solver.done else _next_pass(model, solver, stats)


@helper
def solve(
    X: Rows, weights: Rows, workspace: Workspace, model: Model, solver: Solver, stats: Statistics
) -> int:
    """Run a solver that has begun to its end."""
    status = OK
    while status == OK and not solver.done:
        status = accumulate_rows(X, weights, model, workspace, stats)
        status = status or advance_solver(workspace, model, solver, stats)
    return status


@entry
def begin(
    accelerated: bool,
    tol: float,
    max_iter: int,
    workspace: np.ndarray,
    model: np.ndarray,
    solver: np.ndarray,
    statistics: np.ndarray,
) -> int:
    return begin_solving(
        accelerated,
        tol,
        max_iter,
        Workspace(workspace),
        Model(model),
        Solver(solver),
        Statistics(statistics),
    )


@entry
def advance(
    workspace: np.ndarray, model: np.ndarray, solver: np.ndarray, statistics: np.ndarray
) -> int:
    return advance_solver(
        Workspace(workspace), Model(model), Solver(solver), Statistics(statistics)
    )
