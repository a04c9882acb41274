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
    diagonal = np.einsum("kii->ki", full)
    covariances = {
        "full": full,
        "tied": np.average(full, axis=0, weights=mass),
        "diag": diagonal,
        "spherical": diagonal.mean(axis=1),
    }[kind]
    return mass / mass.sum(), means, covariances, kind
