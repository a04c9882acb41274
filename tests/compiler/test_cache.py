"""The disk cache, Numba's settings, and the kernels on a processor without wide vectors."""

import compileall
import os
import shutil
import zipfile
from pathlib import Path

import pytest
from helpers import run_python

import fastem

PACKAGE = Path(fastem.__file__).parent

# The answer comes from a module that defines no cached function itself.
PROBE = """
from .answer import answer
from .compiler.jit import entry

@entry
def probe():
    return answer()
"""
ANSWER = """
from .compiler.jit import helper

@helper
def answer():
    return {}
"""
SCRIPT = "from fastem.probe import probe; print(probe(), len(probe.stats.cache_hits))"
COMPILED, LOADED = "0", "1"


@pytest.fixture
def package(tmp_path):
    """A package with fastem's compiler and one tiny function, so that it compiles in a moment."""
    package = tmp_path / "site" / "fastem"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(PACKAGE / "compiler", package / "compiler", ignore=ignore)
    (package / "__init__.py").touch()
    (package / "probe.py").write_text(PROBE)
    (package / "answer.py").write_text(ANSWER.format(1))
    return package


@pytest.fixture
def run(tmp_path):
    """The answer in a new process, and whether it was compiled or loaded."""

    def run(script=SCRIPT, path=tmp_path / "site", **changes):
        env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        home = str(tmp_path / "home")
        env |= {"PYTHONPATH": str(path), "HOME": home, "XDG_CACHE_HOME": home} | changes
        return run_python("-B", "-c", script, cwd=tmp_path, env=env).split()

    return run


def upgrade(package):
    """Change the answer, but neither the size nor the date of its file."""
    before = (package / "answer.py").stat()
    (package / "answer.py").write_text(ANSWER.format(2))
    os.utime(package / "answer.py", ns=(before.st_atime_ns, before.st_mtime_ns))


def as_source(package, target):
    shutil.copytree(package, target / "fastem", dirs_exist_ok=True)


def as_bytecode(package, target):
    compileall.compile_dir(package, quiet=1, force=True, legacy=True)
    ignore = shutil.ignore_patterns("*.py")
    shutil.copytree(package, target / "fastem", ignore=ignore, dirs_exist_ok=True)


def as_zip(package, target):
    with zipfile.ZipFile(target, "w") as archive:
        for path in package.rglob("*.py"):
            archive.write(path, path.relative_to(package.parent))


@pytest.mark.parametrize(
    ("install", "name"),
    [(as_source, "lib"), (as_bytecode, "lib"), (as_zip, "lib.zip"), (as_zip, "app.pyz")],
)
def test_cache_is_used_but_never_stale(package, run, tmp_path, install, name):
    install(package, tmp_path / name)
    assert run(path=tmp_path / name) == ["1", COMPILED]
    assert run(path=tmp_path / name) == ["1", LOADED]
    upgrade(package)
    install(package, tmp_path / name)
    assert run(path=tmp_path / name) == ["2", COMPILED]
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


def test_code_from_an_upgrade_under_a_running_process_is_not_kept(package, run):
    edit = f"open({str(package / 'answer.py')!r}, 'w').write({ANSWER.format(2)!r})"
    assert run(f"import fastem.compiler.cache; {edit}; {SCRIPT}") == ["2", COMPILED]
    (package / "answer.py").write_text(ANSWER.format(1))
    assert run() == ["1", COMPILED]


def test_damaged_files_are_compiled_again(package, run):
    run()
    (file,) = package.rglob("*.nbc")
    whole = file.read_bytes()
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    for damaged in (b"", whole[: len(whole) // 2], flipped):
        file.write_bytes(damaged)
        assert run() == ["1", COMPILED]
    assert run() == ["1", LOADED]
    file.unlink()
    file.mkdir()
    assert run() == ["1", COMPILED]
    assert list(file.parent.iterdir()) == [file]


def test_each_setting_and_version_has_its_own_code(package, run):
    assert run() == ["1", COMPILED]
    for change in ({"NUMBA_OPT": "0"}, {"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_DEBUGINFO": "1"}):
        assert run(**change) == ["1", COMPILED]
    assert run(f"import numba; numba.config.LOOP_VECTORIZE = 0; {SCRIPT}") == ["1", COMPILED]
    assert run(f"import numba, llvmlite; llvmlite.__version__ += '1'; {SCRIPT}") == ["1", COMPILED]
    assert run(NUMBA_NUM_THREADS="1", NUMBA_DISABLE_JIT="1") == ["1", LOADED]


def test_stray_files_in_the_package_do_no_harm(package, run):
    run()
    (package / ".#answer.py").symlink_to("someone@somewhere.1234")
    (package / "gone.py").symlink_to("nowhere")
    (package / "folder.py").mkdir()
    assert run() == ["1", LOADED]


def test_numba_cache_dir_comes_first(package, run, tmp_path):
    run()
    assert run(NUMBA_CACHE_DIR=str(tmp_path / "chosen")) == ["1", COMPILED]
    assert list((tmp_path / "chosen").rglob("*.nbc"))


def test_works_where_no_cache_can_be_written(package, run, tmp_path):
    (package / "__pycache__").touch()  # a file in the way stops even root
    (tmp_path / "home").touch()
    assert run() == ["1", COMPILED]
    assert not list(tmp_path.rglob("*.nbc"))


@pytest.mark.parametrize("changes", [{}, {"NUMBA_CACHE_DIR": "chosen"}])
def test_a_read_only_cache_is_read(package, run, changes):
    # Permissions would not stop root.
    refuse = "import tempfile; tempfile.TemporaryFile = lambda dir: open('/'); "
    assert run(refuse + SCRIPT, **changes) == ["1", COMPILED]
    assert run(**changes) == ["1", COMPILED]
    assert run(refuse + SCRIPT, **changes) == ["1", LOADED]


@pytest.mark.parametrize("watcher", ["", "sys.stderr.isatty = lambda: True", "ipykernel"])
def test_compiling_is_announced_once_to_someone_watching(package, run, watcher):
    script = f"""
import io, sys
sys.stderr = io.StringIO()
{"sys.modules['ipykernel'] = sys" if watcher == "ipykernel" else watcher}
from fastem.probe import probe, entry
probe(), entry(lambda: 0)()
print(sys.stderr.getvalue().count("fastem: compiling"))
"""
    assert run(script) == ["1" if watcher else "0"]
    assert run(script) == ["0"]


def test_disabling_the_jit_affects_only_the_users_own_code(tmp_path):
    script = """
import numba, numpy, os, fastem
os.environ["NUMBA_SHOW_HELP"] = "0"  # after any change, Numba reads all its settings again
print(fastem.Mixture([1], [0], [1]).mahalanobis(numpy.array([3.0])).item())
print(type(numba.njit(lambda: 0)).__name__)
"""
    env = os.environ | {"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python("-c", script, env=env).split() == ["3.0", "function"]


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
