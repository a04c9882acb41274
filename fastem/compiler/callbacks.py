"""Calls from compiled code back to Python, and from Python's threads to a compiled task."""

import ctypes
from collections.abc import Callable, Generator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import NOT_LOADED, call, link

CANCELLED = -13
"""The status of a callback that raised."""

_WORD = cgutils.intp_t
_Callee = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64))
Task = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
"""Makes a task's address callable, with the address of its arguments and a worker's index."""


def _serve(
    function: Callable[..., int], count: int, errors: list[BaseException]
) -> Generator[None, Any, None]:
    """A generator is resumed inside its `try`, where a function would be entered outside.

    That matters: a Ctrl-C that arrived during compiled code is raised at the first instruction.
    """
    try:
        while True:
            words = yield
            words[0] = function(*words[1 : 1 + count])
    except GeneratorExit:
        raise
    except BaseException as error:
        errors.append(error)
    while True:
        yield


class Callback:
    """A function of `count` integers, returning a status, that compiled code can `call_back`."""

    def __init__(self, function: Callable[..., int], count: int) -> None:
        self._errors: list[BaseException] = []
        server = _serve(function, count, self._errors)
        next(server)
        self._callee = _Callee(server.send)
        self.address = ctypes.c_int64.from_buffer(self._callee).value

    def raise_error(self) -> None:
        """Raise what the function did, if anything."""
        if self._errors:
            raise self._errors.pop()


@intrinsic
def call_back(_: Any, address: Any, words: Any) -> Any:
    """Call a `Callback` with a tuple of integers, and return its status."""
    kind = types.UniTuple(types.intp, len(words))

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        message = cgutils.pack_array(
            builder, [_WORD(CANCELLED), *cgutils.unpack_tuple(builder, args[1])]
        )
        status = builder.bitcast(cgutils.alloca_once_value(builder, message), _WORD.as_pointer())
        callee = ir.FunctionType(ir.VoidType(), [status.type])
        builder.call(builder.inttoptr(args[0], callee.as_pointer()), [status])
        return builder.load(status)

    return types.intp(types.intp, kind), generate


@intrinsic
def as_task(_: Any, task: Any, arguments: Any) -> Any:
    """The addresses of a `Task` that calls the helper `task(worker, *arguments)`, and of those.

    The arguments last until the function that called this returns.
    """
    compiled = task.typing_key.compile_for(types.intp, *arguments)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        packed, module = cgutils.alloca_once_value(builder, args[1]), builder.module
        name = module.get_unique_name("task")
        thunk = ir.Function(module, ir.FunctionType(_WORD, [_WORD, _WORD]), name)
        thunk.linkage = "internal"
        inner = ir.IRBuilder(thunk.append_basic_block())
        values = cgutils.unpack_tuple(
            inner, inner.load(inner.inttoptr(thunk.args[0], packed.type)), len(arguments)
        )
        callee = link(context, inner, compiled)
        status, result = call(context, inner, callee, compiled.signature, [thunk.args[1], *values])
        inner.ret(inner.select(status.is_error, _WORD(NOT_LOADED), result))
        return cgutils.pack_array(builder, [builder.ptrtoint(p, _WORD) for p in (thunk, packed)])

    return types.UniTuple(types.intp, 2)(task, arguments), generate
