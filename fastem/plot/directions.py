"""The plane in which a mixture's components are best separated."""

import numpy as np

from ..mixture import Mixture


def centre_and_scale(mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation over the components."""
    weights = mixture.weights / mixture.weights.sum()
    centre = weights @ mixture.means
    return centre, np.sqrt(weights @ (mixture.variances + (mixture.means - centre) ** 2))


def separating_directions(mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """Fisher's first two discriminants as (D, 2), and their shares of the spread of the means.

    Along each, the variance within components is 1 on average. Two means give only one direction,
    and the other is that in which the covariances differ most. The widest direction breaks a tie.
    """
    weights, (centre, scale) = mixture.weights / mixture.weights.sum(), centre_and_scale(mixture)
    covariances = mixture.covariance_matrices
    within = np.einsum("k,kij->ij", weights, covariances) / np.outer(scale, scale)
    variances, axes = np.linalg.eigh(within)
    whitening = axes / np.sqrt(variances.clip(1e-12 * variances[-1])) / scale[:, None]
    means = (mixture.means - centre) @ whitening
    between = means.T * weights @ means
    ties = 1e-3 * np.diag(variances / variances[-1])
    if mixture.n_components == 2:
        difference = whitening.T @ (covariances[0] - covariances[1]) @ whitening
        ties += difference @ difference / max((difference**2).sum(), 1)
    total = np.trace(between) or 1
    best = np.linalg.eigh(between / total + 1e-6 * ties)[1][:, :-3:-1]
    directions = whitening @ best
    # The sign of an eigenvector is arbitrary, so the leading column is made to count upwards.
    leading = abs(directions * scale[:, None]).argmax(axis=0)
    return directions * np.sign(directions[leading, [0, 1]]), (
        best.T @ between @ best
    ).diagonal() / total
