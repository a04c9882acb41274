"""Mixture discriminant analysis: a mixture for each class, and Bayes' rule."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, column_or_1d

from ..fitting.classes import fit_classes
from ..sources.labels import numbered
from ..sources.numbers import is_masked
from .validation import in_memory, seed_of, sizes_of


def _encoded(y: np.ndarray, is_hidden: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each row's index among them or -1.

    Where -1 is one of only two labels, it is a class, as in the usual coding of -1 and 1.
    """
    if y.dtype.kind == "O":  # as pandas gives a column of names that has empty cells
        y = np.where(numbered(y, "y")[0] < 0, -1, y)
    elif y.dtype.kind == "f" and np.isnan(y).any():
        raise ValueError("Input y contains NaN; mark an unknown label with -1")
    assert_all_finite(y, input_name="y")
    unknown = "-1" if y.dtype.kind == "U" else -1  # NumPy makes text of it in a list of names
    is_known = y != unknown if y.dtype.kind in "ifOU" else np.ones(len(y), bool)
    if not is_known.any():
        raise ValueError("every label is -1, so there is no class to learn")
    if y.dtype.kind != "O" and (y[is_known] == y[is_known][0]).all():
        is_known[:] = True
    if is_hidden is not None:
        is_known &= ~is_hidden
    check_classification_targets(y[is_known])
    indices = np.full(len(y), -1)
    classes, indices[is_known] = np.unique(y[is_known], return_inverse=True)
    return classes, indices


class MixtureClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that takes missing cells, and also learns from rows whose label is -1.

    `n_components` is the size of each class's mixture: a number, several numbers for BIC to choose
    among, or "bic" for 1 to 9. A "tied" covariance is shared by all classes. `mixture_` holds all
    the components, and `component_classes_` has the class of each.
    """

    def __init__(
        self, n_components: Any = 1, *, covariance_type: str = "full", random_state: Any = None
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X = in_memory(self, X, reset=True)
        if y is None:
            raise ValueError("MixtureClassifier requires y to be passed, but the target y is None")
        is_hidden = np.ma.getmaskarray(y).ravel() if is_masked(y) else None
        self.classes_, labels = _encoded(column_or_1d(y, warn=True), is_hidden)
        weights = None if sample_weight is None else _check_sample_weight(sample_weight, X)
        sizes, seed = sizes_of(self.n_components), seed_of(self.random_state)
        result, self._indices = fit_classes(X, labels, weights, sizes, self.covariance_type, seed)
        self.mixture_, self.component_classes_ = result.mixture, self.classes_[self._indices]
        self.n_iter_ = result.n_iter
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        shares = self.mixture_.predict_proba(in_memory(self, X))
        firsts = np.searchsorted(self._indices, range(len(self.classes_)))
        return np.add.reduceat(shares, firsts, axis=1)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
