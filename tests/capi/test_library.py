"""The shared library. It is built once, by the commands of its page in the manual."""

import ctypes
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import problem

import fastem
from fastem import capi, core
from fastem.capi import library, toolchain
from fastem.capi.functions import FUNCTIONS, LIBRARY_FUNCTIONS
from fastem.capi.options import Options
from fastem.capi.source import WRONG_PROCESSOR
from fastem.cli import main
from fastem.core import needs
from fastem.core.estep.workspace import Workspace
from fastem.core.model.kinds import KINDS, MODELS
from fastem.core.whole import Fitter

pytestmark = pytest.mark.skipif(
    not (shutil.which("cc") and sys.platform == "linux" and os.uname().machine == "x86_64"),
    reason="needs a C compiler, on Linux for x86-64",
)

DOCS = Path(__file__).parents[2] / "docs"
HEADER = (capi.include_dir() / "fastem.h").read_text()
BUFFERS = "model", "statistics", "workspace", "fitter"
C_TYPES = {"int64_t": ctypes.c_int64, "double": ctypes.c_double, "const char *": ctypes.c_char_p}

# It keeps what Numba compiled, so that other libraries can be linked from that.
KEEPING_CC = """
for each; do case $each in *code.o) cp "$each" "${each%/*}/links.h" .;; esac; done
exec cc "$@"
"""
# Where there is no pkg-config, this stands in for it.
PKG_CONFIG = "command -v pkg-config > /dev/null || pkg-config() { echo -Ilib -Llib -lfastem; }"


class COptions(ctypes.Structure):
    _fields_ = tuple(
        (name, C_TYPES[c_type.strip()])
        for c_type, names in re.findall(
            r"^ +(int64_t |double |const char \*)(.*?);",
            re.search(r"\{([^{]*)\} fastem_options", HEADER)[1],
            re.MULTILINE,
        )
        for name in names.split(", ")
    )


class Library:
    def __init__(self, path):
        self.dll = ctypes.CDLL(str(path))

    def __call__(self, name, *arguments, returns=ctypes.c_int64):
        function = self.dll[f"fastem_{name}"]
        function.restype = returns
        passed = [
            ctypes.c_int64(a) if isinstance(a, int) else None if a is None else ctypes.byref(a)
            for a in arguments
        ]
        return function(*passed)

    def options(self, K, D, covariance_type="full", **changes):
        options = self("defaults", K, D, returns=COptions)
        options.covariance_type = covariance_type and covariance_type.encode()
        for name, value in changes.items():
            setattr(options, name, value)
        return options

    def new(self, name, options):
        array = np.full(self(f"{name}_size", options), np.nan)
        assert self(f"init_{name}", options, capi.Buffer(array)) == core.OK
        return array


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, script = tmp_path_factory.mktemp("library"), [PKG_CONFIG]
    python = shlex.quote(sys.executable)
    script.append(f'fastem() {{ CC="sh keep.sh" {python} -m fastem "$@"; }}')
    (folder / "keep.sh").write_text(KEEPING_CC)
    shutil.copy(DOCS / "examples" / "fit_file.c", folder)
    python_so_far = ""
    for language, code in re.findall(
        r"```(\w+)\n(.*?)```", (DOCS / "library.md").read_text(), re.S
    ):
        if language == "c":
            (folder / "score.c").write_text(code)
        elif language == "python":
            python_so_far += code
            script.append(f"{python} -c {shlex.quote(python_so_far)}")
        else:
            script.append(code.replace("-Wall", "-Wall -Werror"))
    done = subprocess.run(["bash", "-ec", "\n".join(script)], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    (folder / "stdout").write_bytes(done.stdout)
    return folder


@pytest.fixture(scope="module")
def lib(folder):
    return Library(folder / "lib" / "libfastem.so")


def relinked(folder, target, contents, instructions):
    for name in ("code.o", "links.h"):
        shutil.copy(folder / name, target)
    library.link(contents, instructions, target)
    return Library(target / "libfastem.so")


def test_the_c_programs_give_pythons_results(folder):
    printed, X = (folder / "stdout").read_text(), np.loadtxt(folder / "points.csv", delimiter=",")
    model = core.new_model(3, 2, missing="fit")
    fitter, fits = core.new_fitter(model), re.findall(r"log-likelihood (\S+) means (.*)", printed)
    assert len(fits) == 2
    for seed, (log_likelihood, means) in enumerate(fits):
        assert core.fit(X, None, seed, fitter, model) == core.OK
        assert float(log_likelihood) == core.outcome(fitter)[0]
        assert [*map(float, means.split())] == core.means(model).ravel().tolist()
    expected = fastem.fit(X, 3, rng=0).mixture.logpdf([0.5, 1.5])
    assert float(re.search(r"log density (\S+)", printed)[1]) == expected


def test_it_exports_the_header_and_needs_only_the_system(folder):
    def output(*command):
        path = folder / "lib" / "libfastem.so"
        return subprocess.run([*command, path], capture_output=True, text=True, check=True).stdout

    exported = re.findall(r" [A-Z] ([^_]\w+)", output("nm", "-D", "--defined-only"))
    assert sorted(exported) == sorted(re.findall(r"\b(fastem_\w+)\(", HEADER))
    assert set(re.findall(r"(\w+)\.so\S* =>", output("ldd", "-r"))) == {"libc", "libm"}
    assert "undefined" not in output("ldd", "-r")
    assert "TEXTREL" not in output("readelf", "-d")
    assert {path.name for path in (folder / "lib").iterdir()} == set(library._FILES)


def test_options_are_those_of_the_header():
    assert tuple(name for name, _ in COptions._fields_) == Options._fields


def python_buffers(K, D, kind, options):
    flags = {"missing": ("raise", "fit")[options.missing], "labelled": options.labelled}
    noise = options.noise_density or bool(options.noise)
    model = core.new_model(K, D, kind, reg_covar=options.reg_covar, noise=noise, **flags)
    dtype = np.float32 if options.float32 else np.float64
    fitter = core.new_fitter(
        model,
        dtype,
        method=("auto", "em")[options.textbook],
        prior=(None, "auto")[options.prior],
        n_init=options.n_init or None,
        tol=None if options.tol < 0 else options.tol,
        max_iter=None if options.max_iter < 0 else options.max_iter,
    )
    return model, core.new_statistics(model), core.new_workspace(model, dtype), fitter


def test_set_up_equals_the_allocators_on_random_shapes(lib, monkeypatch):
    monkeypatch.setattr(needs, "load", lambda *_: None)
    monkeypatch.setattr(needs, "load_preparation", lambda *_: None)
    rng = np.random.default_rng(0)
    for _ in range(200):
        K, D = (int(most ** rng.random()) for most in (200, 70))
        kind = str(rng.choice([each.name for each in KINDS if len(each.name) > 1 or D == 1]))
        flags = "missing", "labelled", "noise", "float32", "textbook", "prior"
        options = lib.options(K, D, kind, **{flag: rng.integers(2) for flag in flags})
        options.n_init, options.max_iter = rng.integers(3), rng.choice([-1, 0, 7, 2 * 10**6])
        options.tol, options.reg_covar = rng.choice([-1, 0, 1e-3]), rng.choice([0, 0.1])
        options.noise_density = options.noise * rng.choice([0, 0.25])
        for name, expected in zip(BUFFERS, python_buffers(K, D, kind, options), strict=True):
            assert lib(f"{name}_size", options) == len(expected), (name, K, D, kind)
            if len(expected) > 2 * 10**6:
                continue
            made = lib.new(name, options)
            # The library marks each workspace with a token of its own, which changes a checksum.
            places = np.flatnonzero(made != expected)
            if name in ("workspace", "fitter"):
                ours = Workspace(made) if name == "workspace" else Fitter(made).workspace
                assert made[places[-1]] == ours.token
                assert len(places) <= 2
            else:
                assert not len(places), (name, K, D, kind)


@pytest.mark.parametrize(
    ("N", "D", "K", "kind", "flags"),
    [
        *((400, 3, 2, kind, "") for kind in MODELS),
        (200_000, 2, 3, "full", ""),
        (900, 33, 2, "full", "float32"),
        (3000, 9, 70, "diag", "float32 textbook"),
        (500, 18, 2, "tied", "missing"),
        (500, 4, 3, "diag", "missing noise labelled float32"),
    ],
)
def test_fits_have_pythons_bits(lib, N, D, K, kind, flags):
    options = lib.options(K, D, kind, max_iter=20, **dict.fromkeys(flags.split(), 1))
    X = problem(N, K, D)[0].astype(np.float32 if options.float32 else np.float64)
    if options.missing:
        X[::7, 1] = np.nan
    labels = np.where(np.arange(N) < K, np.arange(N), -1)
    expected, _, _, fitter = python_buffers(K, D, kind, options)
    model = lib.new("model", options)
    buffers = capi.Buffer(lib.new("fitter", options)), capi.Buffer(model)
    if options.labelled:
        assert core.fit_labelled(X, None, labels, 3, fitter, expected) == core.OK
        assert lib("fit_labelled", capi.Matrix(X), None, capi.Matrix(labels), 3, *buffers) == 0
    else:
        assert core.fit(X, None, 3, fitter, expected) == core.OK
        assert lib("fit", capi.Matrix(X), None, 3, *buffers) == core.OK
    for parameter in (core.weights, core.means, core.covariances, core.noise_box):
        np.testing.assert_array_equal(parameter(model), parameter(expected))
    assert lib("is_degenerate", buffers[1], 0) == core.is_degenerate(expected, 0)
    box = lib("noise_box", buffers[1], returns=ctypes.c_void_p)
    assert box == (core.noise_box(model).ctypes.data if options.noise else None)


def test_steps_merges_and_scores_have_pythons_bits(lib):
    (X, start), options = problem(1100, 2, 3), lib.options(2, 3, labelled=1)
    labels = np.arange(1100) % 3 - 1

    def in_c(name, *arguments):
        def wrap(a):
            if name == "moments" and a.size <= 18:
                return np.ctypeslib.as_ctypes(a)
            is_buffer = a is not None and a.ndim == 1 and len(a) != len(X)
            return a if a is None else capi.Buffer(a) if is_buffer else capi.Matrix(a)

        return lib(name, *map(wrap, arguments))

    def work(call, model, statistics, workspace):
        part, scores, indices = statistics.copy(), np.empty(len(X)), np.empty((len(X), 2), np.int64)
        components, shares = np.empty((2, len(X), 2))
        sums = np.empty(2), np.empty((2, 3)), np.empty((2, 3, 3))
        core.weights(model)[:], core.means(model)[:] = start.weights, start.means
        core.covariances(model)[:] = start.covariances
        for name, *arguments in [
            ("prepare", model),
            ("step", X, None, workspace, statistics, model),
            ("clear", model, statistics),
            ("clear", model, part),
            ("accumulate", X[:500], None, model, workspace, statistics),
            ("accumulate_labelled", X, None, labels, model, workspace, part),
            ("merge", part, statistics),
            ("moments", statistics, model, *sums),
            ("maximize", statistics, workspace, model),
            ("score", X, model, workspace, scores),
            ("log_components", X, model, workspace, components),
            ("top", X, model, workspace, indices, shares),
        ]:
            assert call(name, *arguments) == core.OK, name
        return scores, components, indices, shares, *sums

    ours = work(in_c, *(lib.new(name, options) for name in BUFFERS[:3]))
    theirs = work(
        lambda name, *a: getattr(core, name)(*a), *python_buffers(2, 3, "full", options)[:3]
    )
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize(
    "change",
    [
        {"n_components": 0},
        {"n_features": -1},
        {"n_features": 2**40},
        {"n_components": 2**63 - 1, "n_features": 2**63 - 1},
        {"covariance_type": "round"},
        {"covariance_type": "E"},
        {"covariance_type": None},
        {"missing": 2},
        {"prior": -1},
        {"noise_density": 1},
        {"reg_covar": np.nan},
        {"reg_covar": np.inf},
        {"n_init": -1},
        {"max_iter": -2},
        {"tol": -0.5},
    ],
)
def test_bad_options_get_a_status(lib, change):
    options, memory = lib.options(2, 3, **change), np.ones(100)
    for name in BUFFERS:
        assert lib(f"{name}_size", options) == lib(f"{name}_size", None) == core.BAD_ARGUMENT
        assert lib(f"init_{name}", options, capi.Buffer(memory)) == core.BAD_ARGUMENT
    assert (memory == 1).all()


def test_bad_memory_and_data_get_a_status(lib):
    options = lib.options(2, 3)
    model, fitter = (capi.Buffer(lib.new(name, options)) for name in ("model", "fitter"))
    X = problem(50, 2, 3)[0]
    X[3, 1] = np.nan
    assert lib("fit", capi.Matrix(X), None, 0, fitter, model) == core.NOT_FINITE
    statistics = capi.Buffer(lib.new("statistics", options))
    assert lib("moments", statistics, model, None, None, None) == core.BAD_OUTPUT
    assert lib("init_model", options, fitter) == lib("init_model", options, None) == core.BAD_BUFFER
    for address in (model.data + 4, None):
        model.data = address
        assert lib("init_model", options, model) == core.BAD_BUFFER
    assert lib("is_degenerate", model, 0) == core.BAD_BUFFER
    assert lib("message", -7, returns=ctypes.c_char_p).decode() == core.message(-7)
    for unknown in (1, -50, -(2**63)):
        assert lib("message", unknown, returns=ctypes.c_char_p) == b"unknown status"


def test_what_is_left_out_gets_a_status(folder, tmp_path):
    lib = relinked(folder, tmp_path, library.new_contents(["diag"], ["noise"]), [])
    assert lib("model_size", lib.options(2, 3, "VVI", missing=1)) > 0
    for options in (lib.options(2, 3, "full"), lib.options(2, 3, "diag", noise=1)):
        assert lib("model_size", options) == core.NOT_LOADED


def test_a_processor_without_the_instructions_gets_a_status(folder, tmp_path):
    # No processor has both.
    lib = relinked(folder, tmp_path, library.new_contents(None, []), ["xop", "avx512f"])
    options = lib.options(2, 3)
    assert lib("check_processor") == lib("fitter_size", options) == WRONG_PROCESSOR
    assert lib("init_model", options, None) == WRONG_PROCESSOR
    for name, function in (FUNCTIONS | LIBRARY_FUNCTIONS).items():
        *arguments, result = inspect.get_annotations(function).values()
        if result.__metadata__[0] == "int64_t":
            assert lib(name, *[None] * len(arguments)) == WRONG_PROCESSOR
    assert b"processor" in lib("message", WRONG_PROCESSOR, returns=ctypes.c_char_p)


def test_a_named_processor_is_built_for_in_a_new_process(monkeypatch, tmp_path):
    calls, run = [], subprocess.run

    def spy(command, **keywords):
        if command[0] != sys.executable:
            return run(command, **keywords)
        calls.append((command, keywords["env"]))
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(subprocess, "run", spy)
    assert main(["build-library", str(tmp_path), "--cpu", "haswell", "--without", "noise"]) == 0
    ((command, environment),) = calls
    assert command[3:] == ["build-library", "--without=noise", "--", str(tmp_path)]
    instructions = toolchain.instructions_among(environment["NUMBA_CPU_FEATURES"].split(","))
    assert {"avx2", "fma", "sse4.2"} <= set(instructions)
    assert "avx512f" not in instructions


@pytest.mark.parametrize(
    ("arguments", "compiler", "words"),
    [
        (["lib", "--cpu", "abacus"], "cc", "knows no x86-64 processor 'abacus'"),
        (["lib"], "no-such-cc", "there is no C compiler"),
        (["file/lib"], "cc", "Not a directory"),
    ],
)
def test_a_build_that_cannot_work_is_refused_at_once(
    arguments, compiler, words, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", compiler)
    (tmp_path / "file").touch()
    assert main(["build-library", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
