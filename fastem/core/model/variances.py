"""The best variances along given axes, for components of equal volume or shape, above the floor.

The volume is the geometric mean of a component's variances, and the shape is their ratios. In their
logarithms the cost is convex and the constraints are linear (Celeux and Govaert, 1995, less the
floor).
"""

import math

from ...compiler.jit import helper, inlined
from ...compiler.table import routine
from ..status import OK
from .constraint import Constraint

_MOST_STEPS = 100
_STILL = 1e-7  # a relative move of a volume; the cost is off by about its square
_LEAST_SPREAD = 1e-20  # of the floor, so that each has a logarithm


@helper
def _fit_shape(problem: Constraint, weight: float) -> None:
    """The best common shape for the volumes."""
    for j in range(problem.n_axes):
        spreads, floors, pooled, least = problem.spreads[j], problem.floors[j], 0.0, 0.0
        for k in range(problem.K):
            per_volume = 1 / problem.volumes[k]
            pooled += problem.weights[k] / weight * spreads[k] * per_volume
            if problem.weights[k] > 0 or problem.equal_volume:
                least = max(least, floors[k] * per_volume)
        problem.work[j, 0] = max(pooled, least)


@helper
def _fit_volumes(problem: Constraint) -> bool:
    """The best volumes for the common shape. Says whether any moved."""
    has_moved = False
    for k in range(problem.K):
        mean = least = 0.0
        for j in range(problem.n_axes):
            per_shape = 1 / problem.work[j, 0]
            mean += problem.spreads[j, k] * per_shape
            least = max(least, problem.floors[j, k] * per_shape)
        volume = max(mean / problem.n_axes, least)
        has_moved |= abs(volume - problem.volumes[k]) > _STILL * volume
        problem.volumes[k] = volume
    return has_moved


@helper
def _share_shape(problem: Constraint, weight: float) -> None:
    for _ in range(_MOST_STEPS):
        _fit_shape(problem, weight)
        if problem.equal_volume or not _fit_volumes(problem):
            break
    for j in range(problem.n_axes):
        for k in range(problem.K):
            problem.variances[j, k] = problem.volumes[k] * problem.work[j, 0]


@helper
def _shrinkage(problem: Constraint, k: int, room: float) -> tuple[float, int]:
    """The logarithm of the divisor of component k's spreads, and how many stay above the floor.

    `work` holds the logarithms of the spreads over the floors, and those that stay sum to `room`.
    """
    shrinkage, n_free = -math.inf, problem.n_axes
    for _ in range(problem.n_axes):
        whole, count = 0.0, 0
        for j in range(problem.n_axes):
            if problem.work[j, k] > shrinkage:
                whole, count = whole + problem.work[j, k], count + 1
        if count == 0 or not (whole - room) / count > shrinkage:
            break
        shrinkage, n_free = (whole - room) / count, count
    return shrinkage, n_free


@helper
def _share_volume(problem: Constraint, weight: float) -> None:
    """Find the log determinant at which the components' divisors average 1.

    The logarithm of that average is convex, so Newton's steps approach from below. Where no floor
    is reached it is linear, and one step is exact.
    """
    lowest, determinant = problem.volumes, -math.inf  # each component's, and the common one
    for k in range(problem.K):
        lowest[k] = 0.0
        for j in range(problem.n_axes):
            floor = math.log(problem.floors[j, k])
            problem.work[j, k] = math.log(problem.spreads[j, k]) - floor
            lowest[k] += floor
        determinant = max(determinant, lowest[k])
    for _ in range(_MOST_STEPS):
        highest, mean, slope = -math.inf, 0.0, 0.0
        for k in range(problem.K):
            if problem.weights[k] > 0:
                shrinkage, n_free = _shrinkage(problem, k, determinant - lowest[k])
                if shrinkage > highest:  # the sums are relative to it, or they could overflow
                    factor, highest = math.exp(highest - shrinkage), shrinkage
                    mean, slope = mean * factor, slope * factor
                share = problem.weights[k] / weight * math.exp(shrinkage - highest)
                mean, slope = mean + share, slope + share / n_free
        step = (highest + math.log(mean)) * mean / slope
        determinant += max(step, 0.0)
        if not step > _STILL:
            break
    for k in range(problem.K):
        shrinkage, _ = _shrinkage(problem, k, determinant - lowest[k])
        for j in range(problem.n_axes):
            half = math.exp(max(problem.work[j, k] - shrinkage, 0.0) / 2)
            problem.variances[j, k] = problem.floors[j, k] * half * half


@inlined
def total_weight(problem: Constraint) -> float:
    weight = 0.0
    for k in range(problem.K):
        weight += problem.weights[k]
    return weight


@helper
def start_volumes(problem: Constraint, step: int) -> None:
    """Those of `previous`, whose variances are `step` apart. In one shape, they go by the trace."""
    for k in range(problem.K):
        trace = least = 0.0
        for j in range(problem.n_axes):
            trace += problem.previous[k, j * step]
            least += problem.column_floors[j, k]
        problem.volumes[k] = 1.0 if problem.equal_volume else max(trace, least)


@routine
def fit_variances(problem: Constraint) -> int:
    """From the spreads, the floors and, if only the shape is equal, the volumes so far."""
    for j in range(problem.n_axes):
        spreads, floors, variances = problem.spreads[j], problem.floors[j], problem.variances[j]
        for k in range(problem.K):
            spreads[k] = max(spreads[k], _LEAST_SPREAD * floors[k])
            variances[k] = max(spreads[k], floors[k])
    if problem.equal_shape:
        _share_shape(problem, total_weight(problem))
    elif problem.equal_volume:
        _share_volume(problem, total_weight(problem))
    return OK


@helper
def cost(problem: Constraint) -> float:
    """What the M-step minimises: -2 times its objective for each unit of weight, and a constant."""
    whole = 0.0
    for k in range(problem.K):
        own, product = 0.0, 1.0
        for j in range(problem.n_axes):
            variance = problem.variances[j, k]
            own, product = own + problem.spreads[j, k] / variance, product * variance
            if not 1e-20 < product < 1e20:  # one logarithm serves as many as cannot overflow
                own, product = own + math.log(product), 1.0
        whole += problem.weights[k] * (own + math.log(product))
    return whole / total_weight(problem)


@helper
def is_held(problem: Constraint, k: int) -> bool:
    """Whether a variance of component k is at its floor."""
    is_at_floor = False
    for j in range(problem.n_axes):
        is_at_floor |= problem.variances[j, k] < (1 + _STILL) * problem.floors[j, k]
    return is_at_floor
