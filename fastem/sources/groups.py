"""Rows that belong to known groups: a group for each row, or a frame's group-by."""

import sys
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import frames, read_whole
from .chunk import Chunk


class Groups(NamedTuple):
    keys: list[Hashable]
    key_columns: tuple[str, ...]
    places: Sequence[Any]  # of each group's rows: their positions, or a slice
    frame: Any  # without the key columns
    library: str


def groups_of(value: Any) -> Groups | None:
    """Those of a pandas or Polars group-by. None for anything else."""
    library, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if library == "pandas" and kind.endswith("GroupBy"):
        return _pandas_groups(value)
    return _polars_groups(value) if library == "polars" and kind.endswith("GroupBy") else None


def _pandas_groups(grouped: Any) -> Groups:
    # Numbers, unlike keys, can be compared when they are missing or are unused categories.
    numbers = grouped.ngroup().fillna(-1).to_numpy(int)
    order = np.argsort(numbers, kind="stable")[(numbers < 0).sum() :]
    sizes = grouped.size()
    if sizes.ndim == 2:  # as_index=False puts the keys in columns
        sizes = sizes.set_index(list(sizes.columns[:-1])).iloc[:, 0]
    sizes = sizes[sizes > 0]
    names = [f"key_{j}" if name is None else str(name) for j, name in enumerate(sizes.index.names)]
    places = np.split(order, sizes.cumsum().to_numpy())[:-1]
    frame = grouped.shift(0)  # the public way to the selected columns, without the keys
    frame = frame if frame.ndim == 2 else frame.to_frame()
    return Groups(sizes.index.tolist(), tuple(names), places, frame, "pandas")


def _polars_groups(grouped: Any) -> Groups:
    polars, size = sys.modules["polars"], "\0size"
    lists = grouped.agg(polars.len().alias(size), polars.all()).lazy().collect()
    names = lists.columns[: lists.columns.index(size)]
    lists = lists.sort(names, nulls_last=True)  # Polars has another order on each run
    keys = lists.select(names).rows() if names[1:] else lists[names[0]].to_list()
    ends = lists[size].cum_sum().to_list()
    frame = lists.drop(*names, size).select(polars.all().explode())
    return Groups(keys, tuple(names), list(map(slice, [0, *ends], ends)), frame, "polars")


class GroupReader:
    """Converts the frame once, so that a group costs only a slice of an array."""

    def __init__(self, groups: Groups, columns: Sequence[str] | None, weights: Any) -> None:
        frame, self._places = groups.frame, groups.places
        if isinstance(weights, str):
            weights, columns = (
                frames.column(frame, weights),
                columns or frames.others(frame, weights),
            )
        elif weights is not None:
            raise ValueError("with a group-by, sample_weights must be the name of a column")
        self._whole = read_whole(frame, weights, columns)

    def __call__(self, index: int) -> Chunk:
        whole, rows = self._whole, self._places[index]
        weights = None if whole.weights is None else whole.weights[rows]
        return Chunk(whole.X[rows], weights, columns=whole.columns)
