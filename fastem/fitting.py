"""`fit`: check the input, find a start, and make passes until the solver is done."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .checks import Seed, check_memory, draw_seed, whole_number
from .core import solver as solving
from .core.buffers import (
    Model,
    Shape,
    fixed_bits,
    free_parameters,
    model_plan,
    new_shape,
    statistics_plan,
)
from .core.solver import Solver, solver_plan
from .mixture import Mixture
from .progress import Progress
from .result import FitResult, Step
from .settings import Settings
from .sources import open_source
from .sources.chunk import raise_for
from .sources.source import Source
from .sources.team import Team
from .sources.threads import thread_count
from .starting import choose_start, draw_sample, set_floor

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
    settings = Settings.checked(method, n_init, tol, max_iter, reg_covar)
    K, threads, held = (
        whole_number(n_components, "n_components", 1),
        thread_count(threads),
        fixed_bits(fixed),
    )
    if init is not None and not isinstance(init, Mixture):
        raise TypeError(f"init must be a fastem.Mixture, not {type(init).__name__}")
    if held and init is None:
        raise ValueError("fixed needs init, which gives the values to hold")
    source = open_source(X, sample_weight, init.columns if init else None)
    shape = new_shape(K, source.n_features, covariance_type)
    check_size(source, shape, settings, threads)
    if init is not None:
        _check_init(init, shape, covariance_type)

    model = model_plan(shape, settings.reg_covar, held).allocate()
    team = Team(shape, source.single, threads)
    with Progress(progress) as bar:
        if init is None:
            seed = draw_seed(rng)
            sample = draw_sample(source, team, shape, seed, model)
            choose_start(sample, source.n_rows or 0, shape, settings, seed, threads, model)
            del sample
        else:
            source.columns = source.columns or init.columns
            Model(model).parameters.array[:] = Model(init._model).parameters.array
            set_floor(source, team, shape, model)
            check_size(source, shape, settings, threads)
        result = converge(source, team, shape, settings, model, callback, bar)
    if not result.converged and result.n_iter >= settings.max_iter:
        settings.warn_unconverged("the fit")
    return result


def check_size(source: Source, shape: Shape, settings: Settings, threads: int) -> None:
    if source.n_rows is not None and source.n_rows < shape.K:
        raise ValueError(f"X has only {source.n_rows} rows, fewer than the {shape.K} components")
    models = 3 * model_plan(shape).size + (1 + 2 * threads) * statistics_plan(shape).size
    check_memory(shape, models + solver_plan(shape, settings.accelerated).size)


def _check_init(init: Mixture, shape: Shape, covariance_type: str) -> None:
    for name, given, wanted in (
        ("n_components", init.n_components, shape.K),
        ("number of columns", init.n_features, shape.D),
        ("covariance_type", init.covariance_type, covariance_type),
    ):
        if given != wanted:
            raise ValueError(f"init's {name} is {given!r}, but the fit's is {wanted!r}")


def converge(
    source: Source,
    team: Team,
    shape: Shape,
    settings: Settings,
    model: np.ndarray,
    callback: Callback | None,
    bar: Progress,
) -> FitResult:
    """Iterate on all the rows, from the model's parameters."""
    statistics = statistics_plan(shape).allocate()
    solver = Solver(solver_plan(shape, settings.accelerated).allocate())
    buffers = team.workspace, model, solver.array, statistics
    raise_for(solving.begin(settings.accelerated, settings.tol, settings.max_iter, *buffers))

    def accepted() -> Mixture:
        return Mixture._of(shape, solver.accepted.array, source.columns)

    history: list[float] = []
    while not solver.done:
        source.accumulate(team, model, statistics)
        raise_for(solving.advance(*buffers))
        bar.tick(log_likelihood=solver.log_likelihood)
        if solver.stepped:
            history[solver.iteration :] = [solver.log_likelihood]  # a reseeding starts again
            if (
                callback
                and solver.iteration > 0
                and callback(Step(solver.iteration, accepted(), history[-1]))
            ):
                break
    return FitResult(
        mixture=accepted(),
        log_likelihood=history[-1],
        history=np.array(history),
        n_passes=source.n_passes,
        converged=solver.converged,
        degenerate=Model(model).collapsed > 0,
        total_weight=solver.weight,
        n_parameters=free_parameters(*shape, Model(model).fixed),
    )
