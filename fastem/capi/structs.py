"""From the header's structs to what `core` takes. A null pointer or a bad size gives something
that `core` refuses with a status."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from ..compiler.jit import helper, inlined
from ..compiler.memory import address_of
from ..core.rows import ABSENT, UNUSABLE, Rows, reading, writing

TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64))

_DATA, _TYPE, _ROWS, _COLUMNS, _ROW_STRIDE, _COLUMN_STRIDE = range(6)
_SIZE = 1


@intrinsic
def _vector(_: Any, address: Any, size: Any, dtype: Any) -> Any:
    """`numba.carray`, which would need Numba's runtime."""
    kind = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector, width = context.make_array(kind)(context, builder), dtype.dtype.bitwidth // 8
        data = builder.inttoptr(args[0], vector.data.type)
        context.populate_array(
            vector,
            data=data,
            shape=[args[1]],
            strides=[args[1].type(width)],
            itemsize=width,
            meminfo=None,
        )
        return vector._getvalue()

    return kind(types.intp, types.intp, dtype), generate


@inlined
def _extent(struct: Any) -> tuple[int, int]:
    address, size = (struct[_DATA], struct[_SIZE]) if address_of(struct) else (0, 0)
    return address, size if address != 0 and address % 8 == 0 and size > 0 else 0


@njit(inline="always")  # without the runtime, a function cannot return an array
def buffer(struct: Any) -> np.ndarray:
    address, size = _extent(struct)
    return _vector(address, size, np.float64)


@inlined
def _typed(struct: Any, dtype: Any, is_output: bool) -> Rows:
    element = _vector(struct[_DATA], 1, dtype)
    view, width = writing(element) if is_output else reading(element), element.itemsize
    is_usable = view.address != 0 and view.address % width == 0 and struct[_ROWS] >= 0
    n = struct[_ROWS] if is_usable else UNUSABLE
    strides = (struct[_ROW_STRIDE] * width, struct[_COLUMN_STRIDE] * width)
    return Rows(view.address, n, struct[_COLUMNS], *strides, view.copy_double, view.copy_single)


@helper
def matrix(struct: Any, is_output: bool) -> Rows:
    if not address_of(struct):
        return Rows(0, ABSENT, 0, 0, 0, 0, 0)
    if struct[_TYPE] == 0:
        return _typed(struct, np.float64, is_output)
    if struct[_TYPE] == 1:
        return _typed(struct, np.float32, is_output)
    if struct[_TYPE] == 2:
        return _typed(struct, np.int64, is_output)
    return Rows(0, UNUSABLE, 0, 0, 0, 0, 0)
