"""Rows in memory, checked and in a form that the kernels can read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from ..core import status as statuses
from ..core.data import ABSENT_VIEW, input_view
from ..core.estep.tiles import LARGEST_WEIGHT
from ..core.model.shape import Shape, fits_missing
from ..core.start.sampling import LARGEST_VALUE
from .numbers import check_matrix_shape, check_vector_shape, readable

BESIDE = "sample_weight", "labels"
"""The arguments that have a value for each row."""

Result = TypeVar("Result")


@dataclass
class Chunk:
    X: np.ndarray
    weights: np.ndarray | None = None
    labels: np.ndarray | None = None
    first_row: int = 0  # in all the data
    columns: tuple[str, ...] | None = None
    views: tuple[Any, ...] = field(init=False)

    def __post_init__(self) -> None:
        X = readable(self.X, "X")
        check_matrix_shape(X.shape)
        self.X = X if X.ndim == 2 else X[:, None]
        self.weights, weights_view = _viewed(self.weights, len(X), "sample_weight")
        self.labels, labels_view = _viewed(self.labels, len(X), "labels")
        self.views = input_view(self.X), weights_view, labels_view

    def _map(self, function: Callable[[np.ndarray], np.ndarray], first_row: int) -> "Chunk":
        weights, labels = (a if a is None else function(a) for a in (self.weights, self.labels))
        return Chunk(function(self.X), weights, labels, first_row, self.columns)

    def part(self, start: int, end: int) -> "Chunk":
        if end - start == len(self.X):
            return self
        return self._map(lambda values: values[start:end], self.first_row + start)

    def unlabelled(self, keeps_weights: bool) -> "Chunk":
        weights = self.weights if keeps_weights else None
        if self.labels is None and weights is self.weights:
            return self
        return Chunk(self.X, weights, None, self.first_row, self.columns)

    def copy(self) -> "Chunk":
        return self._map(lambda values: values.copy("K"), self.first_row)


def _viewed(values: Any, n_rows: int, name: str) -> tuple[np.ndarray | None, tuple[int, ...]]:
    if values is None:
        return None, ABSENT_VIEW
    vector = readable(values, name)
    check_vector_shape(vector.shape, n_rows, name)
    return vector, input_view(vector)


class MissingCell(ValueError):
    """A model that takes no missing cells has met one."""


def with_holes_if_any(shape: Shape, missing: str, action: Callable[[Shape], Result]) -> Result:
    """Act as if the rows were complete and, on meeting a missing cell, start again.

    So complete data pay nothing, and in other data the first sample usually finds a hole.
    """
    is_allowed = fits_missing(missing)
    try:
        return action(shape)
    except MissingCell:
        if not is_allowed:
            raise
    return action(shape._replace(missing=True))


def _first(values: np.ndarray, is_bad: Callable[[np.ndarray], Any]) -> tuple[int, int] | None:
    values = values if values.ndim == 2 else values[:, None]
    step = 1 + 2**16 // values.shape[1]
    for first in range(0, len(values), step):
        if (bad := is_bad(values[first : first + step].astype(np.float64, copy=False))).any():
            row, column = np.argwhere(bad)[0].tolist()
            return first + row, column
    return None


def _is_bad_weight(weights: np.ndarray) -> np.ndarray:
    return ~((weights >= 0) & (weights <= LARGEST_WEIGHT))


def column_name(j: int, columns: tuple[str, ...] | None) -> str:
    return f"column {j}" + (f" ({columns[j]!r})" if columns else "")


def error_for(status: int, chunk: Chunk | None = None, shape: Shape | None = None) -> ValueError:
    """The error for a bad status. It names the value at fault, if that is in `chunk`."""
    message = statuses.message(status)
    if chunk and chunk.weights is not None and status == statuses.BAD_WEIGHT:
        if place := _first(chunk.weights, _is_bad_weight):
            row = chunk.first_row + place[0]
            message += f": sample_weight is {chunk.weights[place[0]]} at row {row}"
    elif chunk and chunk.labels is not None and shape and status == statuses.BAD_LABEL:
        known = range(-1, shape.K)
        if place := _first(chunk.labels, lambda y: ~(np.isin(y, known) | np.isnan(y))):
            message = (
                f"a label must be from 0 to {shape.K - 1}, or -1 if unknown, "
                f"but it is {chunk.labels[place[0]]} at row {chunk.first_row + place[0]}; "
                "labels that are names, and not the components' numbers, must be text"
            )
    elif chunk and status in (statuses.NOT_FINITE, statuses.OVERFLOW):
        limit = LARGEST_VALUE if status == statuses.OVERFLOW else float(np.finfo(np.float64).max)
        allows_holes = bool(shape and shape.missing)
        if place := _first(
            chunk.X, lambda x: abs(x) > limit if allows_holes else ~(abs(x) <= limit)
        ):
            value, row = chunk.X[place], chunk.first_row + place[0]
            message = "the data contain infinity" if np.isinf(value) else message
            message += f": X is {value} at row {row}, {column_name(place[1], chunk.columns)}"
            return MissingCell(message) if np.isnan(value) else ValueError(message)
    return ValueError(message)


def raise_for(status: int, chunk: Chunk | None = None, shape: Shape | None = None) -> None:
    if status != statuses.OK:
        raise error_for(status, chunk, shape)


def check_values(chunk: Chunk, shape: Shape) -> None:
    """Raise now what a pass would."""
    lowest, highest = (np.fmin, np.fmax) if shape.missing else (np.minimum, np.maximum)
    extremes = (float(each.reduce(chunk.X, None, initial=0)) for each in (lowest, highest))
    if not (extreme := max(map(abs, extremes))) < LARGEST_VALUE:
        status = statuses.OVERFLOW if np.isfinite(extreme) else statuses.NOT_FINITE
        raise error_for(status, chunk, shape)
    if chunk.weights is not None and _first(chunk.weights, _is_bad_weight):
        raise error_for(statuses.BAD_WEIGHT, chunk)
