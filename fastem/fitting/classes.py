"""A mixture for each class, fitted as one model in which a label allows several components."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.model.buffers import Model, allocate_model
from ..core.model.shape import Shape, new_shape
from ..core.settings import new_ridge, new_settings
from ..mixture import Mixture
from ..sources import open_source
from ..sources.chunk import with_holes_if_any
from ..sources.threads import thread_count
from .refitting import with_every_column
from .result import FitResult
from .running import run_fit
from .selection import select
from .single import fit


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
    parts = []
    for label in range(n_classes if max(sizes) > 1 else 0):
        is_member = labels == label if weights is None else (labels == label) & (weights > 0)
        rows = with_every_column(X[is_member], simple.mixture)
        own = None if weights is None else weights[is_member]
        affordable = {min(size, len(rows)) for size in sizes}
        if len(affordable) == 1:
            parts.append(fit(rows, *affordable, sample_weight=own, **options).mixture)
        else:
            parts.append(select(rows, affordable, sample_weight=own, **options).best.mixture)
    if all(part.n_components == 1 for part in parts):
        return simple, np.arange(n_classes)
    classes = np.repeat(range(n_classes), [part.n_components for part in parts])
    start = _joined(parts, simple.mixture)
    source, settings = (
        open_source(X, weights, labels=labels),
        new_settings("auto", None, None, None),
    )

    def refit(shape: Shape) -> FitResult:
        model = allocate_model(shape, new_ridge(0.0))
        start._copy_to(model)
        Model(model).classes[:] = classes
        return run_fit(source, settings, thread_count(None), None, model)

    shape = new_shape(len(classes), X.shape[1], covariance_type)._replace(labelled=True)
    return with_holes_if_any(shape, "fit", refit), classes


def _joined(parts: list[Mixture], simple: Mixture) -> Mixture:
    """`simple` has one component for each class."""
    weights = [share * part.weights for share, part in zip(simple.weights, parts, strict=True)]
    covariances = simple.covariances
    if not simple._shape.storage.shared:
        covariances = np.concatenate([part.covariances for part in parts])
    means = np.concatenate([part.means for part in parts])
    return Mixture(np.concatenate(weights), means, covariances, simple.covariance_type)
