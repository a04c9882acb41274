"""Empty the spare components of a variational fit.

Plain steps take hundreds of iterations to drain a component that shares its cluster with another.
So pairs are merged outright, and a merge is kept if a few steps then raise the bound.
"""

import math

from ..compiler.buffers import assign
from ..compiler.jit import helper, inlined
from ..compiler.memory import copy, zero
from ..compiler.table import routine
from ..kernels.linalg import dot, factorise
from .estep.workspace import Workspace, workers_of
from .model.buffers import Model, Scratch, owner, variance
from .model.maximization import estimate
from .model.ordering import sort_components
from .model.statistics import Statistics, moment_index, recentring
from .model.variational import is_used
from .solver import solve
from .start.sample import Sample, rows_of, total_weight
from .state import Pruner, Solver, Surrogate
from .status import CANCELLED, OK
from .stopping import Goal
from .team import Team

_TOL = 0.2  # of a component's parameters, for all the rows; the bound charges several times those
_STEPS = 50
_OVERFIT = 1.0  # what a spare component gains on a sample's own rows, for each of its parameters


@helper
def _log_determinant(a: int, b: int, model: Model, scratch: Scratch) -> float:
    """Of the covariance of two components together, or of one if they are the same."""
    parameters, D, result = model.parameters, model.D, 0.0
    first, second = parameters.covariances[owner(model, a)], parameters.covariances[owner(model, b)]
    share = parameters.weights[a] / (parameters.weights[a] + parameters.weights[b])
    gap, diagonal, mean = scratch.move, scratch.pooled, 0.0
    for i in range(D):
        gap[i] = parameters.means[a, i] - parameters.means[b, i]
        between = share * (1 - share) * gap[i]
        for j in range(i + 1 if model.matrices else 0):
            within = share * first[i * D + j] + (1 - share) * second[i * D + j]
            scratch.square[i, j] = within + between * gap[j]
        within = share * variance(model, first, i) + (1 - share) * variance(model, second, i)
        diagonal[i] = within + between * gap[i]
        mean += diagonal[i] / D
    if model.matrices and not factorise(scratch.square, D, scratch.scales, scratch.lower):
        return math.inf
    for j in range(D):
        spread = mean if model.isotropic else diagonal[j]
        result += -2 * math.log(scratch.scales[j]) if model.matrices else math.log(spread)
    return result


@helper
def _choose_pair(model: Model, scratch: Scratch, pruner: Pruner) -> tuple[int, int]:
    """The most hopeful pair, or (-1, -1). Each component may be in one more failure than none.

    A merge can gain at most what it would if the two shared no rows, which needs no pass.
    """
    rows, weights, sizes = model.prior.posterior_rows, model.parameters.weights, pruner.sizes
    best, pair = -model.n_parameters / model.K * math.log(rows + 1) * 2, (-1, -1)
    for a in range(model.K):
        sizes[a] = _log_determinant(a, a, model, scratch) if _is_used(model, a) else 0.0
        for b in range(a if _is_used(model, a) else 0):
            if _is_used(model, b) and not (model.prior.marks[a] and model.prior.marks[b]):
                both = weights[a] + weights[b]
                hope = -both * _log_determinant(a, b, model, scratch) / 2
                for k in (a, b):
                    hope += weights[k] * (sizes[k] / 2 - math.log(weights[k] / both))
                if rows * hope > best:
                    best, pair = rows * hope, (a, b)
    return pair


@inlined
def _is_used(model: Model, k: int) -> bool:
    return is_used(model.parameters.weights[k], model.prior.posterior_rows)


@helper
def _pour(source: int, target: int, stats: Statistics) -> None:
    """Give all the rows of one component to another."""
    mass, first, D = stats.mass[source], stats.first[source], stats.D
    old, new, second = (
        stats.centres[source],
        stats.centres[target],
        stats.second[owner(stats, target)],
    )
    for i in range(D):
        for j in range(0 if stats.matrices else i, i + 1):
            at = moment_index(stats, i, j)
            second[at] += recentring(mass, first[i], first[j], new[i] - old[i], new[j] - old[j])
            if not stats.shared:
                second[at] += stats.second[source, at]
                stats.second[source, at] = 0.0
        stats.first[target, i] += first[i] - mass * (new[i] - old[i])
    zero(first, D)
    stats.mass[target], stats.mass[source] = stats.mass[target] + mass, 0.0


@helper
def _climb(
    to_beat: float,
    sample: Sample,
    team: Team,
    workspace: Workspace,
    surrogate: Surrogate,
    solver: Solver,
    model: Model,
) -> int:
    """Under stick breaking, the bound is highest with the heaviest components first."""
    tol = _TOL * model.n_parameters / model.K / min(sample.count, model.prior.posterior_rows)
    goal = Goal(tol, _STEPS, False, True, False, to_beat, False, True)
    for attempt in range(3):
        has_moved = model.prior.stick_breaking and sort_components(model)
        if attempt == 0 or has_moved:
            status = solve(rows_of(sample), goal, team, workspace, surrogate, solver, model)
            solver.pruner.n_passes += solver.n_passes
            if status != OK or solver.objective < to_beat * solver.weight:
                return status
    return OK


@routine
def prune(
    sample: Sample,
    team: Team,
    workspace: Workspace,
    surrogate: Surrogate,
    solver: Solver,
    model: Model,
) -> int:
    """Converge roughly on the sample, and merge components for as long as that raises the bound."""
    pruner, prior, stats, K = solver.pruner, model.prior, solver.statistics, model.K
    workers, weight = workers_of(team, workspace), total_weight(sample)
    stands_for = dot(sample.weights, sample.weights, sample.count) / weight
    overfit = max(stands_for - 1, 0.0) * (sample.threshold > 0) * _OVERFIT * model.n_parameters / K
    zero(prior.marks, K)
    pruner.n_passes, bound = 0, -math.inf
    status = _climb(bound, sample, team, workspace, surrogate, solver, model)
    if status != OK:
        return status
    prior.is_held = True
    while status != CANCELLED:
        if status == OK and solver.objective >= bound:
            bound = solver.objective - overfit
            assign(model.parameters, pruner.parameters)
            assign(stats, pruner.statistics)
        else:
            assign(pruner.parameters, model.parameters)
            assign(pruner.statistics, stats)
            copy(pruner.marks, K, prior.marks)
        a, b = _choose_pair(model, workers.scratches[0], pruner)
        if a < 0:
            break
        copy(prior.marks, K, pruner.marks)
        pruner.marks[a] = pruner.marks[b] = 1.0
        prior.marks[a] = prior.marks[b] = 0.0
        is_heavier = stats.mass[a] > stats.mass[b]
        _pour(b if is_heavier else a, a if is_heavier else b, stats)
        used = _count_used(model)
        status = estimate(stats, model, workers, model.parameters)
        status = status or _climb(bound / weight, sample, team, workspace, surrogate, solver, model)
        if _count_used(model) >= used:  # the rows have gone back, as labelled ones must
            solver.objective = -math.inf
    prior.is_held = False
    return CANCELLED if status == CANCELLED else OK


@helper
def _count_used(model: Model) -> int:
    count = 0
    for k in range(model.K):
        count += _is_used(model, k)
    return count
