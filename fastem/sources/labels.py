"""Labels that are names, as the numbers of components."""

import itertools
import sys
from typing import Any

import numpy as np

from . import frames
from .files.readers import blocks_of
from .files.spool import spool
from .numbers import is_masked

Names = tuple[str, ...]


def holds_text(values: Any) -> bool:
    values = frames.wrap(values._meta_nonempty if frames.is_dask(values) else values)
    if isinstance(values, frames.Column):
        values = [] if values.data.dtype.is_numeric() else values.data.to_numpy()
    elif not isinstance(values, list | tuple):
        has_objects = getattr(getattr(values, "dtype", None), "kind", "f") in "OUT"
        values = np.asarray(values).flat if has_objects else []
    return any(isinstance(value, str) for value in values)


def numbered(values: Any, name: str) -> tuple[np.ndarray, Names]:
    """A number for each value, or -1 where it is missing, and the sorted values as text."""
    values = frames.wrap(values.compute() if frames.is_dask(values) else values)
    if isinstance(values, frames.Column):
        is_known = ~values.data.is_null().to_numpy()
        known = values.data.drop_nulls().to_numpy()
    else:
        values = values.tolist() if is_masked(values) else values  # with None under the mask
        values = np.asarray(values, object if isinstance(values, list | tuple) else None)
        if values.ndim != 1:
            raise ValueError(f"{name} must have one value for each row, or name a column of X")
        pandas = sys.modules.get("pandas")
        is_known = pandas.notna(values) if pandas else np.not_equal(values, np.array(None))
        known = values[is_known]
    is_number = known == known  # NaN is a missing value too
    is_known[is_known] = is_number
    cells = known[is_number].tolist()
    try:
        names = sorted(set(cells))
    except TypeError:  # values of several types have no order
        names = sorted(set(cells), key=str)
    places = {value: k for k, value in enumerate(names)}
    numbers = np.full(len(is_known), -1, np.int32)
    numbers[is_known] = np.fromiter(map(places.get, cells), np.int32, len(cells))
    return numbers, tuple(map(str, names))


def numbered_labels(labels: Any) -> tuple[np.ndarray, Names]:
    """Among names, -1 marks an unknown label, as it does among numbers."""
    numbers, names = numbered(labels, "labels")
    if "-1" in names:
        unknown = names.index("-1")
        numbers = np.where(numbers == unknown, -1, numbers - (numbers > unknown))
    return numbers, tuple(name for name in names if name != "-1")


def renumbered(labels: np.ndarray, names: Names, order: Names) -> np.ndarray:
    """Labels that count among `names`, as they count among the names of a model's components."""
    if strangers := [name for name in names if name not in order]:
        raise ValueError(f"the label {strangers[0]!r} is not among init's, which are {list(order)}")
    lookup = np.array([*map(order.index, names), -1])
    return spool(lookup[block.astype(int)] for block in blocks_of(labels))


def component_names(names: Names, K: int) -> Names:
    """The labels' names, and then one for each component that has no label."""
    if len(names) > K:
        raise ValueError(
            f"there are {len(names)} labels, and each needs a component, so {K} is too few"
        )
    others = (name for i in itertools.count(1) if (name := f"unlabelled {i}") not in names)
    return *names, *itertools.islice(others, K - len(names))
