"""Defaults on tables as they come: rounded, tied, short for their width, and of odd shapes."""

import numpy as np
import oracle
import pytest
from helpers import assert_close, assert_parameters, blobs, each_kind, parameters, problem
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import fastem

each_seed = pytest.mark.parametrize("seed", range(3))


def halves(X, seed):
    order = np.random.default_rng(seed).permutation(len(X))
    return order[: len(X) * 2 // 3], order[len(X) * 2 // 3 :]


@each_seed
def test_digits_hold_on_new_rows(seed):
    X, y = datasets.load_digits(return_X_y=True)
    old, new = halves(X, seed)
    jitter = np.random.default_rng(seed).random(X[new].shape) - 0.5
    assert fastem.fit(X[old], 10, rng=seed).mixture.logpdf(X[new] + jitter).mean() > -124.3
    scores = [fastem.fit(X[old][y[old] == d], 1).mixture.logpdf(X[new]) for d in range(10)]
    assert np.mean(np.argmax(scores, axis=0) == y[new]) >= 0.96


@each_kind
@pytest.mark.parametrize("step", [1, 0.01, 250])
def test_no_component_is_narrower_than_the_grid(kind, step):
    X = step * (0.2 * blobs(distance=50)[0]).round() + 17
    mixture = fastem.fit(X, 2, covariance_type=kind, rng=0).mixture
    assert_close(mixture.variances, np.full((2, 2), step**2 / 12), 1e-9)
    plain = fastem.fit(X, 2, covariance_type=kind, prior=None, rng=0)
    assert plain.mixture.variances.max() < 0.03 * step**2


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
@pytest.mark.parametrize("value", [0, 1e-9, 1e6])
def test_a_constant_column_has_the_variance_of_a_unit_grid(kind, value):
    X = np.c_[1e-5 * blobs()[0], np.full(1000, value)]
    assert_close(fastem.fit(X, 2, covariance_type=kind).mixture.variances[:, 2], [1 / 12] * 2, 1e-9)


@each_kind
def test_with_rows_enough_the_fit_is_exact(kind):
    X = datasets.load_iris().data
    result = fastem.fit(X, 3, covariance_type=kind, tol=1e-13, rng=0)
    assert not result.regularised.any()
    np.testing.assert_array_equal(result.objective, result.history)
    assert_parameters(result.mixture, oracle.step(X, *parameters(result.mixture)), 1e-5)


@pytest.mark.parametrize("weight", [1, 1 / 108])
def test_the_prior_is_one_row_of_the_pooled_variances(weight):
    rng = np.random.default_rng(0)
    few, many = rng.normal(size=(8, 5)) + 100, rng.normal(size=(100, 5)) * [1, 2, 3, 4, 5]
    result = fastem.fit(np.r_[few, many], 2, sample_weight=np.full(108, weight), rng=0)
    pooled = np.diag(8 * few.var(axis=0) + 100 * many.var(axis=0)) / 108
    shrunk = (8 * np.cov(few.T, bias=True) + pooled) / 9
    means, covariances = [many.mean(axis=0), few.mean(axis=0)], [np.cov(many.T, bias=True), shrunk]
    assert_parameters(result.mixture, ([100 / 108, 8 / 108], means, covariances))
    assert list(result.regularised) == [False, True]
    ratio = np.linalg.solve(shrunk, pooled)
    divergence = (np.trace(ratio) - 5 - np.linalg.slogdet(ratio).logabsdet) / 2
    assert_close(result.objective[-1], result.log_likelihood - weight * divergence, 1e-10)
    for options in ({"prior": None}, {"method": "em"}):
        plain = fastem.fit(np.r_[few, many], 2, rng=0, **options)
        assert not plain.regularised.any()
        assert_close(plain.mixture.covariances[1], np.cov(few.T, bias=True), 1e-9)


@given(
    st.sampled_from(["full", "tied", "diag", "spherical"]),
    st.integers(2, 5),
    st.integers(1, 7),
    st.integers(6, 80),
    st.integers(0, 1),
    st.integers(0, 999),
)
def test_the_objective_never_falls_on_few_rounded_rows(kind, K, D, n, digits, seed):
    X, start = problem(n, K, D, kind, seed=seed)
    result = fastem.fit(X.round(digits), K, covariance_type=kind, init=start, tol=0, max_iter=25)
    assert np.diff(result.objective).min(initial=0) >= -1e-10 * n
    assert result.objective[-1] <= result.log_likelihood + 1e-9


@each_kind
def test_a_ridge_for_each_column(kind):
    X, ridge = blobs()[0], np.array([0.5, 0.0])
    plain, ridged = (fastem.fit(X, 1, covariance_type=kind, reg_covar=r) for r in (0, ridge))
    added = ridged.mixture.variances - plain.mixture.variances
    assert_close(added, [[0.25, 0.25] if kind == "spherical" else ridge], 1e-12, scale=10)
    with pytest.raises(ValueError, match="3 values, but there are 2 columns"):
        fastem.fit(X, 1, reg_covar=[1, 2, 3])


def test_wine_reaches_mclusts_optimum():
    results = [fastem.fit(datasets.load_wine().data, 3, rng=seed) for seed in range(20)]
    assert sum(r.log_likelihood > -2788.44 and not r.degenerate.any() for r in results) >= 18


@pytest.mark.parametrize(
    ("n", "K", "D", "kind", "share"),
    [
        (60, 3, 20, "full", 0),
        (100, 3, 50, "full", 0),
        (200, 4, 40, "full", 0),
        (200, 3, 20, "full", 0),
        (120, 3, 12, "full", 0),
        (60, 2, 100, "tied", 0),
        (600, 3, 20, "full", 0.2),
    ],
)
def test_clear_clusters_are_found_with_few_rows_for_their_matrices(n, K, D, kind, share):
    agreements = []
    for seed in range(6):
        X, labels, _ = fastem.datasets.random_dataset(
            n, K, D, separation=7, covariance_type=kind, rng=seed
        )
        X[np.random.default_rng(seed).random(X.shape) < share] = np.nan
        found = fastem.fit(X, K, covariance_type=kind, rng=seed).mixture.predict(X)
        agreements.append(adjusted_rand_score(labels, found))
    assert np.mean(agreements) > 0.95


@each_seed
def test_a_small_cluster_in_many_columns_is_not_padded(seed):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1, 2], [100, 300, 350])
    X = rng.normal(size=(750, 50)) + 5.5 * np.linalg.qr(rng.normal(size=(50, 3))).Q.T[labels]
    assert adjusted_rand_score(labels, fastem.fit(X, 3, rng=seed).mixture.predict(X)) > 0.98


@each_seed
def test_select_recovers_the_cultivars_of_wine(seed):
    X, cultivars = datasets.load_wine(return_X_y=True)
    best = fastem.select(X, range(1, 6), rng=seed).best
    assert adjusted_rand_score(cultivars, best.mixture.predict(X)) > 0.97


@each_seed
def test_narrow_peaks_on_a_broad_one(seed):
    truth = fastem.Mixture([0.2, 0.37, 0.43], [71, 79, 99], np.square([1.3, 2.3, 14]))
    X = truth.sample(500, rng=seed)[0].round()
    assert (
        fastem.fit(X, 3, rng=seed).log_likelihood
        > fastem.fit(X, 3, init=truth).log_likelihood - 0.1
    )


@each_seed
@pytest.mark.parametrize("kind", ["full", "tied"])
def test_slabs_in_many_columns(seed, kind):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1], 1000)
    X = np.c_[rng.normal(10 * labels), rng.normal(0, 10, (2000, 29))]
    X = X @ np.linalg.qr(rng.normal(size=(30, 30))).Q
    found = fastem.fit(X, 2, covariance_type=kind, rng=seed).mixture.predict(X)
    assert adjusted_rand_score(labels, found) > 0.99


@each_seed
@pytest.mark.parametrize("n", [300, 20_000])
def test_a_column_of_mostly_zeros_does_not_hide_clusters(seed, n):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1, 2], n)
    amounts = rng.exponential(size=3 * n) * (rng.random(3 * n) < 0.1)
    X = np.c_[rng.normal(np.array([[0, 0], [8, 0], [0, 8]])[labels]), amounts]
    assert adjusted_rand_score(labels, fastem.fit(X, 3, rng=seed).mixture.predict(X)) > 0.95


@each_seed
def test_twenty_rows_among_millions(seed):
    X = np.random.default_rng(seed).normal(size=(5_000_020, 2))
    X[:2_500_000, 0] -= 10
    X[-20:, 1] += 12
    assert_close(fastem.fit(X, 3, rng=seed).mixture.weights.min() * len(X), 20, 1e-3)


def test_a_cross_is_not_taken_for_twins():
    start = fastem.Mixture([0.5, 0.5], [[0, 0]] * 2, [[[1, r], [r, 1]] for r in (0.95, -0.95)])
    rows = start.sample(2000, rng=0)[0]
    X = np.vstack([rows * signs for signs in ([1, 1], [1, -1], [-1, 1], [-1, -1])])
    plain = fastem.fit(X, 2, init=start, method="em")
    assert_parameters(fastem.fit(X, 2, init=start).mixture, plain.mixture, 1e-3)


@each_kind
@pytest.mark.parametrize("first_is_constant", [False, True])
def test_seeds_that_find_one_optimum_give_the_same_labels(kind, first_is_constant):
    X = problem(2000, 5, 2, kind, separation=8)[0]
    X = np.c_[np.full(len(X), 0.1), X] if first_is_constant else X
    first, *others = (fastem.fit(X, 5, covariance_type=kind, rng=s).mixture for s in range(4))
    assert (np.diff(first.means[:, int(first_is_constant)]) > 0).all()
    for other in others:
        np.testing.assert_array_equal(other.predict(X), first.predict(X))
    backwards = fastem.Mixture(first.weights[::-1], first.means[::-1], 2 * first.covariances, kind)
    kept = fastem.fit(X, 5, covariance_type=kind, init=backwards).mixture
    np.testing.assert_array_equal(kept.predict(X), 4 - first.predict(X))


@pytest.mark.parametrize("zeros", [0.6, 0.9, 0.99])
def test_a_pile_does_not_widen_a_single_gaussian(zeros):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 2))
    X[rng.random(5000) < zeros, 1] = 0
    np.testing.assert_allclose(fastem.fit(X, 1).mixture.variances[0], X.var(axis=0), rtol=1e-9)
