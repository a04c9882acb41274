import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastem
from fastem.cli import arguments, main, tables, text

X = np.random.default_rng(0).normal(size=(500, 2))
FRAME = pd.DataFrame(X, columns=["a", "b"])
CSV = FRAME.to_csv(index=False).encode()


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(command):
    options = arguments.parse(f"fit {command} -k 1".split())
    return tables.read_table(options, options.columns, options.weights)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.set_axis(pd.Index(np.arange(500) ** 2, name="id")),
        FRAME.set_axis(pd.Index(X[:, 0], name="a")),
        FRAME.set_axis(pd.RangeIndex(500, name="a")),
        FRAME.set_axis(pd.date_range("2020", periods=500, name="day")),
        FRAME.assign(i=1, j="x").set_index(["i", "j"]),
        FRAME.set_axis(["a", "A"], axis=1),
        FRAME.set_axis(["a.b", "a"], axis=1),
        FRAME.set_axis([1, 0], axis=1),
        FRAME.assign(c=pd.Categorical([5, 7] * 250), d=True, e=pd.array([2**60 + 1] * 500)),
    ],
)
def test_parquet_is_read_as_pandas_reads_it(frame):
    frame.to_parquet("data.parquet")
    table, expected = read("data.parquet"), pd.read_parquet("data.parquet")
    assert table.names == list(map(str, expected.columns))
    np.testing.assert_array_equal(table.values, expected.astype(float))


def test_an_index_is_noted_and_can_be_asked_for(capsys):
    FRAME.set_index("b").to_parquet("data.parquet")
    assert read("data.parquet").names == ["a"]
    assert "row labels" in capsys.readouterr().err
    np.testing.assert_array_equal(read("data.parquet --columns a,b").values, X)


@pytest.mark.parametrize("kind", [pd.period_range, pd.date_range, pd.timedelta_range])
def test_times_in_parquet_are_not_numbers(kind):
    start = "1 day" if kind is pd.timedelta_range else "2020-01-01"
    FRAME.assign(t=kind(start, periods=500, freq="D")).to_parquet("data.parquet")
    with pytest.raises(ValueError, match=r"column 't' holds .*, not numbers"):
        read("data.parquet")


def flipped(data, place):
    data = bytearray(data)
    data[place] ^= 1
    return bytes(data)


def test_damaged_parquet_is_an_error():
    table = pa.table({"a": X[:, 0]})
    pq.write_table(table, "data.parquet", write_page_checksum=True)
    whole = Path("data.parquet").read_bytes()
    for damaged in (flipped(whole, 1000), whole[:-20], b""):
        Path("data.parquet").write_bytes(damaged)
        with pytest.raises(ValueError, match="cannot be read"):
            read("data.parquet")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: flipped(data, -8),  # the checksum
        lambda data: flipped(data, -4),  # the length
        lambda data: flipped(data, -8) + gzip.compress(b"1,2\n"),
        lambda data: data[:-1],
        lambda data: data[:-8],
        lambda data: data[:-500],
        lambda data: data + b"more",
    ],
)
def test_a_damaged_gzip_is_an_error(damage):
    Path("data.csv.gz").write_bytes(damage(gzip.compress(CSV)))
    with pytest.raises(ValueError, match="cannot be unpacked"):
        read("data.csv.gz")


def test_every_member_of_a_gzip_is_read():
    Path("data.csv.gz").write_bytes(gzip.compress(CSV[:999]) + gzip.compress(CSV[999:]))
    np.testing.assert_array_equal(read("data.csv.gz").values, X)


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("3,6\n1,8\n3,333\n", [3.6, 1.8, 3.333]),
        ("-3,6\r\n4\r\n1,5e3\r\n", [-3.6, 4, 1500]),
        ("3,6\nNA\n1,8\n2,25\n", [3.6, np.nan, 1.8, 2.25]),
        ("a\n1,6\n2,8\n3,3\n", [1.6, 2.8, 3.3]),
    ],
)
def test_commas_that_may_be_decimal_are_a_doubt(content, column):
    Path("data.csv").write_bytes(content.encode())
    with pytest.raises(ValueError, match=r"one number or two.*--decimal , .*--decimal \. "):
        read("data.csv --drop-missing")
    np.testing.assert_array_equal(read("data.csv --drop-missing --decimal ,").values.T, [column])


def test_a_flag_or_a_model_settles_on_two_columns():
    Path("data.csv").write_text("3,6\n1,8\n3,333\n")
    for flags in ("--decimal .", "--columns 0,1", "--weights 1"):
        assert read(f"data.csv {flags}").values.tolist() == [[3, 6], [1, 8], [3, 333]]
    fastem.Mixture([1], [[0, 5]], [np.eye(2)]).save("model.npz")
    assert main(["score", "model.npz", "data.csv"]) == 0


@pytest.mark.parametrize("row", ["2.5,1", "2,1.5", "2,-1", "2, 1", '"2","1"'])
def test_one_row_that_cannot_be_one_number_leaves_no_doubt(row):
    Path("data.csv").write_text("3,6\n" * 300 + row)
    assert read("data.csv").values.shape == (301, 2)


@pytest.mark.parametrize(("delimiter", "cell"), [(",", "%.17g"), (" ", '"%.17g"')])
def test_a_wide_table(delimiter, cell):
    wide = np.random.default_rng(0).normal(size=(4, 20_000))
    header = delimiter.join(f"c{j}" for j in range(20_000))
    np.savetxt("data.csv", wide, cell, delimiter, header=header, comments="")
    np.testing.assert_array_equal(read("data.csv").values, wide)


@pytest.mark.parametrize("block_cells", [1, 7, 100])
def test_blocks_may_end_anywhere(monkeypatch, block_cells):
    monkeypatch.setattr(text, "_BLOCK_CELLS", block_cells)
    notes = np.resize(["x", "two\nlines", "x", "x", 'a "b", c', "x", "1,2,3\n4,5,6\n"], 500)
    FRAME.assign(note=notes).to_csv("data.csv", index=False)
    np.testing.assert_array_equal(read("data.csv --columns a,b").values, X)


@pytest.mark.parametrize("name", ["x.csv", "x.csv.gz", "x.parquet", "x.npy"])
def test_a_path_through_a_link_is_the_file_that_the_system_opens(name):
    os.makedirs("far/inner")
    os.symlink("far/inner", "link")
    for path, frame in ((f"far/{name}", FRAME), (name, FRAME + 1)):
        if name.endswith("npy"):
            np.save(path, frame)
        else:
            (frame.to_csv if "csv" in name else frame.to_parquet)(path, index=False)
    np.testing.assert_array_equal(read(f"link/../{name}").values, X)
