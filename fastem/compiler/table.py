"""Kernels and routines are called through a table of addresses, as in BLIS.

The code that calls them is then compiled once for every precision and model, and only what a model
needs is compiled at all. Python fills a slot with `load`. Calling an empty slot abandons the entry
in progress, which returns NOT_LOADED. The table belongs to the process: compiled code finds each
row by name, so that code can be cached.
"""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .buffers import numba_type
from .jit import Code, Constant, abandon_if, as_intrinsic, call, entry
from .memory import Reals

_CONSTANTS = 5  # a kernel's constant is one of 0 to 4

rows: dict[str, np.ndarray] = {}
code: dict[int, Code] = {}
"""By the address that a slot holds."""


def row_symbol(name: str) -> str:
    return f"fastem_table_{name}"


def _new_row(name: str, size: int) -> np.ndarray:
    assert name not in rows, f"the table already has a row named {name}"
    rows[name] = row = np.zeros(size, np.int64)
    binding.add_symbol(row_symbol(name), row.ctypes.data)
    return row


def _read_slot(builder: Any, name: str, index: Any) -> Any:
    row = builder.module.globals.get(row_symbol(name)) or ir.GlobalVariable(
        builder.module, cgutils.intp_t, row_symbol(name)
    )
    return builder.load(builder.gep(row, [index]))


PROCESS_TOKEN = _new_row("token", 1)[0] = int.from_bytes(os.urandom(5))
"""Marks a buffer whose kernels are in this process's table. It survives a fork, as they do."""


@intrinsic
def process_token(_: Any) -> Any:
    return types.intp(), lambda context, builder, *_: _read_slot(
        builder, "token", cgutils.intp_t(0)
    )


@intrinsic(prefer_literal=True)
def is_loaded(_: Any, name: Any) -> Any:
    """Whether the routine of this name is in the kernel table."""
    return types.boolean(name), lambda context, builder, *_: cgutils.is_not_null(
        builder, _read_slot(builder, name.literal_value, cgutils.intp_t(0))
    )


def call_address(context: Any, builder: Any, address: Any, signature: Any, values: Any) -> Any:
    function_type = context.call_conv.get_function_type(signature.return_type, signature.args)
    callee = builder.inttoptr(address, function_type.as_pointer())
    return call(context, builder, callee, signature, values)[1]


def _call_slot(context: Any, builder: Any, name: str, index: Any, *call: Any) -> Any:
    address = _read_slot(builder, name, index)
    abandon_if(context, builder, cgutils.is_null(builder, address))
    return call_address(context, builder, address, *call)


@functools.cache
def _dispatcher(function: Callable[..., Any]) -> Any:
    return entry(function, no_cpython_wrapper=True)


def _compile(function: Callable[..., Any], signature: Any) -> int:
    """The address of the code."""
    dispatcher = _dispatcher(function)
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature.args]
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    code[address] = result.library, result.fndesc.llvm_func_name
    return address


def _annotations(function: Callable[..., Any]) -> list[Any]:
    return [p.annotation for p in inspect.signature(function).parameters.values()]


def kernel(function: Callable[..., None]) -> Any:
    """Define an inner loop for both precisions. Its annotations give its signature.

    Compiled code calls it with one more argument in front: True for float32. A `Constant` argument
    may vary at run time: it picks the variant. `load(single, constant)` fills one slot.
    """
    name, annotations = function.__name__, _annotations(function)
    row = _new_row(name, 2 * _CONSTANTS)

    def signature_for(real: Any, constant: Any) -> Any:
        special = {Reals: types.CPointer(real), Constant: constant}
        return types.none(*(special.get(each) or numba_type(each) for each in annotations))

    def typer(_: Any, single: Any, *args: Any) -> Any:
        # The caller holds every buffer as float64: a pointer is passed the same way regardless.
        signature = signature_for(types.float64, types.intp)

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            index = values[0]
            if Constant in annotations:
                constant = values[1 + annotations.index(Constant)]
                index = builder.add(index, builder.add(constant, constant))
            return _call_slot(context, builder, name, index, signature, values[1:])

        return types.none(types.intp, *signature.args), generate

    def load(single: bool, constant: int = 0) -> None:
        if not row[2 * constant + single]:
            real = types.float32 if single else types.float64
            signature = signature_for(real, types.literal(constant))
            row[2 * constant + single] = _compile(function, signature)

    callable_kernel: Any = as_intrinsic(typer, function, "single")
    callable_kernel.load = load
    return callable_kernel


def routine(function: Callable[..., int]) -> Any:
    """Define a larger step, which returns a status. It is compiled once for all its callers."""
    return _define_routines(function.__name__, [function], ())


def alternatives(name: str, *functions: Callable[..., int]) -> Any:
    """Define routines of one signature. The caller gives the index of one as the first argument."""
    return _define_routines(name, list(functions), ("choice",))


def _define_routines(name: str, functions: list[Any], leading: tuple[str, ...]) -> Any:
    row = _new_row(name, len(functions))
    signature = types.intp(*map(numba_type, _annotations(functions[0])))

    def typer(_: Any, *args: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            index = values[0] if leading else cgutils.intp_t(0)
            return _call_slot(context, builder, name, index, signature, values[len(leading) :])

        return types.intp(*[types.intp] * len(leading), *signature.args), generate

    def load(choice: int = 0) -> None:
        if not row[choice]:
            row[choice] = _compile(functions[choice], signature)

    callable_routine: Any = as_intrinsic(typer, functions[0], *leading)
    callable_routine.load = load
    return callable_routine
