"""A whole fit: draw a sample, find a start, and solve. Every interface runs this."""

import functools
import math

from ..compiler.buffers import Buffer, Plan
from ..compiler.jit import helper
from .data import Data
from .estep.workspace import Workspace, workspace_plan
from .model.buffers import Model
from .model.ordering import sort_components
from .model.preparation import prepare_model
from .model.shape import FIXED_COVARIANCES, Shape
from .settings import Settings
from .solver import Goal, Solver, solve, solver_plan
from .start.ranking import rank
from .start.sampling import Sample, sample_capacity, sample_plan
from .start.search import Search, find_start, search_plan
from .start.survey import set_floor, take_sample
from .status import OK
from .team import Team


class Fitter(Buffer):
    """All that one thread needs for whole fits of any number of rows."""

    workspace: Workspace
    sample: Sample
    search: Search
    solver: Solver


@functools.lru_cache
def fitter_plan(shape: Shape, single: bool, settings: Settings) -> Plan:
    capacity = sample_capacity(shape, True)
    return Fitter.plan(
        workspace=workspace_plan(shape, single),
        sample=sample_plan(shape, capacity),
        search=search_plan(shape, settings, capacity, 1),
        solver=solver_plan(shape, settings),
    )


@helper
def fit_data(
    data: Data,
    seed: int,
    has_start: bool,
    team: Team,
    workspace: Workspace,
    sample: Sample,
    search: Search,
    solver: Solver,
    model: Model,
) -> int:
    """A sample that is already drawn is used again. Given a start, `search` is not touched."""
    status = OK if sample.n_passes else take_sample(data, seed, team, workspace.tiles[0], sample)
    if status == OK and not has_start:
        status = find_start(data, seed, team, workspace, sample, search, solver, model)
    if status == OK:
        set_floor(sample, solver.has_prior, has_start, model)
        model.has_prior = solver.has_prior and not model.fixed & FIXED_COVARIANCES
        model.row_weight = sample.row_weight
        if not has_start:  # so that the steps, too, mostly have the final order
            sort_components(model)
        goal = Goal(solver.tol, solver.max_iter, -math.inf, solver.textbook, False)
        status = solve(data, goal, team, workspace, solver, model)
    if status == OK:
        solver.rank = rank(model, solver, sample, workspace.scratches[0])
        if not has_start and sort_components(model):
            status = prepare_model(model)
    return status


@helper
def fit_alone(
    data: Data, seed: int, has_start: bool, team: Team, fitter: Fitter, model: Model
) -> int:
    """With a fitter's buffers, for a team of one."""
    sample, search, solver = fitter.sample, fitter.search, fitter.solver
    sample.n_passes, sample.has_landmarks = 0, False
    return fit_data(data, seed, has_start, team, fitter.workspace, sample, search, solver, model)
