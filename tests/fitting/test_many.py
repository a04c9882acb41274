import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, assert_identical, assert_parameters, each_kind, problem

import fastem


@each_kind
@pytest.mark.parametrize("method", ["auto", "em"])
def test_each_result_is_that_of_fit(kind, method):
    sets = [
        problem(n, 3, D, kind, separation=5, seed=n)[0]
        for n in (40, 700, 3000, 30_000)
        for D in (1, 3)
    ]
    weights = [None if i % 3 else np.linspace(1, 2, len(X)) for i, X in enumerate(sets)]
    options = {"covariance_type": kind, "method": method, "rng": 1}
    results = fastem.fit_many(sets, 3, sample_weights=weights, **options)
    assert results.errors == {}
    for result, X, w in zip(results, sets, weights, strict=True):
        expected = fastem.fit(X, 3, sample_weight=w, **options)
        assert_parameters(result.mixture, expected.mixture, 1e-6)
        assert_close([*result.history, result.bic], [*expected.history, expected.bic], 1e-9)
        assert (result.n_passes, result.converged) == (expected.n_passes, True)
        np.testing.assert_array_equal(result.degenerate, expected.degenerate)


def test_bits_do_not_depend_on_threads_or_neighbours():
    sets = [
        fastem.datasets.univariate(seed).X[: 50 + 3 * seed].astype("fd"[seed % 2])
        for seed in range(300)
    ]
    forwards = fastem.fit_many(sets, 3, rng=0, threads=1)
    backwards = fastem.fit_many(sets[::-1], 3, rng=0, threads=3)
    for result, other in zip(forwards, backwards[::-1], strict=True):
        assert_identical(result, other)


def test_a_bad_data_set_fails_alone():
    X = fastem.datasets.univariate(0).X
    results = fastem.fit_many(
        [[[np.inf]] * 5, X, X[:2], ["a"], X[:0], pd.DataFrame({"t": X[:, 0]})], 3, rng=0
    )
    assert list(results.errors) == [0, 2, 3, 4]
    assert "row 0, column 0" in str(results.errors[0])
    with pytest.raises(ValueError, match="data set 2: there are fewer rows"):
        results[2]
    assert results[-1].mixture.columns == ("t",)
    assert_identical(results[1], results[5])
    assert len(fastem.fit_many([], 3)) == 0


def test_fits_that_run_out_of_iterations_are_counted():
    with pytest.warns(fastem.ConvergenceWarning, match="2 of the 2 fits"):
        fastem.fit_many([problem(500, 3, 2, separation=2)[0]] * 2, 3, max_iter=1, rng=0)


@pytest.fixture
def table():
    """Shuffled rows of sites 1 and 2, and too few of site 3."""
    X = problem(401, 2, 2, separation=8)[0]
    X[5, 0] = np.nan
    site = np.r_[np.random.default_rng(0).integers(1, 3, 400), 3]
    return pd.DataFrame({"site": site, "a": X[:, 0], "b": X[:, 1]}, index=np.zeros(401, int))


@pytest.mark.parametrize(
    "grouped",
    [
        lambda table: table.groupby("site"),
        lambda table: table.groupby("site", as_index=False, sort=False),
        lambda table: table.assign(note="text").groupby("site")[["a", "b"]],
        lambda table: table.astype({"site": pd.CategoricalDtype([0, 3, 2, 1])}).groupby(
            "site", observed=False
        ),
        lambda table: pl.from_pandas(table).group_by("site"),
        lambda table: pl.from_pandas(table).lazy().group_by("site"),
        lambda table: {site: rows[["a", "b"]] for site, rows in table.groupby("site")},
    ],
)
def test_results_by_key(table, grouped):
    results = pickle.loads(pickle.dumps(fastem.fit_many(grouped(table), 2, rng=0)))
    assert (sorted(results), list(results.errors), results.get(3)) == ([1, 2], [3], None)
    for site, result in results.items():
        expected = fastem.fit(table[table.site == site], 2, columns=["a", "b"], rng=0)
        assert result.mixture.columns == ("a", "b")
        assert_parameters(result.mixture, expected.mixture, 1e-6)
    with pytest.raises(ValueError, match="group 3: there are fewer rows"):
        results[3]
    frame = results.to_frame("pandas")
    keys = frame.iloc[:, 0]
    assert_close(frame[keys == 2].a_mean.to_numpy(), results[2].mixture.means[:, 0], 1e-15)
    assert list(keys[frame.error.notna()]) == [3]
    assert (frame.component.dtype, frame.converged.dtype) == ("Int64", "boolean")
    assert frame.rows.sum() == pytest.approx(400)


@pytest.mark.parametrize("library", [pd, pl])
def test_several_keys_with_chosen_columns_and_weights(table, library):
    table = table.assign(weight=["x", "y"] * 200 + [None], count=np.arange(401) % 3, note="text")
    keys = ["site", "weight"]
    grouped = (
        table.groupby(keys, dropna=False) if library is pd else pl.from_pandas(table).group_by(keys)
    )
    results = fastem.fit_many(grouped, 2, columns="b", sample_weights="count", rng=0)
    rows = table[(table.site == 2) & (table.weight == "x")]
    expected = fastem.fit(rows.b, 2, sample_weight=rows["count"], rng=0)
    assert_parameters(results[2, "x"].mixture, expected.mixture, 1e-6)
    frame = results.to_frame()
    assert isinstance(frame, library.DataFrame)
    assert (list(frame.columns[:4]), len(frame)) == (
        ["site", "weight_key", "component", "weight"],
        9,
    )
    with pytest.raises(ValueError, match="column 'note'"):
        fastem.fit_many(grouped, 2)


def test_rows_without_a_key_are_left_out_as_pandas_does(table):
    results = fastem.fit_many(table.groupby(table.site.where(table.site != 1).to_numpy()).b, 2)
    assert (list(results), results[2].total_weight) == ([2], (table.site == 2).sum())
    assert len(fastem.fit_many(table[:0].groupby("site"), 2).to_frame()) == 0


def test_lists_take_columns_and_make_a_frame(table):
    results = fastem.fit_many([table, table[["a"]]], 2, columns=["b"], rng=0)
    assert "no column 'b'" in str(results.errors[1])
    assert results.to_frame("polars")["data_set"].to_list() == [0, 0, 1]
    with pytest.raises(TypeError, match="for one table, use fit"):
        fastem.fit_many(table, 2)
    with pytest.raises(ValueError, match="same keys"):
        fastem.fit_many({"a": table}, 2, sample_weights={"b": None})
