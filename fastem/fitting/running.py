"""Run the compiled fit on a source: make the passes that it asks for, and report its steps."""

import functools
import math
from collections.abc import Callable

import numpy as np

from ..core import entries, needs
from ..core.data import ACCUMULATE, DRAW, DRAW_LARGE, STOP
from ..core.model.buffers import Model, copy_all_but_prior
from ..core.model.conjugate import filled_in, with_prior
from ..core.model.shape import Shape
from ..core.settings import Settings
from ..core.start.candidates import search_plan
from ..core.start.drawing import large_sample_plan
from ..core.start.sample import Sample, sample_capacity, sample_plan
from ..core.state import Solver, solver_plan, surrogate_plan
from ..core.status import EMPTY_COLUMN, OK, TOO_FEW_ROWS
from ..core.team import BRIEF_WORK
from ..mixture import Mixture
from ..sources.source import Source
from ..sources.team import Team
from .checks import check_counts, check_rows, check_usable_rows, empty_column
from .progress import Progress, Report
from .result import FitResult, Step, used_parameters
from .watching import Watch

StepCallback = Callable[[Step], bool | None]

_UNUSED = np.empty(0)


def run_fit(
    source: Source,
    settings: Settings,
    threads: int,
    seed: int | None,
    model: np.ndarray,
    sample: Sample | None = None,
    large: Sample | None = None,
    callback: StepCallback | None = None,
    bar: Progress | None = None,
    start_weight: float = 0.0,
) -> FitResult:
    """Fit `model`: from its own parameters if there is no seed.

    The result's mixture keeps the model. Samples that are already drawn are used again. A
    variational fit takes its start for the posterior of rows of `start_weight`, if that is known.
    """
    given, model = model, with_prior(model, settings.prior, settings.variational)
    view, has_start = Model(model), seed is None
    shape = view.shape
    work = needs.for_fit(shape, settings, has_start, source.n_rows)
    if bar and not needs.is_loaded(shape, source.single, work):
        bar.follow(lambda: Report("compiling"))
    team = Team(shape, source.single, threads, work, source.n_rows)
    sample = sample or Sample(
        sample_plan(shape, sample_capacity(shape, not has_start), source.n_rows).allocate()
    )
    samples, surrogate = [sample], _UNUSED
    if work & needs.LARGE_SAMPLE:
        samples.append(large or Sample(large_sample_plan(shape, source.n_rows).allocate()))
    if work & needs.SURROGATE:
        surrogate = surrogate_plan(shape, settings).allocate()
    passes_before = sum(each.n_passes for each in samples)
    most_rows = sample.usual_keep if (source.n_rows or 0) > sample.capacity else sample.capacity
    search, single = _UNUSED, bool(work & needs.SINGLE_SEARCH)
    if not has_start:
        search = search_plan(shape, settings, most_rows, threads, single).allocate()
    solver = Solver(solver_plan(shape, settings).allocate())
    if shape.variational:
        view.prior.posterior_rows = start_weight
        solver.notes_midway = settings.textbook and callback is not None

    watch = Watch(source, team, search, solver)

    def serve(request: int, argument: int) -> int:
        watch.note(request)
        if request in (DRAW, DRAW_LARGE):
            source.draw(team, argument, samples[request == DRAW_LARGE].array)
            watch.note(None)
        elif request == ACCUMULATE:
            check_rows(source.n_rows, shape.K)
            source.accumulate(team, model, solver.statistics.array)
        elif callback and solver.stepped and solver.iteration:
            return STOP if callback(_step(solver, shape, source.columns)) else OK
        return OK

    # A fit that is over in a moment needs no one to watch it, or to listen for Ctrl-C.
    pass_work = (source.n_rows or math.inf) * shape.row_work
    is_brief = pass_work * (settings.max_iter + 1) + shape.step_work < BRIEF_WORK and not callback
    if bar and not is_brief:
        bar.follow(watch.report)
    arguments = (
        seed or 0,
        has_start,
        sample.array,
        search,
        solver.array,
        samples[1].array if samples[1:] else _UNUSED,
        surrogate,
        model,
    )
    status = source.call(team, entries.fit, serve, is_brief, *arguments)
    if status == TOO_FEW_ROWS:
        check_usable_rows(sample.count, shape.K)
    if status == EMPTY_COLUMN:
        raise empty_column(int(sample.observed.argmin()), source.columns)
    source.raise_for(status, shape)
    if shape.variational and solver.statistics.rows > 1:
        check_counts(solver.weight)
    if model is not given:
        copy_all_but_prior(model, given)
    mixture = Mixture._holding(shape, model, source.columns)
    regularised = np.zeros(shape.K, bool)
    if view.has_prior:
        regularised[:] = view.prior_switches[: shape.covariances[0]] % 2
    return FitResult(
        mixture=mixture,
        history=solver.history[: solver.iteration + 1].copy(),
        n_passes=sum(each.n_passes for each in samples) - passes_before + solver.n_passes,
        converged=solver.converged,
        degenerate=view.collapsed > 0,
        total_weight=solver.weight,
        n_parameters=used_parameters(shape, mixture, solver.weight)
        if shape.variational
        else view.n_parameters,
        objective=solver.objectives[: solver.iteration + 1].copy(),
        regularised=regularised,
        covariance_type=shape.covariance_type,
        n_missing=solver.n_missing,
        prior=settings.prior and filled_in(settings.prior, view.prior),
        variational=shape.variational,
        _rank=solver.rank,
        _floor=view.least_variances,
    )


def _step(solver: Solver, shape: Shape, columns: tuple[str, ...] | None) -> Step:
    before, after = solver.history[solver.iteration - 1 : solver.iteration + 1].tolist()
    build = functools.partial(Mixture._of, shape, solver.accepted.array.copy(), columns)
    return Step(solver.iteration, after, after - before, build, solver.midway_bound)
