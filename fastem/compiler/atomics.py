"""Sequentially consistent operations on one element of an int64 array."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


@intrinsic
def atomic_load(_: Any, array: Any, index: Any) -> Any:
    return types.int64(array, types.intp), lambda context, builder, *call: builder.load_atomic(
        _element(context, builder, *call), "seq_cst", 8
    )


@intrinsic
def atomic_swap(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Store `value` and return what was there."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = _element(context, builder, signature, args)
        return builder.atomic_rmw("xchg", element, args[2], "seq_cst")

    return types.int64(array, types.intp, types.int64), generate


@intrinsic
def compare_and_swap(_: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Store `value` if the element is still `expected`, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = _element(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(element, *args[2:], "seq_cst", "seq_cst"), 1)

    return types.boolean(array, types.intp, types.int64, types.int64), generate
