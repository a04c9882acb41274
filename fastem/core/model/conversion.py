"""Start a model from a fitted one of any covariance type, with up to one component more or less."""

import numpy as np

from ...compiler.jit import entry, helper
from ...compiler.memory import Doubles, copy, zero
from .buffers import Model, owner, variance
from .maximization import normalise
from .ordering import sort_components
from .reseeding import split


@helper
def _add_covariance(share: float, source: Model, k: int, target: Model, out: Doubles) -> None:
    given, D = source.parameters.covariances[owner(source, k)], source.D
    if source.matrices and target.matrices:
        for i in range(D * D):
            out[i] += share * given[i]
    else:
        step = D + 1 if target.matrices else 0 if target.isotropic else 1
        for j in range(D):
            out[j * step] += share / (1 if step else D) * variance(source, given, j)


@entry
def convert(fitted: np.ndarray, changed: int, start: np.ndarray) -> None:
    """Write the nearest parameters that its storage holds. The solver imposes any constraint.

    Component `changed` is split if the start has one more, and dropped if it has one less.
    """
    source, target = Model(fitted), Model(start)
    old, new, kept, whole = source.parameters, target.parameters, min(source.K, target.K), 0.0
    zero(new.weights, target.K)
    zero(new.covariances[0], new.count * new.each)
    copy(source.floor, source.D, target.floor)
    for k in range(kept):
        given = k + (k >= changed and kept < source.K)
        new.weights[k] = max(old.weights[given], 1e-12)  # or all could be empty
        copy(old.means[given], source.D, new.means[k])
        share = new.weights[k] if target.shared else 1.0
        _add_covariance(share, source, given, target, new.covariances[owner(target, k)])
        whole += share
    for i in range(new.each if target.shared else 0):
        new.covariances[0, i] /= whole
    if kept < target.K:
        split(changed, kept, target, new)
    if target.noise:
        new.weights[target.K] = old.weights[source.K]
    normalise(new.weights, target.n_weights)


@entry
def put_in_order(model: np.ndarray) -> bool:
    """As after a search. If any component has moved, the model must be prepared again."""
    return sort_components(Model(model))
