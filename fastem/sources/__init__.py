"""Run passes over rows wherever they live. Nothing here knows about EM."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import frames
from .chunk import Chunk
from .files.paths import is_path, read_path
from .files.tables import Table
from .labels import Names, holds_text, numbered_labels, renumbered
from .numbers import (
    as_numbers,
    check_matrix_shape,
    check_vector_shape,
    is_masked,
    is_native,
    is_sparse,
)
from .source import InMemory, LocalSource, Source
from .streams import CHUNK_VALUES, Queried, Sliced, Streamed, read_slice


def open_source(
    X: Any,
    weights: Any = None,
    columns: Sequence[str] | None = None,
    labels: Any = None,
    *,
    chosen: Any = None,
    label_order: Names | None = None,
) -> Source:
    """Wrap the user's rows, without reading them all.

    Rows that have names give only a model's `columns`, or else those that the user has `chosen`.
    Labels that are names are numbered in a model's `label_order`, or else in their own.
    """
    chosen = checked_columns(chosen)
    names = None if chosen is None or is_path(X) else tuple(map(str, chosen))
    X, weights, labels, columns = _with_roles(X, weights, labels, chosen, names or columns)
    label_names = X.label_names if isinstance(X, Table) else None
    if labels is not None and holds_text(labels):
        labels, label_names = numbered_labels(labels)
    if label_names and label_order:
        labels, label_names = renumbered(labels, label_names, label_order), label_order
    source = _open_object(X, weights, columns, labels)
    _check_found(names, source.columns)
    source.label_names = label_names
    return source


def open_rows(X: Any, weights: Any, columns: Sequence[str] | None) -> LocalSource:
    """Wrap rows that this process holds, or can ask for."""
    X, weights, _, columns = _with_roles(X, weights, None, None, columns)
    return _open_local(X, weights, columns, None)


def _with_roles(
    X: Any, weights: Any, labels: Any, chosen: Any, columns: Sequence[str] | None
) -> tuple[Any, Any, Any, Sequence[str] | None]:
    """Read a path, and find the weights and the labels that are given as a column's name."""
    if is_path(X):
        X = read_path(X, chosen, columns, None, weights, labels)
    if isinstance(X, Table):
        weights = weights if X.weights is None else X.weights
        labels = labels if X.labels is None else X.labels
    elif roles := [role for role in (weights, labels) if isinstance(role, str)]:
        columns = columns or frames.others(X, *roles)
        weights, labels = (
            frames.column(X, role) if isinstance(role, str) else role for role in (weights, labels)
        )
    return X, weights, labels, columns


def checked_columns(chosen: Any) -> list[Any] | None:
    """The user's `columns` as a list."""
    if chosen is not None:
        chosen = [chosen] if isinstance(chosen, str | int) else list(chosen)
        if not chosen or len(set(chosen)) < len(chosen):
            raise ValueError(f"columns must be one or more different columns, not {chosen}")
    return chosen


def _check_found(names: Sequence[str] | None, found: tuple[str, ...] | None) -> None:
    if names and found != tuple(names):
        raise ValueError("columns needs a file or a frame that has them; of an array, pass a slice")


def _open_object(X: Any, weights: Any, columns: Sequence[str] | None, labels: Any) -> Source:
    X, names = frames.wrap(X, columns), frames.dask_columns(X, columns)
    if type(X).__module__.startswith("dask."):
        from .dask import Distributed

        return Distributed(X, (weights, labels), names)
    if callable(X) and not hasattr(X, "shape"):
        if weights is not None:
            raise ValueError("with a chunk function, yield (X, weights) in place of sample_weight")
        if labels is not None:
            raise ValueError("with a chunk function, yield (X, weights or None, labels) for labels")
        return Streamed(X, columns)
    return _open_local(X, weights, columns, labels)


def _open_local(X: Any, weights: Any, columns: Sequence[str] | None, labels: Any) -> LocalSource:
    if isinstance(X, Table):
        source = _held(X.values, weights, labels, X.names)
        source.columns = X.names
        return source
    X = frames.wrap(X, columns)
    if isinstance(X, frames.Query):
        return Queried(X, _checked_beside(X, weights, labels))
    return _held(X, weights, labels, None)


def _held(X: Any, weights: Any, labels: Any, names: tuple[str, ...] | None) -> LocalSource:
    X = _checked(X)
    beside = _checked_beside(X, weights, labels)
    if all(a is None or (isinstance(a, np.ndarray) and is_native(a)) for a in (X, *beside)):
        return InMemory(Chunk(X, *beside, columns=names))
    if math.prod(X.shape) <= CHUNK_VALUES:
        return InMemory(read_slice(X, beside, 0, X.shape[0]))
    return Sliced(X, beside)


def read_whole(X: Any, weights: Any = None, columns: Sequence[str] | None = None) -> Chunk:
    """For rows that are few enough to convert at once."""
    if type(X) is np.ndarray and not columns and (weights is None or type(weights) is np.ndarray):
        return Chunk(X, weights)
    X = _checked(frames.collected(X, columns))
    _check_found(columns, frames.column_names(X))
    return read_slice(X, _checked_beside(X, weights, None), 0, X.shape[0])


def _checked(X: Any) -> Any:
    X = _sliceable(X, "X")
    check_matrix_shape(X.shape)
    return X


def _checked_beside(X: Any, weights: Any, labels: Any) -> tuple[Any, Any]:
    return _checked_vector(X, weights, "sample_weight"), _checked_vector(X, labels, "labels")


def _checked_vector(X: Any, values: Any, name: str) -> Any:
    if values is None:
        return None
    values = frames.wrap(values, name=name)
    if not isinstance(values, frames.Query):
        values = _sliceable(values, name)
    check_vector_shape(values.shape, X.shape[0], name)
    return values


def _sliceable(values: Any, name: str) -> Any:
    """`values`, as an array unless it is something that should be read by slices."""
    if isinstance(values, Iterator):
        raise TypeError(
            f"{name} is an iterator, which can be read only once: pass a function that returns a "
            "fresh iterator of chunks, or use fastem.OnlineEM"
        )
    is_array = isinstance(values, np.ndarray | np.generic) and not is_masked(values)
    is_eager = is_array or is_sparse(values)
    is_lazy = not is_eager and hasattr(values, "shape") and hasattr(values, "__getitem__")
    return values if is_lazy else as_numbers(values, name)
