"""Empty the spare components of a variational fit.

Plain steps take hundreds of iterations to drain a component that shares its cluster with another.
So pairs are merged outright, and a merge is kept if a few steps then raise the bound.
"""

import math

from ..compiler.buffers import assign
from ..compiler.jit import helper, inlined
from ..compiler.memory import copy, zero
from ..compiler.table import routine
from ..kernels.linalg import dot
from .estep.workspace import Workspace, workers_of
from .model.buffers import Model, Scratch
from .model.maximization import estimate
from .model.merging import NONE, log_evidence, pour
from .model.ordering import sort_components
from .model.statistics import Statistics
from .model.variational import is_used
from .solver import solve
from .start.sample import Sample, rows_of, total_weight
from .state import Pruner, Solver, Surrogate
from .status import CANCELLED, OK
from .stopping import Goal
from .team import Team

# These are in nats for each parameter of one component. The bound charges several for each.
_TOL = 0.1  # of a trial; a looser one would credit a merge with what was left to gain without it
_OVERFIT = 1.0  # what a spare component gains on the rows of a sample

# The budget is so many multiply-adds, and so many passes over all the rows. Where that is too
# little for each merge to have its own trial, several share one. As many trials again may fail.
_ALLOWANCE, _FULL_PASSES = 2e10, 20
_USUAL_PASSES, _FEWEST_TRIALS = 4, 8

_STEPS = 50
_MOST_FAILURES = 2  # of a component's merges; more would find a few more, and cost K more trials
_MOST_SORTS = 3


@inlined
def _is_used(model: Model, k: int) -> bool:
    return is_used(model.parameters.weights[k], model.prior.posterior_rows)


@helper
def _count_used(model: Model) -> int:
    count = 0
    for k in range(model.K):
        count += _is_used(model, k)
    return count


@helper
def _may_try(a: int, b: int, model: Model, pruner: Pruner) -> bool:
    first, second = int(model.prior.names[a]), int(model.prior.names[b])
    fewest = min(pruner.failures[first, first], pruner.failures[second, second])
    are_used = _is_used(model, a) and _is_used(model, b)
    return are_used and fewest < _MOST_FAILURES and not pruner.failures[first, second]


@helper
def _rate_pairs(model: Model, scratch: Scratch, pruner: Pruner) -> None:
    """At first a merge gains no more than if the two shared no rows, which needs no pass."""
    of_none = log_evidence(NONE, NONE, model, scratch)
    for a in range(model.K):
        pruner.evidence[a] = log_evidence(a, NONE, model, scratch)
        for b in range(a):
            hope = -math.inf
            if _may_try(a, b, model, pruner):
                hope = log_evidence(a, b, model, scratch) + of_none
                hope -= pruner.evidence[a] + pruner.evidence[b]
            pruner.hopes[a, b] = 0.0 if math.isnan(hope) else hope  # a constraint can spoil it


@helper
def _merge_best(most: int, model: Model, pruner: Pruner, stats: Statistics) -> int:
    """Merge the statistics of the most hopeful pairs, list them in `merged`, and count them."""
    # The steps after a merge may win back about what the bound charges for a component.
    charge = model.n_parameters / model.K * math.log(1 + model.prior.posterior_rows)
    for count in range(most):
        best, first, second = -charge, NONE, NONE
        for a in range(model.K):
            for b in range(a):
                if pruner.hopes[a, b] > best:
                    best, first, second = pruner.hopes[a, b], a, b
        if first == NONE:
            return count
        for other in range(model.K):
            for k in (first, second):
                pruner.hopes[k, other] = pruner.hopes[other, k] = -math.inf
        pruner.merged[2 * count] = model.prior.names[first]
        pruner.merged[2 * count + 1] = model.prior.names[second]
        is_lighter = stats.mass[first] < stats.mass[second]
        pour(first if is_lighter else second, second if is_lighter else first, stats)
    return most


@helper
def _note(has_failed: bool, count: int, K: int, pruner: Pruner) -> None:
    """Count the failure of a lone merge. After a success, forget the failures of its components."""
    for i in range(2 * count):
        name = int(pruner.merged[i])
        for other in range(2 if has_failed and count == 1 else 0):
            pruner.failures[name, int(pruner.merged[other])] += 1
        for other in range(0 if has_failed else K):
            pruner.failures[name, other] = pruner.failures[other, name] = 0.0


@helper
def _affordable_trials(sample: Sample, model: Model) -> int:
    rating = model.K / 2 * model.step_work / 4
    trial = _USUAL_PASSES * (sample.count * float(model.row_work) + model.step_work) + rating
    budget = _ALLOWANCE + _FULL_PASSES * sample.n_rows * float(model.row_work)
    return int(max(budget / trial, _FEWEST_TRIALS))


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
    goal = Goal(tol, 0.0, 0, _STEPS, False, True, False, to_beat, False, True)
    for attempt in range(_MOST_SORTS):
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
    zero(pruner.failures[0], K * K)
    for k in range(K):
        prior.names[k] = k
    pruner.n_passes, to_beat, used, has_failed = 0, -math.inf, K, False
    status = _climb(to_beat, sample, team, workspace, surrogate, solver, model)
    if status != OK:
        return status
    prior.is_held = True
    trials = _affordable_trials(sample, model)
    at_once = -(-K // trials)
    while status != CANCELLED:
        if has_failed:
            assign(pruner.parameters, model.parameters)
            assign(pruner.statistics, stats)
            copy(pruner.names, K, prior.names)
        else:
            to_beat, used = (solver.objective - overfit) / weight, _count_used(model)
            assign(model.parameters, pruner.parameters)
            assign(stats, pruner.statistics)
            copy(prior.names, K, pruner.names)
        _rate_pairs(model, workers.scratches[0], pruner)
        count = _merge_best(at_once if trials else 0, model, pruner, stats)
        if count == 0:
            break
        status = estimate(stats, model, workers, model.parameters)
        status = status or _climb(to_beat, sample, team, workspace, surrogate, solver, model)
        # The rows may also have gone back, as labelled ones must.
        has_failed = status != OK or _count_used(model) >= used
        has_failed |= not solver.objective >= to_beat * weight
        _note(has_failed, count, K, pruner)
        if has_failed:
            trials, at_once = trials - 1, max(count // 2, 1)
    prior.is_held = False
    return CANCELLED if status == CANCELLED else OK
