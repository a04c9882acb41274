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


def numbered(values: Any) -> tuple[np.ndarray, tuple[str, ...]]:
    """A number for each value, or -1 where it is missing, and the sorted values as text."""
    values = frames.wrap(values.compute() if frames.is_dask(values) else values)
    if isinstance(values, frames.Column):
        is_known = ~values.data.is_null().to_numpy()
        known = values.data.drop_nulls().to_numpy()
    else:
        values = np.asarray(values, object if isinstance(values, list | tuple) else None)
        if values.ndim != 1:
            raise ValueError("group must have one value for each row, or name a column of X")
        pandas = sys.modules.get("pandas")
        is_known = pandas.notna(values) if pandas else np.not_equal(values, np.array(None))
        known = values[is_known]
    is_number = known == known  # NaN is a missing value too
    is_known[is_known] = is_number
    try:
        names, found = np.unique(known[is_number], return_inverse=True)
    except TypeError:  # values of several types have no order
        names, found = np.unique(known[is_number].astype(str), return_inverse=True)
    numbers = np.full(len(is_known), -1, np.int32)
    numbers[is_known] = found
    return numbers, tuple(map(str, names))


def split_off(X: Any, name: str) -> tuple[Any, Any]:
    """A frame without its column of this name, and that column."""
    import narwhals.stable.v2 as nw

    # narwhals is giving up Dask, so it sees only the empty frame that describes one.
    data = nw.from_native(X._meta if frames.is_dask(X) else X, pass_through=True)
    if not isinstance(data, nw.DataFrame | nw.LazyFrame):
        raise ValueError(f"group names the column {name!r}, so X must be a frame or a file")
    if name not in (names := data.collect_schema().names()):
        raise ValueError(f"X has no column {name!r}; its columns are {names}")
    if frames.is_dask(X):
        return X.drop(columns=name), X[name]
    return data.drop(name).to_native(), data.select(name).lazy().collect()[name].to_native()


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
            frame, weights = split_off(frame, weights)
        elif weights is not None:
            raise ValueError("with a group-by, sample_weights must be the name of a column")
        self._whole = read_whole(frame, weights, columns)

    def __call__(self, index: int) -> Chunk:
        whole, rows = self._whole, self._places[index]
        weights = None if whole.weights is None else whole.weights[rows]
        return Chunk(whole.X[rows], weights, columns=whole.columns)
