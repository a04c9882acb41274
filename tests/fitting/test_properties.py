"""What theory says of EM, on problems that Hypothesis draws."""

import numpy as np
import oracle
import planted
import pytest
from helpers import KINDS, assert_close, assert_parameters, parameters, problem, steps
from hypothesis import given, settings
from hypothesis import strategies as st

import fastem

seeds = st.integers(0, 2**32)


@st.composite
def problems(draw):
    K, D = draw(st.integers(1, 5)), draw(st.integers(1, 9))
    n = draw(st.integers(30 * K * D, 30 * K * D + 1200))
    return problem(n, K, D, draw(st.sampled_from(KINDS)), draw(st.floats(0, 10)), draw(seeds))


@st.composite
def nasty_data(draw):
    """Rows with ties, odd scales, offsets, outliers and dependent columns, and their weights."""
    rng = np.random.default_rng(draw(seeds))
    n, D = draw(st.integers(1, 300)), draw(st.integers(1, 6))
    X = rng.normal(size=(n, D)) + draw(st.sampled_from([0, 5, 1e6])) * rng.integers(3, size=(n, 1))
    if draw(st.booleans()):
        X = X.round(draw(st.integers(-1, 1)))
    if draw(st.booleans()):
        X = X[rng.integers(draw(st.integers(1, n)), size=n)]
    if draw(st.booleans()):
        X[:, -1] = draw(st.sampled_from([0, 1, 3])) * X[:, :-1].sum(axis=1)
    for _ in range(draw(st.integers(0, 2))):
        X[rng.integers(n)] = 10.0 ** draw(st.integers(2, 15)) * rng.normal(size=D)
    X = (X + draw(st.sampled_from([0, 1e3, -1.7e9]))) * 10.0 ** rng.integers(
        -15, 16, D if draw(st.booleans()) else 1
    )
    weights = draw(st.sampled_from([None, rng.integers(3, size=n), 10 ** rng.uniform(-12, 12, n)]))
    return X.astype(draw(st.sampled_from([np.float64, np.float32]))), weights


def assert_valid(mixture, X):
    assert abs(mixture.weights.sum() - 1) < 1e-12
    assert (mixture.weights >= 0).all()
    matrices = mixture.covariance_matrices
    np.testing.assert_array_equal(matrices, matrices.mT)
    np.linalg.cholesky(matrices)
    np.testing.assert_allclose(
        mixture.predict_proba(X).sum(axis=1), 1, rtol=1e-6 if X.dtype == np.float32 else 1e-12
    )


def climb(X, start, method):
    """Fit, and check by the oracle that no step fell, and that the fit ended for a good reason."""
    mixtures = [start]
    result = fastem.fit(
        X,
        start.n_components,
        covariance_type=start.covariance_type,
        init=start,
        method=method,
        tol=0,
        max_iter=15,
        callback=lambda step: mixtures.append(step.mixture),
    )
    heights = [oracle.logpdf(X, *parameters(mixture)).mean() for mixture in mixtures]
    assert_close(result.history / len(X), heights, 1e-11, scale=1)
    assert np.diff(heights).min(initial=0) >= -1e-12, "the likelihood fell"
    if result.converged:  # at tol=0, only where rounding hides any further gain
        further = oracle.logpdf(X, *oracle.step(X, *parameters(result.mixture))).mean()
        assert further - heights[-1] < 1e-11, "the fit stopped short"
    return result


@given(problems(), st.sampled_from(["em", "auto"]))
def test_likelihood_never_falls_and_the_mixture_is_valid(drawn, method):
    X, start = drawn
    assert_valid(climb(X, start, method).mixture, X)


@pytest.mark.parametrize("method", ["em", "auto"])
def test_a_slightly_wrong_m_step_is_caught(method):
    """Variances 0.1% too large cost only 5e-7 a row."""
    X, _ = problem(2000, 2, 2, "diag")
    top = fastem.fit(X, 2, covariance_type="diag", tol=1e-9, rng=0).mixture
    climb(X, top, method)
    with planted.variances_too_large(), pytest.raises(AssertionError, match="the likelihood fell"):
        climb(X, top, method)


@given(problems(), seeds)
def test_row_order_does_not_matter(drawn, seed):
    X, start = drawn
    assert_parameters(
        steps(np.random.default_rng(seed).permutation(X), start, 3).mixture,
        steps(X, start, 3).mixture,
    )


def reordered(mixture, order):
    weights, means, covariances, kind = parameters(mixture)
    return fastem.Mixture(
        weights[order], means[order], covariances if kind == "tied" else covariances[order], kind
    )


@given(problems(), seeds)
def test_component_order_carries_through(drawn, seed):
    X, start = drawn
    order = np.random.default_rng(seed).permutation(start.n_components)
    assert_parameters(
        steps(X, reordered(start, order), 3).mixture, reordered(steps(X, start, 3).mixture, order)
    )


def mapped(mixture, A, b):
    full, kind = A @ mixture.covariance_matrices @ A.T, mixture.covariance_type
    forms = {
        "full": full,
        "tied": full[0],
        "diag": full.diagonal(0, 1, 2),
        "spherical": full[:, 0, 0],
    }
    return fastem.Mixture(mixture.weights, mixture.means @ A.T + b, forms[kind], kind)


@given(problems(), seeds)
def test_affine_maps_carry_through(drawn, seed):
    X, start = drawn
    rng, D = np.random.default_rng(seed), start.n_features
    rotation, stretch = np.linalg.qr(rng.normal(size=(D, D))).Q, np.diag(rng.uniform(0.1, 10, D))
    A = {"diag": rng.permutation(stretch), "spherical": 7 * rotation}.get(
        start.covariance_type, rotation @ stretch
    )
    b = rng.normal(0, 100, D)
    before, after = steps(X, start, 3), steps(X @ A.T + b, mapped(start, A, b), 3)
    assert_parameters(after.mixture, mapped(before.mixture, A, b))
    assert_close(after.history + len(X) * np.linalg.slogdet(A).logabsdet, before.history, 1e-9)


@given(problems(), seeds)
def test_integer_weights_are_repeated_rows(drawn, seed):
    X, start = drawn
    counts = np.random.default_rng(seed).integers(4, size=len(X))
    weighted = steps(X, start, 3, sample_weight=counts)
    repeated = steps(X.repeat(counts, axis=0), start, 3)
    assert_parameters(weighted.mixture, repeated.mixture)
    assert_close([*weighted.history, weighted.bic], [*repeated.history, repeated.bic], 1e-11)


@settings(max_examples=600)
@given(nasty_data(), st.integers(1, 6), st.sampled_from(KINDS), st.sampled_from(["em", "auto"]))
def test_nasty_data_give_a_valid_mixture_or_a_clear_error(drawn, K, kind, method):
    X, weights = drawn
    options = {
        "covariance_type": kind,
        "sample_weight": weights,
        "method": method,
        "rng": 0,
        "tol": 0,
        "max_iter": 30,
    }
    used = X if weights is None else X[weights > 0]
    if len(used) < K:
        with np.testing.assert_raises_regex(ValueError, "fewer than|all zero"):
            fastem.fit(X, K, **options)
        return
    result = fastem.fit(X, K, **options)
    assert_valid(result.mixture, X)
    assert np.isfinite(result.history).all()
    slack = 1e-3 * np.ptp(used.astype(float), axis=0) + 1e-12 * abs(used).max(axis=0)
    if method == "em":
        assert (result.mixture.means >= used.min(axis=0) - slack).all()
        assert (result.mixture.means <= used.max(axis=0) + slack).all()
    if method == "auto" or not result.degenerate.any():
        assert np.diff(result.objective).min(initial=0) >= -1e-5 * result.total_weight
