"""`fit`: check the input, find a start, and make passes until the solver is done."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..core import solver as solving
from ..core.buffers import (
    Model,
    Shape,
    fixed_bits,
    free_parameters,
    model_plan,
    new_shape,
    statistics_plan,
)
from ..core.settings import (
    Seed,
    Settings,
    draw_seed,
    new_settings,
    non_negative,
    whole_number,
)
from ..core.solver import Solver, solver_plan
from ..mixture import Mixture
from ..sources import open_source
from ..sources.chunk import raise_for
from ..sources.source import Source
from ..sources.team import Team
from ..sources.threads import thread_count
from .checks import check_init, check_memory
from .progress import Progress
from .result import FitResult, Step, warn_unconverged
from .starting import check_rows, choose_start, draw_sample, set_floor

Callback = Callable[[Step], bool | None]


def fit(
    X: Any,
    n_components: int,
    *,
    covariance_type: str = "full",
    sample_weight: Any = None,
    init: Mixture | None = None,
    fixed: Iterable[str] = (),
    method: str = "auto",
    n_init: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    reg_covar: float = 0.0,
    rng: Seed = None,
    threads: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
) -> FitResult:
    """Fit a Gaussian mixture by maximum likelihood, in memory that does not grow with the rows.

    Args:
        X: (N, D), or (N,) for one column: an array, a frame, anything with a shape and row
            slicing, a Dask array, or a function that returns a fresh iterator of chunks.
        n_components: K.
        covariance_type: "full", "tied", "diag" or "spherical".
        sample_weight: one for each row; 2 means the row twice.
        init: a mixture to start from.
        fixed: any of "weights", "means" and "covariances", to hold as they are in `init`.
        method: "auto" tries several starts and accelerates; "em" is the textbook algorithm.
        n_init: how many starts to try.
        tol: in log-likelihood per unit of weight. It bounds the gain still to come ("auto") or
            the last step's ("em"). At 0, "em" makes exactly `max_iter` steps.
        max_iter: the most iterations.
        reg_covar: added to each covariance's diagonal.
        rng: a seed or a NumPy Generator.
        threads: by default, every core. The result does not depend on it.
        callback: called with each accepted `Step`; returning True ends the fit.
        progress: whether to show a bar; by default, for long fits on a terminal or in a notebook.
    """
    settings, threads = new_settings(method, n_init, tol, max_iter), thread_count(threads)
    K, held = whole_number(n_components, "n_components", 1), fixed_bits(fixed)
    if held and init is None:
        raise ValueError("fixed needs init, which gives the values to hold")
    source = open_source(X, sample_weight, init.columns if isinstance(init, Mixture) else None)
    shape = new_shape(K, source.n_features, covariance_type)
    if init is not None:
        check_init(init, shape)
    check_size(source, shape, settings, threads)
    model = model_plan(shape, non_negative(reg_covar, "reg_covar"), held).allocate()
    with Progress(progress) as bar:
        team = Team(shape, source.single, threads)
        result = fit_source(source, team, settings, init, rng, model, callback, bar)
    if not result.converged and result.n_iter >= settings.max_iter:
        warn_unconverged("the fit", settings)
    return result


def check_size(source: Source, shape: Shape, settings: Settings, threads: int) -> None:
    check_rows(source.n_rows, shape.K)
    models = 3 * model_plan(shape).size + (1 + 2 * threads) * statistics_plan(shape).size
    check_memory(shape, models + solver_plan(shape, settings.accelerated).size)


def fit_source(
    source: Source,
    team: Team,
    settings: Settings,
    init: Mixture | None,
    rng: Seed,
    model: np.ndarray,
    callback: Callback | None = None,
    bar: Progress | None = None,
) -> FitResult:
    """Fit `model`, once every argument has been checked."""
    if init is None:
        seed = draw_seed(rng)
        choose_start(
            draw_sample(source, team, seed, model),
            source.n_rows or 0,
            settings,
            seed,
            team.threads,
            model,
        )
    else:
        init._copy_to(model)
        source.columns = source.columns or init.columns
        set_floor(source, team, model)
        check_rows(source.n_rows, team.shape.K)
    return converge(source, team, settings, model, callback, bar)


def converge(
    source: Source,
    team: Team,
    settings: Settings,
    model: np.ndarray,
    callback: Callback | None = None,
    bar: Progress | None = None,
) -> FitResult:
    """Iterate on all the rows, from the model's parameters."""
    shape, statistics = team.shape, statistics_plan(team.shape).allocate()
    solver = Solver(solver_plan(shape, settings.accelerated).allocate())
    buffers = team.workspace, model, solver.array, statistics
    raise_for(solving.begin(settings.accelerated, settings.tol, settings.max_iter, *buffers))

    def accepted() -> Callable[[], Mixture]:
        return functools.partial(Mixture._of, shape, solver.accepted.array.copy(), source.columns)

    history: list[float] = []
    while not solver.done:
        source.accumulate(team, model, statistics)
        raise_for(solving.advance(*buffers))
        if bar:
            bar.tick(log_likelihood=solver.log_likelihood)
        if solver.stepped:
            iteration = solver.iteration
            history[iteration:] = [solver.log_likelihood]  # a reseeding starts it again
            if callback and iteration:
                step = Step(iteration, history[-1], history[-1] - history[-2], accepted())
                if callback(step):
                    break
    return FitResult(
        mixture=accepted()(),
        history=np.array(history),
        n_passes=source.n_passes,
        converged=solver.converged,
        degenerate=Model(model).collapsed > 0,
        total_weight=solver.weight,
        n_parameters=free_parameters(*shape, Model(model).fixed),
    )
