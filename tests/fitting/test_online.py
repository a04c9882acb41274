import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from helpers import assert_parameters, each_kind, problem

import fastem

ORDERS = ["shuffled", "by cluster", "by column"]


def stream(order, n, K=4, D=2, kind="full", separation=6):
    X, labels, truth = fastem.datasets.random_dataset(
        n, K, D, separation=separation, covariance_type=kind, rng=1
    )
    key = {"shuffled": np.arange(n), "by cluster": labels, "by column": X[:, 0]}[order]
    return X[np.argsort(key, kind="stable")], truth


def behind(truth, online, X):
    return truth.logpdf(X).mean() - online.mixture.logpdf(X).mean()


def fed(X, size, weights=None, **options):
    online = fastem.OnlineEM(4, rng=0, **options)
    for first in range(0, len(X), size):
        online.update(
            X[first : first + size], None if weights is None else weights[first : first + size]
        )
    return online


@each_kind
@pytest.mark.parametrize("has_start", [False, True])
def test_one_pass_comes_close_to_the_batch_fit(kind, has_start):
    X, start = problem(600_000, 4, 3, kind, separation=4)
    X += 1e6
    start = fastem.Mixture(start.weights, start.means + 1e6, start.covariances, kind)
    online = fed(X, 50_000, covariance_type=kind, init=start if has_start else None)
    batch = fastem.fit(X, 4, covariance_type=kind, rng=0)
    assert online.n_rows == len(X)
    assert 0 < batch.log_likelihood / len(X) - online.mixture.logpdf(X).mean() < 1e-3


def test_without_forgetting_one_component_has_the_exact_moments():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000, 3)) @ rng.normal(size=(3, 3))
    mixture = fastem.OnlineEM(1, forgetting=1, reg_covar=0.5).update(X).mixture
    assert_parameters(mixture, ([1], [X.mean(axis=0)], [np.cov(X.T, bias=True) + 0.5 * np.eye(3)]))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("pause", [0, 20_000, 32_768, 70_000])
def test_batch_sizes_looking_and_pickling_do_not_matter(order, pause):
    X, _ = stream(order, 180_000)
    online = fed(X[:pause], 777)
    assert not pause or online.mixture.n_features == 2
    online = pickle.loads(pickle.dumps(online)).update(X[pause:])
    assert_parameters(online.mixture, fed(X, len(X)).mixture, 0)


def test_weightless_rows_are_ignored():
    X, _ = problem(90_000, 4, 2, separation=5)
    weights = np.arange(len(X)) % 2 * 3
    assert_parameters(fed(X, 5000, weights).mixture, fed(X[1::2], 5000).mixture, 1e-6)


def test_a_refused_batch_changes_nothing():
    X, _ = problem(40_000, 4, 2, separation=5)
    online = fastem.OnlineEM(4, rng=0).update([])
    with pytest.raises(ValueError, match="infinity"):
        online.update(np.full((5, 3), np.inf))
    online.update(pd.DataFrame(X[:3], columns=["a", "b"]))
    with pytest.raises(ValueError, match="3 rows are fewer"):
        _ = online.mixture
    for batch in (np.vstack([X, [np.nan, np.inf]]), np.ones((5, 3))):
        with pytest.raises(ValueError, match=r"row 40000|3 columns"):
            online.update(batch)
    online.update(pd.DataFrame({"b": X[3:, 1], "a": X[3:, 0]}))
    assert online.mixture.columns == ("a", "b")
    assert_parameters(online.mixture, fed(X, len(X)).mixture, 0)


@each_kind
@pytest.mark.parametrize("order", ORDERS[1:])
@pytest.mark.parametrize(("D", "separation"), [(1, 8), (3, 2.5)])
def test_any_order_comes_close_to_the_truth(kind, order, D, separation):
    X, truth = stream(order, 200_000, 4, D, kind, separation)
    assert behind(truth, fed(X, 50_000, covariance_type=kind), X) < 0.005


def test_a_small_late_cluster_gets_a_component():
    X, _ = stream("shuffled", 400_000, K=3)
    late = np.random.default_rng(0).normal(50, 0.3, (60, 2))
    mixture = fed(np.insert(X, 300_000, late, axis=0), 50_000).mixture
    k = mixture.predict(late[:1])[0]
    np.testing.assert_allclose(mixture.weights[k], 60 / 400_060, rtol=1e-3)
    np.testing.assert_allclose(mixture.covariances[k], np.cov(late.T, bias=True), atol=0.02)


def test_a_change_of_correlation_alone_is_noticed():
    truth = fastem.Mixture([0.5, 0.5], np.zeros((2, 2)), [[[1, r], [r, 1]] for r in (0.95, -0.95)])
    X, labels = truth.sample(100_000, rng=0)
    X = X[np.argsort(labels)]
    assert behind(truth, fastem.OnlineEM(2, rng=0).update(X), X) < 0.005


def test_a_column_may_be_constant_at_first():
    X = np.random.default_rng(0).normal(size=(80_000, 2)) * [1, 1e-7]
    X[:40_000, 1] = 0
    mixture = fastem.OnlineEM(1, rng=0).update(X).mixture
    np.testing.assert_allclose(mixture.variances[0], X.var(axis=0), rtol=0.03)


def test_refits_keep_the_moments_of_rows_that_the_summary_dropped():
    rng = np.random.default_rng(0)
    clusters = [rng.normal(30 * k, 1 + k, (150_000, 3)) for k in range(3)]
    mixture = fastem.OnlineEM(3, rng=0).update(np.vstack(clusters)).mixture
    for rows in clusters:
        k = mixture.predict(rows[:1])[0]
        errors = (mixture.means[k] - rows.mean(axis=0)) / rows.std(axis=0)
        assert np.abs(errors).max() < 0.003  # the summary alone is good to about 0.012
        np.testing.assert_allclose(mixture.weights[k], 1 / 3, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_components_keep_their_indices_when_a_cluster_appears(seed):
    rng = np.random.default_rng(seed)
    centres = np.array([[0.0, 0], [20, 0], [0, 20]])
    X = centres[rng.integers(3, size=50_000)] + rng.normal(size=(50_000, 2))
    online = fastem.OnlineEM(4, rng=seed).update(X)
    before = online.mixture.predict(X)
    online.update(rng.normal(-20, 1, (20_000, 2)))
    assert np.mean(online.mixture.predict(X) == before) > 0.8  # one cluster had two components
    assert online.mixture.logpdf([[-20, -20]])[0] > -4


@pytest.mark.parametrize("order", ORDERS)
def test_init_keeps_its_components_in_order_even_one_without_rows(order):
    X, truth = stream(order, 200_000, K=3)
    means = np.vstack([truth.means + 0.5, [[500, 500]]])
    mixture = fed(X, 50_000, init=fastem.Mixture([0.25] * 4, means, [np.eye(2)] * 4)).mixture
    np.testing.assert_allclose(mixture.means, [*truth.means, [500, 500]], atol=0.05)
    np.testing.assert_allclose(mixture.weights, [*truth.weights, 0], atol=0.005)


def test_forgetting_follows_a_drift_and_the_default_does_not():
    X = np.random.default_rng(0).normal(size=(600_000, 1))
    X[300_000:] += 3
    following = fastem.OnlineEM(1, forgetting=0.6, rng=0).update(X).mixture
    assert following.means[0, 0] > 2.7
    assert_parameters(
        fastem.OnlineEM(1, rng=0).update(X).mixture, ([1], [[X.mean()]], [[[X.var()]]]), 5e-3
    )


def test_a_pickle_is_plain_and_does_not_grow():
    X, _ = stream("by column", 400_000)
    online = fastem.OnlineEM(4, rng=0)
    sizes = [len(pickle.dumps(online.update(X))) for _ in range(4)]
    assert max(sizes) < 8e6  # a full buffer and summary; the rows take 26 MB
    named = {name for op, name, _ in pickletools.genops(pickle.dumps(online, 2)) if op.code == "c"}
    assert {name.split()[1] for name in named if "fastem" in name} == {"OnlineEM", "Mixture"}


@pytest.mark.parametrize("order", ORDERS)
def test_a_rounded_stream_does_not_collapse_onto_its_ties(order):
    X = np.round(stream(order, 100_000, K=2)[0])
    assert fed(X, 50_000).mixture.variances.min() >= 1 / 12 - 1e-9


@each_kind
def test_a_ridge_for_each_column_is_added_once(kind):
    X, _ = stream("by column", 200_000)
    ridged = fastem.OnlineEM(1, covariance_type=kind, reg_covar=[1, 5], rng=0).update(X).mixture
    wanted = X.var(axis=0) + np.array([1, 5])
    np.testing.assert_allclose(
        ridged.variances[0], wanted.mean() if kind == "spherical" else wanted, rtol=2e-3
    )
