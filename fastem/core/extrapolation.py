"""Move a model beyond its EM step, and keep it a valid model of its type."""

from ..compiler.buffers import assign
from ..compiler.jit import helper, inlined
from ..compiler.memory import matrix
from ..kernels.linalg import add_scaled, mirror_lower, scale
from .model.buffers import Model, Workers, for_each_covariance
from .model.floor import exceeds, hold_at_floor
from .model.maximization import normalise
from .model.projection import project
from .model.shape import FIXED_COVARIANCES, FIXED_WEIGHTS
from .state import Solver
from .status import OK

# An extrapolation keeps this much of each weight and covariance of the EM step. Less would allow
# longer steps, and more collapses.
_LEAST_SHRINK = 0.2
_BACKTRACK = 0.35  # of a surrogate's step, after it has overshot


@helper
def _constrain(worker: int, c: int, model: Model, solver: Solver, workers: Workers) -> int:
    """Raise a covariance to the floor. An extrapolation must be well clear of being singular."""
    covariance, scratch = model.parameters.covariances[c], workers.scratches[worker]
    if solver.extrapolated:
        if model.matrices:
            mirror_lower(matrix(covariance, model.D), model.D)
        if not exceeds(model, covariance, _LEAST_SHRINK, solver.plain.covariances[c], scratch):
            solver.is_unsafe = True
            return OK
    if not (model.fixed & FIXED_COVARIANCES or model.constraint.is_active):
        hold_at_floor(model, model.parameters, c, scratch)
    return OK


@inlined
def _project(model: Model) -> None:
    """A constrained type is a curved surface, which any straight step leaves."""
    if model.constraint.is_active and not model.fixed & FIXED_COVARIANCES:
        project(model)


@helper
def constrain_all(model: Model, workers: Workers, solver: Solver) -> None:
    for_each_covariance(workers.team, model, _constrain, (model, solver, workers))
    if not (solver.extrapolated and solver.is_unsafe):
        _project(model)


@helper
def extrapolate(model: Model, workers: Workers, solver: Solver) -> None:
    """Move the model from the EM step towards the proposed point, as far as is safe."""
    point, plain, direction = model.parameters, solver.plain, solver.accelerator.direction.weights
    add_scaled(1.0, solver.accepted.weights, point.size, direction)
    add_scaled(-1.0, plain.weights, point.size, direction)
    solver.fraction, solver.extrapolated = solver.reach, True
    for _ in range(4):
        assign(plain, point)
        add_scaled(solver.fraction, direction, point.size, point.weights)
        solver.is_unsafe = False
        for k in range(model.n_weights):
            solver.is_unsafe |= not point.weights[k] >= _LEAST_SHRINK * plain.weights[k]
        if not solver.is_unsafe:
            constrain_all(model, workers, solver)
        if not solver.is_unsafe:
            if not model.fixed & FIXED_WEIGHTS:
                normalise(point.weights, model.n_weights)
            return
        solver.fraction /= 3
    take_plain_step(model, solver)


@helper
def take_plain_step(model: Model, solver: Solver) -> None:
    assign(solver.plain, model.parameters)
    solver.extrapolated, solver.fraction, solver.accelerator.stored = False, 1.0, 0


@helper
def backtrack(model: Model, solver: Solver) -> None:
    point = model.parameters
    scale(_BACKTRACK, point.weights, point.size, point.weights)
    add_scaled(1 - _BACKTRACK, solver.accepted.weights, point.size, point.weights)
    solver.fraction *= _BACKTRACK
    _project(model)
