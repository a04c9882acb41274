"""A mixture for each class, fitted as one model in which a label allows several components."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.model.buffers import Model, allocate_model
from ..core.model.shape import Shape, new_shape
from ..core.settings import new_settings
from ..mixture import Mixture
from ..sources import open_source
from ..sources.chunk import with_holes_if_any
from ..sources.threads import thread_count
from .refitting import with_every_column
from .result import FitResult
from .running import run_fit
from .selection import select
from .single import fit

_SMOOTHING = 0.25  # rows of the pooled variances, for each column; up to 1 does about as well


def fit_classes(
    X: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    sizes: Sequence[int],
    covariance_type: str,
    seed: int,
) -> tuple[FitResult, np.ndarray]:
    """The joint fit, and the class of each component. BIC gives each class one of the `sizes`."""
    n_classes = int(labels.max()) + 1
    options: dict[str, Any] = {"covariance_type": covariance_type, "rng": seed}
    simple = fit(X, n_classes, labels=labels, sample_weight=weights, **options)
    classes, start, ridge = np.arange(n_classes), simple.mixture, _ridge_for(simple)
    if max(sizes) > 1:
        counts = np.ones(len(X)) if weights is None else weights
        is_used, parts = (counts > 0) & ~np.isnan(X).all(axis=1), []
        for label in classes:
            members = is_used & (labels == label)
            if members.any():
                rows, row_weights = with_every_column(X[members], start), counts[members]
            else:  # it keeps one component, at the mean that it has
                rows, row_weights = start.means[[label]], np.ones(1)
            parts.append(_fit_class(rows, row_weights, sizes, options))
        classes, start = classes.repeat([p.n_components for p in parts]), _joined(parts, start)
    if len(classes) == n_classes and not ridge.any():
        return simple, classes
    source = open_source(X, weights, labels=labels)
    settings = new_settings("auto", None, None, None)

    def refit(shape: Shape) -> FitResult:
        model = allocate_model(shape, ridge)
        start._copy_to(model)
        Model(model).classes[:] = classes
        return run_fit(source, settings, thread_count(None), None, model)

    shape = new_shape(len(classes), X.shape[1], covariance_type)._replace(labelled=True)
    return with_holes_if_any(shape, "fit", refit), classes


def _ridge_for(simple: FitResult) -> np.ndarray:
    """Where a class has too few rows for a matrix, all get a share of the variances within classes.

    Comparing densities calls for more smoothing than estimating one does (Friedman, 1989).
    """
    mixture = simple.mixture
    if not (simple.regularised.any() and mixture._shape.matrix_side):
        return np.zeros(())
    rows = simple.total_weight / mixture.n_components
    return min(_SMOOTHING * mixture.n_features / rows, 1.0) * (mixture.weights @ mixture.variances)


def _fit_class(
    X: np.ndarray, weights: np.ndarray, sizes: Sequence[int], options: dict[str, Any]
) -> Mixture:
    affordable = {min(size, len(X)) for size in sizes}
    if len(affordable) == 1:
        return fit(X, *affordable, sample_weight=weights, **options).mixture
    return select(X, affordable, sample_weight=weights, **options).best.mixture


def _joined(parts: list[Mixture], simple: Mixture) -> Mixture:
    """`simple` has one component for each class."""
    weights = [share * part.weights for share, part in zip(simple.weights, parts, strict=True)]
    covariances = simple.covariances
    if not simple._shape.storage.shared:
        covariances = np.concatenate([part.covariances for part in parts])
    means = np.concatenate([part.means for part in parts])
    return Mixture(np.concatenate(weights), means, covariances, simple.covariance_type)
