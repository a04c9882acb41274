import ctypes
import inspect
import re

import numpy as np
import pytest
from helpers import assert_close, buffers_for, problem, steps

from fastem import capi, core
from fastem.capi.functions import FUNCTIONS
from fastem.capi.source import WRONG_PROCESSOR
from fastem.core import status

HEADER = re.sub(r"\s+", " ", (capi.include_dir() / "fastem.h").read_text())


def spelt(hint, name):
    c_type = hint.__metadata__[0]
    return c_type + " " * (c_type[-1] != "*") + name


def test_header_declares_the_functions_in_order():
    expected = []
    for name, function in FUNCTIONS.items():
        *arguments, (_, result) = inspect.get_annotations(function).items()
        expected.append(
            f"{spelt(result, f'(*{name})')}({', '.join(spelt(hint, n) for n, hint in arguments)});"
        )
    assert re.findall(r"(?:const )?\w+ \*?\(\*\w+\)\(.*?\);", HEADER) == expected


def test_header_has_the_constants_and_structs():
    declared = {
        name: int(value) for name, value in re.findall(r"FASTEM_(\w+) (?:= )?(-?\d+)", HEADER)
    }
    statuses = {name: value for name, value in vars(status).items() if isinstance(value, int)}
    types = {dtype.name.upper(): index for index, dtype in enumerate(capi.TYPES)}
    others = {"ABI_VERSION": capi.ABI_VERSION, "WRONG_PROCESSOR": WRONG_PROCESSOR}
    assert declared == statuses | types | others
    for struct, name in [(capi.Matrix, "matrix"), (capi.Buffer, "buffer")]:
        body = re.search(r"\{([^{]*)\} fastem_" + name, HEADER)[1]
        assert re.findall(r"(\w+)[;,]", body) == [field for field, _ in struct._fields_]


def call(name, *arguments, returns=ctypes.c_int64):
    """Through the table, as C would."""
    address = ctypes.cast(capi.table(), ctypes.POINTER(ctypes.c_void_p))[
        1 + list(FUNCTIONS).index(name)
    ]
    passed = [
        ctypes.c_int64(a) if isinstance(a, int) else None if a is None else ctypes.byref(a)
        for a in arguments
    ]
    return ctypes.CFUNCTYPE(returns)(address)(*passed)


@pytest.mark.parametrize("dtype", capi.TYPES)
def test_every_function_gives_pythons_result(dtype):
    X, start = problem(1100, 3, 2)
    X, weights = np.asfortranarray((3 * X).astype(dtype)), np.linspace(1, 2, 2200)[::2]
    arrays = buffers_for(start, dtype)
    model, workspace, statistics = map(capi.Buffer, arrays)
    rows = capi.Matrix(X)
    w = capi.Matrix(weights)
    part = capi.Buffer(core.new_statistics(arrays[0]))
    for name, expected in [
        ("score", start.logpdf(X)),
        ("labels", start.predict(X)),
        ("responsibilities", start.predict_proba(X)),
        ("distances", start.mahalanobis(X) ** 2),
    ]:
        out = np.empty_like(expected)
        assert call(name, rows, model, workspace, capi.Matrix(out)) == 0
        assert_close(out, expected, 1e-14)
    assert call("clear", model, statistics) == call("clear", model, part) == 0
    assert (
        call("accumulate", rows, w, model, workspace, part) == call("merge", part, statistics) == 0
    )
    assert (
        call("maximize", statistics, workspace, model)
        == call("step", rows, w, workspace, statistics, model)
        == 0
    )
    expected = steps(X, start, 2, sample_weight=weights)
    assert_close(
        call("log_likelihood", statistics, returns=ctypes.c_double), expected.history[1], 1e-12
    )
    for name in ("weights", "means", "covariances"):
        wanted = getattr(expected.mixture, name).ravel()
        assert_close(
            call(name, model, returns=ctypes.POINTER(ctypes.c_double))[: len(wanted)], wanted, 1e-12
        )

    fitter = core.new_fitter(arrays[0], dtype)
    outcome = ctypes.c_double(), ctypes.c_int64(), ctypes.c_int64()
    assert (
        call("refit", rows, None, capi.Buffer(fitter), model)
        == call("fit", rows, None, 5, capi.Buffer(fitter), model)
        == 0
    )
    assert (
        call("outcome", capi.Buffer(fitter), *outcome)
        == core.fit(X, None, 5, fitter, arrays[0])
        == 0
    )
    assert tuple(value.value for value in outcome) == core.outcome(fitter)


def test_null_pointers_get_a_status():
    for name, function in FUNCTIONS.items():
        hints = inspect.get_annotations(function)
        arguments = [0 if n == "seed" else None for n in hints if n != "return"]
        if hints["return"].__metadata__[0] == "int64_t":
            assert call(name, *arguments) < 0
    assert call("means", None, returns=ctypes.c_void_p) is None
    assert np.isnan(call("log_likelihood", None, returns=ctypes.c_double))
    for code in [*status.MESSAGES]:
        assert call("message", code, returns=ctypes.c_char_p).decode() == core.message(code)
    assert call("message", 7, returns=ctypes.c_char_p) == b"unknown status"


@pytest.mark.parametrize(
    ("field", "value"),
    [("data", None), ("data", 3), ("type", 9), ("rows", -1), ("columns", 3), ("columns", -2)],
)
def test_bad_matrices_and_buffers_get_a_status(field, value):
    X, start = problem(50, 3, 2)
    model, workspace, statistics = map(capi.Buffer, buffers_for(start))
    rows, weights = capi.Matrix(X), capi.Matrix(np.ones(50))
    setattr(weights, field, value)
    assert call("accumulate", rows, weights, model, workspace, statistics) == core.BAD_SHAPE
    assert (
        call("score", rows, model, workspace, weights)
        == call("score", rows, model, workspace, None)
        == core.BAD_SHAPE
    )
    setattr(rows, field, value)
    assert call("accumulate", rows, None, model, workspace, statistics) == core.BAD_SHAPE
    setattr(model, "data" if field == "data" else "size", value)
    assert call("prepare", model) == core.BAD_BUFFER
