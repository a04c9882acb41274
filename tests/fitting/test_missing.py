"""Missing cells: exact EM against a row-by-row oracle, and every way in."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import (
    KINDS,
    TOLERANCE,
    assert_identical,
    assert_parameters,
    blobs,
    each_dtype,
    each_kind,
    model_of,
    peak_bytes,
    problem,
    punched,
    steps,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import fastem
from fastem import core

problems = st.tuples(
    st.integers(1, 10), st.integers(1, 7), st.sampled_from(KINDS), st.integers(0, 10**6)
)
shares = st.sampled_from([0.002, 0.1, 0.3, 0.6])


@each_kind
@each_dtype
@pytest.mark.parametrize(("K", "D", "share"), [(3, 5, 0.3), (9, 18, 0.1), (2, 30, 0.7)])
def test_a_step_is_the_oracles(kind, dtype, K, D, share):
    X, start = problem(700, K, D, kind)
    X, weights = punched(X.astype(dtype), share), np.random.default_rng(0).uniform(0, 3, len(X))
    result = steps(X, start, 1, sample_weight=weights)
    log_likelihood, expected = oracle.general_step(X, start, weights)
    assert result.history[0] == pytest.approx(log_likelihood, rel=TOLERANCE[dtype] / 10)
    assert_parameters(result.mixture, expected, TOLERANCE[dtype])
    assert result.n_missing == np.isnan(X).sum()


@settings(max_examples=30)
@given(problems, shares)
def test_steps_on_random_patterns_are_the_oracles(shape, share):
    K, D, kind, seed = shape
    X, start = problem(120, K, D, kind, separation=1.0, seed=seed)
    X = punched(X, share, seed)
    assert_parameters(steps(X, start, 1).mixture, oracle.general_step(X, start)[1], 1e-8)


@settings(max_examples=40)
@given(problems, shares)
def test_the_objective_never_falls(shape, share):
    K, D, kind, seed = shape
    X = punched(problem(200, K, D, kind, seed=seed)[0], share, seed)
    result = fastem.fit(X, K, covariance_type=kind, n_init=1, rng=seed, tol=0, max_iter=25)
    assert np.diff(result.objective).min(initial=0) > -1e-9 * abs(result.objective).max()


@settings(max_examples=25)
@given(problems, shares, st.lists(st.integers(0, 1500), max_size=4))
def test_any_split_gives_the_same_sums(shape, share, cuts):
    K, D, kind, seed = shape
    X, start = problem(1500, K, D, kind, seed=seed)
    X = punched(X, share, seed)
    chunked = steps(lambda: np.split(X, sorted(cuts)), start, 1)
    assert_parameters(chunked.mixture, steps(X, start, 1).mixture)
    assert chunked.n_missing == np.isnan(X).sum()


@settings(max_examples=15)
@given(problems)
def test_complete_rows_give_the_complete_fit(shape):
    K, D, kind, seed = shape
    X, start = problem(600, K, D, kind, seed=seed)
    with_empty_rows = np.insert(X, [0, 300, 600], np.nan, axis=0)
    result, expected = steps(with_empty_rows, start, 2), steps(X, start, 2)
    assert_parameters(result.mixture, expected.mixture)
    assert result.total_weight == 600
    assert result.bic == pytest.approx(expected.bic)


def test_tiles_are_cut_short_where_the_fills_have_no_room():
    X, start = problem(600, 40, 24, "tied")
    X = punched(X, 0.5)
    assert_parameters(steps(X, start, 1).mixture, oracle.general_step(X, start)[1])


@each_kind
def test_threads_change_no_bit(kind):
    X = punched(problem(60_000, 4, 6, kind)[0], 0.2)
    one, three = (fastem.fit(X, 4, covariance_type=kind, rng=0, threads=n) for n in (1, 3))
    assert_identical(one, three)


def test_values_that_are_missing_at_random_leave_no_bias():
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 200_000)
    X[X[:, 0] > 0, 1] = np.nan
    mixture = fastem.fit(X, 1).mixture
    np.testing.assert_allclose(mixture.means[0], 0, atol=0.015)
    np.testing.assert_allclose(mixture.covariances[0], [[1, 0.8], [0.8, 1]], atol=0.02)


@each_kind
def test_clusters_are_found_when_no_row_is_complete(kind):
    X, labels, _ = fastem.datasets.random_dataset(1500, 5, 8, separation=12, rng=1)
    X = punched(X, 0.15)
    X[range(len(X)), np.random.default_rng(0).integers(8, size=len(X))] = np.nan
    mixture = fastem.fit(X, 5, covariance_type=kind, rng=0).mixture
    assert adjusted_rand_score(labels, mixture.predict(X)) > 0.97


def test_a_late_hole_and_a_rare_column_are_noticed():
    X = problem(300_000, 2, 3)[0]
    X[-1, 0] = np.nan
    assert fastem.fit(X, 2, rng=0).n_missing == 1
    X[:, 2], X[1000:1012, 2] = np.nan, 1e6 + np.arange(12)
    result = fastem.fit(X, 1, covariance_type="diag", rng=0)
    assert result.mixture.means[0, 2] == pytest.approx(1e6 + 5.5, abs=2)


def test_the_floor_is_that_of_the_observed_values():
    X = np.random.default_rng(0).normal(size=(400, 2))
    X[:200, 0], X[200:, 0] = 10.0, X[200:, 0].round()
    result = fastem.fit(punched(X, 0.2), 2, covariance_type="diag", rng=0)
    assert result.mixture.variances[1, 0] == pytest.approx(1 / 12)


@pytest.mark.parametrize(("n", "share"), [(90, 0.2), (300, 0.4)])
def test_holes_count_against_the_rows_that_a_covariance_needs(n, share):
    X, _, truth = fastem.datasets.random_dataset(n + 1000, 1, 20, rng=0)
    result = fastem.fit(punched(X[:n], share), 1)
    assert result.converged
    assert result.regularised.all()
    assert result.mixture.logpdf(X[n:]).mean() > truth.logpdf(X[n:]).mean() - 10


def test_a_repeated_column_keeps_the_objective_rising():
    X = blobs()[0]
    result = fastem.fit(punched(X[:, [0, 1, 1]], 0.3), 2, rng=0)
    assert result.converged
    assert np.diff(result.objective).min() > -1e-6


def _nullable(X):
    return pd.DataFrame(X, columns=list("abc")).astype("Float64")


SOURCES = {
    "masked": lambda X: np.ma.masked_array(np.nan_to_num(X, nan=7), np.isnan(X)),
    "pandas": _nullable,
    "objects": lambda X: _nullable(X).to_numpy(),
    "lists": lambda X: np.where(np.isnan(X), None, X).tolist(),
    "polars": lambda X: pl.from_pandas(_nullable(X)),
    "lazy": lambda X: pl.from_pandas(_nullable(X)).lazy(),
    "arrow": lambda X: pa.Table.from_pandas(_nullable(X)),
    "dask": lambda X: da.from_array(X, chunks=(130, 2)),
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_fits_scores_and_imputes(name):
    X = punched(problem(400, 2, 3)[0], 0.2)
    table, expected = SOURCES[name](X), fastem.fit(X, 2, rng=0)
    result = fastem.fit(table, 2, rng=0)
    assert_parameters(result.mixture, expected.mixture, 1e-6)
    assert f"{np.isnan(X).sum()} missing cells" in repr(result)
    np.testing.assert_allclose(result.mixture.logpdf(table), result.mixture.logpdf(X))
    filled = result.mixture.impute(table, rng=0)
    assert type(filled) is (np.ndarray if name == "lists" else type(table))
    values = np.asarray(filled.collect() if name == "lazy" else filled, float)
    np.testing.assert_allclose(values, result.mixture.impute(X, rng=0))


def test_bad_tables_are_errors_that_name_the_cause():
    frame = pd.DataFrame(punched(blobs()[0], 0.1), columns=["a", "b"])
    with pytest.raises(ValueError, match=r"X is nan at row 1, column 0 \('a'\)"):
        fastem.fit(frame, 2, missing="raise")
    for call in (fastem.fit, fastem.select, lambda X, K: fastem.fit_many([X], K)[0]):
        with pytest.raises(ValueError, match=r"column 2 \('c'\) has no observed value"):
            call(frame.assign(c=np.nan), 2)
    with pytest.raises(ValueError, match="column 0 has no observed value"):
        fastem.fit([np.nan] * 5, 1)
    mixture, frame.loc[700, "b"] = fastem.fit(frame, 2).mixture, -np.inf
    for call in (lambda X: fastem.fit(X, 2), mixture.logpdf, mixture.impute):
        with pytest.raises(ValueError, match="X is -inf at row 700, column 1"):
            call(frame)
    with pytest.raises(ValueError, match="missing must be 'fit' or 'raise'"):
        fastem.fit(frame, 2, missing="drop")


@each_kind
@each_dtype
def test_rows_are_scored_by_their_observed_cells(kind, dtype):
    X, mixture = problem(1100, 3, 4, kind)
    X, tolerance = punched(X.astype(dtype), 0.4), 10 * TOLERANCE[dtype]
    parameters = mixture.weights, mixture.means, mixture.covariances, kind
    joint = np.exp(oracle.marginal_log_joint(X.astype(float), *parameters))
    shares = joint / joint.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(mixture.component_pdf(X), joint, tolerance)
    np.testing.assert_allclose(mixture.pdf(X), joint.sum(axis=1), tolerance)
    np.testing.assert_allclose(mixture.predict_proba(X), shares, atol=tolerance)
    assert (shares[range(len(X)), mixture.predict(X)] > shares.max(axis=1) - tolerance).all()
    assert set(mixture.logpdf(X)[np.isnan(X).all(axis=1)]) == {0}
    rows = X[np.isnan(X).sum(axis=1) == np.isnan(X[:, 1])]
    rows = rows[np.isnan(rows[:, 1])]
    expected = mixture.marginal([0, 2, 3]).mahalanobis(rows[:, [0, 2, 3]])
    np.testing.assert_allclose(mixture.mahalanobis(rows), expected, tolerance)


@each_kind
def test_imputation_gives_conditional_means_and_draws(kind):
    _, mixture = problem(10, 3, 4, kind)
    row = np.array([np.nan, 0.5, np.nan, -1.0]) + mixture.means[0]
    known = mixture.condition([1, 3], row[[1, 3]])
    mean = known.weights @ known.means
    offsets = known.means - mean
    covariance = np.average(
        known.covariance_matrices + offsets[:, :, None] * offsets[:, None], 0, known.weights
    )
    np.testing.assert_allclose(mixture.impute(row), [mean[0], row[1], mean[1], row[3]])
    draws = mixture.impute(np.tile(row, (100_000, 1)), rng=0)
    np.testing.assert_array_equal(draws[:, [1, 3]], np.tile(row[[1, 3]], (100_000, 1)))
    np.testing.assert_allclose(draws[:, [0, 2]].mean(axis=0), mean, atol=0.03)
    np.testing.assert_allclose(np.cov(draws[:, [0, 2]].T), covariance, atol=0.08)
    np.testing.assert_allclose(mixture.regress([0, 1, 3], row[[0, 1, 3]]), [mean[1:]])
    np.testing.assert_allclose(
        mixture.condition([0, 1, 3], row[[0, 1, 3]]).means, known.means[:, 1:]
    )


def test_imputation_keeps_the_rest_of_a_frame():
    frame = pd.DataFrame({"id": list("pqr"), "b": [1, 2, 3], "a": [0.0, None, 2.0]}, [5, 5, 9])
    mixture = fastem.Mixture([1], [[0, 0]], [[[1, 0.5], [0.5, 1]]], columns=["a", "b"])
    pd.testing.assert_frame_equal(mixture.impute(frame), frame.assign(a=[0.0, 1.0, 2.0]))
    assert frame["a"].isna().sum() == 1
    row = pd.Series({"b": 4.0, "a": None}, name="new")
    pd.testing.assert_series_equal(mixture.impute(row), row.fillna(2.0))
    column = mixture.marginal("a").impute(frame["a"])
    pd.testing.assert_series_equal(column, frame["a"].fillna(0.0))
    assert mixture.impute(np.float32([[np.nan, 1]])).dtype == np.float32


def test_select_and_fit_many_take_holes():
    X = blobs()[0]
    holed = punched(X, 0.2)
    assert fastem.select(holed, range(1, 4), rng=0).best.mixture.n_components == 2
    for result, rows in zip(fastem.fit_many([X, holed], 2, rng=0), [X, holed], strict=True):
        assert_identical(result, fastem.fit(rows, 2, rng=0))
        assert result.n_missing == np.isnan(rows).sum()
    assert list(fastem.fit_many([X, holed], 2, missing="raise").errors) == [1]


@pytest.mark.parametrize("order", ["shuffled", "sorted", "a column comes late"])
def test_a_stream_with_holes_ends_near_the_batch_fit(order):
    X, labels, _ = fastem.datasets.random_dataset(120_000, 3, 3, rng=0)
    X = punched(X[labels.argsort()] if order == "sorted" else X, 0.2)
    if order == "a column comes late":
        X[:40_000, 2] = np.nan
    online = fastem.OnlineEM(3, rng=0)
    for batch in np.array_split(X, 7):
        online = pickle.loads(pickle.dumps(online.update(batch)))
    best = fastem.fit(X, 3, rng=0).mixture
    assert online.mixture.logpdf(X).mean() > best.logpdf(X).mean() - 0.02


def test_a_stream_names_what_it_refuses():
    rows = np.column_stack([np.arange(9.0), np.full(9, np.nan)])
    with pytest.raises(ValueError, match="X is nan at row 0, column 1"):
        fastem.OnlineEM(1, missing="raise").update(rows)
    with pytest.raises(ValueError, match="column 1 has no observed value"):
        _ = fastem.OnlineEM(1).update(rows).mixture


def test_core_takes_holes_only_where_the_model_was_made_for_them():
    X, start = problem(300, 2, 3)
    X, strict, model = punched(X, 0.2), model_of(start), model_of(start, missing="fit")
    buffers = core.new_workspace(strict), core.new_statistics(strict)
    assert core.step(X, None, *buffers, strict) == core.NOT_FINITE
    assert core.step(X, None, *buffers, model) == core.MISMATCH
    assert core.step(X, None, core.new_workspace(model), core.new_statistics(model), model) == 0
    np.testing.assert_allclose(core.means(model), oracle.general_step(X, start)[1][1])
    fitter = core.new_fitter(model)
    assert core.fit(X, None, 0, fitter, model) == core.OK
    assert core.outcome(fitter)[0] == pytest.approx(fastem.fit(X, 2, rng=0).log_likelihood)


def test_memory_does_not_grow_with_the_rows():
    X, start = problem(400_000, 3, 4)
    X = np.ma.masked_invalid(punched(X, 0.1))
    large = np.ma.concatenate([X] * 4)
    few, many = (peak_bytes(lambda rows=rows: steps(rows, start, 1)) for rows in (X, large))
    assert many < 1.6 * few < large.nbytes


@pytest.mark.parametrize("rng", [None, 0])
def test_a_dask_frame_is_imputed_as_a_frame(rng):
    X = punched(problem(300, 2, 3)[0], 0.2)
    frame = pd.DataFrame(X, np.arange(300) // 2, ["a", "b", "c"]).assign(id=np.arange(300))
    frame = frame[["c", "id", "a", "b"]]
    mixture = fastem.fit(frame, 2, columns=["a", "b", "c"], rng=0).mixture
    for model, table in (mixture, frame), (mixture.marginal("b"), frame["b"]):
        filled = model.impute(dd.from_pandas(table, 3), rng).compute()
        assert type(filled) is type(table)
        pd.testing.assert_frame_equal(pd.DataFrame(filled), pd.DataFrame(model.impute(table, rng)))


def apart(n, K, D, seed):
    X, labels, _ = fastem.datasets.random_dataset(n, K, D, separation=5, rng=seed)
    return X, labels, np.random.default_rng(seed)


@pytest.mark.parametrize("kind", ["EVI", "VEV", "EVE", "EVV"])
@pytest.mark.parametrize("seed", range(3))
def test_a_constraint_is_not_met_by_inflating_an_unobserved_column(kind, seed):
    X, labels, rng = apart(300, 3, 3, seed)
    one_cell = np.arange(3) != rng.integers(0, 3, (300, 1))
    for is_hole in (
        one_cell,
        np.outer(labels == 0, [1, 0, 0]),
        np.outer(range(300), [0, 0, 1]) > 1,
    ):
        result = fastem.fit(np.where(is_hole, np.nan, X), 5, covariance_type=kind, rng=seed)
        assert result.mixture.variances.max() < 1e3 * X.var(axis=0).max()


@pytest.mark.parametrize("seed", range(3))
def test_the_noise_does_not_take_the_rows_of_a_rare_column(seed):
    X, _, rng = apart(5000, 3, 3, seed)
    X[rng.permutation(5000)[30:], 2] = np.nan
    plain, noisy = (fastem.fit(X, 3, noise=noise, rng=seed) for noise in (False, True))
    assert noisy.log_likelihood > plain.log_likelihood - 5


def test_a_stated_prior_does_not_empty_clusters():
    X, labels, rng = apart(900, 3, 12, 0)
    X[rng.random(X.shape) < 0.2] = np.nan
    mixture = fastem.fit(X, 3, prior=fastem.Prior(), rng=0).mixture
    assert adjusted_rand_score(labels, mixture.predict(X)) > 0.85


def test_scoring_ignores_the_weights_and_labels_of_chunks():
    X, labels, rng = apart(200, 3, 3, 0)
    X[rng.random(X.shape) < 0.2] = np.nan
    mixture, weights = fastem.fit(X, 3, rng=0).mixture, rng.integers(0, 3, 200)

    def chunks():
        yield X, weights, labels

    for method in (mixture.predict_proba, mixture.impute, mixture.logpdf):
        np.testing.assert_allclose(method(chunks), method(X), 1e-12)
    np.testing.assert_allclose(mixture.statistics(chunks).mass, weights @ mixture.predict_proba(X))


def test_masks_hold_in_a_list_of_rows_and_among_names():
    X, labels, rng = apart(200, 3, 3, 0)
    is_hole, is_unknown = rng.random(X.shape) < 0.2, rng.random(200) < 0.5
    names = np.array(["ash", "elm", "oak"])[labels]
    rows = list(np.ma.masked_array(np.where(is_hole, 999, X), is_hole))
    masked = np.ma.masked_array(np.where(is_unknown, "oak", names), is_unknown)
    plain = fastem.fit(
        np.where(is_hole, np.nan, X), 3, labels=np.where(is_unknown, -1, labels), rng=0
    )
    assert_parameters(fastem.fit(rows, 3, labels=masked, rng=0).mixture, plain.mixture)
