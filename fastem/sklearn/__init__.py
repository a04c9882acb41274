"""scikit-learn's `GaussianMixture`, fitted by fastem: changing the import is the whole migration."""

from ..extras import needs_extra

with needs_extra("sklearn"):
    from .estimator import GaussianMixture

__all__ = ["GaussianMixture"]
