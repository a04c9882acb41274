"""scikit-learn's mixture estimators, fitted by fastem: only the import changes."""

from ..extras import needs_extra

with needs_extra("sklearn"):
    from .bayesian import BayesianGaussianMixture
    from .estimator import GaussianMixture

__all__ = ["BayesianGaussianMixture", "GaussianMixture"]
