import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn.mixture
from helpers import assert_close, assert_parameters, blobs, each_kind, peak_bytes, problem
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastem
from fastem.sklearn import GaussianMixture

Theirs = sklearn.mixture.GaussianMixture


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [GaussianMixture(), GaussianMixture(2, covariance_type="diag", tol=1e-3, init_params="kmeans")],
    expected_failed_checks=lambda estimator: (
        {}
        if estimator.n_components == 1
        else {"check_sample_weight_equivalence_on_dense_data": "the start is random"}
    ),
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_has_every_parameter_and_method():
    assert list(inspect.signature(GaussianMixture).parameters) == list(
        inspect.signature(Theirs).parameters
    )
    assert {name for name in dir(Theirs) if name[0] != "_"} <= set(dir(GaussianMixture))


def assert_same_attributes(ours, theirs):
    for name, expected in vars(theirs).items():
        if name.endswith("_") and name[0] != "_":
            assert np.shape(getattr(ours, name)) == np.shape(expected), name
            assert_close(np.array(getattr(ours, name), float), np.array(expected, float), 1e-9)


@each_kind
@pytest.mark.parametrize(("tol", "max_iter"), [(1e-3, 100), (1e-7, 500), (1e-9, 3), (10, 1)])
@pytest.mark.parametrize("start", ["arrays", "kmeans", "random"])
def test_explicit_parameters_give_scikit_learns_attributes(kind, tol, max_iter, start):
    X, mixture = problem(800, 3, 3, kind)
    options = {
        "covariance_type": kind,
        "tol": tol,
        "max_iter": max_iter,
        "reg_covar": 1e-2,
        "warm_start": True,
        "random_state": 0,
    }
    if start == "arrays":
        precisions = (
            np.linalg.inv(mixture.covariances)
            if kind in ("full", "tied")
            else 1 / mixture.covariances
        )
        options |= {
            "weights_init": mixture.weights,
            "means_init": mixture.means,
            "precisions_init": precisions,
        }
    else:
        options |= {"init_params": start}
    ours, theirs = GaussianMixture(3, **options), Theirs(3, **options)
    for _ in range(2):  # the second time from a warm start
        with warnings.catch_warnings(record=True, action="always") as caught:
            labels = ours.fit_predict(X), theirs.fit_predict(X)
        assert [w.category for w in caught] == [sklearn.exceptions.ConvergenceWarning] * 2 * (
            not theirs.converged_
        )
        assert_same_attributes(ours, theirs)
        np.testing.assert_array_equal(*labels)
    for method in ("score", "score_samples", "predict_proba", "bic", "aic"):
        assert_close(getattr(ours, method)(X), getattr(theirs, method)(X), 1e-9)


def test_defaults_are_fastems():
    X, weights = 1e-5 * blobs()[0], np.linspace(0, 1, 1000)
    estimator = GaussianMixture(2, random_state=3).fit(X, sample_weight=weights)
    expected = fastem.fit(X, 2, sample_weight=weights, rng=3)
    assert_parameters(estimator.mixture_, expected.mixture, 0)
    assert (estimator.converged_, estimator.n_iter_) == (True, expected.n_iter)
    assert_close(
        [estimator.lower_bound_, estimator.score(X, sample_weight=weights)],
        [expected.log_likelihood / 500] * 2,
        1e-12,
    )


@each_kind
def test_means_init_alone_decides_the_order(kind):
    for means in ([[0, 0], [8, 8]], [[8, 8], [0, 0]]):
        estimator = GaussianMixture(2, covariance_type=kind, means_init=means).fit(blobs()[0])
        np.testing.assert_allclose(estimator.means_, means, atol=0.2)


def test_in_a_pipeline_and_a_parallel_search():
    X = pd.DataFrame(problem(600, 3, 2, separation=8)[0], columns=["a", "b"])
    pipeline = make_pipeline(
        StandardScaler().set_output(transform="pandas"), GaussianMixture(random_state=0)
    )
    search = GridSearchCV(
        pipeline, {"gaussianmixture__n_components": [1, 2, 3]}, n_jobs=2, cv=KFold(3)
    ).fit(X)
    best = search.best_estimator_
    assert (best[-1].n_components, list(best[-1].feature_names_in_)) == (3, ["a", "b"])
    assert best[-1].mixture_.columns == ("a", "b")
    for copy in (pickle.loads(pickle.dumps(best)), clone(best).fit(X)):
        np.testing.assert_array_equal(copy.predict_proba(X), best.predict_proba(X))


@pytest.mark.parametrize("after_fit", [False, True])
def test_partial_fit(after_fit):
    X, _ = problem(100_000, 3, 2, separation=5)
    estimator = GaussianMixture(3, random_state=0)
    if after_fit:
        estimator.fit(X[:300] + 0.3)
    for batch in np.split(X, 20):
        estimator.partial_fit(batch)
    assert estimator.score(X) > GaussianMixture(3, random_state=0).fit(X).score(X) - 0.01


@pytest.mark.parametrize("n_new", [500, 20_000, 200_000])
@pytest.mark.parametrize("weight", [None, 3])
def test_partial_fit_counts_the_rows_of_a_fit(n_new, weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400_000, 2)) + 10 * (np.arange(400_000) % 2)[:, None]
    estimator = GaussianMixture(2, random_state=0)
    estimator.fit(X, sample_weight=weight and np.full(len(X), weight))
    k, earlier = estimator.predict([[10, 10]])[0], len(X) * (weight or 1)
    estimator = pickle.loads(pickle.dumps(estimator)).partial_fit(rng.normal(size=(n_new, 2)))
    assert estimator.weights_[k] == pytest.approx(earlier / 2 / (earlier + n_new), abs=1e-4)
    np.testing.assert_allclose(estimator.means_[k], X[1::2].mean(axis=0), atol=1e-3)


def test_partial_fit_gives_a_component_to_a_cluster_that_the_fit_did_not_see():
    X, labels, truth = fastem.datasets.random_dataset(60_000, 3, 2, separation=8, rng=0)
    estimator = GaussianMixture(3, random_state=0).fit(X[labels < 2]).partial_fit(X[labels == 2])
    assert estimator.score(X) > truth.logpdf(X).mean() - 0.005


def test_partial_fit_after_a_fit_keeps_the_grid_of_rounded_rows():
    rng = np.random.default_rng(0)
    estimator = GaussianMixture(4, random_state=0).fit(np.round(rng.normal(size=(5000, 1))))
    estimator.partial_fit(np.round(rng.normal(8, 0.7, (30_000, 1))))
    assert estimator.covariances_.min() >= 1 / 12 - 1e-9


def test_rows_are_not_copied():
    X = (10 * problem(2_000_000, 2, 2, separation=8)[0]).astype(np.int16)
    assert peak_bytes(lambda: GaussianMixture(2, random_state=0).fit(X).bic(X)) < X.size * 4


@pytest.mark.parametrize("init_params", ["auto", "kmeans"])
def test_a_collapse_does_not_win_among_many_starts(init_params):
    X = load_wine().data
    for seed in range(10):
        estimator = GaussianMixture(5, n_init=10, init_params=init_params, random_state=seed)
        assert not estimator.fit(X).degenerate_.any()
