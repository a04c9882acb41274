"""Rows in memory, checked and in a form that the kernels can read."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core import status as statuses
from ..core.data import ABSENT_VIEW, input_view
from ..core.estep.tiles import LARGEST_WEIGHT
from ..core.start.sampling import LARGEST_VALUE
from .numbers import check_matrix_shape, check_weights_shape, readable


@dataclass
class Chunk:
    X: np.ndarray
    weights: np.ndarray | None = None
    first_row: int = 0  # in all the data
    columns: tuple[str, ...] | None = None
    views: tuple[Any, Any] = field(init=False)

    def __post_init__(self) -> None:
        X = readable(self.X, "X")
        check_matrix_shape(X.shape)
        self.X, weights_view = X if X.ndim == 2 else X[:, None], ABSENT_VIEW
        if self.weights is not None:
            self.weights = readable(self.weights, "sample_weight")
            check_weights_shape(self.weights.shape, len(X))
            weights_view = input_view(self.weights)
        self.views = input_view(self.X), weights_view

    def part(self, start: int, end: int) -> "Chunk":
        if end - start == len(self.X):
            return self
        weights = None if self.weights is None else self.weights[start:end]
        return Chunk(self.X[start:end], weights, self.first_row + start, self.columns)

    def copy(self) -> "Chunk":
        weights = None if self.weights is None else self.weights.copy()
        return Chunk(self.X.copy("K"), weights, self.first_row, self.columns)


def _first_outside(values: np.ndarray, low: float, high: float) -> tuple[int, int] | None:
    step = 1 + 2**16 // values.shape[1]
    for first in range(0, len(values), step):
        block = values[first : first + step].astype(np.float64)
        rows, columns = np.nonzero(~((block >= low) & (block <= high)))
        if len(rows):
            return first + int(rows[0]), int(columns[0])
    return None


def error_for(status: int, chunk: Chunk | None = None) -> ValueError:
    """The error for a bad status. It names the value at fault, if that is in `chunk`."""
    message = statuses.message(status)
    if chunk and chunk.weights is not None and status == statuses.BAD_WEIGHT:
        if place := _first_outside(chunk.weights[:, None], 0, LARGEST_WEIGHT):
            row = chunk.first_row + place[0]
            message += f": sample_weight is {chunk.weights[place[0]]} at row {row}"
    elif chunk and status in (statuses.NOT_FINITE, statuses.OVERFLOW):
        limit = LARGEST_VALUE if status == statuses.OVERFLOW else float(np.finfo(np.float64).max)
        if place := _first_outside(chunk.X, -limit, limit):
            name = f" ({chunk.columns[place[1]]!r})" if chunk.columns else ""
            row = chunk.first_row + place[0]
            message += f": X is {chunk.X[place]} at row {row}, column {place[1]}{name}"
    return ValueError(message)


def raise_for(status: int, chunk: Chunk | None = None) -> None:
    if status != statuses.OK:
        raise error_for(status, chunk)


def check_values(chunk: Chunk) -> None:
    """Raise now what a pass would."""
    extreme = max(-float(chunk.X.min(initial=0)), float(chunk.X.max(initial=0)))
    if not extreme < LARGEST_VALUE:
        raise error_for(statuses.OVERFLOW if np.isfinite(extreme) else statuses.NOT_FINITE, chunk)
    if chunk.weights is not None and _first_outside(chunk.weights[:, None], 0, LARGEST_WEIGHT):
        raise error_for(statuses.BAD_WEIGHT, chunk)
