"""mclust's covariance models: their constraints, their M-steps, and all that they combine with."""

import numpy as np
import oracle
import pytest
from helpers import assert_close, assert_identical, assert_parameters, model_of, parameters, problem
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize
from test_properties import assert_valid, nasty_data, seeds

import fastem
from fastem import core

NAMED = {"VVV": "full", "EEE": "tied", "VVI": "diag", "VII": "spherical"}
# Each one's parameters with 3 components in 3 columns, as mclust counts them.
COUNTS = {"EII": 12, "EEI": 14, "VEI": 16, "EVI": 18, "VEE": 19}
COUNTS |= {"EVE": 21, "VVE": 23, "EEV": 23, "VEV": 25, "EVV": 27}
each_code = pytest.mark.parametrize("code", COUNTS)


def storage_of(code):
    return "spherical" if code[1] == "I" else "diag" if code[2] == "I" else "full"


def assert_constrained(mixture, code, tolerance=1e-9):
    assert mixture.covariance_type == storage_of(code)
    matrices, (volume, shape, orientation) = mixture.covariance_matrices, code
    values = mixture.variances if orientation == "I" else np.linalg.eigvalsh(matrices)
    volumes = np.exp(np.log(values).mean(axis=1))
    if volume == "E":
        assert_close(volumes / volumes[0], 1, tolerance)
    if shape == "E":
        assert_close(values / values[0] / (volumes / volumes[0])[:, None], 1, tolerance)
    if orientation == "E":  # matrices commute if they have the same axes
        units = matrices / values[:, -1:, None]
        assert_close(units[:, None] @ units, units @ units[:, None], tolerance, scale=1)
        if shape == "E":
            assert_close(units, units[[0] * len(units)], tolerance, scale=1)


def unconstrained_problem(code, n=300, K=3, D=3, seed=0):
    """Rows and a start, neither of which obeys the constraint."""
    X, start = problem(n, K, D, storage_of(code), seed=seed)
    stretch = np.geomspace(0.5, 3, D) if code[1] != "I" else np.ones(D)
    widen = {"full": np.outer(stretch, stretch), "diag": stretch**2, "spherical": 1}
    covariances = start.covariances * widen[start.covariance_type]
    return X * stretch, fastem.Mixture(
        start.weights, start.means * stretch, covariances, start.covariance_type
    )


def cost(matrices, scatters, mass):
    return mass @ (
        np.linalg.slogdet(matrices)[1] + np.linalg.solve(matrices, scatters).trace(0, 1, 2)
    )


def general_optimum(code, scatters, mass, floor=None):
    """The least cost that SciPy finds, over log volumes, log shapes and angles."""
    (K, D, _), rng = scatters.shape, np.random.default_rng(0)
    copies = [{"I": 0, "E": 1, "V": K}[letter] for letter in code]
    widths = 1, D - 1, D * (D - 1) // 2
    ends = np.cumsum(np.multiply(copies, widths))

    def build(x):
        volumes, shapes, angles = (
            np.broadcast_to(part.reshape(n, width) if n else 0.0, (K, width))
            for part, n, width in zip(np.split(x, ends[:2]), copies, widths, strict=True)
        )
        skew = np.zeros((K, D, D))
        skew[:, *np.triu_indices(D, 1)] = angles
        axes = np.linalg.solve(np.eye(D) + skew - skew.mT, np.eye(D) - skew + skew.mT)
        return axes * np.exp(volumes + shapes @ basis)[:, None] @ axes.mT

    basis, options = linalg.null_space(np.ones((1, D))).T, {}
    if floor is not None:
        above = {
            "type": "ineq",
            "fun": lambda x: np.log(build(x).diagonal(0, 1, 2) / floor).ravel(),
        }
        options = {"method": "SLSQP", "constraints": above, "tol": 1e-13}
    return min(
        optimize.minimize(
            lambda x: cost(build(x), scatters, mass), rng.normal(0, 0.3, ends[-1]), **options
        ).fun
        for _ in range(3)
    )


def scatters_of(X, labels):
    groups = [X[labels == k] for k in range(labels.max() + 1)]
    return np.array([np.cov(x.T, bias=True) for x in groups]), np.bincount(labels) / len(X)


@each_code
def test_the_m_step_is_what_a_general_optimiser_finds(code):
    X, labels, _ = fastem.datasets.random_dataset(300, 3, 3, covariance_type="VVE", rng=1)
    result = fastem.fit(X, 3, covariance_type=code, labels=labels, prior=None, tol=1e-12)
    assert (result.covariance_type, result.n_parameters) == (code, COUNTS[code])
    assert_constrained(result.mixture, code)
    scatters, mass = scatters_of(X, labels)
    reached = cost(result.mixture.covariance_matrices, scatters, mass)
    assert_close(reached, general_optimum(code, scatters, mass), 1e-7, scale=1)


@pytest.mark.parametrize("code", ["EEI", "VEI", "EVI"])
def test_the_m_step_is_exact_at_the_floor(code):
    rng, labels = np.random.default_rng(0), np.arange(300) % 3
    deviations = np.array([[0.1, 0.2, 3], [0.25, 2, 0.1], [0.2, 5, 9]])
    X = (rng.normal(size=(300, 3)) * deviations[labels] + labels[:, None]).round() * [1, 2, 1]
    floor = np.array([1, 4, 1]) / 12
    mixture = fastem.fit(X, 3, covariance_type=code, labels=labels, tol=1e-12).mixture
    assert_constrained(mixture, code)
    assert_close((mixture.variances / floor).min(), 1, 1e-12)
    scatters, mass = scatters_of(X, labels)
    reached = cost(mixture.covariance_matrices, scatters, mass)
    assert_close(reached, general_optimum(code, scatters, mass, floor), 1e-7, scale=1)


@pytest.mark.parametrize(("code", "name"), [*NAMED.items(), ("E", "tied"), ("V", "full")])
def test_the_four_names_have_codes(code, name):
    X, _ = problem(200, 2, len(code))
    coded, named = (fastem.fit(X, 2, covariance_type=each, rng=0) for each in (code, name))
    assert_identical(coded, named)
    assert (coded.covariance_type, coded.mixture.covariance_type) == (code, name)
    assert coded.n_parameters == named.n_parameters


def test_refusals():
    with pytest.raises(ValueError, match="'E' is for one column; for 2"):
        fastem.fit(np.eye(2), 1, covariance_type="E")
    with pytest.raises(ValueError, match="'V' is for one column; for 2"):
        fastem.OnlineEM(1, covariance_type="V").update(np.eye(2))
    with pytest.raises(ValueError, match="a mixture's covariance_type must be one of"):
        fastem.Mixture([1], [[0, 0]], [1], "EII")


@each_code
@settings(max_examples=15)
@given(st.integers(1, 10), st.integers(1, 5), st.sampled_from(["em", "auto"]), st.booleans(), seeds)
def test_no_step_falls_or_leaves_the_constraint(code, K, D, method, is_rounded, seed):
    X, start = unconstrained_problem(code, 40 * K * D, K, D, seed)
    X, mixtures = (X / 3).round() * 3 if is_rounded and method == "auto" else X, []
    options = {"covariance_type": code, "method": method, "tol": 0}
    first = fastem.fit(X, K, init=start, max_iter=0, **options).mixture
    result = fastem.fit(
        X, K, init=start, max_iter=8, callback=lambda s: mixtures.append(s.mixture), **options
    )
    for mixture in (first, *mixtures):
        assert_constrained(mixture, code)
    assert_close(result.log_likelihood, oracle.logpdf(X, *parameters(result.mixture)).sum(), 1e-11)
    assert np.diff(result.objective).min(initial=0) >= -1e-11 * len(X)


@settings(max_examples=400)
@given(nasty_data(), st.integers(1, 6), st.sampled_from([*COUNTS]), st.sampled_from(["em", "auto"]))
def test_nasty_data_give_a_valid_mixture(drawn, K, code, method):
    X, weights = drawn
    if (len(X) if weights is None else np.count_nonzero(weights)) < K:
        return
    options = {"sample_weight": weights, "method": method, "rng": 0, "tol": 0, "max_iter": 30}
    result = fastem.fit(X, K, covariance_type=code, **options)
    assert_valid(result.mixture, X)
    assert np.isfinite(result.history).all()
    if method == "auto" or not result.degenerate.any():
        assert np.diff(result.objective).min(initial=0) >= -1e-5 * result.total_weight


@each_code
def test_acceleration_reaches_the_top_in_fewer_passes(code):
    X, start = problem(2000, 3, 3, code, separation=2)
    plain = fastem.fit(X, 3, covariance_type=code, init=start, method="em", tol=1e-10)
    quick = fastem.fit(X, 3, covariance_type=code, init=start)
    assert_constrained(start, code)
    assert quick.log_likelihood > plain.log_likelihood - 0.01
    assert quick.n_passes < plain.n_passes / 2


@each_code
def test_an_empty_component_is_reseeded_within_the_constraint(code):
    X, start = unconstrained_problem(code)
    means = start.means + np.array([[0], [0], [1e4]])
    start = fastem.Mixture(start.weights, means, start.covariances, start.covariance_type)
    for method in ("em", "auto"):
        result = fastem.fit(X, 3, covariance_type=code, init=start, method=method)
        assert_constrained(result.mixture, code)
        assert result.degenerate.any() == (method == "em")


@pytest.mark.parametrize("code", ["VEE", "VVE", "VEV", "EVV"])
def test_columns_of_very_different_scales_keep_their_precision(code):
    """With one component, each of these is the plain covariance."""
    X = problem(300, 3, 5)[0] * [1e-9, 1e6, 1, 1e-3, 1e9]
    assert_parameters(fastem.fit(X, 1, covariance_type=code).mixture, fastem.fit(X, 1).mixture)


@pytest.mark.parametrize("code", ["VEI", "EVE", "VEV"])
def test_other_rows_and_ways_in(code):
    X, _ = problem(600, 3, 3, code, separation=5)
    options = {"covariance_type": code, "rng": 0}
    best = fastem.fit(X, 3, **options)
    counts, holed = np.arange(600) % 3, np.where(np.arange(1800).reshape(600, 3) % 7, X, np.nan)
    assert_parameters(
        fastem.fit(X, 3, init=best, sample_weight=counts, tol=1e-12).mixture,
        fastem.fit(X.repeat(counts, axis=0), 3, init=best, tol=1e-12).mixture,
        1e-5,
    )
    assert_identical(fastem.fit_many([X], 3, **options)[0], best)
    others = [
        fastem.fit(holed, 3, **options).mixture,
        fastem.fit(X.astype(np.float32), 3, **options).mixture,
        fastem.fit(lambda: iter(np.split(X, 3)), 3, **options).mixture,
        fastem.fit(X, 3, noise=True, **options).mixture,
        fastem.OnlineEM(3, **options).update(np.tile(X, (100, 1))).mixture,
    ]
    for mixture in others:
        assert_constrained(mixture, code)
        assert mixture.logpdf(X).mean() > best.log_likelihood / 600 - 0.03


@pytest.mark.parametrize("code", ["EII", "EVE", "VEV"])
def test_core_steps_from_a_model_outside_the_constraint(code):
    X, start = unconstrained_problem(code)
    model = core.new_model(3, 3, code)
    for view in (core.weights, core.means, core.covariances):
        view(model)[:] = view(model_of(start))
    assert core.prepare(model) == core.OK
    workspace, statistics = core.new_workspace(model), core.new_statistics(model)
    assert core.step(X, None, workspace, statistics, model) == core.OK
    covariances = core.covariances(model).reshape(start.covariances.shape)
    arrays = core.weights(model), core.means(model), covariances
    assert_constrained(fastem.Mixture(*arrays, start.covariance_type), code)


@pytest.mark.parametrize("code", ["VEE", "EEV"])
def test_large_data_take_few_passes_on_any_number_of_threads(code):
    X, _, truth = fastem.datasets.random_dataset(
        700_000, 9, 8, separation=3, covariance_type=code, rng=0
    )
    one, two = (fastem.fit(X, 9, covariance_type=code, rng=0, threads=n) for n in (1, 2))
    assert_identical(one, two)
    assert_constrained(one.mixture, code)
    assert one.log_likelihood > truth.logpdf(X).sum()
    assert one.n_passes < 12
