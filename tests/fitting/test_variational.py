"""Variational Bayes. Its steps are compared with scikit-learn's among the estimator's tests."""

import numpy as np
import pytest
from helpers import (
    assert_close,
    assert_identical,
    assert_same_partition,
    each_kind,
    model_of,
    problem,
)
from scipy.linalg import block_diag
from scipy.special import gammaln, multigammaln
from scipy.stats import dirichlet_multinomial

import fastem
from fastem import Prior, core


def four_clusters(n, D=2, kind="full"):
    return fastem.datasets.random_dataset(n, 4, D, separation=10, covariance_type=kind, rng=1)[:2]


def fit(X, K, **options):
    return fastem.fit(X, K, **{"method": "variational", "rng": 0} | options)


def log_evidence(groups, prior, kind):
    """Of rows whose components are known: a multivariate t for all the rows of each covariance."""
    D, counts = groups[0].shape[1], np.array([len(rows) for rows in groups])
    total = dirichlet_multinomial.logpmf(counts, [prior.concentration] * len(groups), counts.sum())
    total -= gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()  # the rows come in one order
    for sharing in [groups] if kind == "tied" else [[rows] for rows in groups]:
        X = np.concatenate(sharing) - prior.mean
        across = block_diag(*(np.eye(len(rows)) + 1 / prior.mean_rows for rows in sharing))
        if kind == "spherical":
            parts = [(X.T.reshape(-1, 1), np.kron(np.eye(D), across), prior.scale[:1, :1])]
        elif kind == "diag":
            parts = [(X[:, [j]], across, prior.scale[:1, :1]) for j in range(D)]
        else:
            parts = [(X, across, prior.scale)]
        for values, across, scale in parts:
            (n, side), dof = values.shape, prior.dof
            after = scale + values.T @ np.linalg.solve(across, values)
            sizes = [np.linalg.slogdet(each)[1] for each in (scale, after, np.pi * across)]
            total += np.dot(sizes, [dof, -dof - n, -side]) / 2
            total += multigammaln((dof + n) / 2, side) - multigammaln(dof / 2, side)
    return total


@each_kind
@pytest.mark.parametrize("D", [2, 17])
def test_with_every_label_known_the_bound_is_the_evidence(kind, D):
    X, labels = four_clusters(60, D)
    prior = Prior(np.ones(D), 0.3, np.eye(D) + 0.2, D - 0.5, 0.7)
    result = fit(X, 4, covariance_type=kind, labels=labels, prior=prior)
    expected = log_evidence([X[labels == k] for k in range(4)], prior, kind)
    assert result.objective[-1] == pytest.approx(expected, 1e-11)


def test_many_components_are_merged_several_at_a_time():
    X = fastem.datasets.random_dataset(8000, 30, 20, separation=9, covariance_type="diag", rng=0).X
    assert fit(X, 150, covariance_type="diag").used.sum() == 30


@each_kind
@pytest.mark.parametrize("n", [600, 40_000])
def test_spare_components_are_left_unused(kind, n):
    X, labels = four_clusters(n, kind=kind)
    result = fit(X, 12, covariance_type=kind)
    np.testing.assert_array_equal(result.used, np.arange(12) < 4)
    assert_same_partition(result.mixture.predict(X[:300]), labels[:300])
    assert result.converged
    assert not result.degenerate.any()
    assert result.log_likelihood == pytest.approx(result.mixture.logpdf(X).sum())
    assert result.n_parameters == fastem.fit(X, 4, covariance_type=kind, rng=0).n_parameters
    assert "4 in use" in repr(result)
    assert repr(result).count("unused") == 8


def test_a_start_is_pruned_and_a_result_resumes():
    X, _ = four_clusters(20_000)
    result = fit(X, 7, init=fastem.fit(X[:2000], 7, rng=0).mixture)
    assert result.used.sum() == 4
    again = fit(X, 7, init=result, method="variational-em")
    assert again.objective[0] == pytest.approx(result.objective[-1], 1e-12)


def test_a_rare_cluster_stays():
    X, _ = four_clusters(200_000)
    X[:40] = np.random.default_rng(0).normal(X.max() + 20, 1, (40, 2))
    assert fit(X, 10).used.sum() == 5


def test_holes_labels_noise_and_float32():
    X, labels = four_clusters(1500, 3)
    rng = np.random.default_rng(0)
    assert fit(np.where(rng.random(X.shape) < 0.1, np.nan, X), 8).used.sum() == 4
    assert fit(X.astype(np.float32), 8).used.sum() == 4
    known = np.where(rng.random(1500) < 0.05, 2 * labels + 1, -1)
    np.testing.assert_array_equal(fit(X, 8, labels=known).used, np.arange(8) % 2)
    noisy = fit(np.r_[X, rng.uniform(X.min(0), X.max(0), (500, 3))], 8, noise=True)
    assert noisy.used.sum() == 4
    assert noisy.mixture.noise_weight == pytest.approx(0.25, abs=0.02)
    assert np.diff(noisy.objective).min() >= 0


def test_threads_sources_and_batches_agree():
    X, _ = four_clusters(30_000, 5)
    result = fit(X, 9, threads=1)
    assert_identical(fit(X, 9, threads=3), result)
    assert_identical(fastem.fit_many([X[:99], X], 9, method="variational", rng=0)[1], result)
    streamed = fit(lambda: iter(np.split(X, 6)), 9)
    assert streamed.objective[-1] == pytest.approx(result.objective[-1], 1e-9)


def test_in_the_core():
    X, start = problem(500, 3, 2)
    model = model_of(start, variational=True)
    buffers = core.new_workspace(model), core.new_statistics(model)
    for _ in range(300):
        assert core.step(X, None, *buffers, model) == core.OK
    expected = fit(X, 3, init=start, method="variational-em", tol=0, max_iter=300).mixture
    assert_close(core.means(model), expected.means, 1e-6, 1)
    X, model = four_clusters(800)[0], core.new_model(10, 2, variational=True)
    assert core.fit(X, None, 0, core.new_fitter(model), model) == core.OK
    assert (core.weights(model) > 1e-3).sum() == 4


def test_what_makes_no_sense_is_refused():
    X, start = problem(50, 2, 2)
    for options, message in [
        ({"prior": None}, "needs a prior"),
        ({"prior": Prior(mean_rows=0)}, "mean_rows is above 0"),
        ({"init": start, "fixed": "means"}, "none is fixed"),
        ({"sample_weight": np.full(50, 0.02)}, "give counts"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(X, 2, **options)
    with pytest.raises(ValueError, match="give it to new_model"):
        core.new_fitter(core.new_model(2, 2), method="variational")
