"""Whole default fits of wide data, of many components and of huge data."""

import dask.array as da
import numpy as np
import oracle
import pytest
from helpers import (
    assert_close,
    assert_identical,
    assert_same_partition,
    each_kind,
    parameters,
    problem,
)

import fastem
from fastem import core


def clouds(n, D, K, apart, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(K, size=n)
    return apart / np.sqrt(D) * rng.normal(size=(K, D))[labels] + rng.normal(size=(n, D)), labels


@pytest.mark.parametrize(
    ("n", "D", "K", "kind"),
    [(1500, 300, 4, "full"), (3000, 260, 6, "tied"), (6000, 500, 20, "diag")],
)
def test_wide_clusters_are_found_in_a_few_passes(n, D, K, kind):
    X, labels = clouds(n, D, K, 20)
    one, other = (fastem.fit(X, K, covariance_type=kind, rng=0, threads=t) for t in (1, 3))
    assert_same_partition(one.mixture.predict(X), labels)
    assert_identical(other, one)
    assert one.converged
    assert one.n_passes <= 5
    assert_close(one.log_likelihood, oracle.logpdf(X, *parameters(one.mixture)).sum(), 1e-10)
    assert_close(
        one.mixture.means[one.mixture.predict(X[0])[0]],
        X[labels == labels[0]].mean(axis=0),
        1e-6,
        1,
    )


@each_kind
def test_huge_overlapping_data_reach_the_top_in_a_few_passes(kind):
    X, _ = problem(1_500_000, 8, 6, kind, separation=3)
    result = fastem.fit(X, 8, covariance_type=kind, rng=0)
    top = fastem.fit(X, 8, covariance_type=kind, init=result.mixture, method="em", tol=1e-9)
    assert result.converged
    assert result.n_passes <= 8
    assert top.log_likelihood - result.log_likelihood < result.n_parameters / 20
    assert (np.diff(result.history) >= 0).all()
    assert_close(result.log_likelihood, result.mixture.logpdf(X).sum(), 1e-12)
    exact = fastem.fit(X, 8, covariance_type=kind, tol=1e-9, rng=0)
    assert top.log_likelihood - exact.log_likelihood < 1e-9 * len(X)


def test_huge_sorted_data_are_read_as_seldom_from_any_home():
    X, labels, truth = fastem.datasets.random_dataset(1_200_000, 8, 6, separation=3, rng=0)
    X, reads = X[labels.argsort()], []
    expected, other = (fastem.fit(X, 8, rng=0, threads=t) for t in (1, 3))
    assert_identical(other, expected)
    assert expected.log_likelihood > truth.logpdf(X).sum()
    for rows in (lambda: reads.append(1) or np.array_split(X, 7), da.from_array(X, (250_000, -1))):
        result = fastem.fit(rows, 8, rng=0)
        assert result.n_passes == expected.n_passes == len(reads) <= 8
        assert_close(result.history, expected.history, 1e-9)
    model = core.new_model(8, 6)
    fitter = core.new_fitter(model)
    assert core.fit(X, None, int(np.random.default_rng(0).random() * 2**53), fitter, model) == 0
    assert core.outcome(fitter) == (expected.log_likelihood, expected.n_iter, True)


def test_huge_data_from_a_start_with_weights_and_fixed_means():
    X, start = problem(1_200_000, 8, 6, separation=3)
    options = {"sample_weight": np.arange(len(X)) % 3, "fixed": ["means"]}
    result = fastem.fit(X, 8, init=start, **options)
    top = fastem.fit(X, 8, init=result.mixture, method="em", tol=1e-9, **options)
    np.testing.assert_array_equal(result.mixture.means, start.means)
    assert_close(result.history[0], start.logpdf(X) @ options["sample_weight"], 1e-12)
    assert top.log_likelihood - result.log_likelihood < result.n_parameters / 20


@pytest.mark.parametrize("change", ["none", "one far cluster", "tiny units"])
def test_a_search_in_float32_leaves_a_float64_result(change):
    X, labels, _ = fastem.datasets.random_dataset(
        5000, 60, 128, separation=14, covariance_type="diag", rng=0
    )
    X = {"none": X, "one far cluster": X + 1e9 * (labels == 0)[:, None], "tiny units": X * 1e-30}[
        change
    ]
    options = {"covariance_type": "diag", "rng": 0}
    result = fastem.fit(X, 60, threads=1, **options)
    assert_identical(fastem.fit(X, 60, threads=3, **options), result)
    assert_identical(fastem.fit_many([X], 60, **options)[0], result)
    assert_same_partition(result.mixture.predict(X), labels)
    assert result.log_likelihood == pytest.approx(result.mixture.logpdf(X).sum(), rel=1e-12)


def test_a_fit_that_turns_out_slow_stops_where_gains_are_noise():
    X = np.random.default_rng(0).gamma(4, size=(12_000, 48))
    precise, default = (fastem.fit(X, 10, n_init=1, rng=0, tol=tol) for tol in (1e-6, None))
    assert default.converged
    assert 20 < default.n_passes < precise.n_passes / 2
    assert 0 < precise.log_likelihood - default.log_likelihood < default.n_parameters / 20
