import warnings

import numpy as np
import oracle
import pytest
from helpers import (
    TOLERANCE,
    assert_close,
    assert_identical,
    assert_parameters,
    blobs,
    each_dtype,
    each_kind,
    parameters,
    problem,
    steps,
)
from sklearn.datasets import load_sample_image
from sklearn.mixture import GaussianMixture

import fastem


def reference(X, start, n, reg_covar=0.0):
    matrices = start.covariance_type in ("full", "tied")
    model = GaussianMixture(
        start.n_components,
        covariance_type=start.covariance_type,
        tol=0,
        max_iter=n,
        reg_covar=reg_covar,
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=np.linalg.inv(start.covariances) if matrices else 1 / start.covariances,
    )
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X.astype(float))


@each_kind
@each_dtype
@pytest.mark.parametrize("reg_covar", [0, 0.01])
def test_iterates_are_scikit_learns(kind, dtype, reg_covar):
    X, start = problem(4000, 4, 5, kind)
    X = X.astype(dtype)
    result, expected = steps(X, start, 20, reg_covar=reg_covar), reference(X, start, 20, reg_covar)
    assert_parameters(
        result.mixture,
        (expected.weights_, expected.means_, expected.covariances_),
        TOLERANCE[dtype],
    )
    assert_close(result.history[:-1] / len(X), expected.lower_bounds_, TOLERANCE[dtype])
    assert_close(result.bic, expected.bic(X.astype(float)), TOLERANCE[dtype])
    assert_close(result.aic, expected.aic(X.astype(float)), TOLERANCE[dtype])
    assert (result.n_iter, result.converged) == (20, False)


def test_plain_em_stops_at_the_first_small_gain():
    X, start = problem(2000, 3, 2)
    result = fastem.fit(X, 3, init=start, method="em", tol=1e-4)
    gains = np.diff(result.history) / len(X)
    assert result.converged
    assert gains[-1] < 1e-4 <= gains[:-1].min()


@pytest.mark.parametrize("method", ["auto", "em"])
def test_callback_sees_every_step_and_can_stop(method):
    X, start = problem(2000, 3, 2, separation=2)
    seen = []
    result = fastem.fit(
        X,
        3,
        init=start,
        method=method,
        callback=lambda step: seen.append(step) or step.iteration == 6,
    )
    assert [step.iteration for step in seen] == [1, 2, 3, 4, 5, 6]
    assert [step.log_likelihood for step in seen] == list(result.history[1:])
    assert not result.converged
    assert_parameters(result.mixture, seen[-1].mixture, 0)
    for step in seen:
        assert_close(oracle.logpdf(X, *parameters(step.mixture)).sum(), step.log_likelihood, 1e-12)


@pytest.mark.parametrize("method", ["auto", "em"])
def test_running_out_of_iterations_is_reported(method):
    X, _ = problem(2000, 3, 2, separation=2)
    with pytest.warns(fastem.ConvergenceWarning, match="2 iterations"):
        result = fastem.fit(X, 3, method=method, max_iter=2, rng=0)
    assert (result.n_iter, result.converged) == (2, False)


def test_no_iterations_scores_the_start():
    X, start = problem(500, 3, 2)
    result = steps(X, start, 0)
    assert_parameters(result.mixture, start, 0)
    assert_close(result.log_likelihood, oracle.logpdf(X, *parameters(start)).sum(), 1e-12)


def test_more_starts_find_a_better_optimum():
    X = np.random.default_rng(0).uniform(size=(3000, 4))
    one, many = (
        [fastem.fit(X, 5, n_init=n, method="em", rng=seed).log_likelihood for seed in range(5)]
        for n in (1, 12)
    )
    assert np.mean(many) > np.mean(one) + 5


def test_same_seed_same_bits():
    X, _ = problem(40_000, 6, 3)
    assert_identical(fastem.fit(X, 6, rng=5), fastem.fit(X, 6, rng=np.random.default_rng(5)))


def test_callers_arrays_are_not_changed():
    X, w = blobs()[0], np.linspace(0, 2, 1000)
    given = X.copy(), w.copy()
    fastem.fit(X, 2, sample_weight=w).mixture.predict_proba(X)
    np.testing.assert_array_equal(X, given[0])
    np.testing.assert_array_equal(w, given[1])


def test_photo():
    pixels = load_sample_image("china.jpg").reshape(-1, 3)
    result = fastem.fit(pixels, 6, rng=0)
    assert result.converged
    assert_close(
        result.log_likelihood, oracle.logpdf(pixels, *parameters(result.mixture)).sum(), 1e-10
    )
    after = oracle.step(pixels, *parameters(result.mixture))
    assert oracle.logpdf(pixels, *after).sum() - result.log_likelihood < 1e-6 * len(pixels)


def test_repr_reads_as_a_table():
    X = [[0, 10], [2, 10], [0, 14], [2, 14]]
    assert repr(fastem.fit(X, 1)).splitlines() == [
        "1 component (full) in 2 columns, converged after 1 iteration",
        "log-likelihood -14.12409699, BIC 35.179666, AIC 38.248194",
        "   weight  rows      x0       x1",
        "0       1     4  1 +- 1  12 +- 2  regularised",
        "Component 0 is regularised: there are too few rows for a covariance in 2 columns, so a "
        "weak prior was added. Try fewer components, or a covariance_type with fewer parameters.",
    ]


@each_kind
@pytest.mark.parametrize("method", ["auto", "em"])
@pytest.mark.parametrize(
    "fixed", [("weights",), ("means",), ("covariances",), ("weights", "means")]
)
def test_fixed_parameters_stay_and_the_rest_are_optimal(kind, method, fixed):
    X, start = problem(800, 2, 2, kind)
    result = fastem.fit(
        X, 2, covariance_type=kind, init=start, fixed=fixed, method=method, tol=1e-13
    )
    fitted = dict(
        zip(("weights", "means", "covariances"), parameters(result.mixture), strict=False)
    )
    rng = np.random.default_rng(0)
    for name, values in fitted.items():
        if name in fixed:
            np.testing.assert_array_equal(values, getattr(start, name))
            continue
        nudge = 1e-4 * rng.normal(size=values.shape)
        if name == "weights":
            nudge -= nudge.mean()
        elif name == "covariances" and kind in ("full", "tied"):
            nudge += nudge.mT
        for moved in (values + nudge, values - nudge):
            assert (
                oracle.logpdf(X, *(fitted | {name: moved}).values(), kind).sum()
                < result.log_likelihood
            )
    sizes = {
        "weights": 1,
        "means": 4,
        "covariances": {"full": 6, "tied": 3, "diag": 4, "spherical": 2}[kind],
    }
    assert result.n_parameters == sum(size for name, size in sizes.items() if name not in fixed)
