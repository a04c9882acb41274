"""Sequentially consistent operations on an int64 that threads share."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from .memory import COUNTERS


@intrinsic
def atomic_load(_: Any, counter: Any) -> Any:
    return types.int64(COUNTERS), lambda context, builder, _, args: builder.load_atomic(
        args[0], "seq_cst", 8
    )


@intrinsic
def atomic_swap(_: Any, counter: Any, value: Any) -> Any:
    """Store `value` and return what was there."""
    return types.int64(COUNTERS, types.int64), lambda context, builder, _, args: builder.atomic_rmw(
        "xchg", *args, "seq_cst"
    )


@intrinsic
def atomic_add(_: Any, counter: Any, value: Any) -> Any:
    """Add `value` and return what was there."""
    return types.int64(COUNTERS, types.int64), lambda context, builder, _, args: builder.atomic_rmw(
        "add", *args, "seq_cst"
    )


@intrinsic
def compare_and_swap(_: Any, counter: Any, expected: Any, value: Any) -> Any:
    """Store `value` if the counter is still `expected`, and say whether it was."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*args, "seq_cst", "seq_cst"), 1)

    return types.boolean(COUNTERS, types.int64, types.int64), generate
