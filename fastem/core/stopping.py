"""When a run of the solver ends."""

import math
from typing import NamedTuple

from ..compiler.jit import helper, inlined
from .model.buffers import Model
from .model.statistics import Statistics
from .state import RECENT, Solver

# A lone EM step is trusted to close at least this much of the gap. A higher rate would stop sooner,
# and short of the top on flat ridges.
_SLOWEST_RATE = 1e-5
_STEPS_TO_COME = 8  # at its pace, that a run is credited with; more would give fewer runs up
_COLLAPSE = 0.25  # of the last gain; a higher share would save passes, and stop at more saddles
_ROUGH_SHARE = 0.02  # of its gain, that a surrogate may leave; its own error is larger
_FIXED_POINT = 1e-12  # a squared move, in deviations; about the gain that another step would bring


class Goal(NamedTuple):
    tol: float
    late_tol: float  # if it is looser, it takes over after `quick_passes`
    quick_passes: int
    max_iter: int
    textbook: bool  # it never reseeds
    accelerated: bool  # else it takes plain steps, and stops at the first small gain
    is_fitted: bool  # the start is itself an M-step, and so may already be a fixed point
    to_beat: float  # an objective per unit of weight; a run that will not reach it is given up
    uses_surrogate: bool  # a sample finds each step
    is_rough: bool  # the estimate of the gain to come is trusted, and need not be confirmed


@inlined
def rough_goal(tol: float, max_iter: int) -> Goal:
    """For runs on a sample that only prepare a pass over all the rows."""
    return Goal(tol, 0.0, 0, max_iter, True, True, False, -math.inf, False, True)


@helper
def _is_nearly_there(to_come: float, goal: Goal, solver: Solver) -> bool:
    """Either the gains are collapsing, or the last few and the next are small together."""
    gains, now, tol = solver.recent_gains, solver.iteration + RECENT, solver.goal_tol
    if solver.has_offset:
        tol = max(tol, _ROUGH_SHARE * (solver.objective - solver.objectives[0]) / solver.weight)
    last, before = gains[now % RECENT], gains[(now - 1) % RECENT]
    if goal.uses_surrogate:
        is_collapsing = to_come < min(last * _COLLAPSE, tol * (1 - _COLLAPSE) / 2)
        return is_collapsing or to_come + last + before + gains[(now - 2) % RECENT] < tol
    return max(to_come, last + before) < tol / 2


@helper
def has_converged(
    gain: float, plain_gain: float, to_come: float, goal: Goal, solver: Solver
) -> bool:
    """The estimate of the gain to come is too low until the slowest direction has been found.

    So either the slope must be negligible, or the gains must have been small and be shrinking.
    """
    gains, tol, now = solver.recent_gains, solver.goal_tol, solver.iteration
    gains[now % RECENT] = abs(gain)
    recent, least = 0.0, math.inf
    for i in range(RECENT):
        recent, least = recent + gains[i], min(least, gains[i])
    if goal.is_rough and now > 0 and _is_nearly_there(max(to_come, plain_gain / 2), goal, solver):
        return True
    is_flat = plain_gain < _SLOWEST_RATE * tol and now > 0
    is_settling = recent < tol and to_come < least
    is_stuck = recent < _SLOWEST_RATE * tol
    return is_stuck or (max(to_come, plain_gain) < tol and (is_flat or is_settling))


@inlined
def is_over(pace: float, goal: Goal, solver: Solver) -> bool:
    """Whether the run is out of iterations, or out of hope."""
    best_hope = solver.objective / solver.weight + _STEPS_TO_COME * abs(pace)
    return solver.iteration >= goal.max_iter or best_hope < goal.to_beat


@helper
def is_fixed_point(stats: Statistics, model: Model) -> bool:
    """Whether the next M-step would leave the weights and means where they are."""
    parameters, move = model.parameters, 0.0
    for k in range(model.K):
        mass, weight, scales = stats.mass[k], parameters.weights[k], model.double_form.scales[k]
        move += (mass / stats.weight - weight) ** 2 / weight
        for j in range(model.D):
            gap = stats.centres[k, j] + stats.first[k, j] / mass - parameters.means[k, j]
            move += weight * (gap * scales[j]) ** 2
    return move < _FIXED_POINT
