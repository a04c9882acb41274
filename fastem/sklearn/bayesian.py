"""`BayesianGaussianMixture`: scikit-learn's names and conventions around a variational fit."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import sklearn.mixture
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .. import core
from ..core import needs
from ..core.hyperparameters import Prior
from ..core.model.buffers import Model
from ..core.model.conjugate import with_prior
from ..fitting.result import FitResult, Step
from ..fitting.single import Posterior
from ..mixture import Mixture
from ..sources.chunk import raise_for
from .base import MixtureEstimator, Run, allowing_auto, weight_and_rows
from .starts import check_positive, checked, rows_for_start


def _posterior_of(fitted: Any) -> Posterior:
    """From the attributes of this estimator, or of scikit-learn's."""
    counts = np.maximum(fitted.mean_precision_ - fitted.mean_precision_prior_, 1e-300)
    parameters = counts / counts.sum(), fitted.means_, fitted.covariances_, fitted.covariance_type
    return Posterior(Mixture(*parameters, getattr(fitted, "feature_names_in_", None)), counts.sum())


class BayesianGaussianMixture(MixtureEstimator):
    """`sklearn.mixture.BayesianGaussianMixture`, with its parameters, attributes and methods.

    `tol`, `max_iter`, `reg_covar` and `init_params` default to "auto", which is the behaviour of
    `fastem.fit(method="variational")`: it merges spare components, and accelerates. Given a value,
    each means what it means in scikit-learn; a `tol` selects plain steps. It adds `sample_weight`,
    and the attributes `mixture_` and `degenerate_`.
    """

    _parameter_constraints: ClassVar = allowing_auto(sklearn.mixture.BayesianGaussianMixture)

    def __init__(
        self,
        *,
        n_components: int = 1,
        covariance_type: str = "full",
        tol: Any = "auto",
        reg_covar: Any = "auto",
        max_iter: Any = "auto",
        n_init: int = 1,
        init_params: str = "auto",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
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
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    @property
    def _has_matrices(self) -> bool:
        return self.covariance_type in ("full", "tied")

    @property
    def _breaks_sticks(self) -> bool:
        return self.weight_concentration_prior_type == "dirichlet_process"

    def _prepare(self, X: Any, weights: Any) -> None:
        D, kind, dof = X.shape[1], self.covariance_type, self.degrees_of_freedom_prior
        if dof is not None and dof <= D - 1:
            raise ValueError(
                f"The parameter 'degrees_of_freedom_prior' should be greater than {D - 1}, "
                f"but got {dof:.3f}."
            )
        mean, scale = self.mean_prior, self.covariance_prior
        if mean is not None:
            mean = checked(mean, (D,), "means")
        if scale is not None and kind != "spherical":
            scale = checked(scale, (D,) * (1 + self._has_matrices), f"{kind} covariance_prior")
            check_positive(scale, kind, "covariance_prior")
        self.weight_concentration_prior_ = self.weight_concentration_prior or 1 / self.n_components
        self.mean_precision_prior_ = self.mean_precision_prior or 1.0
        self.degrees_of_freedom_prior_ = dof or D
        self.mean_prior_, self.covariance_prior_ = mean, scale  # the fit fills in a None

    def _starts(self, X: Any, weights: Any) -> Iterable[Any]:
        if self.init_params == "auto":
            return self._seeds()
        rng = check_random_state(self.random_state)
        return (self._their_start(X, weights, rng) for _ in range(self.n_init))

    def _their_start(self, X: Any, weights: Any, rng: np.random.RandomState) -> Posterior:
        rows = rows_for_start(self, X, weights, rng)
        options: dict[str, Any] = {
            "tol": 0,
            "max_iter": 0,
            "n_init": 1,
            "warm_start": False,
            "verbose": 0,
        }
        options |= {"reg_covar": self._ridge, "random_state": rng}
        theirs = sklearn.mixture.BayesianGaussianMixture(**self.get_params() | options)
        mixture, counted = _posterior_of(theirs.fit(rows))
        return Posterior(mixture, counted * (weight_and_rows(X, weights)[0] / len(rows)))

    def _warm_start(self) -> Posterior:
        return _posterior_of(self)

    def _prior(self, *, mean: Any = None, scale: Any = None) -> Prior:
        numbers = self.degrees_of_freedom_prior_, self.weight_concentration_prior_
        return Prior(
            mean, self.mean_precision_prior_, scale, *numbers, stick_breaking=self._breaks_sticks
        )._with(_is_scikit_learns=True)

    def _options(self, is_plain: bool) -> dict[str, Any]:
        prior = self._prior(mean=self.mean_prior_, scale=self.covariance_prior_)
        return {"method": "variational-em" if is_plain else "variational", "prior": prior}

    def _prior_partition(self) -> float:
        """What scikit-learn's bound lacks of the prior's normaliser, but for that of its scale."""
        K, D, alpha = self.n_components, self.n_features_in_, self.weight_concentration_prior_
        each = sum(math.lgamma((self.degrees_of_freedom_prior_ - i) / 2) for i in range(D))
        each -= D / 2 * math.log(self.mean_precision_prior_)
        if self._breaks_sticks:
            return K * (each - math.log(alpha))
        return K * (each + math.lgamma(alpha)) - math.lgamma(K * alpha)

    def _step_bound(self, step: Step, total_weight: float) -> float:
        return step._midway_bound + self._prior_partition()

    def _bounds(self, result: FitResult) -> np.ndarray:
        assert result.prior is not None
        halved, dof = result.prior.scale / 2, self.degrees_of_freedom_prior_
        size = np.linalg.slogdet(halved)[1] if self._has_matrices else np.log(halved).sum()
        constant = result.total_weight * self.n_features_in_ / 2 * math.log(2 * math.pi)
        constant += self._prior_partition() - self.n_components * dof / 2 * size
        return result.objective + constant

    def _run(self, X: Any, weights: Any, start: Any, earlier: float) -> Run:
        run = super()._run(X, weights, start, earlier)
        is_unmoved = isinstance(start, Posterior) and not run.lower_bounds
        return run._replace(total_weight=start.total_weight) if is_unmoved else run

    def _adopt(self, run: Run) -> None:
        super()._adopt(run)
        kind, scale = self.covariance_type, run.prior.scale
        self.mean_prior_ = run.prior.mean
        self.covariance_prior_ = float(scale[0]) if kind == "spherical" else scale
        counts, alpha = run.mixture.weights * run.total_weight, self.weight_concentration_prior_
        self.mean_precision_ = self.mean_precision_prior_ + counts
        gained = counts.mean() if kind == "tied" else counts
        self.degrees_of_freedom_ = self.degrees_of_freedom_prior_ + gained
        if self._breaks_sticks:
            taken, left = 1 + counts, alpha + np.append(np.cumsum(counts[:0:-1])[::-1], 0)
            self.weight_concentration_: Any = taken, left
            weights = (
                taken / (taken + left) * np.cumprod(np.append(1, (left / (taken + left))[:-1]))
            )
        else:
            self.weight_concentration_ = weights = alpha + counts
        self.weights_ = weights / weights.sum()

    def _scorer(self) -> tuple[Mixture, float]:
        """scikit-learn scores by expected log densities, which only reweights the components."""
        check_is_fitted(self, "means_")
        mixture, counted = _posterior_of(self)
        model = Model(with_prior(mixture._model, self._prior(), True))
        model.prior.posterior_rows = counted
        needs.load_preparation(model.shape)
        raise_for(core.prepare(model.array))
        offset = float(np.logaddexp.reduce(model.prior.log_weights))
        weights = np.exp(model.prior.log_weights - offset)
        return Mixture(weights, *mixture._arguments()[1:]), offset
