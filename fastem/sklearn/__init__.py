"""scikit-learn's mixtures, fitted by fastem, and a classifier and an imputer made of them."""

from ..extras import needs_extra

with needs_extra("sklearn"):
    from .bayesian import BayesianGaussianMixture
    from .classifier import MixtureClassifier
    from .estimator import GaussianMixture
    from .imputer import MixtureImputer

__all__ = ["BayesianGaussianMixture", "GaussianMixture", "MixtureClassifier", "MixtureImputer"]
