"""Missing cells, known labels, and the columns that go from the input to the output."""

import csv
import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, blobs

import fastem
from fastem.cli import main

X, GROUPS = (values[::10].copy() for values in blobs())
X = X.round(3)
X[[3, 60], 0] = X[7, 1] = np.nan
FRAME = pd.DataFrame({"name": [f"n{i}" for i in range(100)], "a": X[:, 0], "b": X[:, 1]})
KINDS = np.where(np.arange(100) % 5 == 0, np.array(["=low", "high"])[GROUPS], "")
MIXTURE = fastem.Mixture(
    [0.4, 0.6], [[0, 0], [8, 8]], [[[1, 0.5], [0.5, 1]]] * 2, columns=["a", "b"]
)


@pytest.fixture
def run(run):
    FRAME.to_csv("data.csv", index=False)
    MIXTURE.save("model.npz")
    return run


def test_missing_cells_are_fitted_and_counted(run):
    report = json.loads(run("fit data.csv -k 2 --seed 0 --json"))
    assert "3 missing cells" in run.err
    assert (report["n_missing"], report["n_rows"]) == (3, 100)
    assert_close(report["log_likelihood"], fastem.fit(X, 2, rng=0).log_likelihood, 1e-12)
    report = json.loads(run("fit data.csv -k 2 --json --drop-missing"))
    assert (report["n_missing"], report["n_rows"]) == (0, 97)


def test_a_missing_weight_or_column_is_named(run):
    FRAME.assign(c=np.nan).to_csv("data.csv", index=False)
    run("fit data.csv -k 1 --weights b", fails="line 9, column 'b' is missing; --drop-missing")
    run("fit data.csv -k 1 --columns a,c", fails="'c'")


def test_rows_with_holes_are_scored_by_their_other_cells(run):
    rows = np.insert(X, 5, np.nan, axis=0)
    Path("data.csv").write_text(pd.DataFrame(rows, columns=["a", "b"]).to_csv(index=False) + ",\n")
    scores = np.array(run("score model.npz data.csv").split()[1:], float)
    assert_close(scores, MIXTURE.logpdf(rows), 1e-14)
    assert "passed over 1 row" in run.err
    assert "5 missing cells" in run.err
    run("predict model.npz data.csv --drop-missing -o out.npy")
    expected = np.where(np.isnan(rows).any(axis=1), -1, MIXTURE.predict(rows))
    assert np.load("out.npy").tolist() == [*expected, -1]


def test_impute_changes_only_the_holes(run):
    Path("data.csv").write_text(
        ',b,note,a,n\n007,1,"say ""hi"", =",NA,-5\n008,?,=1+1,8.50,\n009,1e0,"x\r@y",2,NA\n',
        newline="",
    )
    filled = MIXTURE.impute([[np.nan, 1], [8.5, np.nan]]).tolist()
    assert list(csv.reader(io.StringIO(run("impute model.npz data.csv"), newline=""))) == [
        ["", "b", "note", "a", "n"],
        ["007", "1", 'say "hi", =', repr(filled[0][0]), "-5"],
        ["008", repr(filled[1][1]), "'=1+1", "8.50", ""],
        ["009", "1e0", "x\n@y", "2", "NA"],
    ]
    assert "2 missing cells; filled them" in run.err


def test_impute_writes_one_decimal_mark_and_adds_no_header(run):
    Path("data.csv").write_text("0,5;1,25\n8;\n")
    assert run("impute model.npz data.csv").startswith("0.5,1.25\n8,")
    Path("data2.csv").write_text("0,5;1,25\n8;\n")
    assert run("impute model.npz data*.csv").count("0.5,1.25\n") == 2


def test_impute_draws_by_its_seed_in_any_format(run):
    FRAME.to_parquet("data.parquet")
    np.save("data.npy", X)
    expected = MIXTURE.impute(X, rng=1)
    for path in ("data.csv", "data.parquet", "data.npy"):
        for output, load in (("npy", np.load), ("parquet", pd.read_parquet)):
            run(f"impute model.npz {path} --draw --seed 1 -o out.{output}")
            np.testing.assert_array_equal(np.asarray(load(f"out.{output}"))[:, -2:], expected)


def test_impute_keeps_the_types_and_the_index_of_parquet(run):
    frame = pd.DataFrame(
        {"a": pd.array([1, None, 8]), "b": [0, 1, 8], "kind": pd.Categorical(list("xyx"))},
        pd.date_range("2020", periods=3, name="day"),
    )
    frame.to_parquet("data.parquet")
    run("impute model.npz data.parquet -o out.parquet")
    expected = frame.assign(a=[1, MIXTURE.impute([np.nan, 1])[0], 8])
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected, check_freq=False)


def test_kept_identifiers_with_holes_stay_integers(run):
    frame = pd.DataFrame({"id": pd.array([2**60 + 1, None]), "a": [1.0, 2], "b": [0.0, 1]})
    frame.to_parquet("data.parquet")
    run("predict model.npz data.parquet --keep id -o out.parquet")
    pd.testing.assert_series_equal(pd.read_parquet("out.parquet")["id"], frame["id"])


@pytest.mark.parametrize("path", ["data.csv", "data.parquet"])
def test_labels_keep_their_names(run, path):
    frame = FRAME.assign(kind=KINDS)
    (frame.to_csv if path == "data.csv" else frame.to_parquet)(path, index=False)
    report = json.loads(run(f"fit {path} --labels kind --seed 0 --json -o model.npz"))
    expected = fastem.fit(X, 2, labels=np.where(KINDS == "", -1, GROUPS), rng=0)
    assert_close(report["log_likelihood"], expected.log_likelihood, 1e-12)
    assert report["labels"] == ["=low", "high"]
    assert run(f"predict model.npz {path} --keep name").startswith(
        "name,component,label\nn0,0,'=low\n"
    )
    assert run(f"predict model.npz {path} --proba").startswith("p_=low,p_high\n")
    assert "unlabelled 1" in run(f"fit {path} --labels kind -k 3 --drop-missing")
    run(f"fit {path} --labels kind -k 1", fails="2 labels.* 1 is too few")


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        ("10.0 9.0 NA 9", ["9", "10"]),
        ("none - ? none", ["-", "none"]),
        ("0 -1 1 1", ["0", "1"]),
        ("1 -1 1 1", ["-1", "1"]),
    ],
)
def test_which_labels_are_unknown(run, cells, names):
    FRAME.assign(kind=cells.split() * 25).to_csv("data.csv", index=False)
    assert json.loads(run("fit data.csv --labels kind --json"))["labels"] == names


def test_labels_that_look_alike_are_noted(run):
    FRAME.assign(kind=["Oak", "oak."] * 50).to_csv("data.csv", index=False)
    run("fit data.csv --labels kind")
    assert "took 'Oak' and 'oak.' for different labels" in run.err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit data.csv", "-k"),
        ("fit data.csv --labels kind -k 2-4", "not a range"),
        ("fit data.csv -k 2 --covariance VVX", "EVV"),
        ("fit data.csv -k 2-4 --method variational", "not a range"),
        ("impute model.npz data.csv --seed 1", "--draw"),
    ],
)
def test_options_that_do_not_go_together(capsys, command, message):
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    assert message in capsys.readouterr().err


def test_kept_columns_go_with_their_rows(run, monkeypatch):
    monkeypatch.setattr("fastem.sources.files.text._BLOCK_CELLS", 70)
    monkeypatch.setattr("fastem.cli.rows.BLOCK_VALUES", 20)
    monkeypatch.setattr("fastem.cli.writers._GROUP_CELLS", 1)
    monkeypatch.setattr("fastem.cli.writers._LEAST_GROUP_ROWS", 30)
    FRAME.assign(component="x").to_csv("data.csv", index=False)
    run("predict model.npz data.csv --keep name --keep component --drop-missing -o out.parquet")
    written, is_whole = pd.read_parquet("out.parquet"), ~np.isnan(X).any(axis=1)
    assert list(written) == ["name", "component", "fastem_component"]
    assert written["name"].tolist() == FRAME["name"].tolist()
    np.testing.assert_array_equal(written.fastem_component, np.where(is_whole, GROUPS, np.nan))
    run("predict model.npz data.csv --keep name -o out.npy", fails="no place for --keep")


def test_stdin(run, monkeypatch):
    expected = run("impute model.npz data.csv")
    with open("data.csv") as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert run("impute model.npz -") == expected
        run("impute model.npz - -o data.csv", fails="is an input")
        run("fit - -k 1", fails="stdin has no rows")


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
def test_a_pipe(run):
    source, sink = os.pipe()
    os.write(sink, b"a,b\n1,2\n3,4\n5,oops\n")
    os.close(sink)
    run(f"score model.npz /dev/fd/{source}", fails="line 4, column 'b' holds 'oops'")
    os.close(source)


def test_noise_is_component_minus_one(run):
    noisy = fastem.Mixture(
        [0.9], [[0, 0]], [np.eye(2)], labels=["x"], noise_weight=0.1, noise_box=[[0, 0], [10, 20]]
    )
    noisy.save("model.npz")
    report = json.loads(run("show model.npz --json"))
    assert_close([report["noise_weight"], report["noise_density"]], [0.1, 0.005], 1e-12)
    assert run("predict model.npz data.csv").endswith("\n-1,noise\n")
    header, *rows = run("predict model.npz data.csv --proba").splitlines()
    shares = np.loadtxt(rows, delimiter=",")
    assert header == "p_x,p_noise"
    assert_close(shares.sum(axis=1), np.ones(len(rows)), 1e-12)
    assert shares[-1, 1] > 0.5
