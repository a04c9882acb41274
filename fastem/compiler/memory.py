"""Raw memory in compiled code: pointer arithmetic, and a row-major matrix on top of a pointer.

Numba's arrays would do, but their index wrapping and seven-word descriptors slow both the
kernels and the compiler.
"""

import operator
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Reals = Annotated[Any, "pointer to the working precision, float32 or float64"]
Doubles = Annotated[Any, "pointer to float64"]
Indices = Annotated[Any, "pointer to int32"]
Counters = Annotated[Any, "pointer to int64"]
Matrix = Annotated[Any, "float64 matrix: m[i, j] is a number and m[i] points to a row"]

DOUBLES = types.CPointer(types.float64)
INDICES = types.CPointer(types.int32)
COUNTERS = types.CPointer(types.int64)


@type_callable(operator.add)
def _type_offset(_: Any) -> Any:
    def typer(pointer: Any, offset: Any) -> Any:
        if isinstance(pointer, types.CPointer) and isinstance(offset, types.Integer):
            return pointer(pointer, types.intp)
        return None

    return typer


@lower_builtin(operator.add, types.CPointer, types.intp)
def _offset(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [args[1]], inbounds=True)


@intrinsic
def address_of(_: Any, memory: Any) -> Any:
    """The address of an array's first element, or the one that a pointer holds."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        (pointer,) = args
        if isinstance(memory, types.Array):
            pointer = context.make_array(memory)(context, builder, pointer).data
        return builder.ptrtoint(pointer, cgutils.intp_t)

    return types.intp(memory), generate


@intrinsic
def dense_doubles(_: Any, array: Any) -> Any:
    """A pointer to the values of a writable float64 array in C order. For any other, it is null."""
    is_dense = array.dtype == types.float64 and array.layout == "C" and array.mutable

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        fields = context.make_array(array)(context, builder, args[0])
        return fields.data if is_dense else context.get_constant_null(DOUBLES)

    return DOUBLES(array), generate


@intrinsic
def pointer_to(_: Any, address: Any, dtype: Any) -> Any:
    """A pointer to the `dtype` values at `address`."""
    pointer = types.CPointer(dtype.dtype)
    return pointer(types.intp, dtype), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(pointer)
    )


@intrinsic
def vector_at(_: Any, address: Any, size: Any, dtype: Any) -> Any:
    """An array of the `size` values at `address`. `numba.carray` would need Numba's runtime."""
    kind = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector, width = context.make_array(kind)(context, builder), dtype.dtype.bitwidth // 8
        context.populate_array(
            vector,
            data=builder.inttoptr(args[0], vector.data.type),
            shape=[args[1]],
            strides=[args[1].type(width)],
            itemsize=width,
            meminfo=None,
        )
        return vector._getvalue()

    return kind(types.intp, types.intp, dtype), generate


@intrinsic
def width_of(_: Any, pointer: Any) -> Any:
    """The bytes in one of the values that `pointer` points to."""
    return types.intp(pointer), lambda context, *_: cgutils.intp_t(
        context.get_abi_sizeof(context.get_data_type(pointer.dtype))
    )


class _MatrixType(types.Type):
    pass


MATRIX = _MatrixType("Matrix")


@register_model(_MatrixType)
class _MatrixModel(models.StructModel):
    def __init__(self, manager: Any, matrix_type: Any) -> None:
        super().__init__(manager, matrix_type, [("data", DOUBLES), ("columns", types.intp)])


@intrinsic
def matrix(_: Any, data: Any, columns: Any) -> Any:
    """View the float64 values at `data` as rows of `columns` each."""
    return MATRIX(
        DOUBLES, types.intp
    ), lambda context, builder, _, args: cgutils.make_anonymous_struct(builder, args)


_CELL = types.UniTuple(types.intp, 2)


def _locate(builder: Any, matrix: Any, index: Any) -> Any:
    data, columns = cgutils.unpack_tuple(builder, matrix, 2)
    is_row = isinstance(index.type, ir.IntType)
    row, column = (index, index.type(0)) if is_row else cgutils.unpack_tuple(builder, index, 2)
    return builder.gep(data, [builder.add(builder.mul(row, columns), column)], inbounds=True)


@type_callable(operator.getitem)
def _type_getitem(_: Any) -> Any:
    def typer(matrix: Any, index: Any) -> Any:
        if matrix != MATRIX:
            return None
        is_row = isinstance(index, types.Integer)
        return DOUBLES(MATRIX, types.intp) if is_row else types.float64(MATRIX, _CELL)

    return typer


@type_callable(operator.setitem)
def _type_setitem(_: Any) -> Any:
    return lambda matrix, index, value: (
        types.none(MATRIX, _CELL, types.float64) if matrix == MATRIX else None
    )


@lower_builtin(operator.getitem, _MatrixType, types.Any)
def _getitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = _locate(builder, *args)
    return pointer if signature.return_type == DOUBLES else builder.load(pointer)


@lower_builtin(operator.setitem, _MatrixType, types.Any, types.Any)
def _setitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _locate(builder, *args[:2]))
    return context.get_dummy_value()


@intrinsic
def copy(_: Any, source: Any, count: Any, target: Any) -> Any:
    """Copy `count` values; the two ranges may overlap."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        cgutils.raw_memmove(builder, args[2], args[0], args[1], source.dtype.bitwidth // 8)

    return types.none(source, types.intp, source), generate


@intrinsic
def zero(_: Any, target: Any, count: Any) -> Any:
    """Set `count` values to zero."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        size = builder.mul(args[1], cgutils.intp_t(target.dtype.bitwidth // 8))
        cgutils.memset(builder, args[0], size, 0)

    return types.none(target, types.intp), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start to read a cache line into the second level. It never faults."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        flags = [cgutils.int32_t(flag) for flag in (0, 2, 1)]  # a read, the level, and data
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(args[0], cgutils.voidptr_t), *flags])

    return types.none(types.intp), generate
