import subprocess
import sys
import tracemalloc

import numpy as np
import oracle
import pytest

import fastem
from fastem import core

KINDS = ("full", "tied", "diag", "spherical")
each_kind = pytest.mark.parametrize("kind", KINDS)
each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])
TOLERANCE = {np.float64: 1e-9, np.float32: 1e-4}


def problem(n, K, D, kind="full", separation=3.0, seed=0):
    """Rows, and a start that is near but not at the truth."""
    X, _, truth = fastem.datasets.random_dataset(
        n, K, D, separation=separation, covariance_type=kind, rng=seed
    )
    means = truth.means + np.random.default_rng(seed).normal(0, 0.5 / np.sqrt(D), (K, D))
    return X, fastem.Mixture(
        np.full(K, 1 / K), means, 1.5 * truth.covariances, truth.covariance_type
    )


def punched(X, share, seed=0):
    """With this share of the cells missing, at random."""
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X).astype(X.dtype)


def blobs(seed=0, distance=8.0):
    """500 + 500 unit normals around (0, 0) and (distance, distance), and their labels."""
    labels = np.repeat([0, 1], 500)
    return np.random.default_rng(seed).normal(size=(1000, 2)) + distance * labels[:, None], labels


def steps(X, start, n, **options):
    """Exactly `n` steps of plain EM."""
    return fastem.fit(
        X,
        start.n_components,
        covariance_type=start.covariance_type,
        init=start,
        method="em",
        tol=0,
        max_iter=n,
        **options,
    )


def parameters(mixture):
    """As the oracle takes them."""
    return mixture.weights, mixture.means, mixture.covariances, mixture.covariance_type


def assert_close(actual, expected, tolerance, scale=0.0):
    """Each value relative to its own size or, for one that may be near 0, to its `scale`."""
    expected = np.asarray(expected, float)
    unit = np.maximum(abs(expected), scale)
    unit = np.where(unit > 0, unit, 1e-300)
    np.testing.assert_allclose(np.asarray(actual) / unit, expected / unit, rtol=0, atol=tolerance)


def assert_parameters(mixture, expected, tolerance=1e-9):
    """Weights on their own scales, and the rest on their component's deviations."""
    expected = parameters(expected) if isinstance(expected, fastem.Mixture) else expected
    weights, means, covariances = map(np.asarray, expected[:3])
    matrices = oracle.as_matrices(covariances, mixture.covariance_type, *means.shape)
    deviations = np.sqrt(matrices.diagonal(0, 1, 2))
    assert mixture.covariances.shape == covariances.shape
    assert_close(mixture.weights, weights, tolerance)
    rounding = 4 * np.spacing(abs(means)) * (tolerance > 0)  # of a mean far from 0
    np.testing.assert_array_less(
        abs(mixture.means - means), tolerance * deviations + rounding + 1e-300
    )
    scales = deviations[:, :, None] * deviations[:, None]
    assert_close(mixture.covariance_matrices, matrices, tolerance, scales)


def assert_identical(result, other):
    np.testing.assert_array_equal(result.history, other.history)
    assert_parameters(result.mixture, other.mixture, 0)


def assert_same_partition(labels, expected):
    pairs = set(zip(labels.tolist(), expected.tolist(), strict=True))
    assert len(pairs) == len(set(labels.tolist())) == len(set(expected.tolist()))


def model_of(mixture, **options):
    model = core.new_model(
        mixture.n_components, mixture.n_features, mixture.covariance_type, **options
    )
    core.weights(model)[:], core.means(model)[:] = mixture.weights, mixture.means
    core.covariances(model).flat = mixture.covariances
    assert core.prepare(model) == core.OK
    return model


def buffers_for(mixture, dtype=np.float64):
    model = model_of(mixture)
    return model, core.new_workspace(model, dtype), core.new_statistics(model)


def peak_bytes(action):
    action()
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_python(*arguments, **options):
    """What a new Python process prints."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
