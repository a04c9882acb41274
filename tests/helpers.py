import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import fastem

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
    return X, fastem.Mixture(np.full(K, 1 / K), means, 1.5 * truth.covariances, kind)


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


def assert_close(actual, expected, tolerance):
    """Relative to the largest expected value."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.max(np.abs(expected)))


def assert_parameters(mixture, expected, tolerance=1e-9):
    expected = parameters(expected) if isinstance(expected, fastem.Mixture) else expected
    for actual, wanted in zip(parameters(mixture)[:3], expected, strict=False):
        assert_close(actual, wanted, tolerance)


def assert_identical(result, other):
    np.testing.assert_array_equal(result.history, other.history)
    assert_parameters(result.mixture, other.mixture, 0)


def assert_same_partition(labels, expected):
    pairs = set(zip(labels.tolist(), expected.tolist(), strict=True))
    assert len(pairs) == len(set(labels.tolist())) == len(set(expected.tolist()))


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
