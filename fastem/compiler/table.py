"""Kernels are called through a table of addresses, as in BLIS.

The code that drives them is then compiled once for every precision and covariance type, and only
the kernels that a model needs are compiled at all. The table belongs to the process: compiled
code finds it by name, so that code can be cached.
"""

import functools
import inspect
import os
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import Constant, as_intrinsic, call, entry
from .memory import DOUBLES, INDICES, Doubles, Indices, Reals

_CONSTANTS = 5  # a kernel's constant is one of 0 to 4
_FAMILIES = 251
_SYMBOL = "fastem_kernels"

_table = np.zeros(2 * _CONSTANTS * (_FAMILIES + 1), np.int64)
binding.add_symbol(_SYMBOL, _table.ctypes.data)

PROCESS_TOKEN = _table[0] = int.from_bytes(os.urandom(6))
"""Marks a workspace whose kernels are in this process's table. It survives a fork, as they do."""

_taken: set[int] = set()


def _table_entry(builder: Any, index: Any) -> Any:
    table = builder.module.globals.get(_SYMBOL) or ir.GlobalVariable(
        builder.module, cgutils.intp_t, _SYMBOL
    )
    return builder.load(builder.gep(table, [index]))


@intrinsic
def process_token(_: Any) -> Any:
    return types.intp(), lambda context, builder, *_: _table_entry(builder, cgutils.intp_t(0))


def call_address(context: Any, builder: Any, address: Any, signature: Any, values: Any) -> Any:
    function_type = context.call_conv.get_function_type(signature.return_type, signature.args)
    callee = builder.inttoptr(address, function_type.as_pointer())
    return call(context, builder, callee, signature, values)


def kernel(function: Callable[..., None]) -> Any:
    """Define a kernel for both precisions. Its annotations give its signature.

    Compiled code calls it with one more argument in front: True for float32. Python must have
    called `load` on it first. A `Constant` argument may vary at run time: it picks the variant.
    """
    annotations = [p.annotation for p in inspect.signature(function).parameters.values()]
    compiled: Any = entry(function, no_cpython_wrapper=True)
    family = 1 + zlib.crc32(function.__name__.encode()) % _FAMILIES  # whatever the import order
    assert family not in _taken, f"rename {function.__name__}: its place in the table is taken"
    _taken.add(family)

    def argument_types(real: Any, constant: Any) -> tuple[Any, ...]:
        known = {int: types.intp, float: types.float64, Doubles: DOUBLES, Indices: INDICES}
        known |= {Reals: types.CPointer(real), Constant: constant}
        return tuple(known[annotation] for annotation in annotations)

    def typer(_: Any, single: Any, *args: Any) -> Any:
        # The caller holds every buffer as float64: a pointer is passed the same way regardless.
        signature = types.none(*argument_types(types.float64, types.intp))

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            index = builder.add(values[0], cgutils.intp_t(2 * _CONSTANTS * family))
            if Constant in annotations:
                constant = values[1 + annotations.index(Constant)]
                index = builder.add(index, builder.add(constant, constant))
            return call_address(
                context, builder, _table_entry(builder, index), signature, values[1:]
            )

        return types.none(types.intp, *signature.args), generate

    @functools.cache
    def load(single: bool, constant: int = 0) -> None:
        args = argument_types(types.float32 if single else types.float64, types.literal(constant))
        compiled.compile(args)
        result = compiled.overloads[args]
        address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
        _table[2 * (_CONSTANTS * family + constant) + single] = address

    callable_kernel: Any = as_intrinsic(typer, function, "single")
    callable_kernel.load, callable_kernel.compiled = load, compiled
    return callable_kernel
