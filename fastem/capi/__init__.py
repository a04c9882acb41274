"""C function pointers over `fastem.core`, which live inside this Python process.

`fastem.h`, in `include_dir()`, declares them. Give C code `table()` and buffers from `core`.
`library` builds the same functions into a shared library, which needs no Python.
"""

import ctypes
import functools
from pathlib import Path

import numpy as np

from .functions import FUNCTIONS, compile_function
from .structs import TYPES

ABI_VERSION = 1


class Buffer(ctypes.Structure):
    """`fastem_buffer`, over an array from one of `core`'s allocators."""

    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_int64))

    def __init__(self, array: np.ndarray) -> None:
        if array.dtype != np.float64 or array.ndim != 1 or not array.flags.carray:
            raise ValueError("a buffer must be an array from one of fastem.core's allocators")
        super().__init__(array.ctypes.data, array.size)
        self._array = array  # keeps the memory alive


class Matrix(ctypes.Structure):
    """`fastem_matrix`, over a vector or matrix of float64, float32 or int64."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        *(
            (name, ctypes.c_int64)
            for name in ("type", "rows", "columns", "row_stride", "column_stride")
        ),
    )

    def __init__(self, array: np.ndarray) -> None:
        if array.dtype not in TYPES or array.ndim not in (1, 2) or not array.flags.aligned:
            raise ValueError("a matrix must be a vector or matrix of float64, float32 or int64")
        self._array = array = array if array.ndim == 2 else array[:, None]
        steps = (stride // array.itemsize for stride in array.strides)
        super().__init__(array.ctypes.data, TYPES.index(array.dtype), *array.shape, *steps)


def include_dir() -> Path:
    return Path(__file__).parent


@functools.cache
def _table() -> np.ndarray:
    addresses = (compile_function(function).address for function in FUNCTIONS.values())
    return np.array([ABI_VERSION, *addresses], np.int64)


def table() -> ctypes.c_void_p:
    """A `const fastem_api *` that lasts as long as the process. The first call compiles it."""
    return ctypes.c_void_p(_table().ctypes.data)
