"""Every kind of frame gives what the same numbers give in an array."""

import itertools
from decimal import Decimal

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from helpers import assert_close, assert_parameters, parameters, peak_bytes, problem, run_python
from helpers import steps as em_steps
from matplotlib.figure import Figure

import fastem
from fastem.sources import open_source, streams

FRAMES = {
    "pandas": pd.DataFrame,
    "pandas on Arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "table": pa.table,
    "record batch": pa.record_batch,
    "duckdb": lambda data: duckdb.connect().from_arrow(pa.table(data)),
    "narwhals": lambda data: nw.from_native(pl.DataFrame(data)),
}
each_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
each_size = pytest.mark.parametrize("n", [300, 2500])


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_VALUES", 3000)
    monkeypatch.setattr(fastem.sources, "CHUNK_VALUES", 3000)


def named(n, names=("a", "b", "c")):
    X, start = problem(n, 2, len(names), separation=6)
    columns = dict(zip(names, X.T.copy(), strict=True))
    return X, fastem.Mixture(*parameters(start), columns=names), columns


def shuffled(columns):
    n = len(next(iter(columns.values())))
    return {"note": ["text"] * n, **dict(reversed(columns.items()))}


def read(X, weights=None):
    chunks = list(open_source(X, weights).chunks())
    return np.concatenate([chunk.X if weights is None else chunk.weights for chunk in chunks])


@each_frame
@each_size
def test_scoring_goes_by_name(frame, n):
    X, mixture, columns = named(n)
    rows = frame(shuffled(columns))
    for source in (rows, lambda: [rows]):
        assert_close(mixture.logpdf(source), mixture.logpdf(X), 1e-14)
    assert_close(mixture.regress(["a", "c"], rows), mixture.regress([0, 2], X[:, [0, 2]]), 1e-14)
    assert_close(mixture.marginal("b").cdf(rows), mixture.marginal(1).cdf(X[:, 1]), 0)
    given = mixture.condition(["a", "b"], frame({"b": [2.0], "a": [1.0]}))
    assert_parameters(given, mixture.condition([0, 1], [1, 2]), 0)
    with pytest.raises(ValueError, match="no column 'b'"):
        mixture.predict(frame({"a": X[:, 0], "B": X[:, 1], "c": X[:, 2]}))


@each_frame
@each_size
def test_every_way_to_fit_keeps_the_names(frame, n):
    X, start, columns = named(n)
    for fit in (
        lambda rows: fastem.fit(rows, 2, rng=0),
        lambda rows: fastem.fit(lambda: [rows], 2, rng=0),
        lambda rows: fastem.fit_many([rows], 2, rng=0)[0],
        lambda rows: fastem.select(rows, [2], covariance_type="full", rng=0).best,
        lambda rows: fastem.OnlineEM(2, rng=0).update(rows),
    ):
        mixture = fit(frame(columns)).mixture
        assert mixture.columns == start.columns
        assert_parameters(mixture, fit(X).mixture)
    for resume in (
        lambda rows: em_steps(rows, start, 2),
        lambda rows: fastem.OnlineEM(2, init=start).update(rows),
    ):
        assert_parameters(resume(frame(shuffled(columns))).mixture, resume(X).mixture)


@each_frame
def test_plots_go_by_name(frame):
    X, mixture, columns = named(300)
    points = [
        fastem.plot.ellipses(mixture, rows, ax=Figure().subplots()).collections[0].get_offsets()
        for rows in (X, frame(shuffled(columns)))
    ]
    np.testing.assert_array_equal(*points)


@each_size
def test_numbered_columns_are_matched_at_any_size(n):
    X, mixture, _ = named(n, ("1", "0"))
    rows = pd.DataFrame(X[:, ::-1])
    for source in (rows, lambda: [rows]):
        assert_close(mixture.logpdf(source), mixture.logpdf(X), 1e-14)


@each_frame
def test_names_are_not_patterns(frame):
    X, mixture, columns = named(300, ("a.b", "^a.*$", "two words"))
    assert_close(mixture.logpdf(frame(shuffled(columns))), mixture.logpdf(X), 1e-14)


@each_size
@pytest.mark.parametrize(
    "name",
    ["nnz", "to_dask_array", "chunks", "index", "toarray", "dtype", "shape", "columns", "__next__"],
)
def test_a_name_is_never_taken_for_an_attribute(name, n):
    X, start, columns = named(n, (name, "b"))
    rows, expected = pd.DataFrame(columns), em_steps(X, start, 1).mixture
    labelled = pd.Series(np.ones(n), [name, *map(str, range(1, n))])
    for result in (
        em_steps(rows, start, 1, sample_weight=labelled),
        em_steps(lambda: [(rows, labelled)], start, 1),
    ):
        assert_parameters(result.mixture, expected)
    assert not fastem.fit_many([rows, X], 2, sample_weights=[labelled] * 2, rng=0).errors
    assert_close(start.logpdf(rows.iloc[0][::-1]), start.logpdf(X[0]), 1e-14)
    assert_close(read(labelled * X[:, 0]), X[:, :1], 0)
    assert_close(start.marginal(0).cdf(labelled), start.marginal(0).cdf(np.ones(n)), 0)
    assert fastem.Mixture(labelled[:2] / 2, start.means, start.covariances).weights[0] == 0.5


def decimals(values):
    return [None if value is None else Decimal(value) for value in values]


SERIES = {
    "categorical": lambda values: pd.Series(values, dtype="category"),
    "ordered": lambda values: pd.Series(pd.Categorical(values, [1, 0], ordered=True)),
    "Decimal objects": lambda values: pd.Series(decimals(values)),
    "objects": lambda values: pd.Series([pd.NA if v is None else v for v in values], dtype=object),
    "sparse": lambda values: pd.Series(np.array(values, float)).astype(pd.SparseDtype(float, 0)),
    "nullable": lambda values: pd.Series(values, dtype="Int8"),
    "nullable bools": lambda values: pd.Series(values, dtype="boolean"),
    "pandas decimal": lambda values: pd.Series(
        decimals(values), dtype=pd.ArrowDtype(pa.decimal128(5, 2))
    ),
    "polars": pl.Series,
    "polars bools": lambda values: pl.Series(values).cast(pl.Boolean),
    "polars decimal": lambda values: pl.Series(decimals(values)),
    "polars 128 bits": lambda values: pl.Series(values, dtype=pl.Int128),
    "arrow": pa.array,
    "arrow bools": lambda values: pa.array(values).cast(pa.bool_()),
    "arrow chunks": lambda values: pa.chunked_array([values[:7], values[7:]]),
    "arrow decimal": lambda values: pa.array(decimals(values)),
    "arrow dictionary": lambda values: pa.array(values).dictionary_encode(),
}
each_series = pytest.mark.parametrize("series", SERIES.values(), ids=SERIES)


def frame_of(**columns):
    library = type(columns["b"]).__module__.partition(".")[0]
    return {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}[library](columns)


@each_series
@each_size
def test_every_type_of_number(series, n):
    X, start, _ = named(n, ("a", "b"))
    X[:, 1] = X[:, 1] > np.median(X[:, 1])
    values = series(X[:, 1].astype(int).tolist())
    np.testing.assert_array_equal(read(frame_of(a=X[:, 0], b=values)), X)
    np.testing.assert_array_equal(read(frame_of(b=values)), X[:, 1:])
    np.testing.assert_array_equal(read(values), X[:, 1:])
    expected = em_steps(X, start, 1, sample_weight=X[:, 1]).mixture
    assert_parameters(em_steps(X, start, 1, sample_weight=values).mixture, expected)
    assert_parameters(em_steps(lambda: [(X, values)], start, 1).mixture, expected)


@each_series
@each_size
def test_a_null_is_located(series, n):
    X, row = problem(n, 2, 2)[0], n - 5
    values = series([None if i == row else i % 2 for i in range(n)])
    for rows, column in ((frame_of(a=X[:, 0], b=values), 1), (frame_of(b=values), 0)):
        with pytest.raises(ValueError, match=rf"row {row}, column {column} \('b'\)"):
            fastem.fit(rows, 2, missing="raise")
    with pytest.raises(ValueError, match=f"sample_weight is nan at row {row}"):
        fastem.fit(X, 2, sample_weight=values)
    errors = fastem.fit_many([X], 2, sample_weights=[values]).errors
    assert f"nan at row {row}" in str(errors[0])


@each_frame
def test_a_null_is_located_in_every_frame(frame):
    with pytest.raises(ValueError, match=r"row 2400, column 1 \('b'\)"):
        fastem.fit(
            frame({"a": np.arange(2402.0), "b": [1, 2] * 1200 + [None, 1]}), 2, missing="raise"
        )


@each_frame
@pytest.mark.parametrize(
    "values", [["1", "2", "3"], ["1", None, "3"], np.arange(3).astype("M8[ms]"), [[1, 2]] * 3]
)
def test_a_column_that_is_not_numbers_is_named(frame, values):
    with pytest.raises(ValueError, match="column 'b' of X must hold real"):
        fastem.fit(frame({"a": [1.0, 2.0, 3.0], "b": values}), 1)


@pytest.mark.parametrize(
    "values",
    [
        pd.Series(["1", "2"], dtype="category"),
        pd.Series([1] * 4000 + ["2"], dtype=object),
        pd.Series([1j, 2]),
        pd.Series(pd.cut([1, 2], 2)),
        pl.Series(["1", "2"], dtype=pl.Categorical),
        pa.array(["1", "2"]).dictionary_encode(),
    ],
)
def test_text_cannot_hide_in_another_type(values):
    with pytest.raises(ValueError, match="column 'b' of X must hold real"):
        fastem.fit(frame_of(b=values), 1)


@each_frame
def test_float32_is_kept(frame):
    _, mixture, columns = named(300)
    rows = frame(shuffled({name: np.float32(values) for name, values in columns.items()}))
    assert mixture.predict_proba(rows).dtype == np.float32


@each_frame
def test_no_rows(frame):
    _, mixture, columns = named(300)
    rows = frame({name: values[:0] for name, values in columns.items()})
    assert mixture.predict_proba(rows).shape == (0, 2)
    assert fastem.OnlineEM(2).update(rows).n_rows == 0
    with pytest.raises(ValueError, match=r"only 0 rows|no rows"):
        fastem.fit(rows, 2)


def test_two_columns_of_one_name_are_refused():
    for rows in (pa.table([[1.0], [2.0]], ["1", "1"]), pd.DataFrame({1: [1.0], "1": [2.0]})):
        with pytest.raises(ValueError, match="more than one column named '1'"):
            fastem.fit(rows, 1)


def test_empty_chunks_are_skipped_and_sparse_ones_refused():
    X, mixture, columns = named(300)
    chunks = [pd.DataFrame(), [], pa.table({}), pl.DataFrame(shuffled(columns))]
    assert_close(mixture.logpdf(lambda: chunks), mixture.logpdf(X), 1e-14)
    with pytest.raises(TypeError, match="X is sparse"):
        fastem.fit(lambda: [scipy.sparse.csr_array(X)], 1)


def test_a_chunk_function_must_not_return_one_lazy_frame():
    with pytest.raises(TypeError, match="iterator of chunks"):
        fastem.fit(lambda: pl.LazyFrame({"a": [1.0, 2.0]}), 1)


@pytest.mark.parametrize("library", ["lazy polars", "duckdb"])
def test_a_lazy_frame_is_read_in_batches_with_its_weights(library):
    X, start, columns = named(10_000)
    rows, weights = FRAMES[library](columns), np.arange(len(X)) % 3
    assert max(len(chunk.X) for chunk in open_source(rows).chunks()) <= 1000
    assert_parameters(
        em_steps(rows, start, 2, sample_weight=pa.array(weights)).mixture,
        em_steps(X, start, 2, sample_weight=weights).mixture,
    )
    with pytest.raises(ValueError, match="each of the 10000 rows"):
        fastem.fit(rows, 2, sample_weight=weights[1:])


def test_a_lazy_frame_computes_only_the_columns_that_are_needed():
    X, mixture, columns = named(300)
    rows = pl.LazyFrame(shuffled(columns)).with_columns(fails=pl.col("note").cast(pl.Int8))
    assert_close(mixture.logpdf(rows), mixture.logpdf(X), 1e-14)


def changing(columns, change):
    """A lazy frame whose rows depend on how often it has been run."""
    runs = itertools.count()
    return pl.LazyFrame(columns).map_batches(lambda rows: change(rows, next(runs)))


def test_an_order_that_changes_matters_only_to_weights():
    X, start, columns = named(2500)
    rows = changing(columns, lambda rows, run: rows.sample(fraction=1, shuffle=True, seed=run))
    assert_parameters(em_steps(rows, start, 3).mixture, em_steps(X, start, 3).mixture)
    best = fastem.fit(X, 2, rng=0).log_likelihood
    assert fastem.fit(rows, 2, rng=0).log_likelihood == pytest.approx(best, abs=0.01)
    with pytest.raises(ValueError, match="changed order between passes"):
        fastem.fit(rows, 2, sample_weight=np.arange(len(X)))


@pytest.mark.parametrize("growth", [1, -1])
def test_a_lazy_frame_whose_length_changes_is_refused(growth):
    rows = changing(named(2500)[2], lambda rows, run: rows.head(2000 + growth * run))
    with pytest.raises(ValueError, match="2000 rows on one pass"):
        fastem.fit(rows, 2)


@pytest.mark.parametrize("library", ["pandas", "table", "record batch"])
def test_memory_does_not_grow_with_the_rows(library):
    def peak(n):
        _, start, columns = named(n)
        columns = dict(reversed(columns.items())) | {"b": columns["b"].astype(int)}
        rows, weights = FRAMES[library](columns), pa.array(np.ones(n, bool))
        return peak_bytes(lambda: em_steps(rows, start, 1, sample_weight=weights, threads=1))

    assert peak(150_000) < peak(30_000) + 100_000  # less than a byte for each further row


def test_arrays_do_not_import_narwhals():
    program = """
import sys, numpy as np, fastem
X = np.random.default_rng(0).normal(size=(3000, 2))
mixture = fastem.fit(X, 1, sample_weight=[1] * 3000).mixture
fastem.fit(lambda: iter([(X, np.ones(3000))]), 1)
mixture.logpdf(X), mixture.condition(0, 1.0).cdf(0.5)
print("narwhals" in sys.modules)
"""
    assert run_python("-c", program).strip() == "False"
