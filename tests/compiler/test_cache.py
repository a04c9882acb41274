"""The disk cache, and the kernels on a processor without wide vectors."""

import os
import shutil
from pathlib import Path

import pytest
from helpers import run_python

import fastem

SCRIPT = """
import fastem, numpy
from fastem.core.estep.scoring import score_array
distance = fastem.Mixture([1], [0], [1]).mahalanobis(numpy.array([3.0]))
print(distance.item(), len(score_array.stats.cache_hits))
"""


@pytest.fixture
def copied(tmp_path):
    shutil.copytree(
        Path(fastem.__file__).parent,
        tmp_path / "fastem",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    return tmp_path


def environment(**changes):
    return {
        name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"
    } | changes


def test_cache_is_used_but_never_stale(copied):
    def run():
        return run_python("-c", SCRIPT, cwd=copied, env=environment()).split()

    assert run() == ["3.0", "0"]
    assert run() == ["3.0", "1"]
    simd = copied / "fastem" / "compiler" / "simd.py"  # defines no cached function itself
    before = simd.stat()
    simd.write_text(simd.read_text().replace('"mul": "fmul"', '"mul": "fadd"'))
    os.utime(simd, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run() == [str(8**0.5), "0"]


def test_works_where_no_cache_can_be_written(copied):
    for folder in [path.parent for path in copied.rglob("__init__.py")]:
        (folder / "__pycache__").touch()  # a file in the way stops even root
    nowhere = str(copied / "fastem" / "__pycache__" / "home")
    assert run_python(
        "-c", SCRIPT, cwd=copied, env=environment(HOME=nowhere, XDG_CACHE_HOME=nowhere)
    ).split() == ["3.0", "0"]
    assert not list(copied.rglob("*.nbc"))


def test_kernels_on_a_generic_processor():
    tests = Path(__file__).parents[1] / "kernels"
    assert " passed" in run_python(
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        tests,
        env=os.environ | {"NUMBA_CPU_NAME": "generic"},
    )
