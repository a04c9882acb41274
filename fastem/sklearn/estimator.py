"""`GaussianMixture`: scikit-learn's names and conventions around `fastem.fit`."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import sklearn.mixture
from sklearn.utils import check_random_state

from ..fitting.online import OnlineEM
from ..fitting.result import FitResult, Step
from ..mixture import Mixture
from .base import MixtureEstimator, Run, allowing_auto, weight_and_rows
from .starts import build_start, given_parameters
from .validation import validated


class GaussianMixture(MixtureEstimator):
    """`sklearn.mixture.GaussianMixture`, with its parameters, attributes and methods.

    `tol`, `max_iter`, `reg_covar` and `init_params` default to "auto", which is `fastem.fit`'s
    behaviour. Given a value, each means what it means in scikit-learn; a `tol` selects plain EM.
    It adds `sample_weight`, `partial_fit`, and the attributes `mixture_` and `degenerate_`.
    """

    _parameter_constraints: ClassVar = allowing_auto(sklearn.mixture.GaussianMixture)

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: Any = "auto",
        reg_covar: Any = "auto",
        max_iter: Any = "auto",
        n_init: int = 1,
        init_params: str = "auto",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X = self._fit(X, sample_weight)
        self._online: OnlineEM | None = None
        self._seen = weight_and_rows(X, sample_weight)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take in one batch of a stream, as `fastem.OnlineEM` does. It carries on from a `fit`."""
        self._validate_params()
        is_fitted = hasattr(self, "converged_")
        X, online = validated(self, X, reset=not is_fitted), getattr(self, "_online", None)
        if online is None:
            seen = getattr(self, "_seen", None)  # release 0.1.0 did not pickle it
            start = self.mixture_ if is_fitted and not seen else None
            if not is_fitted and (given := given_parameters(self, X.shape[1])):
                start = build_start(
                    self, X, sample_weight, given, check_random_state(self.random_state)
                )
            online = OnlineEM(
                self.n_components,
                covariance_type=self.covariance_type,
                init=start,
                prior="auto" if self.reg_covar == "auto" else None,
                reg_covar=self._ridge,
                rng=self._seed(),
            )
            if is_fitted and seen:
                online._resume(self.mixture_, *seen)
        mixture, self._online = online.update(X, sample_weight).mixture, online
        bound = float(np.average(mixture.logpdf(X), weights=sample_weight))
        self._adopt(Run(mixture, [bound], False, np.zeros(self.n_components, bool)))
        return self

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        total, weight = self._totals(X, sample_weight)
        return self._n_parameters() * math.log(weight) - 2 * total

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        return 2 * self._n_parameters() - 2 * self._totals(X, sample_weight)[0]

    def _n_parameters(self) -> int:
        return self.mixture_._shape.free_parameters()

    def _prepare(self, X: Any, weights: Any) -> None:
        given_parameters(self, X.shape[1])  # they are checked even where a warm start ignores them

    def _starts(self, X: Any, weights: Any) -> Iterable[Any]:
        given = given_parameters(self, X.shape[1])
        if self.init_params == "auto" and not given:
            return self._seeds()
        rng = check_random_state(self.random_state)
        tries = range(1 if len(given) == 3 else self.n_init)
        return (build_start(self, X, weights, given, rng) for _ in tries)

    def _warm_start(self) -> Mixture:
        return self.mixture_

    def _options(self, is_plain: bool) -> dict[str, Any]:
        prior = "auto" if self.reg_covar == "auto" else None
        return {"method": "em" if is_plain else "auto", "prior": prior}

    def _step_bound(self, step: Step, total_weight: float) -> float:
        return (step.log_likelihood - step.gain) / total_weight  # before the step

    def _bounds(self, result: FitResult) -> np.ndarray:
        return result.history / result.total_weight
