"""A pass and an M-step against the oracle, at sizes that end in the middle of every block."""

import numpy as np
import oracle
import pytest
from helpers import (
    TOLERANCE,
    assert_close,
    assert_identical,
    assert_parameters,
    buffers_for,
    each_dtype,
    each_kind,
    parameters,
    problem,
    steps,
)

import fastem
from fastem import core
from fastem.core.model.buffers import Model
from fastem.core.model.statistics import Statistics


@each_kind
@each_dtype
@pytest.mark.parametrize(
    ("n", "K", "D"),
    [
        (7, 1, 1),
        (1025, 3, 1),
        (513, 2, 2),
        (999, 5, 3),
        (2100, 4, 4),
        (1500, 7, 5),
        (2049, 9, 14),
        (3001, 3, 39),
        (2600, 66, 9),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_step_matches_oracle(kind, dtype, n, K, D, weighted):
    X, start = problem(n, K, D, kind)
    X = X.astype(dtype)
    w = np.random.default_rng(1).exponential(size=n) * (np.arange(n) % 5 > 0) if weighted else None
    result = steps(X, start, 1, sample_weight=w)
    assert_parameters(result.mixture, oracle.step(X, *parameters(start), w), TOLERANCE[dtype])
    for mixture, measured in zip([start, result.mixture], result.history, strict=True):
        densities = oracle.logpdf(X, *parameters(mixture))
        assert_close(measured, densities.sum() if w is None else w @ densities, TOLERANCE[dtype])


@each_kind
@each_dtype
@pytest.mark.parametrize("separation", [8, 14, 400, 1e4])
def test_leaving_out_negligible_rows_stays_within_rounding(kind, dtype, separation):
    X, start = problem(6000, 30, 13, kind, separation)
    X = X.astype(dtype)
    expected = oracle.step(X, *parameters(start))
    assert_parameters(steps(X, start, 1).mixture, expected, 1e-11 if dtype == np.float64 else 2e-5)


@each_kind
@each_dtype
@pytest.mark.parametrize("weight", [1e-9, 1e-30, 1e-150])
def test_component_of_tiny_mass_moves_as_it_should(kind, dtype, weight):
    X, start = problem(3000, 2, 9, kind)
    X, start = X.astype(dtype), fastem.Mixture([1 - weight, weight], *parameters(start)[1:])
    expected = oracle.step(X, *parameters(start))
    fitted = steps(X, start, 1).mixture
    assert_parameters(fitted, expected, TOLERANCE[dtype])
    np.testing.assert_allclose(fitted.weights, expected[0], rtol=TOLERANCE[dtype])


@pytest.mark.parametrize("kind", ["diag", "spherical"])
@each_dtype
@pytest.mark.parametrize(("K", "D"), [(70, 8), (65, 35)])
@pytest.mark.parametrize("separation", [1, 5, 12])
def test_many_components_match_oracle(kind, dtype, K, D, separation):
    X, start = problem(2200, K, D, kind, separation)
    X, w = X.astype(dtype), np.random.default_rng(1).exponential(size=len(X))
    w[::7] = 0
    result, tolerance = steps(X, start, 1, sample_weight=w), 1e-11 if dtype == np.float64 else 2e-5
    assert_parameters(result.mixture, oracle.step(X, *parameters(start), w), tolerance)
    assert_close(result.history[0], w @ oracle.logpdf(X, *parameters(start)), tolerance)


@each_dtype
@pytest.mark.parametrize("trouble", ["faint component", "crowded rows", "outlier"])
def test_softmax_over_few_pairs_matches_oracle(dtype, trouble):
    X, start = problem(3000, 64, 8, "diag", 14)
    weights, means, covariances = map(np.array, parameters(start)[:3])
    if trouble == "faint component":
        weights[3], means[3] = 1e-40, means[4] + 1
    elif trouble == "crowded rows":  # the first chunk foretells too few pairs
        means[24:] = means[24] + np.random.default_rng(0).normal(0, 0.1, (40, 8))
        X = X[np.argsort(-np.linalg.norm(X - means[24], axis=1))]
        X[100:1000] = np.random.default_rng(0).normal(means[24], 1, (900, 8))
    else:
        X[700] += 100
    X, start = X.astype(dtype), fastem.Mixture(weights / weights.sum(), means, covariances, "diag")
    fitted = steps(X, start, 1).mixture
    assert_parameters(fitted, oracle.step(X, *parameters(start)), TOLERANCE[dtype])


@pytest.mark.parametrize("kind", ["full", "diag", "spherical"])
@pytest.mark.parametrize(("n", "K"), [(450, 9), (1030, 13), (4700, 64)])
@pytest.mark.parametrize("separation", [3, 12])
def test_only_the_components_that_need_float64_get_it(kind, n, K, separation):
    X, start = problem(n, K, 9, kind, separation)
    weights, means, covariances = map(np.array, parameters(start)[:3])
    rng = np.random.default_rng(0)
    weights[1] = 1e-60
    means[4], covariances[4] = means[4] + 30, covariances[4] * 1e-6  # far from 0, for its width
    X[::10] = rng.normal(means[4], 1e-3, X[::10].shape)
    if kind == "full":  # ill-conditioned
        covariances[8] = 1e-6 * np.eye(9) + 1
        X[1::10] = rng.multivariate_normal(means[8], covariances[8], len(X[1::10]))
    X, start = (
        X.astype(np.float32),
        fastem.Mixture(weights / weights.sum(), means, covariances, kind),
    )
    model, workspace, statistics = buffers_for(start, np.float32)
    assert Model(model).single
    assert Model(model).n_in_double == 2 + (kind == "full")
    assert_close(start.logpdf(X), oracle.logpdf(X, *parameters(start)), 1e-5, 10)
    assert_close(start.predict_proba(X), oracle.posterior(X, *parameters(start)), 1e-4, 1)
    assert core.step(X, None, workspace, statistics, model) == core.OK
    assert Statistics(statistics).used_single
    fitted = core.weights(model), core.means(model), core.covariances(model).squeeze()
    assert_parameters(fastem.Mixture(*fitted, kind), oracle.step(X, *parameters(start)), 1e-4)


@each_dtype
def test_component_beyond_float32s_exponent_still_gets_its_rows(dtype):
    X = np.random.default_rng(0).normal(size=(2000, 1)).astype(dtype)
    start = fastem.Mixture([0.5, 0.5], [0, 16], [1, 1])
    fitted, expected = steps(X, start, 1).mixture, oracle.step(X, *parameters(start))
    assert_parameters(fitted, expected, TOLERANCE[dtype])
    np.testing.assert_allclose(fitted.weights, expected[0], rtol=TOLERANCE[dtype])


@each_kind
@each_dtype
@pytest.mark.parametrize("distance", [30, 1e4, 1e9, 1e30])
def test_variance_survives_a_long_move_of_the_mean(kind, dtype, distance):
    X, start = problem(2000, 1, 3, kind)
    X, far = X.astype(dtype), fastem.Mixture([1], start.means + distance, start.covariances, kind)
    assert_parameters(
        steps(X, far, 1).mixture, oracle.step(X, *parameters(start)), TOLERANCE[dtype]
    )


@each_dtype
@pytest.mark.parametrize("scale", [1e-60, 1e-7, 1e60])
def test_weights_of_any_size(dtype, scale):
    X, start = problem(3000, 3, 2)
    X, w = X.astype(dtype), np.random.default_rng(0).random(3000)
    fitted = steps(X, start, 1, sample_weight=scale * w).mixture
    assert_parameters(fitted, oracle.step(X, *parameters(start), w), TOLERANCE[dtype])


@each_kind
@each_dtype
@pytest.mark.parametrize(("n", "K", "D"), [(1, 1, 1), (1100, 3, 2), (600, 6, 7), (300, 2, 20)])
def test_scores_match_oracle(kind, dtype, n, K, D):
    X, mixture = problem(n, K, D, kind)
    X, tolerance = X.astype(dtype), 1e-12 if dtype == np.float64 else 1e-5
    joint = oracle.log_joint(X, *parameters(mixture))
    assert_close(mixture.logpdf(X), oracle.logpdf(X, *parameters(mixture)), tolerance)
    assert_close(mixture.pdf(X), np.exp(joint).sum(axis=1), tolerance)
    assert_close(mixture.predict_proba(X), oracle.posterior(X, *parameters(mixture)), tolerance)
    np.testing.assert_allclose(mixture.component_pdf(X), np.exp(joint), rtol=1e-11)
    np.testing.assert_array_equal(mixture.predict(X), joint.argmax(axis=1))


def test_exp_and_log_are_right_to_the_last_digits():
    x = np.linspace(-340, 340, 20001)
    mixture = fastem.Mixture([0.5, 0.5], [-1, 1], [1, 1])
    probabilities = mixture.predict_proba(x[abs(x) < 3])[:, 0]
    np.testing.assert_allclose(probabilities, 1 / (1 + np.exp(2 * x[abs(x) < 3])), rtol=5e-15)
    np.testing.assert_allclose(mixture.predict_proba(x)[:, 0], 1 / (1 + np.exp(2 * x)), rtol=1e-10)
    np.testing.assert_allclose(
        mixture.logpdf(x), oracle.logpdf(x, *parameters(mixture)), rtol=1e-15
    )


@pytest.mark.parametrize(("n", "D"), [(5, 2), (9, 16), (40, 61)])
def test_floor_raises_only_the_eigenvalues_below_it(n, D):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, D // 2)) @ rng.normal(size=(D // 2, D))
    result = fastem.fit(X, 1, method="em")
    scales = np.outer(X.std(axis=0), X.std(axis=0))
    assert_close(result.mixture.covariances[0], np.cov(X.T, bias=True), 1e-8, scales)
    eigenvalues = np.linalg.eigvalsh(result.mixture.covariances[0])
    assert eigenvalues.min() > 1e-12 * eigenvalues.max()
    assert result.degenerate.all()


@each_kind
@each_dtype
def test_bits_do_not_depend_on_threads(kind, dtype):
    X = problem(300_001, 5, 6, kind, separation=6)[0].astype(dtype)
    one, *others = (fastem.fit(X, 5, covariance_type=kind, rng=3, threads=t) for t in (1, 2, 7))
    for other in others:
        assert_identical(other, one)
    np.testing.assert_array_equal(
        one.mixture.logpdf(X, threads=1), one.mixture.logpdf(X, threads=5)
    )


@each_dtype
@pytest.mark.parametrize("separation", [2, 6, 12])
def test_bits_of_many_components_do_not_depend_on_threads(dtype, separation):
    X, start = problem(20_001, 66, 9, "spherical", separation)
    one, other = (steps(X.astype(dtype), start, 2, threads=t) for t in (1, 3))
    assert_identical(other, one)
