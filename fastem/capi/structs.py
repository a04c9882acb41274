"""From the header's structs to what `core` takes. A null pointer or a bad size gives something
that `core` refuses with a status."""

from typing import Any

import numpy as np

from ..compiler.jit import expanded, helper, inlined
from ..compiler.memory import address_of, vector_at
from ..compiler.views import ABSENT, UNUSABLE, Rows
from ..core.data import reading, reshaped, writing

TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64))

_DATA, _TYPE, _ROWS, _COLUMNS, _ROW_STRIDE, _COLUMN_STRIDE = range(6)
_SIZE = 1


@inlined
def _extent(struct: Any) -> tuple[int, int]:
    address, size = (struct[_DATA], struct[_SIZE]) if address_of(struct) else (0, 0)
    return address, size if address != 0 and address % 8 == 0 and size > 0 else 0


@expanded
def buffer(struct: Any) -> np.ndarray:
    address, size = _extent(struct)
    return vector_at(address, size, np.float64)


@inlined
def _typed(struct: Any, dtype: Any, is_output: bool) -> Rows:
    element = vector_at(struct[_DATA], 1, dtype)
    view, width = writing(element) if is_output else reading(element), element.itemsize
    is_usable = view.address != 0 and view.address % width == 0 and struct[_ROWS] >= 0
    n = struct[_ROWS] if is_usable else UNUSABLE
    strides = (struct[_ROW_STRIDE] * width, struct[_COLUMN_STRIDE] * width)
    return reshaped(view, view.address, n, struct[_COLUMNS], *strides)


@helper
def matrix(struct: Any, is_output: bool) -> Rows:
    if not address_of(struct):
        return Rows(0, ABSENT, 0, 0, 0, 0, 0, 0, 0)
    if struct[_TYPE] == 0:
        return _typed(struct, np.float64, is_output)
    if struct[_TYPE] == 1:
        return _typed(struct, np.float32, is_output)
    if struct[_TYPE] == 2:
        return _typed(struct, np.int64, is_output)
    return Rows(0, UNUSABLE, 0, 0, 0, 0, 0, 0, 0)
