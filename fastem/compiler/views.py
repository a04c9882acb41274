"""A view of the caller's matrix that hides its dtype and layout behind two function pointers.

Everything that takes a view is compiled once, whatever arrays it is given.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .buffers import numba_type
from .jit import compile_helper, link
from .memory import DOUBLES
from .table import call_address


class Rows(NamedTuple):
    address: int
    n: int  # ABSENT for None, and UNUSABLE for what is no aligned vector or matrix of numbers
    columns: int
    row_stride: int
    column_stride: int
    copy_double: int  # the address of the code that copies to or from a float64 tile
    copy_single: int  # the same for a float32 tile; 0 for an input that is not float32
    width: int  # of a value, in bytes
    largest: int  # the greatest value that its type holds, or REAL


ABSENT, UNUSABLE = -1, -2
REAL = 2**63 - 1

_ROWS = numba_type(Rows)
_COPY = types.none(DOUBLES, *[types.intp] * 4, DOUBLES)


def _is_usable(array: Any, written: bool) -> bool:
    return (
        isinstance(array, types.Array)
        and isinstance(array.dtype, types.Integer | types.Float | types.Boolean)
        and array.ndim in (1, 2)
        and array.aligned
        and (array.mutable or not written)
    )


def _largest(dtype: Any) -> int:
    if isinstance(dtype, types.Float):
        return REAL
    return 1 if dtype == types.boolean else min(dtype.maxval, REAL - 1)


def viewer(copy: Callable[..., None], written: bool, narrows: bool = False) -> Any:
    """Make the function that views an array, whose values `copy` moves to or from a tile.

    A vector is one column. A view, as a named or a plain tuple, passes through. Only if it
    `narrows` can an input that is not float32 be copied to a float32 tile.
    """

    def typer(_: Any, array: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            word = cgutils.intp_t
            if isinstance(array, types.UniTuple | types.NamedUniTuple) and len(array) == len(_ROWS):
                return args[0]
            if not _is_usable(array, written):
                n = ABSENT if array == types.none else UNUSABLE
                return cgutils.pack_array(builder, [word(v) for v in (0, n, *[0] * 7)])
            dtype = types.uint8 if array.dtype == types.boolean else array.dtype

            def copier(real: Any) -> Any:
                kinds = (types.CPointer(dtype), *_COPY.args[1:-1], types.CPointer(real))
                return builder.ptrtoint(link(context, builder, compile_helper(copy, kinds)), word)

            fields = context.make_array(array)(context, builder, args[0])
            members = [
                builder.ptrtoint(fields.data, word),
                *[*cgutils.unpack_tuple(builder, fields.shape), word(1)][:2],
                *[*cgutils.unpack_tuple(builder, fields.strides), word(0)][:2],
                copier(types.float64),
                copier(types.float32) if written or narrows or dtype == types.float32 else word(0),
                word(dtype.bitwidth // 8),
                word(_largest(array.dtype)),
            ]
            return cgutils.pack_array(builder, members)

        return _ROWS(array), generate

    return intrinsic(typer)


@intrinsic
def plain(_: Any, rows: Any) -> Any:
    """A plain tuple passes to and from Python much faster than a named one."""
    return types.UniTuple(types.intp, len(_ROWS))(_ROWS), lambda context, builder, _, args: args[0]


@intrinsic
def call_copier(
    _: Any, function: Any, address: Any, down: Any, across: Any, n: Any, D: Any, tile: Any
) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        memory = builder.inttoptr(args[1], args[-1].type)
        return call_address(context, builder, args[0], _COPY, [memory, *args[2:]])

    return types.none(types.intp, types.intp, *_COPY.args[1:]), generate
