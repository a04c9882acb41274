"""Move a sample of rows so that it has the moments of all the rows that it stands for.

A fit of P parameters to M sampled rows loses P / 2M a row to sampling noise. But a mixture that was
fitted to all the rows holds their moments, component by component. A sample that is calibrated to
those is noisy only where a refit divides the rows in another way.
"""

import numpy as np

from ..mixture import Mixture

# A variance that is further out than this factor is no sampling noise: it is held at the floor,
# over tied rows that must stay tied.
_MOST_CORRECTION = 4.0
_LEAST_SHARE = 1e-4  # of a row that a component counts; a lower one is more exact, and slower
_LEAST_ROWS = 1e-3  # that a component keeps: enough that a refit does not take it for empty


def calibrate(
    X: np.ndarray, weights: np.ndarray, mixture: Mixture, reg_covar: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and weights whose components have nearly the mixture's weights, means and covariances.

    Each component maps its rows by an affine map, and a row follows those by its responsibilities.
    """
    (K, D, *_), storage = mixture._shape, mixture._shape.storage
    if (holes := np.isnan(X)).any():
        X, weights = calibrate(mixture.impute(X, rng=0), weights, mixture, reg_covar, threads)
        X[: len(holes)][holes] = np.nan  # a refit may have better guesses
        return X, weights
    means, roots = mixture.means, _roots(mixture)
    wanted = np.maximum(mixture.weights, _LEAST_ROWS / len(X))
    # A few points of each component stand in where the sample has missed it.
    shares = np.vstack([mixture.predict_proba(X, threads=threads), np.eye(K).repeat(2 * D, axis=0)])
    is_constant = np.ptp(X, axis=0) == 0  # such a column's variance is only its floor
    X = np.vstack([X, np.where(is_constant, X[0], _sigma_points(mixture))])
    spare = np.minimum(wanted, 1 / len(X)).repeat(2 * D) / (2 * D)
    shares[shares < _LEAST_SHARE] = 0
    shares *= np.concatenate([weights / weights.sum(), spare])[:, None]
    shares *= wanted / shares.sum(axis=0)

    members = [np.flatnonzero(column) for column in shares.T]
    offsets, scatters = np.empty((K, D)), np.empty_like(roots)
    for k, rows in enumerate(members):
        share, centred = shares[rows, k] / wanted[k], X[rows] - means[k]
        offsets[k] = share @ centred
        centred -= offsets[k]
        scatters[k] = (centred.T * share) @ centred if storage.matrices else share @ centred**2
    scatters += reg_covar * (np.eye(D) if storage.matrices else 1)
    if storage.shared:
        scatters[:] = np.average(scatters, axis=0, weights=wanted)
    if storage.isotropic:
        scatters[:] = scatters.mean(axis=1, keepdims=True)

    totals, moves = shares.sum(axis=1), np.zeros_like(X)
    for k, rows in enumerate(members):
        centred = X[rows] - means[k] - offsets[k]
        stretch = _stretch(scatters[k], roots[k])
        move = (centred @ stretch.T if storage.matrices else centred * stretch) - offsets[k]
        moves[rows] += (shares[rows, k] / totals[rows])[:, None] * move
    return X + moves, totals * (weights.sum() / totals.sum())


def _roots(mixture: Mixture) -> np.ndarray:
    if mixture._shape.matrix_side:
        return np.linalg.cholesky(mixture.covariance_matrices)
    return np.sqrt(mixture.variances)


def _sigma_points(mixture: Mixture) -> np.ndarray:
    """2D points for each component in turn, which have its mean and covariance."""
    D = mixture.n_features
    axes = np.sqrt(D) * np.linalg.cholesky(mixture.covariance_matrices).mT
    return (mixture.means[:, None] + np.concatenate([axes, -axes], axis=1)).reshape(-1, D)


def _stretch(scatter: np.ndarray, root: np.ndarray) -> np.ndarray:
    """What to add to the identity, to map `scatter` to the covariance that has this root."""
    if root.ndim == 1:
        return _scaling(scatter / root**2)
    whiten = np.linalg.inv(root)
    ratios, axes = np.linalg.eigh(whiten @ scatter @ whiten.T)
    return root @ (axes * _scaling(ratios)) @ axes.T @ whiten


def _scaling(ratios: np.ndarray) -> np.ndarray:
    return np.clip(ratios, 1 / _MOST_CORRECTION, _MOST_CORRECTION) ** -0.5 - 1
