import gzip
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import oracle
import pandas as pd
import pytest
from helpers import assert_close, blobs, parameters, run_python

import fastem
from fastem.cli import demo, main

X = blobs()[0][::10].round(3)
ROWS = [f"{a},{b}" for a, b in X]
CLEAN = "\n".join(["a,b", *ROWS]) + "\n"


@pytest.fixture
def run(run):
    Path("clean.csv").write_text(CLEAN)
    return run


def lines(header, row, rows=ROWS):
    return (
        "\n".join(
            [header] * bool(header)
            + [row.format(*text.split(","), i=i + 1) for i, text in enumerate(rows)]
        )
        + "\n"
    )


def with_row(index, row):
    return "\n".join(["a,b", *ROWS[:index], row, *ROWS[index:]])


def fitted(run, path, flags=""):
    report = json.loads(run(f"fit {path} -k 2 --seed 0 --json {flags}"))
    expected = fastem.fit(X, 2, rng=0)
    assert report["n_rows"] == len(X)
    assert_close(report["log_likelihood"], expected.log_likelihood, 1e-12)
    for name in ("weights", "means", "covariances"):
        assert_close(report[name], getattr(expected.mixture, name), 1e-9)
    return report["columns"]


NAMED = {
    "clean": (CLEAN, ""),
    "semicolons": (CLEAN.replace(",", ";"), ""),
    "tabs": (CLEAN.replace(",", "\t"), ""),
    "bars": (CLEAN.replace(",", " | "), ""),
    "aligned": (lines("  a   b", "{:>8} {:>9} "), ""),
    "padded": (CLEAN.replace(",", ", "), ""),
    "quoted": (lines('"a","b"', '"{}","{}"'), ""),
    "bom": ("\ufeff" + CLEAN, ""),
    "crlf": (CLEAN.replace("\n", "\r\n"), ""),
    "cr": (CLEAN.replace("\n", "\r"), ""),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 30), ""),
    "no last line end": (CLEAN.strip(), ""),
    "blank rows": ("\n\n" + CLEAN.replace("\n", "\n\n,\n  \n", 3) + "\n,\n", ""),
    "trailing separator": (CLEAN.replace("\n", ",\n"), ""),
    "trailing separator on rows": (lines("a,b", "{},{},"), ""),
    "empty columns": (lines("a,note,b,,,", "{},,{},,,"), ""),
    "pandas index": (pd.DataFrame(X, columns=["a", "b"]).to_csv(), ""),
    "repeated index": (pd.DataFrame(X, np.arange(100) // 2 - 0.5, ["a", "b"]).to_csv(), ""),
    "index saved twice": (lines(",Unnamed: 0,a,b", "{i},{i},{},{}"), ""),
    "R's subset": (lines('"a" "b"', '"{i}0" {} {}'), ""),
    "savetxt": (lines("# a b", "{} {}"), ""),
    "savetxt with commas": ("# " + CLEAN, ""),
    "other separators in text": (lines("a,b,tags", "{},{},x|y;z"), "--columns a,b"),
    "name on two lines": (lines('a,b,"note\n(free)"', "{},{},x"), "--columns a,b"),
    "title on two lines": ('"Survey\none"\n\n' + CLEAN, "--skip 2"),
    "R's write.csv": (lines('"","a","b"', '"{i}",{},{}'), ""),
    "R's write.table": (lines('"a" "b"', '"{i}" {} {}'), ""),
    "text column": (lines("name,b,a", '"#{i}, said\nso",{1},{0}'), "--columns a,b"),
    "by position": (lines("id,a,b", "{i},{},{}"), "--columns 1,2"),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), "--decimal ,"),
    "quoted decimal commas": (lines("a,b", '"{}","{}"').replace(".", ","), "--decimal ,"),
    "title": ('Survey "one", 2024\n\n' + CLEAN, "--skip 1"),
    "open quote in the title": (
        '"Survey\n' + lines("a,b,c", '{},{},"x"'),
        "--skip 1 --columns a,b",
    ),
    "backslash before a quote": (lines("a,b,c", '{},{},"12\\" x"'), "--columns a,b"),
    "separator in quotes": (lines("c,a,b", '"x,1,2", {}, "{}"'), "--columns a,b"),
    "spaces in quotes": (lines("c d a b", '"x 1" "" {} {}'), "--columns a,b"),
    "empty quotes": (lines("c a b", '"" {} {}'), "--columns a,b"),
    "plus signs": (re.sub(r"(?m)(^|,)(\d)", r"\1+\2", CLEAN), ""),
    "spaces and decimal commas": (CLEAN.replace(",", " ").replace(".", ","), "--decimal ,"),
    "missing": (with_row(3, "#N/A,1\n2,\nNA,NA\n3"), "--drop-missing"),
    "unit weights": (lines("w,a,b", "1,{},{}"), "--weights w"),
}


@pytest.mark.parametrize("form", NAMED)
def test_files_as_people_save_them(run, form):
    text, flags = NAMED[form]
    Path("data.csv").write_bytes(text.encode())
    assert fitted(run, "data.csv", flags) == ["a", "b"]


def test_other_containers(run):
    Path("k=1").mkdir()
    Path("k=1/it's[1].tsv.gz").write_bytes(gzip.compress(CLEAN.replace(",", "\t").encode()))
    pd.DataFrame(X, columns=["a", "b"], index=[f"r{i}" for i in range(len(X))]).to_parquet(
        "k=1/data.parquet"
    )
    assert fitted(run, "k=1/it's[1].tsv.gz") == fitted(run, "k=1/data.parquet") == ["a", "b"]
    Path("bare.csv").write_text("\ufeff" + "\n".join(ROWS), encoding="utf-8")
    np.savetxt("saved.txt", X)
    np.save("X.npy", np.asfortranarray(X))
    np.save("gaps.npy", np.c_[np.ones(len(X) + 1), np.r_[X, [[0, np.nan]]]])
    for path, flags in [
        ("bare.csv", ""),
        ("saved.txt", ""),
        ("X.npy", ""),
        ("gaps.npy", "--columns 1,2 --drop-missing"),
    ]:
        assert fitted(run, path, flags) is None
    assert "left out 1 row with missing cells" in run.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_row(50, "\nabout 1,1"), "line 53, column 'a' holds 'about 1'"),
        (with_row(50, "1,2,3"), "line 52 has 3 cells"),
        (with_row(50, "1,2,,4"), "line 52 has 4 cells"),
        (with_row(50, "1,inf"), "line 52, column 'b' holds 'inf'"),
        (with_row(50, "# a remark"), "line 52, column 'a' holds '# a remark'"),
        (with_row(50, '1,"2'), "line|cannot be read"),
        (lines("a", "{}").replace(".", ","), "line 2.*--decimal"),
        (lines("0,1", "{},{}"), "line 1 could be names or data.*--no-header"),
        (lines("a,a", "{},{}"), "more than one column named 'a'"),
        (lines("0", "{}"), "line 1 could be names or data"),
        (lines(",2019,2020", "{i},{},{}"), "line 1 could be names or data"),
        (with_row(50, "1_0,2"), "line 52, column 'a' holds '1_0'"),
        (CLEAN + "\xa0\n", "line 102, column 'a' holds"),
        ("a,b\n", "no row of numbers"),
        ("", "has no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_unclear_files_get_one_line_with_the_cause(run, text, message):
    Path("data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    run("fit data.csv -k 2", fails=f"({message})")
    assert len(run.err.splitlines()) == 1


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ('a,b,c\n1,2,x\n3,4,"big\n5,6,x\n7,9,x\n', "", "line 3 has a quote that is not closed"),
        ('a,b,c\n1,2,"12\\""\n3,4,"y"\n5,6,"z"\n', "", "line 2 has a quote"),
        ('a,b,c\n1,2,x\n3,4,y\n5,6,"z\n', "", "line 4 has a quote"),
        ("a b c\n1 2 3\n 20 30\n4 5 6\n", "", "line 3 has 2 cells"),
    ],
)
def test_faults_in_other_columns_lose_no_rows(run, text, flags, message):
    Path("data.csv").write_text(text)
    run(f"fit data.csv -k 1 --columns a,b {flags}", fails=message)


@pytest.mark.parametrize("text", ["a,b\n1,2\n,\n3,5\n4,4\n", 'a\n1\n""\n3\n4\n', "a\n1\n\n3\n4\n"])
def test_a_row_of_empty_cells_is_noted_or_kept(run, text):
    Path("data.csv").write_text(text)
    assert run("fit data.csv -k 1 -o model.npz").startswith("3 rows")
    assert "passed over 1 row" in run.err
    assert run("predict model.npz data.csv --drop-missing").split() == [
        "component",
        "0",
        '""',
        "0",
        "0",
    ]


def test_a_column_that_fills_in_late_is_not_taken_for_empty(run):
    Path("data.csv").write_text(lines("a,b,c", "{},{},", ROWS * 5) + "1,2,3\n")
    report = json.loads(run("fit data.csv -k 1 --covariance diag --json"))
    assert (report["columns"], report["n_missing"]) == (["a", "b", "c"], 500)


def test_a_saved_model_matches_columns_by_name(run):
    assert "100 rows: 2 components (full)" in run("fit clean.csv -k 2 -o model.npz --plot fit.png")
    assert plt.imread("fit.png").ndim == 3
    mixture = fastem.Mixture.load("model.npz")
    Path("new.csv").write_text(lines("name,b,a", "x{i},{1},{0}") + "last,NA,1\n")
    for command, expected in [
        ("predict", mixture.predict(X)),
        ("predict --proba", mixture.predict_proba(X)),
        ("score", mixture.logpdf(X)),
    ]:
        table = pd.read_csv(
            io.StringIO(run(f"{command} model.npz new.csv --drop-missing")),
        )
        np.testing.assert_allclose(table[:-1].squeeze(), expected, rtol=1e-13)
        assert table[-1:].isna().all(axis=None)
        run(f"{command} model.npz clean.csv -o out.npy")
        np.testing.assert_array_equal(np.load("out.npy"), expected, strict=True)
    Path("new.csv").write_text(lines("a,c", "{},{}"))
    run("score model.npz new.csv", fails="no column 'b'")
    assert json.loads(run("show model.npz --json"))["means"] == mixture.means.tolist()
    assert run("show model.npz").split()[:9] == [
        "2",
        "components",
        "(full)",
        "in",
        "2",
        "columns",
        "weight",
        "a",
        "b",
    ]


def test_samples_keep_names_as_text_and_can_be_read_back(run):
    mixture = fastem.Mixture([1], [[0, 5]], [np.eye(2)], columns=["=1+1", "b, c"])
    mixture.save("model.npz")
    run("sample model.npz -n 500 --seed 1 --labels -o rows.csv")
    assert Path("rows.csv").read_text().startswith('\'=1+1,"b, c",component\n')
    run("score model.npz rows.csv -o scores.npy")
    assert_close(np.load("scores.npy"), mixture.logpdf(mixture.sample(500, rng=1)[0]), 1e-14)


def test_an_output_is_not_written_under_the_name_of_another_format(run):
    run("fit clean.csv -k 1 -o model.csv", fails="saves the model")
    run("fit clean.csv -k 1 -o model.npz")
    for name in ("rows.json", "rows.parquet.gz", "rows.csv.zst"):
        run(f"sample model.npz -n 5 -o {name}", fails="the output may be")


def test_a_range_selects(run):
    report = json.loads(run("fit clean.csv -k 1-3 --covariance tied --seed 0 --json"))
    assert [row["n_components"] for row in report["candidates"]] == [report["n_components"], 3, 1]
    assert run("fit clean.csv -k 1-2").split()[:3] == ["K", "covariance", "BIC"]


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--covariance VVI --prior none", {"covariance_type": "VVI", "prior": None}),
        ("--noise", {"noise": True}),
        ("--prior", {"prior": fastem.Prior()}),
        ("--method variational", {"method": "variational"}),
    ],
)
def test_options_of_the_model(run, flags, settings):
    report = json.loads(run(f"fit clean.csv -k 2 --seed 0 --json {flags}"))
    expected = fastem.fit(X, 2, rng=0, **settings)
    assert_close(report["log_likelihood"], expected.log_likelihood, 1e-12)
    assert report["covariance_model"] == expected.covariance_type
    assert report["covariance_type"] == expected.mixture.covariance_type
    assert_close(report["noise_weight"], expected.mixture.noise_weight, 1e-9)


def test_inputs_are_never_written_over(run):
    run("fit clean.csv -k 2 -o model.npz")
    Path("link.csv").symlink_to("clean.csv")
    saved = Path("model.npz").read_bytes()
    for command in (
        "fit clean.csv -k 2 -o link.csv",
        "predict model.npz clean.csv -o ./clean.csv",
        "sample model.npz -o model.npz",
    ):
        run(command, fails="is an input")
    run("fit clean.csv -k 200 -o model.npz", fails="only 100 rows")
    run("fit clean.csv -k 2 -o nowhere/model.npz", fails="no folder nowhere")
    run("fit clean.csv -k 2 --plot fit.txt", fails="end it in .png")
    run("show clean.csv", fails="not a fastem model")
    run("fit absent.csv -k 2", fails="absent.csv: No such file")
    assert (Path("clean.csv").read_text(), Path("model.npz").read_bytes()) == (CLEAN, saved)


@pytest.mark.parametrize("problem", ["univariate", "bivariate"])
@pytest.mark.parametrize("seed", [0, 1])
def test_demo_matches_the_oracle(run, problem, seed):
    rows, start = demo.pose(problem, seed)
    state, history = parameters(start), [oracle.logpdf(rows, *parameters(start)).sum()]
    while len(history) <= 9 or (history[-1] - history[-2] >= 1e-5 and len(history) <= 400):
        state = oracle.step(rows, *state)
        history.append(oracle.logpdf(rows, *state).sum())
    assert run(f"demo --{problem} --seed {seed}").splitlines() == [
        f"nstep={len(history) - 1:3d}  log(likelihood) = {history[-1]:.2f}",
        f"saved the figure to fastem-{problem}.png",
    ]
    assert plt.imread(f"fastem-{problem}.png").std() > 0


def test_density_demo(run):
    assert run("demo --density --plot density.svg") == "saved the figure to density.svg\n"
    assert "responsibility" in Path("density.svg").read_text()


def test_help_does_not_import_numba():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fastem", "fit", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--drop-missing" in done.stdout
    assert "fastem.cli" in done.stderr
    assert "numba" not in done.stderr


def test_bad_arguments_are_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "data.csv", "-k", "9-1"])
    assert re.fullmatch("fastem: error: .*range such as 1-9.*\n", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("package", "module", "extra"),
    [("matplotlib", "plot", "plot"), ("sklearn", "sklearn", "sklearn")],
)
def test_a_missing_extra_is_named(package, module, extra):
    script = (
        f"import sys; sys.modules['{package}'] = None\n"
        f"try: import fastem.{module}\nexcept ImportError as error: print(error)"
    )
    assert (
        run_python("-c", script)
        == f"{package} is missing: install fastem with its extra, as fastem[{extra}]\n"
    )
