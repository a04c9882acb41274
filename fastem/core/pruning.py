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
    return _is_used(model, b) and fewest < _MOST_FAILURES and not pruner.failures[first, second]


@helper
def _choose_pair(model: Model, scratch: Scratch, pruner: Pruner) -> tuple[int, int]:
    """The most hopeful pair, if there is one.

    At first a merge gains no more than if the two shared no rows, which is known without a pass.
    The steps that follow may win back about what the bound charges for a component.
    """
    charge = model.n_parameters / model.K * math.log(1 + model.prior.posterior_rows)
    best, pair, of_none = -charge, (NONE, NONE), log_evidence(NONE, NONE, model, scratch)
    for a in range(model.K):
        pruner.evidence[a] = log_evidence(a, NONE, model, scratch)
        for b in range(a if _is_used(model, a) else 0):
            if _may_try(a, b, model, pruner):
                hope = log_evidence(a, b, model, scratch) + of_none
                hope -= pruner.evidence[a] + pruner.evidence[b]
                hope = 0.0 if math.isnan(hope) else hope  # a constraint can spoil the estimate
                if hope > best:
                    best, pair = hope, (a, b)
    return pair


@helper
def _note(has_failed: bool, first: int, second: int, K: int, pruner: Pruner) -> None:
    """Count a failure of the components of these names or, after their merge, forget theirs."""
    for name in (first, second):
        if has_failed:
            pruner.failures[name, first] += 1
            pruner.failures[name, second] += 1
        for other in range(0 if has_failed else K):
            pruner.failures[name, other] = pruner.failures[other, name] = 0.0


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
        a, b = _choose_pair(model, workers.scratches[0], pruner)
        if a == NONE:
            break
        lighter, heavier = (a, b) if stats.mass[a] < stats.mass[b] else (b, a)
        pour(lighter, heavier, stats)
        status = estimate(stats, model, workers, model.parameters)
        status = status or _climb(to_beat, sample, team, workspace, surrogate, solver, model)
        # The rows may also have gone back, as labelled ones must.
        has_failed = status != OK or _count_used(model) >= used
        has_failed |= not solver.objective >= to_beat * weight
        _note(has_failed, int(pruner.names[a]), int(pruner.names[b]), K, pruner)
    prior.is_held = False
    return CANCELLED if status == CANCELLED else OK
