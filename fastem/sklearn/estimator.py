"""The estimator: scikit-learn's names and conventions around `fastem.fit`."""

import math
import numbers
import warnings
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import sklearn.mixture
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from ..core.settings import DEFAULT_MAX_ITER
from ..fitting.online import OnlineEM
from ..fitting.result import Step
from ..fitting.single import fit
from ..mixture import Mixture
from ..mixture.evaluation import total_log_likelihood
from ..mixture.generation import draw_rows
from ..sources import open_source
from .starts import build_start, given_parameters
from .validation import validated

_AUTO = ("tol", "max_iter", "reg_covar", "init_params")


class _Run(NamedTuple):
    mixture: Mixture
    lower_bounds: list[float]
    converged: bool
    degenerate: np.ndarray
    rank: float = math.nan

    @property
    def lower_bound(self) -> float:
        return self.lower_bounds[-1] if self.lower_bounds else -math.inf


def _weight_and_rows(X: Any, weights: Any) -> tuple[float, int]:
    if weights is None:
        return float(X.shape[0]), X.shape[0]
    weights = np.asarray(weights)
    return float(weights.sum(dtype=float)), int(np.count_nonzero(weights))


class GaussianMixture(DensityMixin, BaseEstimator):
    """`sklearn.mixture.GaussianMixture`, with its parameters, attributes and methods.

    `tol`, `max_iter`, `reg_covar` and `init_params` default to "auto", which is `fastem.fit`'s
    behaviour. Given a value, each means what it means in scikit-learn; a `tol` selects plain EM.
    It adds `sample_weight`, `partial_fit`, and the attributes `mixture_` and `degenerate_`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        name: [*constraints, *[StrOptions({"auto"})] * (name in _AUTO)]
        for name, constraints in sklearn.mixture.GaussianMixture._parameter_constraints.items()
    }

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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self._validate_params()
        X = validated(self, X, reset=True, least_rows=2)
        if X.shape[0] < self.n_components:
            raise ValueError(
                f"Expected n_samples >= n_components but got "
                f"n_components = {self.n_components}, n_samples = {X.shape[0]}"
            )
        given = given_parameters(self, X.shape[1])
        if self.warm_start and hasattr(self, "converged_"):
            runs = [self._run(X, sample_weight, self.mixture_, self.lower_bound_)]
        elif self.init_params == "auto" and not given:
            seed = self._seed()
            runs = [self._run(X, sample_weight, seed + i) for i in range(self.n_init)]
        else:
            rng = check_random_state(self.random_state)
            tries = range(1 if len(given) == 3 else self.n_init)
            runs = [
                self._run(X, sample_weight, build_start(self, X, sample_weight, given, rng))
                for _ in tries
            ]
        best = max(runs, key=lambda run: run.rank)
        if best.lower_bounds and not best.converged:
            message = (
                "Best performing initialization did not converge. Try different init parameters, "
                "or increase max_iter, tol, or check for degenerate data."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self._adopt(best)
        self._online: OnlineEM | None = None
        self._seen = _weight_and_rows(X, sample_weight)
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
        self._adopt(_Run(mixture, [bound], False, np.zeros(self.n_components, bool)))
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: Any) -> np.ndarray:
        return self.mixture_.predict(validated(self, X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.mixture_.predict_proba(validated(self, X))

    def score_samples(self, X: Any) -> np.ndarray:
        return self.mixture_.logpdf(validated(self, X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of a row."""
        total, weight = self._totals(X, sample_weight)
        return total / weight

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        total, weight = self._totals(X, sample_weight)
        return self._n_parameters() * math.log(weight) - 2 * total

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        return 2 * self._n_parameters() - 2 * self._totals(X, sample_weight)[0]

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Rows and their components, sorted by component as in scikit-learn."""
        mixture = self.mixture_
        if n_samples < 1:
            raise ValueError(
                f"Invalid value for 'n_samples': {n_samples} . "
                f"The sampling requires at least one sample."
            )
        rng = np.random.default_rng(self._seed())
        labels = np.repeat(range(self.n_components), rng.multinomial(n_samples, mixture.weights))
        return draw_rows(mixture._model, n_samples, rng, labels)

    @property
    def mixture_(self) -> Mixture:
        """The fitted attributes as they are now, as a `fastem.Mixture`."""
        check_is_fitted(self, "means_")
        names = getattr(self, "feature_names_in_", None)
        return Mixture(self.weights_, self.means_, self.covariances_, self.covariance_type, names)

    @property
    def _ridge(self) -> float:
        return 0.0 if self.reg_covar == "auto" else self.reg_covar

    def _seed(self) -> int:
        if isinstance(self.random_state, numbers.Integral):  # seeding a RandomState is slow
            return int(self.random_state)
        return check_random_state(self.random_state).randint(2**31)

    def _n_parameters(self) -> int:
        return self.mixture_._shape.free_parameters()

    def _totals(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        mixture, source = self.mixture_, open_source(validated(self, X), sample_weight)
        return total_log_likelihood(source, mixture._model, None)

    def _run(self, X: Any, weights: Any, start: Mixture | int, earlier: float = -math.inf) -> _Run:
        """One fit, from a mixture or a seed. A warm start carries on from the `earlier` bound."""
        max_iter = DEFAULT_MAX_ITER if self.max_iter == "auto" else self.max_iter
        is_plain = self.tol != "auto" or max_iter == 0
        bounds = [earlier]
        total_weight = X.shape[0] if weights is None else np.asarray(weights).sum(dtype=float)

        def has_settled() -> bool:
            return len(bounds) > 1 and abs(bounds[-1] - bounds[-2]) < self.tol

        def watch(step: Step) -> bool:
            if self.verbose and step.iteration % self.verbose_interval == 0:
                print(
                    f"  Iteration {step.iteration}"
                    + f"\t ll change {step.gain / total_weight:.5f}" * (self.verbose > 1)
                )
            if not is_plain:
                return step.iteration == max_iter
            bounds.append((step.log_likelihood - step.gain) / total_weight)  # before the step
            return has_settled()

        # The callback ends the fit, so that the only warning is scikit-learn's.
        options: dict[str, Any] = (
            {"method": "em", "tol": 0, "max_iter": max_iter}
            if is_plain
            else {"max_iter": max_iter + 1}
        )
        options |= {"init": start} if isinstance(start, Mixture) else {"rng": start}
        result = fit(
            X,
            self.n_components,
            covariance_type=self.covariance_type,
            sample_weight=weights,
            prior="auto" if self.reg_covar == "auto" else None,
            reg_covar=self._ridge,
            callback=watch,
            **options,
        )
        converged = has_settled() if is_plain else result.converged
        if self.verbose:
            print("Initialization", "converged." if converged else "did not converge.")
        lower_bounds = (
            bounds[1:]
            if is_plain
            else (result.history[1:] if result.n_iter else result.history) / total_weight
        )
        return _Run(result.mixture, list(lower_bounds), converged, result.degenerate, result._rank)

    def _adopt(self, run: _Run) -> None:
        mixture = run.mixture
        self.weights_, self.means_ = mixture.weights.copy(), mixture.means.copy()
        self.covariances_ = mixture.covariances.copy()
        if mixture._shape.matrix_side:
            factor = np.triu(np.linalg.inv(np.linalg.cholesky(self.covariances_)).mT)
            self.precisions_cholesky_, self.precisions_ = factor, factor @ factor.mT
        else:
            self.precisions_cholesky_ = self.covariances_**-0.5
            self.precisions_ = 1 / self.covariances_
        self.converged_ = run.converged
        self.degenerate_ = run.degenerate
        self.n_iter_ = len(run.lower_bounds)
        self.lower_bound_, self.lower_bounds_ = run.lower_bound, run.lower_bounds
