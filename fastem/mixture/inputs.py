"""Read what a mixture is asked to score, where a vector may be one row."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..sources import frames, open_source
from ..sources.files.paths import is_path, read_path
from ..sources.numbers import as_numbers
from ..sources.source import Source


def one_row(values: Any, columns: Sequence[str] | None) -> np.ndarray:
    """A vector as a row. The labels of a frame, or of a row of one, say which value is which."""
    row = frames.as_row(frames.wrap(values, columns))
    return as_numbers(frames.to_array(row, columns), "X").reshape(1, -1)


def _as_rows(X: Any, D: int, columns: Sequence[str] | None) -> Any:
    """A vector is one row, unless there is one column."""
    X = read_path(X, None, columns, D).values if is_path(X) else frames.wrap(X, columns)
    if isinstance(X, frames.Query):  # whose shape would run it
        return X
    if not hasattr(X, "shape") and not callable(X) and not isinstance(X, Iterator):
        X = as_numbers(X, "X")
    return one_row(X, columns) if len(getattr(X, "shape", (0, 0))) < min(D, 2) else X


def open_for_scoring(X: Any, D: int, columns: Sequence[str] | None, weights: Any = None) -> Source:
    rows = X if isinstance(weights, str) else _as_rows(X, D, columns)
    source = open_source(rows, weights, columns)
    if source.n_features != D:
        raise ValueError(f"X has {source.n_features} columns, but the mixture has {D}")
    return source
