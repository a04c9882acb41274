"""The manual's code blocks and examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from helpers import run_python

import fastem
from fastem.cli import main

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
WITH_CODE = {name for name, path in PAGES.items() if "```python" in path.read_text("utf-8")}


@pytest.mark.parametrize("page", sorted(WITH_CODE - {"library.md"}))  # tests/capi runs that one
def test_code_blocks_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {}
    for language, code in re.findall(
        r"```(\w+)\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL
    ):
        if language == "python":
            exec(code, namespace)
        for command in re.findall(r"^fastem (.*)", code, re.MULTILINE):
            assert main(shlex.split(command)) == 0
    plt.close("all")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for target, anchor in re.findall(
        r"\]\(([\w./-]*)(?:#([\w-]+))?\)", PAGES[page].read_text("utf-8")
    ):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                heading.lower().replace(" ", "-").replace("`", "") for heading in headings
            ]


def test_numba_example():
    expected = fastem.fit(fastem.datasets.bivariate(0).X, 3, rng=0).log_likelihood
    assert run_python(ROOT / "docs/examples/embed_numba.py").splitlines() == [
        f"log-likelihood {expected:.2f}; 7 anomalies",
        "100 groups fitted; means are 1.00 from 0",
    ]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_c_example():
    assert run_python(ROOT / "docs/examples/embed_c.py").startswith("C and Python agree")
