"""A whole fit in compiled code, on one thread, by the same rules as `fastem.fit`."""

import functools
import math
from typing import Any

import numpy as np

from ..compiler.buffers import Buffer, Plan, assign, valid
from ..compiler.jit import entry, helper
from ..compiler.memory import Doubles
from .buffers import Model, Shape, check_workspace, shape_of
from .estep.complete import accumulate_rows
from .rows import Rows, are_data, reading
from .settings import Settings, new_settings
from .solver import advance_solver, begin_solving
from .start.sampling import Sample, draw_rows, sample_plan, sample_room
from .start.search import Search, outranks, place_landmarks, search_plan, starts_to_try, try_start
from .start.survey import admit_start, survey_sample
from .status import BAD_ARGUMENT, BAD_BUFFER, BAD_SHAPE, NOT_PREPARED, OK


class Fitter(Buffer):
    accelerated: bool
    n_init: int
    tol: float
    max_iter: int
    n_passes: int
    history: Doubles
    sample: Sample
    search: Search


@functools.lru_cache
def fitter_plan(shape: Shape, single: bool, settings: Settings) -> Plan:
    room = sample_room(shape, True)
    return Fitter.plan(
        **settings._asdict(),
        history=settings.max_iter + 1,
        sample=sample_plan(shape, room),
        search=search_plan(shape, room, single),
    )


def new_fitter(
    model: np.ndarray,
    dtype: Any = np.float64,
    *,
    method: str = "auto",
    n_init: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
) -> np.ndarray:
    """Allocate all that one thread needs for whole fits of any number of rows."""
    settings = new_settings(method, n_init, tol, max_iter)
    return fitter_plan(shape_of(model), np.dtype(dtype) == np.float32, settings).allocate()


@helper
def _draw(X: Rows, weights: Rows, seed: int, fitter: Fitter, model: Model) -> int:
    fitter.n_passes += 1
    status = draw_rows(X, weights, 0, seed, fitter.search.workspace, fitter.sample)
    return status or survey_sample(fitter.sample, fitter.search.workspace, model)


@helper
def _open(X: Rows, weights: Rows, seed: int, fitter: Fitter, model: Model) -> int:
    """Check the arguments, draw a uniform sample and set the model's floor."""
    if not valid(fitter):
        return BAD_BUFFER
    solver = fitter.search.solver
    solver.log_likelihood, solver.iteration, solver.converged = math.nan, 0, False
    status = check_workspace(model, fitter.search.workspace)
    if status != OK or not are_data(X, weights, model.D):
        return status or BAD_SHAPE
    sample = fitter.sample
    sample.count, sample.threshold, sample.has_landmarks = 0, 0.0, False
    fitter.n_passes = 0
    return _draw(X, weights, seed, fitter, model)


@helper
def _iterate(X: Rows, weights: Rows, fitter: Fitter, model: Model) -> int:
    workspace = fitter.search.workspace
    solver = fitter.search.solver
    stats = fitter.search.statistics
    status = begin_solving(
        fitter.accelerated, fitter.tol, fitter.max_iter, workspace, model, solver, stats
    )
    while status == OK and not solver.done:
        fitter.n_passes += 1
        status = accumulate_rows(X, weights, model, workspace, stats)
        status = status or advance_solver(workspace, model, solver, stats)
        if status == OK and solver.stepped:
            fitter.history[solver.iteration] = solver.log_likelihood
    return status


@helper
def fit_rows(X: Rows, weights: Rows, seed: int, fitter: Fitter, model: Model) -> int:
    status = _open(X, weights, seed, fitter, model)
    if status != OK or model.fixed:
        return status or BAD_ARGUMENT
    sample, search = fitter.sample, fitter.search
    if sample.threshold > 0:
        place_landmarks(seed, search, sample)
        status = _draw(X, weights, seed + 1, fitter, model)
        if status != OK:
            return status
    n_starts = starts_to_try(
        model.K, model.D, model.kind, fitter.accelerated, fitter.n_init, X.n, sample.count
    )
    best = -math.inf
    for index in range(n_starts):
        status = try_start(index, n_starts, fitter.accelerated, seed, sample, model, search)
        if status != OK:
            return status
        if index == 0 or outranks(search.rank, search.margin, best):
            best, model.prepared = search.rank, False
            assign(search.best, model.parameters)
    return _iterate(X, weights, fitter, model)


@entry
def fit(X: Any, weights: Any, seed: int, fitter: np.ndarray, model: np.ndarray) -> int:
    """Find a start and fit the model to `X`. `weights` may be None."""
    return fit_rows(reading(X), reading(weights), seed, Fitter(fitter), Model(model))


@entry
def refit(X: Any, weights: Any, fitter: np.ndarray, model: np.ndarray) -> int:
    """Fit a prepared model to `X`, starting from where it is."""
    rows = reading(X)
    row_weights = reading(weights)
    state = Fitter(fitter)
    view = Model(model)
    status = _open(rows, row_weights, 0, state, view)
    if status != OK or not view.prepared:
        return status or NOT_PREPARED
    admit_start(view)
    return _iterate(rows, row_weights, state, view)


@entry
def outcome(fitter: np.ndarray) -> tuple[float, int, bool]:
    """The last fit's log-likelihood, its iterations, and whether it converged."""
    state = Fitter(fitter)
    if not valid(state):
        return math.nan, 0, False
    solver = state.search.solver
    return solver.log_likelihood, solver.iteration, solver.converged


@entry
def is_degenerate(model: np.ndarray, k: int) -> bool:
    """Whether the last M-step found component k empty, or held it at the variance floor."""
    view = Model(model)
    return valid(view) and 0 <= k < view.K and view.collapsed[k] > 0
