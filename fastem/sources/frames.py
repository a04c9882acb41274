"""pandas and polars frames, recognised without importing either."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def _library(value: Any) -> str:
    return next(
        (
            name
            for cls in type(value).__mro__
            if (name := cls.__module__.partition(".")[0]) in ("pandas", "polars")
        ),
        "",
    )


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "dtypes") and bool(_library(value))


def column_names(value: Any) -> tuple[str, ...] | None:
    """A frame's names, unless they are only pandas' default numbers."""
    if not is_frame(value) or list(value.columns) == list(range(value.shape[1])):
        return None
    names = tuple(map(str, value.columns))
    if len(set(names)) < len(names):
        raise ValueError(f"X has more than one column named {max(names, key=names.count)!r}")
    return names


def take_rows(value: Any, start: int, end: int) -> Any:
    return getattr(value, "iloc", value)[start:end]


def to_array(value: Any, columns: Sequence[str] | None) -> Any:
    """A frame's named columns as a matrix, with NaN where missing. All else is left as it is."""
    if not is_frame(value):
        return value
    names = column_names(value)
    if names is None and set(columns or ()) <= set(numbers := tuple(map(str, value.columns))):
        names = numbers  # the model's own names are such numbers, in some order
    if names and columns and names != tuple(columns):
        if missing := [name for name in columns if name not in names]:
            raise ValueError(f"X has no column {missing[0]!r}; its columns are {list(names)}")
        value = value[[value.columns[names.index(name)] for name in columns]]
    if (is_pandas := _library(value) == "pandas") and any(d.kind == "O" for d in value.dtypes):
        value = value.infer_objects()
    for name, dtype in zip(value.columns, value.dtypes, strict=True):
        is_number = (
            dtype.kind in "biuf" if is_pandas else dtype.is_numeric() or str(dtype) == "Boolean"
        )
        if not is_number:
            raise ValueError(f"X must hold real numbers, but column {name!r} is of type {dtype}")
    if not is_pandas:
        return value.to_numpy()
    dtype = np.result_type(*{getattr(dtype, "numpy_dtype", dtype) for dtype in value.dtypes})
    if all(isinstance(each, np.dtype) for each in value.dtypes):
        return value.to_numpy(dtype)
    return value.to_numpy(dtype if dtype.kind == "f" else np.float64, na_value=np.nan)
