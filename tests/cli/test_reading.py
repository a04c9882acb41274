import gzip
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastem
from fastem.cli import arguments, main
from fastem.cli.inputs import open_data
from fastem.sources.files import tables, text
from fastem.sources.files.readers import File, Reading

X = np.random.default_rng(0).normal(size=(500, 2))
FRAME = pd.DataFrame(X, columns=["a", "b"])
CSV = FRAME.to_csv(index=False).encode()


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(command):
    options = arguments.parse(f"fit {command} -k 1".split())
    with open_data(options, [], "none") as reader:
        return tables.read_table(reader, options.columns, weights=options.weights)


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
    assert table.names == tuple(map(str, expected.columns))
    np.testing.assert_array_equal(table.values, expected.astype(float))


def test_an_index_is_noted_and_can_be_asked_for():
    FRAME.set_index("b").to_parquet("data.parquet")
    table = read("data.parquet")
    assert (table.names, table.reader.notes) == (
        ("a",),
        ["left out column 'b', which holds row labels"],
    )
    np.testing.assert_array_equal(read("data.parquet --columns a,b").values, X)


@pytest.mark.parametrize("kind", [pd.period_range, pd.date_range, pd.timedelta_range])
def test_times_in_parquet_are_not_numbers(kind):
    start = "1 day" if kind is pd.timedelta_range else "2020-01-01"
    FRAME.assign(t=kind(start, periods=500, freq="D")).to_parquet("data.parquet")
    assert read("data.parquet").names == ("a", "b")
    with pytest.raises(ValueError, match=r"column 't' holds .*, not numbers"):
        read("data.parquet --columns a,t")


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
    for flags in ("--decimal .", "--columns 0,1"):
        assert read(f"data.csv {flags}").values.tolist() == [[3, 6], [1, 8], [3, 333]]
    assert read("data.csv --weights 1").weights.tolist() == [6, 8, 333]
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
    notes = np.resize(["x", "two\nlines", "x", "x", 'a "b", c', "x", "1,2\n4,5,6\n"], 500)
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


TABLE = "a,b\n1.5,20\n-3,4.25\n7,0.5\n2.5,9\n"
VALUES = [[1.5, 20], [-3, 4.25], [7, 0.5], [2.5, 9]]
EUROPEAN = TABLE.replace(",", ";").replace(".", ",")
BARE = TABLE.partition("\n")[2]


def beside(header, row, table=TABLE):
    """The table with other columns around its own, which stand for the first braces."""
    names, *rows = table.splitlines()
    return "\n".join([header.format(names), *(row.format(r, i=i) for i, r in enumerate(rows))])


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Survey\n" + TABLE, "1 line above the table, starting with 'Survey'"),
        ("Survey,\n,\n" + TABLE, "1 line above"),
        ("Survey of 2024, second wave\n" + TABLE, "1 line above"),
        ("Report 2024 final\n" + TABLE, "1 line above"),
        ("# made: 2024-01-05\n# by: someone, somewhere\n" + TABLE, "2 lines above"),
        ("Year,2024\nSite,12\n" + TABLE, "2 lines above"),
        ("Device,probe\nOperator,none given\n\n" + TABLE, "2 lines above"),
        ('"Survey\non two lines"\n' + TABLE, "1 line above"),
        ("a remark\n" * 100 + TABLE, "100 lines above"),
        ("4\n" + TABLE, "1 line above"),
        ("My own survey\n" + TABLE.replace(",", " "), "1 line above"),
        ("sep=;\n" + TABLE.replace(",", ";"), "starting with 'sep=;'"),
        ('\ufeff"sep=:"\r\nSurvey\r\n' + TABLE.replace(",", ":"), "2 lines above"),
        (EUROPEAN, "decimal marks"),
        ("sep=;\nSurvey, 2024, final;\n" + EUROPEAN, "2 lines above.*decimal marks"),
        ("Survey, 2024, final\n" + EUROPEAN, "1 line above.*decimal marks"),
        (EUROPEAN.replace(";", " "), "decimal marks"),
        (beside("day;{}", "0{i}.02.2024;{}", EUROPEAN), "'day', which holds text"),
        (beside("{},when", "{},2024-01-1{i} 10:00"), "'when', which holds text such as '2024"),
        (beside("{},tags", "{},1;2;{i}"), "'tags', which holds text"),
        (beside("street name,{}", "{i} Route 66,{}"), "'street name', which holds text"),
        (beside("{},remark", "{},") + "check this", "'remark', which holds no number"),
        (beside("id,{}", "{i},{}"), "'id', which counts the rows"),
        (beside(",name,No.,{}", "r{i},x,{i},{}"), "row labels.*'name'.*'No.', which counts"),
    ],
)
def test_what_is_left_out_is_noted(content, note):
    Path("data.csv").write_bytes(content.encode())
    table = read("data.csv")
    assert (table.names, table.values.tolist()) == (("a", "b"), VALUES)
    assert re.search(note, " ".join(table.reader.notes))


@pytest.mark.parametrize(
    "content",
    [
        "Survey\n" + BARE,
        "Survey,\n,\n" + BARE,
        EUROPEAN.partition("\n")[2],
        "Ann Lee," + BARE.replace("\n", "\nAnn Lee,", 3),
    ],
)
def test_a_table_needs_no_header(content):
    Path("data.csv").write_text(content)
    table = read("data.csv")
    assert (table.names, table.values.tolist()) == (None, VALUES)
    assert table.reader.notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\ncm,kg\n" + BARE, "if line 1 holds the names.*'cm'.*--skip 1 starts the table"),
        ("a\noops\n1\n2\n", "if line 1 holds the names.*'oops'"),
        ("n,a\nx,oops\ny,1\nz,2\n", "if line 1 holds the names.*'oops'"),
        ("a,b\n5,NA\noops,\n" + BARE, "if line 1 holds the names.*line 3 has 'oops'"),
        ("a,b\nGroup one\n" + BARE, "if line 1 holds the names.*'Group one'"),
        ("a,b\noops,1\n" + BARE, "line 2, column 'a' holds 'oops'"),
        (TABLE + "x,1\ny,2\n", "line 6, column 'a' holds 'x'"),
        ("day,a\n" + "6 May 2024,1.5\n" * 9 + "5 May 2024,x\n" * 2, "column 'a' holds 'x'"),
        (TABLE + TABLE, "line 6, column 'a' holds 'a'.*--skip 5"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 2 has 4 cells.*decimal commas"),
        ("a;b\n1,234;5\n12,500;6\n", "'1,234' on line 2 could be 1.234 or 1234"),
        (EUROPEAN + "1.5;2\n", "line 6, column 'a' holds '1.5'.*decimal commas"),
        (beside("{},c", '{},"1,23{i}.50"'), "column 'c' holds '1,230.50'.*format"),
        (beside("{},c", "{},{i}%"), "column 'c' holds '0%'.*format"),
        (beside("{},c", '{},"{i},5"'), "column 'c' holds '0,5'.*--decimal"),
        (beside("n,{}", "x,{}") + "\nSource: a survey", "line 6 has 1 cell"),
        ('"Survey\n' + TABLE + '"c",d\n' + TABLE, "line 1 has a quote"),
        ("a,b\nx,y\nz,w\n", "no column of numbers"),
        ("400,410,430\n0.1,0.5,0.3\n0.2,0.6,0.1\n", "line 1 could be names or data"),
        ("id,10,20,30,40\nx,5,80,3,9\ny,70,2,55,61\n", "line 1 could be names or data"),
        ("1,2,4,5,7,8,9.5,11\n" + "3,9,1,12,4,4,0,7\n" * 2, "line 1 could be names or data"),
        ('n,a,b\nx,1.5,2\n",3,4\n",5,6\ny,7,8\n', "quotes on lines 3 and 4.*ditto"),
        ('a,b,n\n1.5,2,"big\n3,4,x\n5,6,7"\n', "quotes on lines 2 and 4"),
        ("a,b\n170,65,5\n182,80,2\n165,59,8\n", "line 2 has 3 cells.*lacks a name.*decimal"),
        ("a;b\n31;950\n45;1.250\n39;12.000\n", "'1.250' on line 3 could be 1.250 or 1250"),
        ("n,a,b\n" + "x,1.5,2\n" * 20 + "Summe,30,40\nMittel,1.5,2\n", "line 22 holds the sums"),
        (TABLE + "\u22123.5,1\n", "MINUS SIGN"),
    ],
)
def test_what_could_be_misread_is_an_error(content, message):
    Path("data.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        read("data.csv")


def test_an_index_beside_whole_numbers_is_no_decimal():
    pd.Series([5, 7, 6], name="a").to_csv("data.csv")
    assert read("data.csv").values.tolist() == [[5], [7], [6]]


def test_a_title_above_one_column():
    Path("data.csv").write_text("Heights of men\nheight\n75\n70\n")
    assert read("data.csv").names == ("height",)


@pytest.mark.parametrize("block", [1, 7, 2**15])
@pytest.mark.parametrize(
    "below", ["Total,8,33.75", "\nTOTAL:,,2\nAverage,1,3\n,,\n", ",Mean,2\n,SD,3"]
)
def test_rows_of_totals_are_left_out(below, block, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CELLS", block)
    rows = "n,a,b\nx,1.5,2\ny,3,4.5\nz,0.5,1\n"
    Path("data.csv").write_text(rows + below)
    table = read("data.csv")
    assert table.values.tolist() == [[1.5, 2], [3, 4.5], [0.5, 1]]
    assert "left out the totals" in " ".join(table.reader.notes)
    assert sum(len(names) for (names,) in table.reader.cells([0])) == 3

    Path("data.csv").write_text(rows + "average,5,6\ngood,7,8\naverage,9,9\n")
    assert read("data.csv").values[3:].tolist() == [[5, 6], [7, 8], [9, 9]]

    Path("data.csv").write_text(rows + "mean,5,6\nmean,7,8\n")
    assert read("data.csv").values[3:].tolist() == [[5, 6], [7, 8]]


@pytest.mark.parametrize("first", [[1, 2, 4, 5], [2, 3, 4, 5], [0, 1, 0, 1], [1, 2, np.nan, 3]])
def test_only_a_true_count_is_left_out(first):
    pd.DataFrame({"n": first, "a": X[:4, 0]}).to_csv("data.csv", index=False)
    assert read("data.csv").names == ("n", "a")


@pytest.mark.parametrize(
    ("first", "names"),
    [
        (np.r_[1:50, 51:102], "a"),
        (np.r_[1001:1101], "a"),
        (np.r_[1921:2021], "na"),
        (np.r_[:200:2], "na"),
    ],
)
def test_a_long_count_may_start_anywhere_and_skip_but_years_are_data(first, names):
    pd.DataFrame({"n": first, "a": X[:100, 0]}).to_csv("data.csv", index=False)
    assert read("data.csv").names == tuple(names)


@pytest.mark.parametrize("labels", [["3", "8", "9"], ['"9"', '"3"', '"8"'], ["z", "x", "y"]])
def test_r_leaves_its_row_labels_without_a_name(labels):
    Path("data.txt").write_text("a b\n" + "".join(f"{label} 1.5 2\n" for label in labels))
    assert read("data.txt").values.tolist() == [[1.5, 2]] * 3


@pytest.mark.parametrize("seed", range(20))
def test_plain_rows_are_taken_for_neither_names_nor_sums(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rng.integers(5, 40), rng.integers(3, 12)))
    for rows in (values, np.sort(values), np.sort(values, 0), np.sign(values), values.cumsum(0)):
        np.savetxt("data.csv", rows, "%.3f", ";")
        np.testing.assert_allclose(read("data.csv").values, rows, atol=1e-3)


def test_a_folder_may_have_files_without_a_suffix_and_differ_in_its_index():
    os.mkdir("parts")
    FRAME[:100].set_axis(np.arange(100) ** 2).to_parquet("parts/000000_0")
    FRAME[100:].to_parquet("parts/b.parquet")
    Path("parts/README").write_text("Two parts.")
    np.testing.assert_array_equal(read("parts").values, X)


def test_a_count_is_kept_if_it_is_named_or_alone_or_in_an_array():
    Path("data.csv").write_text(beside("id,{}", "{i},{}"))
    assert read("data.csv --columns id,a").names == ("id", "a")
    Path("data.csv").write_text("n\n1\n2\n3\n")
    assert read("data.csv").names == ("n",)
    np.save("data.npy", np.c_[range(500), X])
    assert read("data.npy").values.shape == (500, 3)


@pytest.mark.parametrize("block_cells", [1, 5, 100])
@pytest.mark.parametrize(
    ("blank_rows", "column"), [("none", "13"), ("inner", "1--3"), ("all", "1--3--")]
)
def test_numbers_and_cells_have_the_same_rows(monkeypatch, block_cells, blank_rows, column):
    monkeypatch.setattr(text, "_BLOCK_CELLS", block_cells)
    Path("data.csv").write_text('a,b\n1,"x\n\n""y"""\n,\n\n , \n  \n3,z\n,\n\n,\n')
    reader = text.TextReader(File("data.csv"), Reading(blank_rows=blank_rows))
    numbers = np.concatenate(list(reader.blocks([0])))[:, 0]
    assert "".join(f"{x:.0f}" for x in numbers).replace("nan", "-") == column
    cells = [cell for (block,) in reader.cells([1]) for cell in block.tolist()]
    assert cells == [{"1": 'x\n\n"y"', "3": "z"}.get(mark) for mark in column]
