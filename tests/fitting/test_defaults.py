"""`fastem.fit(X, k)` with no options, on data that trip up the usual recipe."""

import multiprocessing
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import oracle
import pytest
from helpers import (
    TOLERANCE,
    assert_close,
    assert_identical,
    assert_same_partition,
    blobs,
    each_dtype,
    each_kind,
    parameters,
    problem,
)
from sklearn import datasets
from sklearn.mixture import GaussianMixture

import fastem
from fastem.core.start.candidates import Search, search_plan
from fastem.fitting import running

each_seed = pytest.mark.parametrize("seed", range(3))


def assert_describes(result, X, labels, groups=None, tolerance=1e-3):
    """Each labelled group has a healthy component of its own mean and variance."""
    mixture, X = result.mixture, np.asarray(X, float)
    found = mixture.predict(X)
    assert_same_partition(found, labels)
    variances = np.array(
        [(X[labels == g] - X[labels == g][0]).var(axis=0) for g in range(labels.max() + 1)]
    )
    if mixture.covariance_type == "tied":
        variances[:] = np.average(variances, axis=0, weights=np.bincount(labels))
    if mixture.covariance_type == "spherical":
        variances[:] = variances.mean(axis=1, keepdims=True)
    for g in range(len(variances)) if groups is None else groups:
        k = found[labels == g][0]
        assert (
            abs((X[labels == g] - mixture.means[k]).mean(axis=0))
            < tolerance * np.sqrt(variances[g])
        ).all()
        np.testing.assert_allclose(mixture.variances[k], variances[g], rtol=tolerance)
        assert not result.degenerate[k]


@each_kind
@each_dtype
@pytest.mark.parametrize("units", [1e-5, 1e12, 1e-30, 1e30, (1e-6, 1e9)])
def test_units_only_rescale_the_fit(kind, dtype, units):
    if kind == "spherical" and np.ndim(units):
        units = units[0]
    X, _ = blobs(distance=3)
    plain, scaled = (
        fastem.fit(Y.astype(dtype), 2, covariance_type=kind, rng=0).mixture for Y in (X, X * units)
    )
    assert_close(scaled.means / units, plain.means, 10 * TOLERANCE[dtype])
    assert_close(scaled.variances / np.square(units), plain.variances, 10 * TOLERANCE[dtype])


@each_kind
@pytest.mark.parametrize(
    ("dtype", "offset"),
    [
        (np.float64, 1.7e9),
        (np.float64, -1e12),
        (np.float32, 500),
        (np.float32, 5000),
        (np.float32, 1e6),
    ],
)
def test_offsets_only_shift_the_fit(kind, dtype, offset):
    X, labels = blobs()
    X = (X + offset).astype(dtype)
    assert_describes(fastem.fit(X, 2, covariance_type=kind, rng=0), X, labels)


@each_kind
@each_dtype
@each_seed
@pytest.mark.parametrize("extra", ["repeated", "sum", "constant", "zero"])
def test_redundant_column(kind, dtype, seed, extra):
    X, labels = blobs(seed)
    X = (1e6 * X).astype(dtype)
    column = {
        "repeated": X[:, 0],
        "sum": X.sum(axis=1),
        "constant": 0 * X[:, 0] + 0.3,
        "zero": 0 * X[:, 0],
    }[extra]
    X = np.column_stack([X, column])
    result = fastem.fit(X, 2, covariance_type=kind, rng=seed)
    assert_same_partition(result.mixture.predict(X), labels)
    assert np.isfinite(result.mixture.logpdf(X)).all()
    is_singular = kind in ("full", "tied") or (kind == "diag" and extra in ("constant", "zero"))
    assert list(result.degenerate) == [is_singular] * 2
    assert result.converged


@each_kind
@pytest.mark.parametrize(("n", "D", "K"), [(150, 12, 40), (20, 50, 2), (6, 3, 6)])
def test_too_few_rows_for_the_parameters(kind, n, D, K):
    X = 10 * np.random.default_rng(0).normal(size=(n, D)).astype(np.float32)
    result = fastem.fit(X, K, covariance_type=kind, rng=0)
    assert_close(result.mixture.logpdf(X).sum(), result.log_likelihood, 1e-5)
    assert np.isfinite(result.mixture.sample(10, rng=0)[0]).all()
    assert result.degenerate.any() or (kind != "full" and n > K)


@each_seed
@pytest.mark.parametrize(
    ("kind", "angle"),
    [("diag", 0), *[(kind, angle) for kind in ("full", "tied") for angle in (0, 0.3, np.pi / 4)]],
)
@pytest.mark.parametrize("n", [1000, 100_000])
def test_parallel_cigars_split_along_their_gap(kind, angle, seed, n):
    rng, labels = np.random.default_rng(seed), np.arange(n) % 2
    X = np.column_stack([rng.normal(0, 100, n), rng.normal(10 * labels, 1)])
    X = X @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    assert_same_partition(
        fastem.fit(X, 2, covariance_type=kind, rng=seed).mixture.predict(X), labels
    )


@each_dtype
@each_kind
def test_slow_convergence_is_seen_through(dtype, kind):
    rng = np.random.default_rng(1)
    X = np.r_[rng.normal(0, 1, 30_000), rng.normal(2, 1, 10_000)].astype(dtype)
    result = fastem.fit(X, 2, covariance_type=kind, rng=0)
    plain = fastem.fit(
        X.astype(float), 2, covariance_type=kind, method="em", tol=1e-14, max_iter=20_000, rng=0
    )
    assert result.converged
    assert plain.log_likelihood - result.log_likelihood < 1e-6 * len(X)
    assert abs(result.mixture.weights.max() - plain.mixture.weights.max()) < 0.005
    assert 5 * result.n_passes < plain.n_passes


def test_float32_reaches_a_tolerance_below_its_own_noise():
    X = problem(20_000, 3, 4, separation=2)[0].astype(np.float32)
    single, double = (fastem.fit(Y, 3, tol=1e-11, rng=0).mixture for Y in (X, X.astype(float)))
    assert (
        abs(
            oracle.logpdf(X, *parameters(single)).mean()
            - oracle.logpdf(X, *parameters(double)).mean()
        )
        < 1e-10
    )


@each_kind
@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.int16, bool])
def test_integer_rows_score_as_floats(kind, dtype):
    X, mixture = problem(700, 3, 5, kind)
    X = abs(X).astype(dtype)
    np.testing.assert_array_equal(mixture.logpdf(X), mixture.logpdf(X.astype(float)))
    np.testing.assert_array_equal(mixture.predict_proba(X), mixture.predict_proba(X.astype(float)))


@each_kind
@pytest.mark.parametrize(
    ("dtype", "far"),
    [(np.float32, 1e20), (np.float32, -3e38), (np.float64, 1e200), (np.float64, 1.7e308)],
)
@pytest.mark.parametrize("n", [40, 1500])
def test_remote_rows_have_finite_probabilities(kind, dtype, far, n):
    X, mixture = problem(n, 3, 2, kind)
    X = X.astype(dtype)
    expected = mixture.logpdf(X)
    X[0] = X[33] = far
    probabilities, densities = mixture.predict_proba(X), mixture.logpdf(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-6)
    np.testing.assert_allclose(densities[1:33], expected[1:33], rtol=1e-5)
    assert densities[0] < -1e38
    assert (mixture.component_pdf(X)[0] == 0).all()
    if kind != "tied":
        broadest = np.linalg.inv(mixture.covariance_matrices).sum(axis=(1, 2)).argmin()
        assert mixture.predict(X)[0] == probabilities[0].argmax() == broadest


@each_kind
@pytest.mark.parametrize("method", ["auto", "em"])
def test_more_components_than_distinct_rows(kind, method):
    rows = np.array([[100, 100], [101, 100.5], [99.5, 102]])
    result = fastem.fit(rows.repeat(50, axis=0), 5, covariance_type=kind, method=method, rng=0)
    assert all(np.isclose(mean, rows).all(axis=1).any() for mean in result.mixture.means)
    assert result.degenerate.all()
    np.testing.assert_allclose(result.mixture.weights @ result.mixture.means, rows.mean(axis=0))


@each_kind
@each_seed
@pytest.mark.parametrize("distance", [1e6, 1e11])
def test_distant_blobs_keep_their_variances(kind, seed, distance):
    X, labels = blobs(seed, distance)
    assert_describes(fastem.fit(X, 2, covariance_type=kind, rng=seed), X, labels)


@pytest.mark.parametrize("kind", ["full", "diag", "spherical"])
@each_seed
@pytest.mark.parametrize(("narrow", "rows"), [(1e-4, 500), (1e-4, 12), (1e-8, 100)])
def test_narrow_cluster_keeps_its_variance(kind, seed, narrow, rows):
    X, labels = (values[: 500 + rows] for values in blobs(seed))
    X[500:] = 8 + narrow * (X[500:] - 8)
    assert_describes(fastem.fit(X, 2, covariance_type=kind, rng=seed), X, labels)


@each_kind
@each_dtype
@each_seed
@pytest.mark.parametrize("outlier", [(1e9, 1e9), (1e9, 0), (300, -300)])
@pytest.mark.parametrize("copies", [1, 100])
def test_lone_outlier_gets_its_own_component(kind, dtype, seed, outlier, copies):
    parts = [blobs(seed * copies + i, 10) for i in range(copies)]
    X = np.vstack([*(X for X, _ in parts), outlier]).astype(dtype)
    result = fastem.fit(X, 3, covariance_type=kind, rng=seed)
    assert_describes(result, X, np.r_[np.tile(parts[0][1], copies), 2], groups=[0, 1])
    assert result.degenerate[result.mixture.predict(X[-1])] == (kind != "tied")


@each_kind
@each_seed
@pytest.mark.parametrize("D", [1, 2, 12])
def test_small_distant_cluster_is_found(kind, seed, D):
    rng = np.random.default_rng(seed)
    labels = np.r_[rng.integers(3, size=1_000_000), [3] * 100]
    X = rng.normal(size=(len(labels), D))
    X[:, 0] += np.array([0, 14, 28, 90])[labels]
    assert_describes(fastem.fit(X, 4, covariance_type=kind, rng=seed), X, labels)


@each_kind
@each_dtype
@pytest.mark.parametrize(
    "means", [[[4, 4], [1e9, 1e9]], [[1e9, 1e9], [2e9, -1e9]], [[4, 4], [30, 30]], [[1e9, 1e9]] * 2]
)
def test_start_far_from_the_data(kind, dtype, means):
    X, labels = blobs()
    X = X.astype(dtype)
    start = fastem.Mixture([0.5, 0.5], means, problem(9, 2, 2, kind)[1].covariances, kind)
    result = fastem.fit(X, 2, covariance_type=kind, init=start)
    assert_describes(result, X, labels)
    assert (np.diff(result.history) >= -1e-3).all()
    plain = fastem.fit(X, 2, covariance_type=kind, init=start, method="em")
    assert np.isfinite(plain.log_likelihood)
    assert plain.degenerate[1] or plain.mixture.weights[1] > 1e-9


@each_kind
@pytest.mark.parametrize(
    ("K", "n", "is_rounded"), [(64, 300, False), (3, 12, False), (3, 500, True)]
)
def test_distant_clusters_that_are_many_small_or_rounded(kind, K, n, is_rounded):
    labels = np.arange(K).repeat(n)
    X = np.random.default_rng(0).normal(size=(K * n, 2)) + 1e6 * labels[:, None]
    X = X.round() if is_rounded else X
    assert_describes(fastem.fit(X, K, covariance_type=kind, rng=0), X, labels)


@each_seed
@pytest.mark.parametrize("distance", [5, 1e3, 1e5])
def test_beside_a_dependent_column_the_likelihood_falls_by_rounding_alone(seed, distance):
    """Rounding a matrix moves its least eigenvalue by a share of epsilon times its condition.

    At the floor, the likelihood is not flat in that eigenvalue, so it moves by as much.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000, 2)) + distance * rng.integers(4, size=(1000, 1))
    result = fastem.fit(np.c_[X, X.sum(axis=1)], 2, method="em", tol=0, max_iter=30, rng=0)
    deviations = np.sqrt(result.mixture.variances)
    correlations = result.mixture.covariances / deviations[:, :, None] / deviations[:, None]
    limit = 2.0**-52 / np.linalg.eigvalsh(correlations).min()
    assert limit < 5e-4
    assert np.diff(result.history).min() > -limit * len(X)


@each_seed
def test_a_repeated_column_does_not_end_a_slow_fit_early(seed):
    rng = np.random.default_rng(seed)
    x = np.r_[rng.normal(0, 1, 30_000), rng.normal(2, 1, 10_000)]
    alone, repeated = (fastem.fit(X, 2, rng=0).mixture for X in (x, np.c_[x, x]))
    assert repeated.marginal(0).logpdf(x).mean() > alone.logpdf(x).mean() - 1e-6


@pytest.mark.parametrize("unit", [1e-9, 1, 1e6])
def test_column_that_is_almost_always_zero(unit):
    X = np.c_[np.vstack([blobs(seed)[0] for seed in range(100)]), np.zeros(100_000)]
    X[7:10, 2] = 7, 8, 9
    result = fastem.fit(unit * X, 3, rng=0)
    np.testing.assert_allclose(np.sort(result.mixture.weights), [3e-5, 0.5, 0.5], rtol=1e-3)
    resumed = fastem.fit(unit * X, 3, init=result.mixture)
    assert resumed.log_likelihood > result.log_likelihood - 1e-3


def test_ridge_converges():
    for seed in range(15, 30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(600, 2)) + 2 * rng.normal(size=(3, 2))[rng.integers(3, size=600)]
        assert fastem.fit(X, 3, reg_covar=0.1, rng=seed).converged


@each_seed
def test_many_clusters_are_all_found(seed):
    X, _, truth = fastem.datasets.random_dataset(6000, 40, 2, separation=5, rng=seed)
    assert (
        fastem.fit(X, 40, rng=seed).log_likelihood
        > fastem.fit(X, 40, init=truth).log_likelihood - 1
    )


@pytest.mark.parametrize(("name", "K"), [("iris", 3), ("wine", 3), ("breast_cancer", 2)])
def test_no_worse_than_scikit_learn_on_its_data(name, K):
    X = getattr(datasets, f"load_{name}")().data
    ours = [fastem.fit(X, K, reg_covar=1e-6, rng=seed) for seed in range(5)]
    theirs = [GaussianMixture(K, random_state=seed).fit(X).score(X) for seed in range(5)]
    assert not any(result.degenerate.any() for result in ours)
    assert np.median([result.log_likelihood for result in ours]) / len(X) >= np.median(theirs)


def test_a_collapse_does_not_win_among_many_starts():
    X = datasets.load_iris().data  # rounded, so that a component can sit on one tied value
    assert sum(fastem.fit(X, 4, n_init=30, rng=seed).degenerate.any() for seed in range(10)) == 0


def fit_one(seed):
    return fastem.fit(problem(100_000, 4, 3, separation=6)[0], 4, rng=seed, threads=2)


def test_concurrent_fits():
    with ThreadPoolExecutor(6) as pool:
        for seed, result in enumerate(pool.map(fit_one, range(6))):
            assert_identical(result, fit_one(seed))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_fit_in_a_forked_child():
    expected = fit_one(0)
    with (
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
        multiprocessing.get_context("fork").Pool(1) as pool,
    ):
        assert_identical(pool.apply_async(fit_one, [0]).get(120), expected)


@pytest.mark.parametrize("kind", ["spherical", "diag", "tied", "full"])
def test_wide_normal_clusters_are_found_sound(kind, monkeypatch):
    """Their kurtosis is as expected under each type, so the search makes no moves."""
    searches = []

    def plan(*arguments):
        searches.append(search_plan(*arguments).allocate())
        return SimpleNamespace(allocate=lambda: searches[-1])

    monkeypatch.setattr(running, "search_plan", plan)
    rng, D = np.random.default_rng(0), 60 if kind in ("tied", "full") else 400
    fastem.fit(
        rng.normal(size=(2100, D)) + np.arange(2100)[:, None] % 3 * 5,
        3,
        covariance_type=kind,
        rng=0,
    )
    search = Search(searches[0])
    assert search.diagnosis.is_sound
    assert search.n_tried == search.n_starts
