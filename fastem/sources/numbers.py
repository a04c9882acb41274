"""Turn what a user passes into an array of numbers that the kernels can read."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

_NATIVE = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfd")
_KINDS = {
    "c": "complex numbers",
    "U": "text",
    "S": "text",
    "T": "text",
    "M": "dates",
    "m": "durations",
    "V": "records",
}


def is_native(array: np.ndarray) -> bool:
    """Whether the kernels read this array as it is."""
    return array.dtype in _NATIVE and array.flags.aligned and not is_masked(array)


def is_masked(values: Any) -> bool:
    return type(values) is not np.ndarray and _has_mask(type(values))


def _has_mask(kind: type) -> bool:
    """Without importing numpy.ma, which would take 10 ms."""
    return hasattr(kind, "recordmask")


def is_sparse(values: Any) -> bool:
    """The class is asked, because a frame or a series answers with a column or a label."""
    return hasattr(type(values), "nnz")


def working_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def as_numbers(values: Any, name: str) -> np.ndarray:
    """`values` as an array of real numbers, without a copy where it already is one."""
    if type(values) is not np.ndarray:
        if is_sparse(values):
            raise TypeError(
                f"{name} is sparse; pass {name}.toarray(), or a function that yields dense chunks"
            )
        if isinstance(values, dict):
            raise TypeError(f"{name} is a dict; pass a frame, a series or an array of its values")
        if isinstance(values, list | tuple) and any(map(_has_mask, set(map(type, values)))):
            values = np.ma.stack(values)  # np.asarray would drop the masks
        if is_masked(values) and np.ma.is_masked(values):
            return _with_nan(values, name)
        try:
            values = np.asarray(values)
        except ValueError as error:
            raise ValueError(f"{name} has rows of different lengths") from error
    if values.dtype.kind == "O":
        return _from_objects(values, name)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {_KINDS[values.dtype.kind]}")
    return values


def _with_nan(masked: Any, name: str) -> np.ndarray:
    """What lies under the mask may be anything."""
    known = as_numbers(masked.compressed(), name)
    values = np.full(masked.shape, np.nan, working_dtype(known.dtype))
    values[~np.ma.getmaskarray(masked)] = known
    return values


def _from_objects(values: np.ndarray, name: str) -> np.ndarray:
    kinds = set(map(type, values.flat))
    if any(issubclass(kind, str | bytes) for kind in kinds):
        text = next(value for value in values.flat if isinstance(value, str | bytes))
        raise ValueError(f"{name} must hold real numbers, not text such as {text!r}")
    if (pandas := sys.modules.get("pandas")) and type(pandas.NA) in kinds:
        values = np.where(pandas.isna(values), np.nan, values)
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from error


def readable(values: Any, name: str) -> np.ndarray:
    array = as_numbers(values, name)
    return array if is_native(array) else array.astype(working_dtype(array.dtype))


def check_matrix_shape(shape: Sequence[int]) -> None:
    if len(shape) not in (1, 2):
        raise ValueError(f"X must have shape (rows, columns) or (rows,), not {tuple(shape)}")
    if len(shape) == 2 and shape[1] == 0:
        raise ValueError("X has no columns")


def check_vector_shape(shape: Sequence[int], n_rows: int, name: str) -> None:
    if tuple(shape) != (n_rows,):
        raise ValueError(
            f"{name} must have one value for each of the {n_rows} rows, not shape {tuple(shape)}"
        )
