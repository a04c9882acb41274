"""`fit`: one mixture for one data set."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from ..core.model.buffers import allocate_model
from ..core.model.shape import fixed_bits, new_shape
from ..core.settings import Seed, draw_seed, new_ridge, new_settings, whole_number
from ..mixture import Mixture
from ..sources import open_source
from ..sources.threads import thread_count
from .checks import check_init, check_size
from .progress import Progress
from .result import FitResult, warn_unconverged
from .running import StepCallback, run_fit


def fit(
    X: Any,
    n_components: int,
    *,
    covariance_type: str = "full",
    sample_weight: Any = None,
    init: Mixture | None = None,
    fixed: Iterable[str] = (),
    method: str = "auto",
    prior: str | None = "auto",
    n_init: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    reg_covar: ArrayLike = 0.0,
    rng: Seed = None,
    threads: int | None = None,
    callback: StepCallback | None = None,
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
        method: "auto" searches for a good start and accelerates; "em" is the textbook algorithm.
        prior: "auto" keeps components as wide as the data's resolution, and gives a weak prior
            to those with too few rows; None, like method="em", is plain maximum likelihood.
        n_init: how many starts to try.
        tol: in log-likelihood per unit of weight. It bounds the gain still to come ("auto") or
            the last step's ("em"). At 0, "em" makes exactly `max_iter` steps.
        max_iter: the most iterations.
        reg_covar: added to each covariance's diagonal: one value, or one for each column.
        rng: a seed or a NumPy Generator.
        threads: by default, every core. The result does not depend on it.
        callback: called with each accepted `Step`; returning True ends the fit.
        progress: whether to show a bar; by default, for long fits on a terminal or in a notebook.
    """
    settings, threads = new_settings(method, n_init, tol, max_iter, prior), thread_count(threads)
    K, held = whole_number(n_components, "n_components", 1), fixed_bits(fixed)
    if held and init is None:
        raise ValueError("fixed needs init, which gives the values to hold")
    source = open_source(X, sample_weight, init.columns if isinstance(init, Mixture) else None)
    shape = new_shape(K, source.n_features, covariance_type)
    if init is not None:
        check_init(init, shape)
    check_size(source.n_rows, shape, settings, threads)
    model = allocate_model(shape, new_ridge(reg_covar), held)
    if init is not None:
        init._copy_to(model)
        source.columns = source.columns or init.columns
    with Progress(progress) as bar:
        seed = draw_seed(rng) if init is None else None
        result = run_fit(source, settings, threads, seed, model, callback=callback, bar=bar)
    if not result.converged and result.n_iter >= settings.max_iter:
        warn_unconverged("the fit", settings)
    return result
