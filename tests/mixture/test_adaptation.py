import itertools

import numpy as np
import oracle
import pytest
from helpers import TOLERANCE, assert_parameters, each_dtype, each_kind, parameters, problem, steps

import fastem

NAMES = "weights", "means", "covariances"


def adapted(X, mixture, relevance, update, sample_weight):
    """Equations 11 to 14 of Reynolds, Quatieri and Dunn, about the means that result."""
    weights, old, covariances, kind = parameters(mixture)
    r = oracle.posterior(X, *parameters(mixture)) * sample_weight[:, None]
    n, means = r.sum(axis=0), old
    if "weights" in update:
        trust = n / (n + relevance)
        weights = trust * n / n.sum() + (1 - trust) * weights
    if "means" in update:
        means = (r.T @ X + relevance * old) / (n + relevance)[:, None]
    if "covariances" in update:
        centred, gap = X[None] - means[:, None], old - means
        own = mixture.covariance_matrices + gap[:, :, None] * gap[:, None]
        scatter = np.einsum("nk,kni,knj->kij", r, centred, centred) + relevance * own
        full = scatter / (n + relevance)[:, None, None]
        diagonal = np.einsum("kii->ki", full)
        tied = np.average(full, 0, n + relevance)
        forms = {"full": full, "tied": tied, "diag": diagonal, "spherical": diagonal.mean(axis=1)}
        covariances = forms[kind]
    return weights / weights.sum(), means, covariances


@each_kind
@each_dtype
def test_every_choice_of_parameters(kind, dtype):
    X, mixture = problem(200, 4, 3, kind)
    X, weights = (X + 0.5).astype(dtype), np.random.default_rng(0).exponential(size=200)
    for chosen in itertools.product([0, 1], repeat=3):
        update = list(itertools.compress(NAMES, chosen))
        expected = adapted(X.astype(float), mixture, 5, update, weights)
        actual = mixture.adapt(X, 5, update, sample_weight=weights)
        assert_parameters(actual, expected, TOLERANCE[dtype])
        np.testing.assert_array_equal(
            actual.logpdf(X), fastem.Mixture(*parameters(actual)).logpdf(X)
        )


@pytest.mark.parametrize("separation", [0.5, 30])
@pytest.mark.parametrize("update", [("means",), NAMES])
def test_many_components_of_which_few_get_rows(separation, update):
    X, mixture = problem(200, 80, 9, "diag", separation)
    expected = adapted(X[:30], mixture, 16, update, np.ones(30))
    assert_parameters(mixture.adapt(lambda: iter([X[:9], X[9:30]]), update=update), expected)


@each_kind
def test_without_relevance_it_is_a_step_of_em_even_with_holes(kind):
    X, mixture = problem(300, 3, 3, kind)
    X[::4, 1] = np.nan
    assert_parameters(mixture.adapt(X, 1e-12, NAMES), steps(X, mixture, 1).mixture)


def test_names_and_noise_stay_and_the_original_is_untouched():
    box = [[-9, -9], [9, 9]]
    mixture = fastem.Mixture([0.9], [[0, 0]], [1], "spherical", ["x", "y"], ["a"], 0.1, box)
    moved = mixture.adapt(np.full((16, 2), 8.0), update=NAMES)
    assert (moved.columns, moved.labels) == (("x", "y"), ("a",))
    assert moved.noise_weight == pytest.approx(0.55 / 1.45)
    assert abs(moved.means).max() < 1e-9
    assert mixture.noise_weight == 0.1
    assert mixture.adapt([[1.0, 1.0]]).pdf([8, 8]) == pytest.approx(0.1 / 18**2)


def test_bad_arguments():
    X, mixture = problem(20, 2, 2)
    for arguments, message in [
        ((X, 0), "relevance must be a positive"),
        ((X, 16, "variances"), "update may name"),
        ((np.c_[X, X],), "4 columns"),
        ((X + np.inf,), "inf at row 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            mixture.adapt(*arguments)
