"""scikit-learn's `GaussianMixture`, fitted by fastem: only the import changes."""

from ..extras import needs_extra

with needs_extra("sklearn"):
    from .estimator import GaussianMixture

__all__ = ["GaussianMixture"]
