"""Quasi-Newton acceleration of EM: L-BFGS, with the EM step in place of the scaled gradient.

An EM step is the gradient times the inverse information of the complete data. The pass that gives
the step therefore gives the gradient too, and the last few of both reveal the directions in which
EM crawls (Jamshidian and Jennrich, 1997). Unlike a fixed-point method, it leaves saddle points.
"""

import functools

from ..compiler.buffers import Buffer, Fixed, Plan
from ..compiler.jit import helper, inlined
from ..compiler.memory import Doubles, Matrix, copy, matrix
from ..kernels.linalg import add_scaled, dot, sandwich, scale, solve_columns
from .model.buffers import (
    Model,
    Parameters,
    for_each_covariance,
    is_posterior,
    parameters_plan,
    sharers,
)
from .model.conjugate import mean_rows, weight_rows
from .model.prior import prior_weight
from .model.shape import Shape
from .model.statistics import Statistics
from .model.variational import count_information
from .status import OK
from .team import Team

# More remembered steps find more slow directions, and cost three parameter vectors each.
_DEEPEST, _SHALLOWEST = 16, 3
_MEMORY_VALUES = 2**19
_LEAST_CURVATURE = 0.25  # of the expected one: a step can grow fourfold, and overshoots if more


class Accelerator(Buffer):
    """Vectors over the parameters. Gradients are those of the objective per unit of weight."""

    depth: Fixed[int]
    stored: int  # pairs ever stored; the newest is at (stored - 1) % depth
    step: Parameters  # what EM, or the surrogate, would add to the current parameters
    gradient: Parameters
    direction: Parameters  # what the quasi-Newton method would add
    moves: Matrix
    gradient_drops: Matrix
    step_drops: Matrix
    curvatures: Doubles
    coefficients: Doubles
    residual: Doubles


@functools.lru_cache
def accelerator_plan(shape: Shape) -> Plan:
    parameters = parameters_plan(shape)
    size = parameters.size
    depth = max(_SHALLOWEST, min(_DEEPEST, _MEMORY_VALUES // (3 * size)))
    return Accelerator.plan(
        depth=depth,
        **dict.fromkeys(("step", "gradient", "direction"), parameters),
        **dict.fromkeys(("moves", "gradient_drops", "step_drops"), (depth + 1, size)),
        curvatures=depth + 1,
        coefficients=depth + 1,
        residual=size,
    )


@inlined
def _slot(accelerator: Accelerator, age: int) -> int:
    """Where the pair of this age is; age 0 is the one being written."""
    return (accelerator.stored - age) % (accelerator.depth + 1)


@helper
def _apply_information(_: int, c: int, model: Model, stats: Statistics, vector: Parameters) -> int:
    """Multiply a change of covariance `c` and its components by the complete-data information."""
    D, covariance, whole = model.D, vector.covariances[c], prior_weight(model, c) / stats.weight
    scales, lower = model.double_form.scales[c], model.double_form.lowers[c]
    for k in sharers(model, c):
        share, mean = stats.mass[k] / stats.weight, vector.means[k]
        whole += share
        scale(share + mean_rows(model) / stats.weight, mean, D, mean)
        if model.matrices:
            solve_columns(scales, lower, D, 1, matrix(mean, 1))
        for j in range(0 if model.matrices else D):
            mean[j] *= scales[j] * scales[j]
    scale(whole / 2 * (D if model.isotropic else 1), covariance, vector.each, covariance)
    if model.matrices:
        sandwich(scales, lower, D, matrix(covariance, D))
    for j in range(0 if model.matrices else vector.each):
        precision = scales[j] * scales[j]
        covariance[j] = (covariance[j] * precision) * precision
    return OK


@helper
def remember(accelerator: Accelerator, expected: float) -> None:
    """Finish the newest pair, whose drops hold the old gradient and step.

    Where the likelihood curved much less than `expected`, or the wrong way, Powell's damping
    blends in the expected drop.
    """
    size, slot = accelerator.step.size, _slot(accelerator, 0)
    move = accelerator.moves[slot]
    gradient = accelerator.gradient.weights
    step = accelerator.step.weights
    gradient_drop, step_drop = accelerator.gradient_drops[slot], accelerator.step_drops[slot]
    before, after = dot(move, gradient_drop, size), dot(move, gradient, size)
    if not before > 0:
        return
    curvature, trust = before - after, 1.0
    if curvature < _LEAST_CURVATURE * expected * before:
        trust = (1 - _LEAST_CURVATURE) * expected * before / (expected * before - curvature)
    scale(trust + (1 - trust) * expected, gradient_drop, size, gradient_drop)
    scale(trust + (1 - trust) * expected, step_drop, size, step_drop)
    add_scaled(-trust, gradient, size, gradient_drop)
    add_scaled(-trust, step, size, step_drop)
    accelerator.curvatures[slot] = dot(move, gradient_drop, size)
    if accelerator.curvatures[slot] > 0:
        accelerator.stored += 1


@helper
def observe(
    stats: Statistics,
    model: Model,
    plain: Parameters,
    previous: Parameters,
    team: Team,
    accelerator: Accelerator,
) -> float:
    """Set `step` and `gradient` at the model, whose EM step leads to `plain`.

    The model was reached from `previous`. Returns that step's gain, or more.
    """
    size, slot, here = plain.size, _slot(accelerator, 0), model.parameters.weights
    step, gradient = accelerator.step.weights, accelerator.gradient.weights
    copy(gradient, size, accelerator.gradient_drops[slot])
    copy(step, size, accelerator.step_drops[slot])
    copy(here, size, accelerator.moves[slot])
    add_scaled(-1.0, previous.weights, size, accelerator.moves[slot])
    set_step(model.parameters, plain, accelerator)
    copy(step, size, gradient)
    for_each_covariance(team, model, _apply_information, (model, stats, accelerator.gradient))
    rows = 1 + model.n_weights * weight_rows(model) / stats.weight
    for k in range(model.n_weights):
        if is_posterior(model):
            gradient[k] = step[k] * count_information(model, k)
        else:
            gradient[k] = rows * step[k] / here[k] if here[k] > 0 else 0.0
    return dot(step, gradient, size)


@helper
def set_step(here: Parameters, there: Parameters, accelerator: Accelerator) -> None:
    copy(there.weights, here.size, accelerator.step.weights)
    add_scaled(-1.0, here.weights, here.size, accelerator.step.weights)


@helper
def propose(accelerator: Accelerator) -> float:
    """Set `direction` by the two-loop recursion, and return the gain that it should bring."""
    size, pairs = accelerator.step.size, min(accelerator.stored, accelerator.depth)
    direction, residual = accelerator.direction.weights, accelerator.residual
    copy(accelerator.gradient.weights, size, residual)
    copy(accelerator.step.weights, size, direction)
    for age in range(1, pairs + 1):
        slot = _slot(accelerator, age)
        coefficient = dot(accelerator.moves[slot], residual, size) / accelerator.curvatures[slot]
        accelerator.coefficients[slot] = coefficient
        add_scaled(-coefficient, accelerator.gradient_drops[slot], size, residual)
        add_scaled(-coefficient, accelerator.step_drops[slot], size, direction)
    for age in range(pairs, 0, -1):
        slot = _slot(accelerator, age)
        overlap = (
            dot(accelerator.gradient_drops[slot], direction, size) / accelerator.curvatures[slot]
        )
        add_scaled(
            accelerator.coefficients[slot] - overlap, accelerator.moves[slot], size, direction
        )
    return 0.5 * dot(direction, accelerator.gradient.weights, size)
