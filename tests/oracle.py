"""Textbook EM in plain NumPy and SciPy: slow, and too simple to be wrong."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


def as_matrices(covariances, kind, K, D):
    covariances = np.asarray(covariances, float)
    if kind == "diag":
        return covariances.reshape(K, 1, D) * np.eye(D)
    if kind == "spherical":
        return covariances.reshape(K, 1, 1) * np.eye(D)
    return np.broadcast_to(covariances, (K, D, D))


def log_joint(X, weights, means, covariances, kind):
    X = np.asarray(X, float).reshape(len(X), -1)
    matrices = as_matrices(covariances, kind, *means.shape)
    densities = [multivariate_normal(m, c).logpdf(X) for m, c in zip(means, matrices, strict=True)]
    return np.reshape(densities, (len(means), -1)).T + np.log(weights)


def logpdf(X, *parameters):
    return logsumexp(log_joint(X, *parameters), axis=1)


def posterior(X, *parameters):
    return np.exp(log_joint(X, *parameters) - logpdf(X, *parameters)[:, None])


def step(X, weights, means, covariances, kind, sample_weight=None):
    """The parameters after one iteration."""
    X = np.asarray(X, float).reshape(len(X), -1)
    r = posterior(X, weights, means, covariances, kind)
    if sample_weight is not None:
        r = r * sample_weight[:, None]
    mass = r.sum(axis=0)
    means = r.T @ X / mass[:, None]
    centred = X[None] - means[:, None]
    full = (centred * r.T[:, :, None]).transpose(0, 2, 1) @ centred / mass[:, None, None]
    return mass / mass.sum(), means, _of_kind(full, mass, kind), kind


def _of_kind(full, mass, kind):
    diagonal = np.einsum("kii->ki", full)
    return {
        "full": full,
        "tied": np.average(full, axis=0, weights=mass),
        "diag": diagonal,
        "spherical": diagonal.mean(axis=1),
    }[kind]


def marginal_log_joint(X, weights, means, covariances, kind):
    """As `log_joint`, over each row's observed cells."""
    matrices = as_matrices(covariances, kind, *means.shape)
    joint = np.tile(np.log(weights), (len(X), 1))
    patterns, which = np.unique(~np.isnan(X), axis=0, return_inverse=True)
    for index, seen in enumerate(patterns):
        if seen.any():
            rows, blocks = which.ravel() == index, matrices[:, seen][:, :, seen]
            joint[rows] = log_joint(X[rows][:, seen], weights, means[:, seen], blocks, "full")
    return joint


def conditionals(x, mean, covariance):
    """The mean and covariance of a whole row, given its observed cells."""
    seen = ~np.isnan(x)
    slopes = np.linalg.solve(covariance[seen][:, seen], covariance[seen]).T
    left = (covariance - slopes @ covariance[seen]) * np.outer(~seen, ~seen)
    return np.where(seen, x, mean + slopes @ (x - mean)[seen]), left


def general_step(X, mixture, sample_weight=None, labels=None):
    """Row by row, with holes, labels and noise: the log-likelihood, and the next parameters."""
    X, kind, (K, D) = np.asarray(X, float), mixture.covariance_type, mixture.means.shape
    joint = marginal_log_joint(X, mixture.weights, mixture.means, mixture.covariances, kind)
    if mixture.noise_box is not None:
        log_volumes = ~np.isnan(X) @ np.log(np.ptp(mixture.noise_box, axis=0))
        joint = np.column_stack([joint, np.log(mixture.noise_weight) - log_volumes])
    if labels is not None:
        joint[(labels[:, None] >= 0) & (labels[:, None] != range(joint.shape[1]))] = -np.inf
    weights = ~np.isnan(X).all(axis=1) * (1.0 if sample_weight is None else sample_weight)
    density = logsumexp(joint, axis=1)
    r = np.exp(joint - density[:, None]) * weights[:, None]
    mass, means, full = r.sum(axis=0), np.empty((K, D)), np.empty((K, D, D))
    for k, parameters in enumerate(zip(mixture.means, mixture.covariance_matrices, strict=True)):
        rows, left = map(np.array, zip(*(conditionals(x, *parameters) for x in X), strict=True))
        means[k] = np.average(rows, axis=0, weights=r[:, k])
        left += (rows - means[k])[:, :, None] * (rows - means[k])[:, None]
        full[k] = np.average(left, axis=0, weights=r[:, k])
    covariances = _of_kind(full, mass[:K], kind)
    return density @ weights, (mass[:K] / mass.sum(), means, covariances, kind)
