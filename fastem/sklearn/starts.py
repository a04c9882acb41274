"""scikit-learn's ways to give a start: `init_params` and the three `*_init` arrays."""

from typing import Any

import numpy as np
import sklearn.mixture
from sklearn.utils import check_array

from ..core.model.shape import new_shape
from ..fitting.single import fit
from ..mixture import Mixture
from ..mixture.parameters import public_shape
from ..sources import open_source
from ..sources.sampling import random_rows

_MOST_ROWS = 20_000


def checked(values: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = check_array(values, dtype=np.float64, ensure_2d=False, allow_nd=True)
    if array.shape != shape:
        raise ValueError(
            f"The parameter '{name}' should have the shape of {shape}, but got {array.shape}"
        )
    return array


def check_positive(values: np.ndarray, kind: str, name: str) -> None:
    if kind in ("diag", "spherical"):
        if (values <= 0).any():
            raise ValueError(f"'{kind} {name}' should be positive")
    elif not np.allclose(values, values.mT) or (np.linalg.eigvalsh(values) <= 0).any():
        raise ValueError(f"'{kind} {name}' should be symmetric, positive-definite")


def _covariances(precisions: np.ndarray, kind: str) -> np.ndarray:
    check_positive(precisions, kind, "precision")
    if kind in ("diag", "spherical"):
        return 1 / precisions
    covariances = np.linalg.inv(precisions)
    return (covariances + covariances.mT) / 2


def given_parameters(estimator: Any, D: int) -> dict[str, np.ndarray]:
    """Those of the `*_init` arrays that are set, checked, under `Mixture`'s names."""
    K, kind, given = estimator.n_components, estimator.covariance_type, {}
    if estimator.weights_init is not None:
        given["weights"] = weights = checked(estimator.weights_init, (K,), "weights")
        if weights.min() < 0 or weights.max() > 1:
            raise ValueError(
                "The parameter 'weights' should be in the range [0, 1], but got max value "
                f"{weights.max():.5f}, min value {weights.min():.5f}"
            )
        if abs(weights.sum() - 1) > 1e-6:
            raise ValueError(
                f"The parameter 'weights' should be normalized, "
                f"but got sum(weights) = {weights.sum():.5f}"
            )
    if estimator.means_init is not None:
        given["means"] = checked(estimator.means_init, (K, D), "means")
    if estimator.precisions_init is not None:
        precisions = checked(
            estimator.precisions_init, public_shape(new_shape(K, D, kind)), f"{kind} precision"
        )
        given["covariances"] = _covariances(precisions, kind)
    return given


def rows_for_start(estimator: Any, X: Any, weights: Any, rng: np.random.RandomState) -> np.ndarray:
    """A bounded sample that scikit-learn can take: without holes or weights."""
    rows, shares = random_rows(
        open_source(X, weights), max(_MOST_ROWS, 20 * estimator.n_components)
    )
    if np.isnan(rows).any():
        rows = fit(rows, 1, covariance_type=estimator.covariance_type, rng=0).mixture.impute(rows)
    if weights is not None:
        rows = rows[rng.choice(len(rows), _MOST_ROWS, p=shares / shares.sum())]
    return rows


def _by_scikit_learn(
    estimator: Any, X: Any, weights: Any, rng: np.random.RandomState
) -> dict[str, np.ndarray]:
    """Its own start, on a bounded sample of the rows."""
    rows = rows_for_start(estimator, X, weights, rng)
    ridge = (
        estimator.reg_covar
        if estimator.reg_covar != "auto"
        else 1e-6 * (rows.var(axis=0).mean() or 1)
    )
    model = sklearn.mixture.GaussianMixture(
        estimator.n_components,
        covariance_type=estimator.covariance_type,
        init_params="kmeans" if estimator.init_params == "auto" else estimator.init_params,
        reg_covar=ridge,
        max_iter=0,
        random_state=rng,
    ).fit(rows)
    return {
        "weights": model.weights_ / model.weights_.sum(),
        "means": model.means_,
        "covariances": model.covariances_,
    }


def _around_means(means: np.ndarray, X: Any, weights: Any, kind: str) -> dict[str, np.ndarray]:
    """The weights and covariances of the rows nearest to each mean."""
    K, D = means.shape
    options: dict[str, Any] = {
        "covariance_type": kind,
        "sample_weight": weights,
        "method": "em",
        "tol": 0,
    }
    narrow = 1e-6 * fit(X, 1, max_iter=0, rng=0, **options).mixture.covariances
    start = Mixture(
        np.full(K, 1 / K), means, np.broadcast_to(narrow, public_shape(new_shape(K, D, kind))), kind
    )
    mixture = fit(X, K, init=start, max_iter=1, **options).mixture
    return {"weights": mixture.weights, "covariances": mixture.covariances}


def build_start(
    estimator: Any, X: Any, weights: Any, given: dict[str, np.ndarray], rng: np.random.RandomState
) -> Mixture:
    """The given parameters, with the rest filled in by `init_params`."""
    kind = estimator.covariance_type
    if len(given) < 3 and "means" in given and estimator.init_params == "auto":
        given = _around_means(given["means"], X, weights, kind) | given
    elif len(given) < 3:
        given = _by_scikit_learn(estimator, X, weights, rng) | given
    return Mixture(given["weights"], given["means"], given["covariances"], kind)
