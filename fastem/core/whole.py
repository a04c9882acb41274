"""A whole fit: draw samples, find a start, and solve. Every interface runs this."""

import functools
import math
from typing import NamedTuple

from ..compiler.buffers import Buffer, Fixed, Plan
from ..compiler.jit import helper
from ..compiler.memory import address_of
from ..compiler.table import routine
from .data import Data
from .estep.workspace import Workspace, workers_of, workspace_plan
from .model.buffers import Model
from .model.ordering import sort_components
from .model.preparation import prepare_model
from .model.prior import has_few_rows
from .model.shape import FIXED_COVARIANCES, Shape
from .model.statistics import clear_for
from .pruning import prune
from .settings import Settings
from .solver import make_pass, sample_of, solve
from .start.candidates import Search, complete, search_plan, whole_rows
from .start.drawing import (
    COSTLY_PASS,
    large_sample_plan,
    surrogate_pays,
    take_large_sample,
    take_sample,
)
from .start.landmarks import place_landmarks
from .start.matching import make_room
from .start.narrowing import with_copier
from .start.ranking import is_stated, rank
from .start.sample import PADDING, Sample, sample_capacity, sample_plan, total_weight
from .start.search import find_start
from .start.survey import set_floor
from .state import Solver, Surrogate, solver_plan, surrogate_plan
from .status import EMPTY_COLUMN, OK
from .stopping import Goal, rough_goal
from .team import Team

# With P parameters a fit lies about P / 2 above the truth, so a gain of this many times P is noise.
_NOISE = 1 / 20
_LOOSEST_TOL = 4e-3  # a row; beyond it, a fit could stop on a plateau that is worth crossing
_QUICK_FIT = 1e10  # multiply-adds, up to which a fit climbs on even through such noise
# On the large sample, before the first pass over all the rows, the same share can be higher.
_SAMPLE_NOISE, _SAMPLE_STEPS = 1 / 5, 100
# Of the error of a sample's curvature. Less overshoots on flat ridges, and more crawls along them.
_DAMPING = 0.6


class Fit(NamedTuple):
    """The buffers of one fit. It touches only those that `needs.for_fit` implies."""

    workspace: Workspace
    sample: Sample
    search: Search
    solver: Solver
    large: Sample
    surrogate: Surrogate


class Fitter(Buffer):
    """All that one thread needs for whole fits of any number of rows."""

    single: Fixed[bool]  # it takes float32 rows in float32
    workspace: Workspace
    sample: Sample
    search: Search
    solver: Solver
    large: Sample
    surrogate: Surrogate


@functools.lru_cache
def fitter_plan(
    shape: Shape, single: bool, settings: Settings, is_sampled: bool, single_search: bool
) -> Plan:
    capacity = sample_capacity(shape, True)
    return Fitter.plan(
        single=single,
        workspace=workspace_plan(shape, single or single_search),
        sample=sample_plan(shape, capacity),
        search=search_plan(shape, settings, capacity, 1, single_search),
        solver=solver_plan(shape, settings),
        large=large_sample_plan(shape, None if is_sampled else 0),
        surrogate=surrogate_plan(shape, settings),
    )


@helper
def _needs_one_step(sample: Sample) -> bool:
    """Whether the rows are complete and all labelled, so that there is nothing to expect."""
    is_known = sample.labelled and not sample.has_holes
    for i in range(sample.count if is_known else 0):
        is_known &= sample.labels[i] >= 0
    return is_known


@helper
def _is_iterated(fit: Fit) -> bool:
    """Whether the fit is free to take more than textbook steps, and has need of them."""
    return not fit.solver.textbook and not _needs_one_step(fit.sample)


@helper
def _uses_surrogate(fit: Fit, model: Model) -> bool:
    sizes = fit.sample.n_rows, model.row_work, model.D, fit.sample.start_rows
    is_allowed = _is_iterated(fit) and not model.variational
    return is_allowed and fit.sample.threshold > 0 and surrogate_pays(*sizes)


@helper
def _draw(data: Data, seed: int, has_start: bool, team: Team, fit: Fit, model: Model) -> int:
    """Samples that are already drawn are used again."""
    sample, tile, team = fit.sample, fit.workspace.tiles[0], workers_of(team, fit.workspace).team
    status = OK if sample.n_passes else take_sample(data, seed, team, tile, sample)
    for j in range(model.D if model.missing and status == OK else 0):
        status = status if sample.observed[j] > 0 else EMPTY_COLUMN
    is_pruned = model.variational and _is_iterated(fit)
    is_needed = sample.threshold > 0 and (not has_start or is_pruned or _uses_surrogate(fit, model))
    if status != OK or not is_needed or fit.large.n_passes or _needs_one_step(sample):
        return status
    if not has_start:
        search = fit.search
        status = complete(sample, team, tile, search) or place_landmarks(
            seed, team, tile, search.clusterings[0], whole_rows(sample, search), sample
        )
    return status or take_large_sample(
        data, seed + 1, model.row_work, team, tile, sample, fit.large
    )


@helper
def _goal(has_start: bool, fit: Fit, model: Model) -> Goal:
    solver, n_rows = fit.solver, fit.sample.n_rows
    is_auto, work = not solver.textbook, n_rows * float(model.row_work) + model.step_work
    is_costly, tol, late_tol = is_auto and work >= COSTLY_PASS, solver.tol, 0.0
    if is_auto and not solver.tol_is_given:
        late_tol = min(_NOISE * model.n_parameters / n_rows, _LOOSEST_TOL)
        tol = late_tol if is_costly else tol
    # With so few rows they stay where they are, and acceleration would cost more than the passes.
    rows_each = n_rows if model.shared else n_rows / model.K
    is_frozen = is_costly and has_few_rows(model, rows_each * model.row_weight)
    uses_surrogate = _uses_surrogate(fit, model)
    is_fitted = is_costly and not has_start and model.has_prior and fit.sample.threshold == 0
    is_rough = uses_surrogate and not solver.tol_is_given
    accelerated = is_auto and not is_frozen
    return Goal(
        tol,
        late_tol,
        int(_QUICK_FIT / work),
        solver.max_iter,
        not is_auto,
        accelerated,
        is_fitted,
        -math.inf,
        uses_surrogate,
        is_rough,
    )


@helper
def _set_up_surrogate(has_start: bool, team: Team, fit: Fit, model: Model) -> int:
    """A start that the search found first converges on the large sample."""
    surrogate, large, share = fit.surrogate, fit.large, model.n_parameters / fit.large.count
    surrogate.columns, surrogate.weights = address_of(large.columns[0]), address_of(large.weights)
    surrogate.column_step, surrogate.n_rows = large.capacity + PADDING, large.count
    surrogate.labels = address_of(large.labels)
    surrogate.damping = surrogate.least_damping = _DAMPING * math.sqrt(share)
    surrogate.n_passes = 0
    solver, status = surrogate.solver, OK
    solver.has_offset, solver.accelerator.stored = False, 0
    if not has_start:
        row_weight, model.row_weight = model.row_weight, total_weight(large) / large.count
        goal = rough_goal(_SAMPLE_NOISE * share, _SAMPLE_STEPS)
        status = solve(sample_of(surrogate), goal, team, fit.workspace, surrogate, solver, model)
        model.row_weight, surrogate.n_passes = row_weight, solver.n_passes
    return status


@routine
def solve_variational(data: Data, has_start: bool, team: Team, fit: Fit, model: Model) -> int:
    """Prune on a sample and converge on all the rows. One more pass gives the log-likelihood."""
    workspace, sample, _, solver, large, surrogate = fit
    prior, own, status = model.prior, workers_of(team, workspace).team, OK
    prior.posterior_rows = prior.posterior_rows or total_weight(sample)
    if _is_iterated(fit) and solver.max_iter > 0:
        rows = large if sample.threshold > 0 else sample
        status = prune(rows, team, workspace, surrogate, solver, model)
    if not has_start:
        sort_components(model)
    goal = _goal(has_start, fit, model)
    status = status or solve(data, goal, team, workspace, surrogate, solver, model)
    if status != OK:
        return status
    seen, prior.posterior_rows, solver.rank = prior.posterior_rows, 0.0, solver.objective
    status, stats = prepare_model(own, model), solver.statistics
    clear_for(model, stats)
    stats.likelihood_only = True
    status = status or make_pass(data, model, team, workspace, solver)
    solver.history[solver.iteration] = solver.log_likelihood = stats.log_likelihood
    prior.posterior_rows = seen
    if not (has_start or prior.stick_breaking):
        sort_components(model)
    return status or prepare_model(own, model)


@helper
def fit_data(data: Data, seed: int, has_start: bool, team: Team, fit: Fit, model: Model) -> int:
    workspace, sample, search, solver, large, surrogate = fit
    workers, status = workers_of(team, workspace), _draw(data, seed, has_start, team, fit, model)
    if status == OK and not has_start:
        status = find_start(seed, team, workspace, sample, large, search, surrogate, solver, model)
    if status != OK:
        return status
    if has_start and model.labelled and not model.fixed:
        make_room(model)
    set_floor(sample, solver.has_prior, has_start, model)
    model.has_prior = solver.has_prior and not (model.conjugate or model.fixed & FIXED_COVARIANCES)
    model.row_weight = sample.row_weight
    if model.variational:
        return solve_variational(data, has_start, team, fit, model)
    goal = _goal(has_start, fit, model)
    if goal.uses_surrogate:
        status = _set_up_surrogate(has_start, team, fit, model)
    if not (goal.is_fitted and search.is_solved):
        if not has_start:  # so that the steps, too, mostly have the final order
            sort_components(model)
        status = status or solve(data, goal, team, workspace, surrogate, solver, model)
    if status == OK:
        # Under a stated prior, as in mclust, models are compared by their likelihood at the mode.
        solver.rank, solver.luck = solver.log_likelihood, 0.0
        if not is_stated(model):
            solver.rank = rank(model, solver, sample, workers)
        if not has_start and sort_components(model):
            status = prepare_model(workers.team, model)
    return status


@helper
def fit_alone(
    data: Data, seed: int, has_start: bool, team: Team, fitter: Fitter, model: Model
) -> int:
    """With a fitter's buffers, for a team of one."""
    sample, large = fitter.sample, fitter.large
    sample.n_passes, large.n_passes, sample.has_landmarks = 0, 0, False
    fit = Fit(fitter.workspace, sample, fitter.search, fitter.solver, large, fitter.surrogate)
    data = with_copier(data, data.X.copy_single * fitter.single)
    return fit_data(data, seed, has_start, team, fit, model)
