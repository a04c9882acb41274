"""A path in place of the rows."""

import tracemalloc
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import assert_parameters, blobs

import fastem
from fastem.sources import open_source

X, GROUPS = (values[::5] for values in blobs())
FRAME = pd.DataFrame(X, columns=["a", "b"])
WEIGHTS = 1.0 + np.arange(200) % 3
LABELS = np.where(np.arange(200) % 9 == 0, 1 - GROUPS, -1)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_parts(frame, ending):
    """Twelve files, so that their order by number is not their order as text."""
    Path("parts/_drafts").mkdir(parents=True)
    frame.to_parquet("parts/_drafts/part.0.parquet")
    for i, rows in enumerate(np.array_split(np.arange(len(frame)), 12)):
        part = frame.iloc[rows, :: -1 if i % 2 else 1]
        (part.to_csv if ending == "csv" else part.to_parquet)(f"parts/p.{i}.{ending}", index=False)


@pytest.mark.parametrize("path", ["x.csv", Path("x.parquet"), "x.npy", "parts", "parts/p.*.csv"])
def test_a_path_gives_the_results_of_its_rows(path):
    FRAME.to_csv("x.csv", index=False)
    FRAME.to_parquet("x.parquet")
    np.save("x.npy", X)
    write_parts(FRAME, "parquet" if path == "parts" else "csv")
    mixture = fastem.fit(path, 2, rng=0).mixture
    assert_parameters(mixture, fastem.fit(X, 2, rng=0).mixture, 0)
    assert mixture.columns == (None if path == "x.npy" else ("a", "b"))
    np.testing.assert_array_equal(mixture.logpdf(path), mixture.logpdf(X))


def test_select_takes_a_path():
    FRAME.to_csv("x.csv", index=False)
    best = fastem.select("x.csv", [1, 2], covariance_type="full", rng=0).best.mixture
    assert (best.n_components, best.columns) == (2, ("a", "b"))


@pytest.mark.parametrize("beside", [("w", "y"), ("w", LABELS), (pd.Series(WEIGHTS), "y")])
def test_weights_and_labels_may_name_a_column(beside):
    columns = {"w": WEIGHTS, "y": np.where(LABELS < 0, np.nan, LABELS)}
    FRAME.assign(**{n: columns[n] for n in beside if isinstance(n, str)}).to_csv(
        "x.csv", index=False
    )
    mixture = fastem.fit("x.csv", 2, sample_weight=beside[0], labels=beside[1], rng=0).mixture
    expected = fastem.fit(X, 2, sample_weight=WEIGHTS, labels=LABELS, rng=0).mixture
    assert_parameters(mixture, expected, 0)
    assert mixture.columns == ("a", "b")


def test_labels_that_are_text_go_in_the_order_of_their_names():
    FRAME.assign(y=np.array(["one", "two", None])[LABELS]).to_parquet("x.parquet")
    source = open_source("x.parquet", labels="y")
    assert source.label_names == ("one", "two")
    np.testing.assert_array_equal(next(source.chunks()).labels, LABELS)


def test_columns_can_be_chosen():
    FRAME.assign(c="x").to_csv("x.csv", index=False)
    for rows, chosen in [("x.csv", ["b"]), ("x.csv", 1), (FRAME, "b"), (lambda: [FRAME], ["b"])]:
        source = open_source(rows, chosen=chosen)
        assert source.columns == ("b",)
        np.testing.assert_array_equal(next(source.chunks()).X, X[:, 1:])
    with pytest.raises(ValueError, match="a file or a frame"):
        open_source(X, chosen=[0])


def test_what_is_left_out_is_a_warning_at_the_callers_line(capsys):
    FRAME.assign(c="x").to_csv("x.csv", index=False)
    with pytest.warns(UserWarning, match="left out column 'c'") as caught:
        mixture = fastem.fit("x.csv", 1).mixture
    assert caught[0].filename == __file__
    assert len(mixture.predict("x.csv")) == len(X)
    assert capsys.readouterr() == ("", "")


def test_scores_go_with_the_rows_by_position():
    Path("x.csv").write_text("b,a\n1,2\n,\n3,\n")
    mixture = fastem.Mixture([1], [[0, 5]], [np.eye(2)], columns=["a", "b"])
    np.testing.assert_array_equal(mixture.logpdf("x.csv"), mixture.logpdf(pd.read_csv("x.csv")))


def test_an_error_names_the_file_of_a_set():
    write_parts(FRAME, "csv")
    Path("parts/p.7.csv").write_text("b,a\n1,2\n3,oops\n")
    with pytest.raises(ValueError, match=r"p\.7\.csv: line 3, column 'a' .* with columns="):
        open_source("parts/*.csv")
    Path("parts/p.7.csv").write_text("a,b,c\n1,2,3\n")
    with pytest.raises(ValueError, match=r"p\.7\.csv and .* differ in their columns, such as 'c'"):
        open_source("parts/*.csv")
    for path, message in [("parts", "no Parquet file"), ("*.tsv", "matches no"), ("x", "No such")]:
        with pytest.raises(FileNotFoundError, match=message):
            open_source(path)


def test_memory_does_not_grow_with_the_file():
    peaks = []
    for n_rows in (30_000, 120_000):
        Path("x.csv").write_text("a,b,y\n" + "1.5,2.5,one\n" * n_rows)
        tracemalloc.start()
        open_source("x.csv", chosen=["a", "b"])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_dask_frame_needs_no_conversion():
    frame = FRAME.assign(w=WEIGHTS, y=np.where(LABELS < 0, np.nan, LABELS), c="x")
    frame = frame.astype({"a": "Float64", "y": "Int64"})
    frame.loc[3, "a"] = None
    lazy = dd.from_pandas(frame, npartitions=3)
    mixture, expected = (
        fastem.fit(rows[["a", "b"]], 2, sample_weight=rows.w, labels=rows.y, rng=0).mixture
        for rows in (lazy, frame)
    )
    assert_parameters(mixture, expected, 1e-6)
    assert mixture.columns == ("a", "b")
    scores = mixture.logpdf(lazy[["c", "b", "a"]]).compute()
    np.testing.assert_array_equal(scores, mixture.logpdf(frame))
    filled = mixture.impute(lazy).compute()
    np.testing.assert_array_equal(filled[["a", "b"]], mixture.impute(frame)[["a", "b"]])
    with pytest.raises(ValueError, match="column 'c'"):
        fastem.fit(lazy, 2)


def test_columns_choose_from_a_file_or_a_frame_and_labels_keep_their_names(tmp_path):
    X, labels, _ = fastem.datasets.random_dataset(300, 2, 3, rng=0)
    frame = pd.DataFrame(X, columns=list("abc")).assign(kind=np.array(["cat", "dog"])[labels])
    frame.loc[3, "a"] = np.nan
    frame.to_csv(path := tmp_path / "pets.csv", index=False)
    expected = fastem.fit(frame[["c", "a"]], 2, labels=labels).mixture
    named = fastem.fit(path, 2, columns=["c", "a"], labels="kind").mixture
    assert (named.columns, named.labels) == (("c", "a"), ("cat", "dog"))
    np.testing.assert_allclose(named.means, expected.means)
    np.testing.assert_allclose(named.impute(path), expected.impute(frame[["c", "a"]]))
    assert fastem.fit(frame, 2, init=named).mixture.labels == ("cat", "dog")
    assert fastem.select(frame, 2, columns="b").best.mixture.columns == ("b",)
