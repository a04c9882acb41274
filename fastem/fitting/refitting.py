"""Fit a stream afresh, from the summary of its past and its newest rows."""

import numpy as np

from ..core.hyperparameters import Prior
from ..core.model.buffers import Model, allocate_model
from ..core.model.shape import Shape
from ..core.settings import new_settings
from ..core.start.sample import sample_capacity
from ..mixture import Mixture
from ..sources.chunk import Chunk
from ..sources.sampling import draw_sample
from ..sources.source import InMemory
from .calibration import calibrate
from .result import FitResult
from .running import run_fit

# More iterations cross the plateaus of real tables, but are mostly spent on clusters that spare
# components have split. So each run gets this many multiply-adds, within bounds on its iterations.
_WORK, _LEAST_ITERATIONS, _MOST_ITERATIONS = 10**10, 15, 100
_TOL = 1e-5  # a summary is too noisy to repay a tighter one
_WORTHWHILE = 1e-3  # the gain a row for which components are given up for others


def with_every_column(X: np.ndarray, mixture: Mixture | None) -> np.ndarray:
    """A stream may not have shown a column yet. It then stays as in `mixture`, or is constant."""
    unseen = [j for j in np.flatnonzero(np.isnan(X[0])) if np.isnan(X[:, j]).all()]
    if unseen:
        X = X.copy()
        X[:, unseen] = 0.0 if mixture is None else mixture.impute(X, rng=0)[:, unseen]
    return X


def refit(
    shape: Shape,
    mixture: Mixture,
    past: tuple[np.ndarray, np.ndarray],
    new: tuple[np.ndarray, np.ndarray],
    rival: Mixture | int,
    prior: Prior | str | None,
    reg_covar: np.ndarray,
    threads: int,
) -> tuple[Mixture, np.ndarray, Prior | None]:
    """The mixture of the past and the new rows, its variance floor, and any stated prior.

    `mixture` fits the past, and EM goes on from there. EM also runs from a `rival`: a mixture, or
    the seed of a search. That wins only if it is clearly better.
    """

    def joined(earlier: tuple[np.ndarray, np.ndarray]) -> Chunk:
        X, weights = map(np.concatenate, zip(earlier, new, strict=True))
        return Chunk(with_every_column(X, mixture), weights, columns=mixture.columns)

    # Only rows that were not moved show the grid of a rounded column.
    calibrated = real = InMemory(joined(past))
    if not isinstance(prior, Prior):  # or else the mixture's moments are not those of the rows
        calibrated = InMemory(joined(calibrate(*past, mixture, reg_covar, threads)))
    survey = draw_sample(real, shape, sample_capacity(shape, False))
    affordable = _WORK // ((len(past[0]) + len(new[0])) * shape.row_work)
    max_iter = min(max(affordable, _LEAST_ITERATIONS), _MOST_ITERATIONS)
    settings = new_settings("auto", None, _TOL, max_iter, prior)

    def climb(start: Mixture) -> tuple[float, FitResult, np.ndarray]:
        model = allocate_model(shape, reg_covar)
        start._copy_to(model)
        result = run_fit(calibrated, settings, threads, None, model, survey)
        return result._rank / result.total_weight, result, Model(model).least_variances

    if isinstance(rival, Mixture):
        start = rival
    else:
        start = run_fit(real, settings, threads, rival, allocate_model(shape, reg_covar)).mixture
    rank, best, floor = climb(mixture)
    if start is not mixture and (other := climb(start))[0] > rank + _WORTHWHILE:
        _, best, floor = other
    ordered = best.mixture if start is rival else _in_order_of(mixture, best.mixture, past, threads)
    return ordered, floor, best.prior


def _in_order_of(
    old: Mixture, new: Mixture, rows: tuple[np.ndarray, np.ndarray], threads: int
) -> Mixture:
    """Give each new component the index of the old one with which it shares most weight."""
    (X, weights), K = rows, old.n_components
    pairs = old.predict(X, threads=threads).astype(int) * K + new.predict(X, threads=threads)
    shared, order = np.bincount(pairs, weights, K * K).reshape(K, K), np.empty(K, int)
    for _ in range(K):
        was, now = divmod(int(shared.argmax()), K)
        order[was] = now
        shared[was] = shared[:, now] = -1
    covariances = new.covariances if new._shape.storage.shared else new.covariances[order]
    return Mixture(
        new.weights[order], new.means[order], covariances, new.covariance_type, new.columns
    )
