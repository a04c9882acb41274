"""Run passes over rows wherever they live. Nothing here knows about EM."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .chunk import Chunk, as_numbers, check_matrix_shape, check_weights_shape, is_native
from .source import InMemory, Source
from .streams import CHUNK_VALUES, Sliced, Streamed, read_slice


def _sliceable(values: Any, name: str) -> Any:
    """`values`, as an array unless it is something that should be read by slices."""
    if isinstance(values, Iterator):
        raise TypeError(
            f"{name} is an iterator, which can be read only once: pass a function that returns a "
            "fresh iterator of chunks, or use fastem.OnlineEM"
        )
    is_lazy = (
        hasattr(values, "shape") and hasattr(values, "__getitem__") and not hasattr(values, "nnz")
    )
    return (
        values
        if is_lazy and not isinstance(values, np.ndarray | np.generic)
        else as_numbers(values, name)
    )


def open_source(X: Any, weights: Any = None, columns: Sequence[str] | None = None) -> Source:
    """Wrap the user's rows, without reading them all. Of a frame, only `columns` are taken."""
    if callable(X) and not hasattr(X, "shape"):
        if weights is not None:
            raise ValueError("with a chunk function, yield (X, weights) in place of sample_weight")
        return Streamed(X, columns)
    X = _sliceable(X, "X")
    check_matrix_shape(X.shape)
    arrays = [X]
    if weights is not None:
        weights = _sliceable(weights, "sample_weight")
        check_weights_shape(weights.shape, X.shape[0])
        arrays.append(weights)
    if all(isinstance(a, np.ndarray) and is_native(a) for a in arrays):
        return InMemory(Chunk(X, weights))
    if math.prod(X.shape) <= CHUNK_VALUES:
        return InMemory(read_slice(X, weights, 0, X.shape[0], columns))
    return Sliced(X, weights, columns)
