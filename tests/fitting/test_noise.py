"""The noise component."""

import pickle

import dask.array as da
import numpy as np
import oracle
import pytest
from helpers import (
    KINDS,
    TOLERANCE,
    assert_identical,
    assert_parameters,
    each_dtype,
    each_kind,
    parameters,
    problem,
    punched,
    steps,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import fastem
from fastem import core


def noisy(mixture, weight=0.3, margin=5.0):
    box = [mixture.means.min(axis=0) - margin, mixture.means.max(axis=0) + margin]
    weights, *others = parameters(mixture)
    return fastem.Mixture(weights * (1 - weight), *others, noise_weight=weight, noise_box=box)


def truth(K, D, weight, margin=5.0):
    return noisy(fastem.datasets.random_mixture(K, D, separation=8, rng=K), weight, margin)


@each_kind
@each_dtype
@pytest.mark.parametrize("holes", [0, 0.2])
def test_a_step_is_the_oracles(kind, dtype, holes):
    start, rng = noisy(problem(10, 3, 3, kind)[1]), np.random.default_rng(0)
    X, labels = start.sample(900, rng=0)
    X, weights = punched(X.astype(dtype), holes), rng.uniform(0, 2, len(X))
    labels[100:] = -1
    result = steps(X, start, 1, sample_weight=weights, labels=labels)
    log_likelihood, expected = oracle.general_step(X, start, weights, labels)
    assert result.history[0] == pytest.approx(log_likelihood, rel=TOLERANCE[dtype])
    assert_parameters(result.mixture, expected, TOLERANCE[dtype])
    assert result.mixture.noise_weight == pytest.approx(1 - expected[0].sum(), TOLERANCE[dtype])


@settings(max_examples=30)
@given(
    st.integers(1, 5), st.integers(1, 5), st.sampled_from(KINDS), st.floats(0, 0.9), st.booleans()
)
def test_the_objective_never_falls(K, D, kind, weight, has_holes):
    X = punched(truth(K, D, weight).sample(200, rng=0)[0], 0.1 * has_holes)
    result = fastem.fit(X, K, covariance_type=kind, noise=True, rng=0, tol=0, max_iter=25)
    assert np.diff(result.objective).min(initial=0) > -1e-9 * abs(result.objective).max()


@pytest.mark.parametrize(
    ("n", "K", "D", "weight", "margin"),
    [
        (3000, 4, 2, 0.8, 10),
        (2000, 6, 3, 0.02, 1000),
        (3000, 5, 20, 0.3, 5),
        (300_000, 4, 3, 0.5, 9),
    ],
)
def test_the_start_finds_the_clusters_unaided(n, K, D, weight, margin):
    mixture = truth(K, D, weight, margin)
    X = mixture.sample(n, rng=0)[0]
    for seed in range(3):
        result = fastem.fit(X, K, noise=True, rng=seed)
        assert result.log_likelihood > mixture.logpdf(X).sum()
        assert result.mixture.noise_weight == pytest.approx(weight, abs=0.03)
    np.testing.assert_array_equal(result.mixture.noise_box, [X.min(axis=0), X.max(axis=0)])
    assert result.n_parameters == K * (1 + D + D * (D + 1) // 2) + 1


def test_every_way_in_gives_the_same_fit():
    X = truth(3, 2, 0.4).sample(50_000, rng=0)[0]
    result = fastem.fit(X, 3, noise=True, rng=0, threads=1)
    assert_identical(fastem.fit(X, 3, noise=True, rng=0, threads=3), result)
    assert_identical(fastem.fit_many([X], 3, noise=True, rng=0)[0], result)
    for rows in (da.from_array(X, chunks=7000), lambda: np.array_split(X, 9)):
        assert_parameters(fastem.fit(rows, 3, noise=True, rng=0).mixture, result.mixture, 1e-6)
    best = fastem.select(X[:3000], range(1, 6), covariance_type="full", noise=True, rng=0).best
    assert best.mixture.n_components == 3
    assert "noise" in repr(best)
    model = core.new_model(3, 2, noise=True)
    assert core.fit(X, None, 0, core.new_fitter(model), model) == core.OK
    assert core.weights(model)[3] == pytest.approx(result.mixture.noise_weight, abs=1e-3)
    np.testing.assert_array_equal(core.noise_box(model), result.mixture.noise_box)
    assert (
        core.labels(X, model, core.new_workspace(model), np.empty(len(X), np.uint8))
        == core.BAD_OUTPUT
    )
    assert core.labels(X, model, core.new_workspace(model), np.empty(len(X), np.int64)) == core.OK


def test_the_box_and_the_density():
    X = truth(2, 2, 0.3).sample(1000, rng=0)[0]
    assert fastem.fit(X, 2, noise=1e-5).mixture.noise_density == pytest.approx(1e-5)
    weighted = fastem.fit([*X, [1e9, 0]], 2, noise=True, sample_weight=[1] * 1000 + [0])
    assert weighted.mixture.noise_density == pytest.approx(1 / np.ptp(X, axis=0).prod())
    grown = fastem.fit(X, 2, init=fastem.fit(X, 2), noise=True)
    assert grown.mixture.noise_density == weighted.mixture.noise_density
    assert fastem.fit(X[:500], 2, init=grown).mixture.noise_density == grown.mixture.noise_density
    constant = fastem.fit(np.column_stack([X, np.ones(1000)]), 2, noise=True)
    assert constant.mixture.noise_weight == pytest.approx(weighted.mixture.noise_weight, abs=1e-3)
    for bad in (-1, 0, np.inf, "yes"):
        with pytest.raises(ValueError, match="noise must be True, False or a positive density"):
            fastem.fit(X, 2, noise=bad)
    X[5, 1] = np.inf
    with pytest.raises(ValueError, match="X is inf at row 5"):
        fastem.fit(X, 2, noise=True)


@each_kind
def test_a_mixtures_methods_account_for_the_noise(kind):
    mixture = noisy(problem(10, 2, 3, kind)[1])
    X, labels = mixture.sample(20_000, rng=0)
    (low, high), is_noise = mixture.noise_box, labels == -1
    assert is_noise.mean() == pytest.approx(0.3, abs=0.01)
    np.testing.assert_allclose(X[is_noise].std(axis=0), (high - low) / 12**0.5, 0.03)
    X[0] = 1e6
    joint = np.exp(oracle.log_joint(X, *parameters(mixture)))
    joint = np.column_stack([joint, np.full(len(X), 0.3 / (high - low).prod())])
    np.testing.assert_allclose(mixture.pdf(X), joint.sum(axis=1))
    np.testing.assert_allclose(mixture.component_pdf(X), joint[:, :2], atol=1e-200)
    np.testing.assert_allclose(mixture.predict_proba(X).T, joint.T[:2] / joint.sum(1), atol=1e-12)
    np.testing.assert_array_equal(mixture.predict(X), np.array([0, 1, -1])[joint.argmax(axis=1)])
    marginal, known = mixture.marginal([0, 2]), mixture.condition([0, 2], X[1, [0, 2]])
    assert marginal.pdf(X[1, [0, 2]]) * known.pdf(X[1, 1]) == pytest.approx(joint[1].sum())
    assert mixture.pdf(X[1] * [1, np.nan, 1]) == pytest.approx(marginal.pdf(X[1, [0, 2]]))
    mean = known.weights @ known.means + known.noise_weight * (low + high)[1] / 2
    assert mixture.regress([0, 2], X[1, [0, 2]])[0] == pytest.approx(mean)
    draws = mixture.impute(np.full((20_000, 3), np.nan), rng=0)
    np.testing.assert_allclose(draws.std(axis=0), X[1:].std(axis=0), 0.04)
    with pytest.raises(ValueError, match="has no quantiles"):
        known.ppf(0.5)
    with pytest.raises(ValueError, match="cannot hold the result"):
        mixture.predict(X, out=np.empty(len(X), np.uint8))
    with pytest.raises(ValueError, match="init has a noise component"):
        fastem.OnlineEM(2, init=mixture).update(X)


def test_noise_and_labels_are_saved_and_pickled(tmp_path):
    plain = fastem.Mixture([0.5, 0.25], [0, 4], [1, 2], "diag", "x", ["a", "b"], 0.25, [-5, 15])
    plain.save(tmp_path / "model.npz")
    assert np.load(tmp_path / "model.npz")["fastem_format"] == 2
    for copy in (fastem.Mixture.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(plain))):
        assert (copy.labels, copy.noise_weight) == (("a", "b"), 0.25)
        assert copy.noise_density == pytest.approx(1 / 20)
        np.testing.assert_array_equal(copy.logpdf([0, 3, 50]), plain.logpdf([0, 3, 50]))


@pytest.mark.parametrize("X", [[[1.0, 2.0]], [[1.0, 2.0]] * 30, [[0.0, 0.0], [1.0, 3.0]]])
def test_next_to_no_data_still_fit(X):
    assert np.isfinite(fastem.fit(X, 1, noise=True).log_likelihood)
