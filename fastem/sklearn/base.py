"""What the mixture estimators share: the runs of a fit, its attributes, and scoring."""

import math
import numbers
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from ..core.settings import DEFAULT_MAX_ITER
from ..fitting.result import FitResult, Step
from ..fitting.single import fit
from ..mixture import Mixture
from ..mixture.evaluation import total_log_likelihood
from ..mixture.generation import draw_rows
from ..sources import open_source
from .validation import seed_of, validated

_AUTO = ("tol", "max_iter", "reg_covar", "init_params")


class Run(NamedTuple):
    mixture: Mixture
    lower_bounds: list[float]
    converged: bool
    degenerate: np.ndarray
    rank: float = math.nan
    total_weight: float = math.nan
    prior: Any = None

    @property
    def lower_bound(self) -> float:
        return self.lower_bounds[-1] if self.lower_bounds else -math.inf


def weight_and_rows(X: Any, weights: Any) -> tuple[float, int]:
    if weights is None:
        return float(X.shape[0]), X.shape[0]
    weights = np.asarray(weights)
    return float(weights.sum(dtype=float)), int(np.count_nonzero(weights))


def allowing_auto(theirs: Any) -> dict[str, Any]:
    """The constraints on a scikit-learn class's parameters, with "auto" where it is allowed."""
    return {
        name: [*constraints, *[StrOptions({"auto"})] * (name in _AUTO)]
        for name, constraints in theirs._parameter_constraints.items()
    }


class MixtureEstimator(DensityMixin, BaseEstimator, ABC):
    @abstractmethod
    def _prepare(self, X: Any, weights: Any) -> None:
        """Check the parameters against the data, and fill in those that depend on it."""

    @abstractmethod
    def _starts(self, X: Any, weights: Any) -> Iterable[Any]:
        """For each run, a seed or the `init` of a fit."""

    @abstractmethod
    def _warm_start(self) -> Any:
        """The fitted attributes as an `init`."""

    @abstractmethod
    def _options(self, is_plain: bool) -> dict[str, Any]:
        """A fit's method and prior. A plain fit takes scikit-learn's steps."""

    @abstractmethod
    def _step_bound(self, step: Step, total_weight: float) -> float:
        """What scikit-learn records in `lower_bounds_` for this plain step."""

    @abstractmethod
    def _bounds(self, result: FitResult) -> np.ndarray:
        """The same at the start and after each step, of a fit that is not plain."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self._fit(X, sample_weight)
        return self

    def _fit(self, X: Any, sample_weight: Any) -> Any:
        """Returns the validated rows."""
        self._validate_params()
        X = validated(self, X, reset=True, least_rows=2)
        if X.shape[0] < self.n_components:
            raise ValueError(
                f"Expected n_samples >= n_components but got "
                f"n_components = {self.n_components}, n_samples = {X.shape[0]}"
            )
        is_warm = self.warm_start and hasattr(self, "converged_")
        warm, earlier = (self._warm_start(), self.lower_bound_) if is_warm else (None, -math.inf)
        self._prepare(X, sample_weight)
        starts = [warm] if is_warm else self._starts(X, sample_weight)
        runs = (self._run(X, sample_weight, start, earlier) for start in starts)
        best = max(runs, key=lambda run: run.rank)
        if best.lower_bounds and not best.converged:
            message = (
                "Best performing initialization did not converge. Try different init parameters, "
                "or increase max_iter, tol, or check for degenerate data."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        self._adopt(best)
        return X

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: Any) -> np.ndarray:
        return self._scorer()[0].predict(validated(self, X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._scorer()[0].predict_proba(validated(self, X))

    def score_samples(self, X: Any) -> np.ndarray:
        mixture, offset = self._scorer()
        scores = mixture.logpdf(validated(self, X))
        if offset:
            scores += offset
        return scores

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of a row."""
        total, weight = self._totals(X, sample_weight)
        return total / weight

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
        return seed_of(self.random_state)

    def _seeds(self) -> range:
        seed = self._seed()
        return range(seed, seed + self.n_init)

    def _scorer(self) -> tuple[Mixture, float]:
        """The mixture that scores rows, and what is added to its log densities."""
        return self.mixture_, 0.0

    def _totals(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        (mixture, offset), source = self._scorer(), open_source(validated(self, X), sample_weight)
        total, weight = total_log_likelihood(source, mixture._model, None)
        return total + offset * weight, weight

    def _run(self, X: Any, weights: Any, start: Any, earlier: float) -> Run:
        """One fit, from an `init` or a seed. A warm start carries on from the `earlier` bound."""
        max_iter = DEFAULT_MAX_ITER if self.max_iter == "auto" else self.max_iter
        is_plain = self.tol != "auto" or max_iter == 0
        bounds, (total_weight, _) = [earlier], weight_and_rows(X, weights)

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
            bounds.append(self._step_bound(step, total_weight))
            return has_settled()

        # The callback ends the fit, so that the only warning is scikit-learn's.
        options = self._options(is_plain)
        options |= {"tol": 0, "max_iter": max_iter} if is_plain else {"max_iter": max_iter + 1}
        options |= {"rng": start} if isinstance(start, numbers.Integral) else {"init": start}
        result = fit(
            X,
            self.n_components,
            covariance_type=self.covariance_type,
            sample_weight=weights,
            reg_covar=self._ridge,
            callback=watch,
            **options,
        )
        converged = has_settled() if is_plain else result.converged
        if self.verbose:
            print("Initialization", "converged." if converged else "did not converge.")
        lower_bounds = bounds[1:] if is_plain else list(self._bounds(result)[result.n_iter > 0 :])
        outcome = converged, result.degenerate, result._rank, result.total_weight, result.prior
        return Run(result.mixture, lower_bounds, *outcome)

    def _adopt(self, run: Run) -> None:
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
