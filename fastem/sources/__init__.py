"""Run passes over rows wherever they live. Nothing here knows about EM."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import frames
from .chunk import Chunk
from .numbers import as_numbers, check_matrix_shape, check_weights_shape, is_native, is_sparse
from .source import InMemory, LocalSource, Source
from .streams import CHUNK_VALUES, Queried, Sliced, Streamed, read_slice


def open_source(X: Any, weights: Any = None, columns: Sequence[str] | None = None) -> Source:
    """Wrap the user's rows, without reading them all. Of a frame, only `columns` are taken."""
    X = frames.wrap(X, columns)
    if type(X).__module__.startswith("dask."):
        from .dask import Distributed

        return Distributed(X, weights)
    if callable(X) and not hasattr(X, "shape"):
        if weights is not None:
            raise ValueError("with a chunk function, yield (X, weights) in place of sample_weight")
        return Streamed(X, columns)
    return open_rows(X, weights, columns)


def open_rows(X: Any, weights: Any = None, columns: Sequence[str] | None = None) -> LocalSource:
    """Wrap rows that this process holds, or can ask for."""
    X = frames.wrap(X, columns)
    if isinstance(X, frames.Query):
        return Queried(X, None if weights is None else _checked_weights(weights, X.shape[0]))
    X, weights = _checked(X, weights)
    if all(a is None or (isinstance(a, np.ndarray) and is_native(a)) for a in (X, weights)):
        return InMemory(Chunk(X, weights))
    if math.prod(X.shape) <= CHUNK_VALUES:
        return InMemory(read_slice(X, weights, 0, X.shape[0]))
    return Sliced(X, weights)


def read_whole(X: Any, weights: Any = None) -> Chunk:
    """For rows that are few enough to convert at once."""
    if type(X) is np.ndarray and (weights is None or type(weights) is np.ndarray):
        return Chunk(X, weights)
    X, weights = _checked(frames.collected(X, None), weights)
    return read_slice(X, weights, 0, X.shape[0])


def _checked(X: Any, weights: Any) -> tuple[Any, Any]:
    X = _sliceable(X, "X")
    check_matrix_shape(X.shape)
    return X, None if weights is None else _checked_weights(weights, X.shape[0])


def _checked_weights(weights: Any, n_rows: int) -> Any:
    weights = frames.wrap(weights, name="sample_weight")
    if not isinstance(weights, frames.Query):
        weights = _sliceable(weights, "sample_weight")
    check_weights_shape(weights.shape, n_rows)
    return weights


def _sliceable(values: Any, name: str) -> Any:
    """`values`, as an array unless it is something that should be read by slices."""
    if isinstance(values, Iterator):
        raise TypeError(
            f"{name} is an iterator, which can be read only once: pass a function that returns a "
            "fresh iterator of chunks, or use fastem.OnlineEM"
        )
    is_eager = isinstance(values, np.ndarray | np.generic) or is_sparse(values)
    is_lazy = not is_eager and hasattr(values, "shape") and hasattr(values, "__getitem__")
    return values if is_lazy else as_numbers(values, name)
