"""`component_logpdf`, `top` and `statistics`."""

import dask.array as da
import numpy as np
import oracle
import pytest
from helpers import (
    TOLERANCE,
    assert_close,
    buffers_for,
    each_dtype,
    each_kind,
    parameters,
    peak_bytes,
    problem,
    punched,
)
from scipy.special import softmax

import fastem
from fastem import core


@each_kind
@each_dtype
@pytest.mark.parametrize("holes", [0, 0.1])
def test_log_components_and_top(kind, dtype, holes):
    X, mixture = problem(700, 11, 5, kind, separation=40 if holes else 3)
    X = punched(X.astype(dtype), holes)
    joint = oracle.marginal_log_joint(X.astype(float), *parameters(mixture))
    assert_close(mixture.component_logpdf(X), joint, 1e-9, 1)
    for n in (1, 4, 11):
        indices, shares = mixture.top(X, n)
        assert (indices.dtype, shares.dtype) == (np.intp, dtype)
        found = np.take_along_axis(joint, indices, 1)
        assert_close(found, -np.sort(-joint)[:, :n], TOLERANCE[dtype], 1)
        expected = np.take_along_axis(softmax(joint, axis=1), indices, 1)
        assert_close(shares, expected, TOLERANCE[dtype], 1)


def test_top_with_noise_remote_rows_and_components_of_no_weight():
    mixture = fastem.Mixture([0, 0.3, 0.5], [0, 1, 2], [1, 1, 4], "diag", None, None, 0.2, [-5, 5])
    X = np.array([-1.0, 1.0, 300.0])
    indices, shares = mixture.top(X, 3)
    assert indices.tolist() == [[2, 1, 0], [1, 2, 0], [2, 1, 0]]
    np.testing.assert_allclose(shares, np.take_along_axis(mixture.predict_proba(X), indices, 1))
    plain = fastem.Mixture([0.5, 0.5], [0, 1], [1, 4], "diag")
    assert [a.tolist() for a in plain.top([1e300], 1)] == [[[1]], [[1.0]]]
    assert plain.component_logpdf([1e300]).tolist() == [[-np.inf, -np.inf]]
    with pytest.raises(ValueError, match="n is 3, but the mixture has only 2"):
        plain.top(X, 3)


@each_kind
@each_dtype
@pytest.mark.parametrize(("K", "D"), [(3, 5), (70, 9)])
def test_statistics(kind, dtype, K, D):
    X, mixture = problem(1500, K, D, kind, separation=1)
    X, weights = X.astype(dtype), np.random.default_rng(0).uniform(0, 2, len(X))
    r = oracle.posterior(X, *parameters(mixture)) * weights[:, None]
    offsets = X[:, None] - mixture.means
    full = np.einsum("nk,nki,nkj->kij", r, offsets, offsets)
    scatter = {"full": full, "tied": full.sum(0), "diag": full.diagonal(0, 1, 2)}
    mass, total, actual, log_likelihood = mixture.statistics(X, weights)
    assert_close(mass, r.sum(axis=0), TOLERANCE[dtype])
    assert_close(total, r.T @ X, TOLERANCE[dtype], mass[:, None])
    assert_close(actual, scatter.get(kind, full.trace(0, 1, 2)), TOLERANCE[dtype], mass.min())
    assert log_likelihood == pytest.approx(oracle.logpdf(X, *parameters(mixture)) @ weights)


def test_other_sources_and_flat_memory():
    X, mixture = problem(100_000, 64, 4, "diag")
    lazy = da.from_array(X, chunks=(30_000, 4))
    for ours, theirs in zip(mixture.top(lazy, 2), mixture.top(X, 2), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_allclose(mixture.statistics(lazy).sum, mixture.statistics(X).sum)
    for call in (lambda: mixture.top(X, 2), lambda: mixture.statistics(X)):
        assert peak_bytes(call) < len(X) * 64 * 8 / 4


def test_core_has_them_too():
    X, mixture = problem(300, 4, 3)
    model, workspace, statistics = buffers_for(mixture)
    joint, indices, shares = np.empty((300, 4)), np.empty((300, 2), np.int8), np.empty((300, 2))
    assert core.log_components(X, model, workspace, joint) == core.OK
    np.testing.assert_allclose(joint, oracle.log_joint(X, *parameters(mixture)))
    assert core.top(X, model, workspace, indices, shares) == core.OK
    np.testing.assert_array_equal(indices, np.argsort(-joint)[:, :2])
    assert core.top(X, model, workspace, shares, indices) == core.BAD_OUTPUT
    assert core.top(X, model, workspace, shares, shares) == core.BAD_OUTPUT
    assert core.top(X, model, workspace, indices, joint) == core.BAD_SHAPE
    core.clear(model, statistics)
    core.accumulate(X, None, model, workspace, statistics)
    mass, total, scatter = np.empty(4), np.empty((4, 3)), np.empty((4, 3, 3))
    assert core.moments(statistics, model, mass, total, scatter) == core.OK
    np.testing.assert_allclose(scatter, mixture.statistics(X).scatter)
    assert core.moments(statistics, model, mass, total, scatter[1:]) == core.BAD_SHAPE
    assert core.moments(statistics, model, mass, total.T, scatter) == core.BAD_OUTPUT
