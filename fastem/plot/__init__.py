"""Pictures of mixtures and of how they were fitted.

`model` is a `Mixture` or a fit's result. `X` is anything that `fit` takes; a bounded random
sample of it is drawn. `group` colours the rows by what is known of them: it has a value for each
row, or names a column of `X`. A function with one panel takes `ax` and returns it; the others
return a figure.
"""

from ..extras import needs_extra

with needs_extra("plot"):
    from .figures import overview, pairs, responsibilities, steps
    from .panels import convergence, density, ellipses, profile, projection, selection

__all__ = [
    "convergence",
    "density",
    "ellipses",
    "overview",
    "pairs",
    "profile",
    "projection",
    "responsibilities",
    "selection",
    "steps",
]
