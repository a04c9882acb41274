"""Fits under a stated prior, against the posterior density as SciPy has it."""

import pickle

import numpy as np
import oracle
import pytest
from helpers import (
    KINDS,
    assert_close,
    assert_identical,
    assert_parameters,
    each_kind,
    model_of,
    parameters,
    problem,
    steps,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import dirichlet, invgamma, invwishart, multivariate_normal
from sklearn.datasets import load_iris

import fastem
from fastem import Prior, core

STRONG = Prior([1.0, -1.0, 0.5], 3.0, np.eye(3) * 4 + 1, dof=9, concentration=20)


def log_posterior(X, prior, weights, means, covariances, kind):
    total = oracle.logpdf(X, weights, means, covariances, kind).sum()
    total += dirichlet.logpdf(weights, np.full(len(weights), prior.concentration))
    for mean, matrix in zip(
        means, oracle.as_matrices(covariances, kind, *means.shape), strict=True
    ):
        total += multivariate_normal.logpdf(mean, prior.mean, matrix / prior.mean_rows)
    if kind in ("full", "tied"):
        matrices = covariances.reshape(-1, *prior.scale.shape)
        return total + sum(invwishart.logpdf(each, prior.dof, prior.scale) for each in matrices)
    scale = prior.scale.diagonal() if kind == "diag" else prior.scale.diagonal().mean()
    return total + invgamma.logpdf(covariances, prior.dof / 2, scale=scale / 2).sum()


@each_kind
def test_the_objective_is_the_log_posterior_and_the_fit_is_its_mode(kind):
    X, start = problem(150, 3, 3, kind)
    mixtures = [start]
    result = fastem.fit(
        X, 3, init=start, prior=STRONG, tol=1e-12, callback=lambda s: mixtures.append(s.mixture)
    )
    heights = np.array([log_posterior(X, STRONG, *parameters(each)) for each in mixtures])
    assert_close(result.objective - result.objective[0], heights - heights[0], 1e-10, 1)
    assert result.log_likelihood == pytest.approx(result.mixture.logpdf(X).sum())
    rng, (weights, means, covariances, _) = np.random.default_rng(0), parameters(result.mixture)
    for size in (1e-4, -1e-4):
        for _ in range(3):
            moved = weights * (1 + size * rng.random(3))
            for nearby in (
                (moved / moved.sum(), means, covariances),
                (weights, means + size * rng.random(means.shape), covariances),
                (weights, means, covariances * (1 + size)),
            ):
                assert log_posterior(X, STRONG, *nearby, kind) < heights[-1]


@pytest.mark.parametrize(
    ("kind", "log_likelihood"),
    [
        ("VVV", -192.69528),
        ("EEE", -257.73938),
        ("VVI", -312.90409),
        ("VII", -384.47868),
    ],
)
def test_the_defaults_are_mclusts(kind, log_likelihood):
    """The values are those of mclust 6.0.0's `me`, with `priorControl()`."""
    X, labels = load_iris(return_X_y=True)
    result = fastem.fit(X, 3, covariance_type=kind, init=labels, prior=Prior(), tol=1e-12)
    assert result.log_likelihood == pytest.approx(log_likelihood, abs=1e-4)


def test_the_defaults_come_from_all_the_rows_of_any_source():
    X, start = problem(30_000, 2, 3)
    weights = np.random.default_rng(0).integers(4, size=len(X))
    scale = np.cov(X.T, fweights=weights) / 2 ** (2 / 3)
    stated = Prior(np.average(X, 0, weights), 1e4, scale, 1e4)
    expected = steps(X.repeat(weights, axis=0), start, 2, prior=stated).mixture

    def chunks():
        return ((X[i : i + 7000], weights[i : i + 7000]) for i in range(0, len(X), 7000))

    assert_parameters(steps(chunks, start, 2, prior=Prior(None, 1e4, dof=1e4)).mixture, expected)


@given(
    st.sampled_from(KINDS),
    st.sampled_from(["auto", "em", "variational", "variational-em"]),
    st.sampled_from([1e-3, 1, 50]),
    st.sampled_from(["plain", "holes", "labels", "weights"]),
    st.integers(0, 2**32),
)
def test_the_objective_never_falls(kind, method, strength, rows, seed):
    rng = np.random.default_rng(seed)
    n, K, D = rng.integers(20, 300), rng.integers(1, 6), rng.integers(1, 6)
    X, start = problem(n, K, D, kind, rng.uniform(0, 6), seed)
    is_variational = method.startswith("variational")
    prior = Prior(
        mean_rows=strength,
        dof=D - 1 + strength,
        concentration=strength + (not is_variational),
        stick_breaking=is_variational and seed % 2,
    )
    X[rng.random(X.shape) < 0.2 * (rows == "holes")] = np.nan
    options = {
        "labels": {"labels": np.where(rng.random(n) < 0.2, rng.integers(K, size=n), -1)},
        "weights": {"sample_weight": rng.exponential(size=n)},
    }.get(rows, {})
    result = fastem.fit(X, K, init=start, method=method, prior=prior, tol=0, max_iter=25, **options)
    assert np.diff(result.objective).min(initial=0) >= -1e-12 * abs(result.objective).max()


@pytest.mark.parametrize("method", ["auto", "variational"])
@pytest.mark.parametrize("kind", ["EII", "VEI", "EVI", "VEE", "VVE", "EEV", "EVV"])
def test_constrained_covariances_climb_too(kind, method):
    X = load_iris().data
    options = {"covariance_type": kind, "prior": Prior(), "rng": 0}
    result = fastem.fit(X, 4, method=method, **options)
    assert result.converged
    assert np.diff(result.objective).min() >= -1e-10


def test_acceleration_saves_steps():
    X, start = problem(400, 3, 3, separation=1.0)
    plain, quick = (
        fastem.fit(X, 3, init=start, prior=STRONG, method=method, tol=1e-11)
        for method in ("em", "auto")
    )
    assert quick.objective[-1] >= plain.objective[-1] - 1e-7
    assert quick.n_passes < plain.n_passes / 3


def test_a_strong_prior_holds_on_huge_data():
    """There the steps come from a sample, whose statistics are damped."""
    X, start = problem(1_500_000, 4, 6, separation=4)
    prior = Prior(0, 2e5, 1e5, 2e5, 1e5)
    result = fastem.fit(X, 4, init=start, prior=prior, tol=1e-9)
    assert result.n_passes < 20
    assert np.diff(steps(X, result.mixture, 1, prior=prior).objective) < 1e-8 * len(X)


@pytest.mark.parametrize("method", ["auto", "variational"])
def test_constant_and_repeated_columns_and_few_rows(method):
    X, _ = problem(60, 2, 2, separation=8)
    for rows in (np.c_[X, np.ones(60), X[:, 0]], np.random.default_rng(0).normal(size=(5, 9))):
        result = fastem.fit(rows, 2, method=method, prior=Prior(), rng=0)
        assert result.converged
        assert np.isfinite(result.objective).all()


def test_every_way_in_takes_it():
    X, start = problem(500, 3, 3, separation=6)
    result = fastem.fit(X, 3, prior=STRONG, rng=0)
    assert_identical(fastem.fit_many([X + 1, X], 3, prior=STRONG, rng=0)[1], result)
    assert_identical(fastem.select(X, 3, covariance_type="full", prior=STRONG, rng=0).best, result)
    assert pickle.loads(pickle.dumps(result)).prior == STRONG
    filled_in = fastem.fit_many([X], 3, prior=Prior(), rng=0)[0].prior
    assert_close(filled_in.scale, np.cov(X.T) / 3 ** (2 / 3), 1e-12, 1)
    assert "posterior mode" in repr(result)
    model = model_of(start, prior=STRONG)
    buffers = core.new_workspace(model), core.new_statistics(model)
    assert core.step(X, None, *buffers, model) == core.OK
    assert_close(core.means(model), steps(X, start, 1, prior=STRONG).mixture.means, 1e-12, 1)
    assert core.fit(X, None, 0, core.new_fitter(model), model) == core.OK
    assert_close(core.means(model), result.mixture.means, 1e-3, 1)
    assert core.refit(X, None, core.new_fitter(model_of(start)), model) == core.MISMATCH


@each_kind
def test_a_stream_counts_the_prior_once(kind):
    X, _ = problem(120_000, 2, 3, kind, separation=12)
    prior = Prior(mean_rows=2000, dof=30_000, concentration=10_000)
    online = fastem.OnlineEM(2, covariance_type=kind, prior=prior, rng=0)
    for batch in np.split(X, 12):
        online.update(batch)
    expected = fastem.fit(X, 2, covariance_type=kind, prior=prior, rng=0).mixture
    assert_parameters(online.mixture, expected, 0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean": [0, np.nan]}, "finite"),
        ({"mean": [0, 0]}, r"shape \(2,\), but there are 3 columns"),
        ({"mean_rows": -1}, "0 or a positive number"),
        ({"scale": [[1, 2], [2, 1]]}, "positive definite"),
        ({"scale": 0}, "positive definite"),
        ({"scale": "wide"}, "a number, vector or matrix"),
        ({"dof": 2}, "above 2 for 3 columns"),
        ({"concentration": 0.5}, "no mode"),
        ({"stick_breaking": True}, "needs method='variational'"),
    ],
)
def test_a_bad_prior_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fastem.fit(problem(50, 2, 3)[0], 2, prior=Prior(**options))
