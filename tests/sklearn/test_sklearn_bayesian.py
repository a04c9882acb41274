import inspect
import pickle
import warnings

import numpy as np
import pytest
import sklearn.mixture
from helpers import assert_close, each_kind, problem
from sklearn.datasets import load_iris, load_wine
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastem
from fastem.sklearn import BayesianGaussianMixture

Theirs = sklearn.mixture.BayesianGaussianMixture
each_weight_prior = pytest.mark.parametrize(
    "weight_prior", ["dirichlet_process", "dirichlet_distribution"]
)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([BayesianGaussianMixture()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_has_every_parameter_and_method():
    assert list(inspect.signature(BayesianGaussianMixture).parameters) == list(
        inspect.signature(Theirs).parameters
    )
    assert {name for name in dir(Theirs) if name[0] != "_"} <= set(dir(BayesianGaussianMixture))


def assert_same(X, options, fits=1):
    ours, theirs = BayesianGaussianMixture(**options), Theirs(**options)
    for _ in range(fits):
        with warnings.catch_warnings(action="ignore"):
            ours.fit(X), theirs.fit(X)
        for name, expected in vars(theirs).items():
            if name.endswith("_") and name[0] != "_":
                actual, expected = np.array(getattr(ours, name), float), np.array(expected, float)
                if name.startswith("lower_bound"):  # scikit-learn's tied ones have a stray axis
                    expected = expected.reshape(actual.shape)
                assert actual.shape == expected.shape, name
                if expected.tolist() != actual.tolist():  # with no step, the bound is infinite
                    assert_close(actual, expected, 1e-8, 1e-3 * abs(expected).max(initial=0))
    assert_close(ours.score_samples(X), theirs.score_samples(X), 1e-8, 1)
    assert_close(ours.predict_proba(X), theirs.predict_proba(X), 1e-8, 1)
    assert ours.score(X) == pytest.approx(theirs.score(X), 1e-8)


@each_kind
@each_weight_prior
@pytest.mark.parametrize(("start", "ridge"), [("kmeans", 1e-2), ("k-means++", 0)])
def test_a_tol_gives_scikit_learns_iterates_and_bound(kind, weight_prior, start, ridge):
    options = {"n_components": 5, "covariance_type": kind, "tol": 1e-3, "max_iter": 20}
    options |= {"reg_covar": ridge, "init_params": start, "random_state": 0, "warm_start": True}
    assert_same(load_iris().data, options | {"weight_concentration_prior_type": weight_prior}, 2)


@pytest.mark.parametrize("max_iter", [0, 5])
def test_a_constant_column_and_fewer_rows_than_columns(max_iter):
    X = np.c_[np.random.default_rng(0).normal(size=(7, 8)), np.zeros(7)]
    options = {"n_components": 2, "tol": 0, "max_iter": max_iter, "reg_covar": 1e-3}
    assert_same(X, options | {"init_params": "k-means++", "random_state": 0})


@each_kind
def test_stated_priors_and_several_starts(kind):
    X, _ = problem(600, 3, 3, kind)
    scale = {"diag": [1.0, 2, 3], "spherical": 2.0}.get(kind, np.eye(3) + 0.5)
    options = {"n_components": 4, "covariance_type": kind, "tol": 0.1, "max_iter": 30, "n_init": 2}
    options |= {"reg_covar": 1e-6, "init_params": "random_from_data", "random_state": 1}
    options |= {"weight_concentration_prior": 0.01, "mean_precision_prior": 0.2}
    options |= {"mean_prior": [1, 0, -1], "degrees_of_freedom_prior": 2.5}
    assert_same(X, options | {"covariance_prior": scale})


@each_kind
@each_weight_prior
def test_the_default_fit_is_a_fixed_point_of_scikit_learns_with_its_bound(kind, weight_prior):
    X = load_wine().data[:, :5]
    options = {"n_components": 4, "covariance_type": kind, "random_state": 0}
    options |= {"weight_concentration_prior_type": weight_prior}
    ours = BayesianGaussianMixture(**options).fit(X)
    theirs = Theirs(**options, reg_covar=0, warm_start=True)
    vars(theirs).update({name: value for name, value in vars(ours).items() if name[-1] == "_"})
    assert theirs.fit(X).n_iter_ == 1
    assert theirs.lower_bound_ == pytest.approx(ours.lower_bound_, abs=1e-3)
    assert np.diff(ours.lower_bounds_).min(initial=0) >= 0


@each_weight_prior
def test_spare_components_are_emptied(weight_prior):
    X = fastem.datasets.random_dataset(2000, 4, 2, separation=10, rng=0).X
    for seed in range(3):
        estimator = BayesianGaussianMixture(
            n_components=12, weight_concentration_prior_type=weight_prior, random_state=seed
        )
        assert (estimator.fit(X).weights_ > 1e-3).sum() == 4
    copy = pickle.loads(pickle.dumps(estimator))
    np.testing.assert_array_equal(copy.predict(X), estimator.predict(X))


def test_weights_are_repeats_and_cells_may_be_missing():
    X, _ = problem(300, 2, 3, separation=8)
    X[::7, 1], counts = np.nan, np.arange(300) % 3
    weighted, repeated = (BayesianGaussianMixture(n_components=4, random_state=0) for _ in "ab")
    weighted.fit(X, sample_weight=counts), repeated.fit(X.repeat(counts, axis=0))
    assert weighted.lower_bound_ == pytest.approx(repeated.lower_bound_, abs=0.01)
    assert_close(weighted.score_samples(X), repeated.score_samples(X), 1e-3, 1)
