import pickle
import time
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from helpers import assert_close, assert_parameters, each_dtype, each_kind, parameters, problem
from scipy import integrate, stats
from scipy.spatial.distance import cdist

import fastem
from fastem import Mixture, datasets


def named(kind="full"):
    X, mixture = problem(300, 3, 4, kind)
    return X, Mixture(*parameters(mixture), columns=["a", "b", "c", "δ"])


def test_is_immutable():
    means = np.array([0.0, 1.0])
    mixture = Mixture([0.5, 0.5], means, [1, 1])
    means[0] = 9
    assert mixture.means.tolist() == [[0], [1]]
    with pytest.raises(ValueError, match="read-only"):
        mixture.means[0] = 9
    with pytest.raises(AttributeError):
        mixture.weights = [1, 0]


def test_a_vector_is_one_row_unless_there_is_one_column():
    X, mixture = named()
    for row in (
        X[0],
        X[0].tolist(),
        X[0].astype(np.longdouble),
        pd.Series(X[0], mixture.columns)[::-1],
    ):
        assert_close(mixture.logpdf(row), mixture.logpdf(X)[:1], 1e-15)
    assert mixture.predict_proba(X[0]).shape == (1, 3)
    assert mixture.predict_proba(X[:0]).shape == (0, 3)
    assert datasets.density_example().pdf([1, 2, 3]).shape == (3,)
    assert datasets.density_example().pdf(1.5).shape == (1,)
    with pytest.raises(ValueError, match="3 columns, but the mixture has 4"):
        mixture.logpdf(X[0, :3].copy())


@each_kind
def test_mahalanobis(kind):
    X, mixture = named(kind)
    for k, (mean, covariance) in enumerate(
        zip(mixture.means, mixture.covariance_matrices, strict=True)
    ):
        assert_close(
            mixture.mahalanobis(X)[:, k],
            cdist(X, [mean], "mahalanobis", VI=np.linalg.inv(covariance))[:, 0],
            1e-12,
        )


@each_kind
@pytest.mark.parametrize("D", [1, 11])
def test_samples_follow_the_mixture_in_random_order(kind, D):
    mixture = datasets.random_mixture(3, D, covariance_type=kind, rng=0)
    X, labels = mixture.sample(200_000, rng=1)
    assert_close(np.bincount(labels[:20_000]) / 20_000, mixture.weights, 0.03)
    for k in range(3):
        np.testing.assert_allclose(X[labels == k].mean(axis=0), mixture.means[k], atol=0.03)
        scales = np.sqrt(np.outer(mixture.variances[k], mixture.variances[k]))
        covariance = np.cov(X[labels == k].T).reshape(D, D)
        assert_close(covariance, mixture.covariance_matrices[k], 0.03, scales)
    np.testing.assert_array_equal(mixture.sample(200_000, rng=1)[0], X)


@pytest.mark.parametrize("kind", ["full", "tied"])
@pytest.mark.parametrize("n", [1, 6, 3001])
def test_wide_samples_are_the_narrow_ones(kind, n, monkeypatch):
    mixture = datasets.random_mixture(3, 45, covariance_type=kind, rng=0)
    X, labels = mixture.sample(n, rng=1)
    monkeypatch.setattr("fastem.mixture.generation._SORTED_SIDE", 99)
    expected, expected_labels = mixture.sample(n, rng=1)
    np.testing.assert_array_equal(labels, expected_labels)
    assert_close(X, expected, 1e-13, scale=1)


@pytest.mark.parametrize("pauses", [[0], [0.002], [0, 0, 0, 0, 0.001]])
def test_scores_of_a_reused_buffer_at_any_pace(pauses):
    X, mixture = problem(60_000, 3, 1)

    def chunks():
        buffer = np.empty((2000, 1))
        for part, pause in zip(np.split(X, 30), np.resize(pauses, 30), strict=True):
            buffer[:] = np.nan
            if pause:
                time.sleep(pause)
            buffer[:] = part
            yield buffer

    expected = mixture.logpdf(X)
    assert_close(mixture.logpdf(chunks), expected, 1e-14)
    assert_close(mixture.logpdf(lambda: np.split(X, 30), out=X[:, 0]), expected, 1e-14)


def test_weightless_component_is_never_drawn_or_predicted():
    mixture = Mixture([0.5, 0, 0.5, 0], [0, 1, 2, 3], [1] * 4)
    X, labels = mixture.sample(5000, rng=0)
    assert set(labels) == set(mixture.predict(X)) == {0, 2}


@each_kind
def test_marginal_is_the_integral_over_the_rest(kind):
    _, mixture = named(kind)
    pair, x = mixture.marginal(["c", "a"]), np.linspace(-30, 30, 3001)
    assert pair.columns == ("c", "a")
    integral = integrate.simpson(
        mixture.marginal([0, 1, 2]).pdf(np.column_stack([0 * x + 0.3, x, 0 * x - 0.7])), x=x
    )
    assert_close(pair.pdf([-0.7, 0.3]), integral, 1e-10)


@each_kind
def test_conditional_is_the_joint_over_the_marginal(kind):
    X, mixture = named(kind)
    X[:, [3, 1]] = 0.4, -1.1
    conditional = mixture.condition(["δ", 1], [0.4, -1.1])
    for labelled in (pd.Series({"b": -1.1, "δ": 0.4}), pd.DataFrame({"b": [-1.1], "δ": [0.4]})):
        assert_parameters(mixture.condition(["δ", "b"], labelled), conditional, 0)
    assert (conditional.columns, conditional.covariance_type) == (("a", "c"), kind)
    expected = oracle.logpdf(X, *parameters(mixture)) - mixture.marginal([3, 1]).logpdf([0.4, -1.1])
    assert_close(conditional.logpdf(X[:, [0, 2]]), expected, 1e-12)


@each_kind
@each_dtype
def test_regression_is_the_conditional_mean(kind, dtype):
    _, mixture = named(kind)
    given = mixture.sample(60_000, rng=0)[0][:, [3, 0]].astype(dtype)
    predicted = mixture.regress(["δ", "a"], pd.DataFrame({"a": given[:, 1], "δ": given[:, 0]}))
    for row in (0, 30_000, -1):
        conditional = mixture.condition([3, 0], given[row])
        assert_close(
            predicted[row],
            conditional.weights @ conditional.means,
            1e-12 if dtype == np.float64 else 1e-5,
        )


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("e", "no column 'e'"),
        (4, "no column 4"),
        ([0, "a"], "none twice"),
        ([], "at least one"),
        (range(4), "none is left"),
    ],
)
def test_bad_columns(columns, message):
    with pytest.raises(ValueError, match=message):
        named()[1].regress(columns, [0])


@pytest.mark.parametrize(
    "mixture", [datasets.density_example(), Mixture([0.3, 0.7], [0, 1e6], [1e-8, 4])]
)
def test_cdf_and_ppf(mixture):
    normals = stats.norm(mixture.means, np.sqrt(mixture.variances))
    x = np.sort(mixture.sample(200, rng=0)[0], axis=0)
    np.testing.assert_allclose(mixture.cdf(x), mixture.weights @ normals.cdf(x[:, 0]), rtol=1e-13)
    q = np.r_[10.0 ** -np.arange(1, 300, 7), np.linspace(0.01, 0.99, 99)]
    np.testing.assert_allclose(mixture.weights @ normals.cdf(mixture.ppf(q)), q, rtol=1e-9)
    np.testing.assert_allclose(
        mixture.weights @ normals.sf(mixture.ppf(1 - 2.0**-50)), 2.0**-50, rtol=1e-8
    )
    assert mixture.ppf([0, 1]).tolist() == [-np.inf, np.inf]
    assert mixture.cdf(np.inf) == 1
    with pytest.raises(ValueError, match=r"value 1 is 1\.5"):
        mixture.ppf([0.5, 1.5])
    with pytest.raises(ValueError, match="marginal"):
        named()[1].cdf(0)


def test_far_tails():
    normal, z = Mixture([1], [0], [1]), np.linspace(-37, 8, 901)
    # The rounding of SciPy's own argument grows with z**2.
    assert (abs(normal.cdf(z) / stats.norm.cdf(z) - 1) < 2e-15 + 4e-16 * z**2).all()
    q = np.r_[5e-324, 10.0 ** -np.arange(1, 320, 0.7)]
    np.testing.assert_allclose(normal.ppf(q), stats.norm.ppf(q), rtol=4e-15)
    assert normal.cdf([-np.inf, -1e300, -39, 0, 39]).tolist() == [0, 0, 0, 0.5, 1]
    assert normal.ppf(0.5) == 0


def test_a_quantile_does_not_depend_on_the_other_values():
    mixture = datasets.random_mixture(40, 1, rng=0)
    q = np.random.default_rng(0).random(10_001)
    x = mixture.ppf(q)
    np.testing.assert_allclose(mixture.cdf(x), q, rtol=1e-12)
    assert [mixture.ppf(value) for value in q[::500]] == x[::500].tolist()
    assert mixture.ppf([]).shape == (0,)


@each_kind
def test_saved_and_pickled_mixtures_score_identically(kind, tmp_path):
    X, start = named(kind)
    X[:, 3] = X[:, 0]  # so that the floor is reached
    mixture = fastem.fit(
        pd.DataFrame(X, columns=start.columns), 3, covariance_type=kind, rng=0
    ).mixture
    mixture.save(tmp_path / "model")
    for copy in (Mixture.load(tmp_path / "model"), pickle.loads(pickle.dumps(mixture))):
        assert (copy.columns, copy.covariance_type) == (start.columns, kind)
        np.testing.assert_array_equal(copy.logpdf(X), mixture.logpdf(X))


def test_format_1_still_opens():
    mixture = Mixture.load(Path(__file__).parents[1] / "data" / "format-1.npz")
    assert (mixture.columns, mixture.covariance_type) == (("height", "größe"), "full")
    assert_parameters(
        mixture, ([0.25, 0.75], [[0, 1], [2, 3]], [np.eye(2), [[2, 0.5], [0.5, 1]]]), 0
    )


def test_damaged_foreign_and_newer_files(tmp_path):
    path, mixture = tmp_path / "model.npz", named()[1]
    mixture.save(path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    changed = whole.replace(mixture.means.tobytes(), mixture.means[::-1].tobytes())
    for content, message in [
        (whole[:700], "damaged"),
        (changed, "damaged"),
        (b"", "not a fastem"),
        (b"a,b\n", "not a fastem"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            Mixture.load(path)
    for content, message in [
        ({"x": [1]}, "not a fastem"),
        (arrays | {"fastem_format": 3}, "format 3, and needs a newer fastem"),
        (arrays | {"weights": [1, 1, 1]}, "damaged: weights must sum"),
        (arrays | {"means": np.array([print])}, "damaged"),
    ]:
        np.savez(path, **content)
        with pytest.raises(ValueError, match=message):
            Mixture.load(path)


def test_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model.npz"
    datasets.density_example().save(path)

    def fill_the_disk(file, **_):
        file.write(b"PK")
        raise OSError("no space left")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        named()[1].save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert_parameters(Mixture.load(path), datasets.density_example(), 0)


def test_demo_data():
    X, labels, _ = datasets.univariate(0)
    assert np.bincount(labels).tolist() == [100, 600, 300]
    np.testing.assert_allclose(
        [(X[labels == k].mean(), X[labels == k].std()) for k in range(3)],
        [(2, 0.2), (4, 0.4), (6, 0.4)],
        atol=0.05,
    )
    X, labels, _ = datasets.bivariate(0)
    assert np.bincount(labels).tolist() == [250] * 3
    np.testing.assert_allclose(
        [X[labels == k].mean(axis=0) for k in range(3)], [(1, 1), (-1, -1), (1, -1)], atol=0.1
    )


@pytest.mark.parametrize(("K", "D"), [(2, 1), (30, 2), (5, 40)])
def test_random_mixture_has_the_separation_asked_for(K, D):
    means = datasets.random_mixture(K, D, separation=7, rng=0).means
    assert_close(np.sort(cdist(means, means))[:, 1].mean(), 7, 1e-12)
