"""A view of the caller's matrix that hides its dtype and layout behind two function pointers.

Everything that takes a view is compiled once, whatever arrays it is given.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..compiler.jit import compile_helper, entry, inlined, link
from ..compiler.memory import DOUBLES, Doubles
from ..compiler.table import call_address
from ..kernels.pack import pack, unpack


class Rows(NamedTuple):
    address: int
    n: int  # ABSENT for None, and UNUSABLE for what is no aligned vector or matrix of numbers
    columns: int
    row_stride: int
    column_stride: int
    copy_double: int  # the addresses of `pack` or `unpack` for a float64 tile ...
    copy_single: int  # ... and a float32 one; 0 unless the rows are float32


ABSENT, UNUSABLE = -1, -2
ABSENT_VIEW: tuple[int, ...] = (0, ABSENT, 0, 0, 0, 0, 0)
ROWS = types.NamedUniTuple(types.intp, len(Rows._fields), Rows)
_COPY = types.none(DOUBLES, *[types.intp] * 4, DOUBLES)


def _view(function: Callable[..., None], array: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        word = cgutils.intp_t
        if isinstance(array, types.BaseTuple) and len(array) == len(ROWS):
            return args[0]
        if not _is_usable(array, written=function is unpack):
            n = ABSENT if array == types.none else UNUSABLE
            return cgutils.pack_array(builder, [word(v) for v in Rows(0, n, 0, 0, 0, 0, 0)])

        def copier(real: Any) -> Any:
            dtype = types.uint8 if array.dtype == types.boolean else array.dtype
            kinds = (types.CPointer(dtype), *_COPY.args[1:-1], types.CPointer(real))
            compiled = compile_helper(function, kinds)
            return builder.ptrtoint(link(context, builder, compiled), word)

        fields = context.make_array(array)(context, builder, args[0])
        shape = [*cgutils.unpack_tuple(builder, fields.shape), word(1)][:2]
        strides = [*cgutils.unpack_tuple(builder, fields.strides), word(0)][:2]
        has_single = function is unpack or array.dtype == types.float32
        copiers = copier(types.float64), copier(types.float32) if has_single else word(0)
        address = builder.ptrtoint(fields.data, word)
        return cgutils.pack_array(builder, [address, *shape, *strides, *copiers])

    return ROWS(array), generate


def _is_usable(array: Any, written: bool) -> bool:
    return (
        isinstance(array, types.Array)
        and isinstance(array.dtype, types.Integer | types.Float | types.Boolean)
        and array.ndim in (1, 2)
        and array.aligned
        and (array.mutable or not written)
    )


@intrinsic
def reading(_: Any, array: Any) -> Any:
    """View an input. A vector is one column; a view passes through."""
    return _view(pack, array)


@intrinsic
def writing(_: Any, array: Any) -> Any:
    """View an output."""
    return _view(unpack, array)


@intrinsic
def _plain(_: Any, rows: Any) -> Any:
    """A plain tuple passes to and from Python much faster than a named one."""
    return types.UniTuple(types.intp, len(ROWS))(ROWS), lambda context, builder, _, args: args[0]


@entry
def input_view(array: Any) -> tuple[int, ...]:
    """`reading` for Python, whose caller must keep the array alive."""
    return _plain(reading(array))


@entry
def output_view(array: Any) -> tuple[int, ...]:
    return _plain(writing(array))


@intrinsic
def _call_copier(
    _: Any, function: Any, address: Any, down: Any, across: Any, n: Any, D: Any, tile: Any
) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        memory = builder.inttoptr(args[1], args[-1].type)
        return call_address(context, builder, args[0], _COPY, [memory, *args[2:]])

    return types.none(types.intp, types.intp, *_COPY.args[1:]), generate


@inlined
def transfer(rows: Rows, first: int, n: int, single: bool, tile: Doubles) -> None:
    """Pack `n` rows of an input into a tile, or unpack a tile into `n` rows of an output."""
    function = rows.copy_single if single else rows.copy_double
    address = rows.address + first * rows.row_stride
    _call_copier(function, address, rows.row_stride, rows.column_stride, n, rows.columns, tile)


@inlined
def part(rows: Rows, first: int, n: int) -> Rows:
    """Up to `n` rows from `first` on."""
    n = ABSENT if rows.n == ABSENT else min(n, rows.n - first)
    address = rows.address + first * rows.row_stride
    return Rows(
        address,
        n,
        rows.columns,
        rows.row_stride,
        rows.column_stride,
        rows.copy_double,
        rows.copy_single,
    )


@inlined
def tabulated(row: Any) -> Rows:
    """The view that a row of a table of `input_view`s holds."""
    return Rows(row[0], row[1], row[2], row[3], row[4], row[5], row[6])


@intrinsic
def doubles_at(_: Any, data: Any, n: Any, columns: Any, row_step: Any, column_step: Any) -> Any:
    """View float64 values inside a buffer as an input."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        word = cgutils.intp_t
        copier = link(context, builder, compile_helper(pack, _COPY.args))
        strides = [builder.mul(step, word(8)) for step in args[3:]]
        address, function = builder.ptrtoint(args[0], word), builder.ptrtoint(copier, word)
        return cgutils.pack_array(builder, [address, *args[1:3], *strides, function, word(0)])

    return ROWS(DOUBLES, *[types.intp] * 4), generate


@inlined
def are_data(X: Rows, weights: Rows, D: int) -> bool:
    """Whether `X` has D columns and `weights`, unless absent, one value for each row."""
    weights_fit = weights.n == ABSENT or (weights.n == X.n and weights.columns == 1)
    return X.n >= 0 and X.columns == D and weights_fit
