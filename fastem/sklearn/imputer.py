"""A transformer that fills in missing cells from a mixture."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ..fitting.selection import select
from .validation import in_memory, seed_of, sizes_of


class MixtureImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill in missing cells with their conditional means or, if `sample_posterior`, with draws.

    `n_components` is a number, several numbers for BIC to choose among, or "bic" for 1 to 9. BIC
    also chooses among the covariance types. The defaults have correlations, because it is those
    that predict a cell. The fitted model is `mixture_`.
    """

    def __init__(
        self,
        n_components: Any = "bic",
        *,
        covariance_type: Any = ("full", "tied"),
        sample_posterior: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.sample_posterior = sample_posterior
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        X, sizes = in_memory(self, X, reset=True), sizes_of(self.n_components)
        kinds, seed = self.covariance_type, seed_of(self.random_state)
        self.mixture_ = select(X, sizes, covariance_type=kinds, rng=seed).best.mixture
        self._draws = check_random_state(self.random_state)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Each call makes new draws, so several calls give a multiple imputation."""
        check_is_fitted(self)
        seed = seed_of(self._draws) if self.sample_posterior else None
        return self.mixture_.impute(in_memory(self, X), seed)
