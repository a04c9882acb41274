"""`fit`: one mixture for one data set."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.hyperparameters import Prior
from ..core.model.buffers import allocate_model
from ..core.model.noise import has_noise, set_noise
from ..core.model.shape import Shape, fixed_bits, new_shape
from ..core.settings import Seed, draw_seed, new_ridge, new_settings, whole_number
from ..mixture import Mixture
from ..sources import open_source
from ..sources.chunk import with_holes_if_any
from ..sources.labels import component_names
from ..sources.threads import thread_count
from .checks import check_init, check_size
from .progress import Progress
from .result import FitResult, warn_unconverged
from .running import StepCallback, run_fit


class Posterior(NamedTuple):
    """An `init` for a variational fit: a mixture, and the weight of the rows that it stands for."""

    mixture: Mixture
    total_weight: float


def _as_labels(init: Any, X: Any) -> Any:
    if (
        isinstance(init, dict)
        or (isinstance(init, str) and isinstance(X, np.ndarray | list))
        or not (hasattr(init, "__len__") or hasattr(init, "shape"))
    ):
        raise TypeError(
            f"init must be a fastem.Mixture, a fit's result or a label for each row, "
            f"not {type(init).__name__}"
        )
    if callable(X):
        raise ValueError("with a chunk function, init must be a mixture or a fit's result")
    return init


def fit(
    X: Any,
    n_components: int,
    *,
    covariance_type: str | None = None,
    columns: Any = None,
    sample_weight: Any = None,
    labels: Any = None,
    noise: bool | float = False,
    missing: str = "fit",
    init: Any = None,
    fixed: Iterable[str] = (),
    method: str = "auto",
    prior: Prior | str | None = "auto",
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
        X: (N, D), or (N,) for one column: an array, a frame, a path, anything with a shape and row
            slicing, a Dask array, or a function that returns a fresh iterator of chunks.
        n_components: K.
        covariance_type: "full", "tied", "diag" or "spherical"; by default init's, or "full".
        columns: those to fit, of a file or a frame.
        sample_weight: one for each row, or the name of a column; 2 means the row twice.
        labels: each row's component, by number or by name, and -1 or a missing value where it is
            not known; or the name of a column.
        noise: True adds a uniform component over the data's bounding box, for outliers and
            clutter; a number gives its density. The noise of an `init` is kept.
        missing: "fit" takes NaN, NA, null and masked cells as missing at random; or "raise".
        init: what to start from: a mixture, a fit's result, or a label for each row.
        fixed: any of "weights", "means" and "covariances", to hold as they are in `init`.
        method: "auto" searches for a good start and accelerates; "em" is the textbook algorithm.
            "variational" is variational Bayes, which leaves spare components unused, and
            "variational-em" is its textbook algorithm.
        prior: "auto" keeps components as wide as the data's resolution, and gives a weak prior
            to those with too few rows; None, like method="em", is plain maximum likelihood.
            With a `Prior`, the fit is the posterior's mode.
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
    ridge, seed, passes_before = new_ridge(reg_covar), None, 0
    if isinstance(init, Mixture | FitResult):
        covariance_type = init.covariance_type if covariance_type is None else covariance_type
    start, start_weight = init, 0.0
    if isinstance(init, FitResult | Posterior):
        start, start_weight = init.mixture, init.total_weight
    covariance_type = "full" if covariance_type is None else covariance_type
    if start is None:
        seed = draw_seed(rng)
    elif not isinstance(start, Mixture):
        options: dict[str, Any] = {"covariance_type": covariance_type, "missing": missing}
        options |= {"columns": columns, "sample_weight": sample_weight}
        options |= {"method": method, "prior": prior}
        options |= {"reg_covar": reg_covar, "rng": rng, "threads": threads, "progress": progress}
        labelled = fit(X, K, labels=_as_labels(start, X), **options)
        start, passes_before = labelled.mixture, labelled.n_passes
        start_weight = labelled.total_weight
    needed, names = (start.columns, start.labels) if start else (None, None)
    source = open_source(X, sample_weight, needed, labels, chosen=columns, label_order=names)
    names = component_names(source.label_names, K) if source.label_names else names

    def run(shape: Shape) -> FitResult:
        check_size(source.n_rows, shape, settings, threads)
        model = allocate_model(shape, ridge, held)
        set_noise(noise, model)
        if start is not None:
            start._copy_to(model)
        options: dict[str, Any] = {"callback": callback, "bar": bar, "start_weight": start_weight}
        return run_fit(source, settings, threads, seed, model, **options)

    shape = new_shape(K, source.n_features, covariance_type)
    is_noisy = has_noise(noise) or (start is not None and start._shape.noise)
    if is_noisy or source.labelled:
        shape = shape._replace(labelled=source.labelled, noise=is_noisy)
    if start is not None:
        check_init(start, shape)
        source.columns = source.columns or start.columns
    with Progress(progress) as bar:
        result = with_holes_if_any(shape, missing, run)
    result.mixture._labels = names
    if passes_before:
        result = dataclasses.replace(result, n_passes=result.n_passes + passes_before)
    if not result.converged and result.n_iter >= settings.max_iter:
        warn_unconverged("the fit", settings)
    return result
