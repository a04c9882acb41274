"""Frames and series of any library, read through narwhals.

narwhals is imported inside the functions, so that a program without frames never pays for it.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .numbers import as_numbers, working_dtype

# The types that every library turns into NumPy's, by their names in narwhals.
_PLAIN = {
    "Boolean": np.dtype(bool),
    **{f"Float{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"Int{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"UInt{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}


class Column:
    """A series. A slice of it is a vector, with NaN for a null."""

    def __init__(self, data: Any, name: str) -> None:
        self.data, self.shape, self._name = data, (len(data),), name

    def __getitem__(self, rows: slice) -> np.ndarray:
        return _vector(self.data[rows], self._name)


class Frame:
    """The wanted columns of a frame. A slice of it is a matrix, with NaN for a null."""

    def __init__(self, data: Any, wanted: Sequence[str] | None) -> None:
        dtypes = data.schema.dtypes()
        self.data = data
        self.columns, self._positions = _matched(data.columns, wanted)
        if self._positions:
            dtypes = [dtypes[j] for j in self._positions]
        self.shape = len(data), len(dtypes)
        self._plain = [j for j, dtype in enumerate(dtypes) if _is_plain(dtype)]
        self._others = [j for j, dtype in enumerate(dtypes) if not _is_plain(dtype)]
        types = _numpy_types(dtypes[j] for j in self._plain)
        # Integers of one type are left as they are, so that they need not be copied.
        is_left = len(types) == 1 and types[0].kind != "f" and not _has_extension_types(data)
        self._dtype = None if is_left else _common_float(types)

    def __getitem__(self, rows: slice) -> np.ndarray:
        is_whole = len(range(self.shape[0])[rows]) == self.shape[0]
        part = self.data if is_whole else self.data[rows]
        if self._positions:  # after the rows, because pandas copies the columns that it picks
            part = part[:, self._positions]
        if not self._others:
            return _matrix(part, self._dtype)
        blocks: list[tuple[Any, np.ndarray]] = [
            (j, _frame_column(part[:, j])) for j in self._others
        ]
        if self._plain:
            blocks.append((self._plain, _matrix(part[:, self._plain], self._dtype)))
        matrix = np.empty(part.shape, _common_float(block.dtype for _, block in blocks), "F")
        for place, block in blocks:
            matrix[:, place] = block
        return matrix


class Query:
    """The wanted columns of a lazy frame. Each read runs the query again."""

    def __init__(self, data: Any, wanted: Sequence[str] | None) -> None:
        import narwhals.stable.v2 as nw

        self.columns, positions = _matched(data.collect_schema().names(), wanted)
        self.data = data.select(nw.nth(positions)) if positions else data
        dtypes = self.data.collect_schema().dtypes()
        self.n_features = len(dtypes)
        self.single = (
            all(map(_is_plain, dtypes)) and _common_float(_numpy_types(dtypes)) == np.float32
        )

    @functools.cached_property
    def shape(self) -> tuple[int, int]:
        import narwhals.stable.v2 as nw

        return self.data.select(nw.len()).collect().item(), self.n_features

    def batches(self, n_rows: int) -> Iterator[np.ndarray]:
        """The rows, about `n_rows` at a time. narwhals has no call for this."""
        library, native = self.data.implementation, self.data.to_native()
        if library.is_polars():
            batches = native.collect_batches(chunk_size=n_rows)
        elif library.is_duckdb():
            batches = native.to_arrow_reader(n_rows)
        else:
            batches = [self.data.collect()]
        return (to_array(batch, None) for batch in batches)

    def collect(self) -> Frame:
        return Frame(self.data.collect(), None)


def wrap(value: Any, columns: Sequence[str] | None = None, name: str = "X") -> Any:
    """A `Column`, a `Frame`, a `Query` or a Dask array, for a series or a frame. Else `value`.

    Call this before asking for any attribute: pandas answers with a column or a label of that name.
    """
    if (
        isinstance(value, np.ndarray)
        or type(value).__module__ == "builtins"
        or callable(value)
        or isinstance(value, np.generic | Column | Frame | Iterator)
    ):
        return value
    if is_dask(value):
        return _dask_array(value, columns, name)
    import narwhals.stable.v2 as nw

    data = value.data if isinstance(value, Query) else _through_narwhals(value)
    if isinstance(data, nw.Series):
        return Column(data, name)
    if isinstance(data, nw.DataFrame):
        return Frame(data, columns)
    return Query(data, columns) if isinstance(data, nw.LazyFrame) else value


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "to_dask_array")


def dask_columns(value: Any, columns: Sequence[str] | None) -> tuple[str, ...] | None:
    """If `value` is a Dask frame, the names that the array from `wrap` cannot carry."""
    return _matched(list(value.columns), columns)[0] if is_dask(value) and value.ndim == 2 else None


def _dask_array(table: Any, columns: Sequence[str] | None, name: str) -> Any:
    """A block for each partition. narwhals is giving up Dask, so it sees only the partitions."""
    if table.ndim == 2 and (positions := _matched(list(table.columns), columns)[1]):
        table = table[[table.columns[j] for j in positions]]  # so that Dask reads no others
    example = wrap(table._meta_nonempty, name=name)[:]
    meta = example[:0].astype(working_dtype(example.dtype))
    return table.map_partitions(_block, name, meta.dtype, meta=meta).compute_chunk_sizes()


def _block(partition: Any, name: str, dtype: np.dtype) -> np.ndarray:
    return wrap(partition, name=name)[:].astype(dtype, copy=False)


def collected(value: Any, columns: Sequence[str] | None) -> Any:
    """As `wrap`, but a lazy frame is run once and kept."""
    value = wrap(value, columns)
    return value.collect() if isinstance(value, Query) else value


def to_array(value: Any, columns: Sequence[str] | None) -> Any:
    """A series, or a frame's named columns, with NaN for a null. All else is left as it is."""
    value = collected(value, columns)
    return value[:] if isinstance(value, Column | Frame) else value


def column_names(value: Any) -> tuple[str, ...] | None:
    """The names of what `wrap` returned, if it has any."""
    return value.columns if isinstance(value, Frame | Query) else None


def _described(frame: Any, name: str) -> Any:
    """The frame in narwhals. That is giving up Dask, so it sees only a Dask frame's description."""
    import narwhals.stable.v2 as nw

    data = _through_narwhals(frame._meta if is_dask(frame) else frame)
    if not isinstance(data, nw.DataFrame | nw.LazyFrame):
        raise ValueError(f"{name!r} can name a column only where X is a frame or a file")
    return data


def others(frame: Any, *names: str) -> list[str]:
    """The names of all the frame's columns but these."""
    labels = _described(frame, names[0]).collect_schema().names()
    return [label for label in map(str, labels) if label not in names]


def column(frame: Any, name: str) -> Any:
    """A column, as a series of the frame's own library."""
    data = _described(frame, name)
    if name not in (names := data.collect_schema().names()):
        raise ValueError(f"X has no column {name!r}; its columns are {names}")
    return frame[name] if is_dask(frame) else data.select(name).lazy().collect()[name].to_native()


def as_row(value: Any) -> Any:
    """A labelled series, as `wrap` returned it, as a frame of one row. All else is left alone."""
    if isinstance(value, Column) and value.data.implementation.is_pandas_like():
        return value.data.to_native().to_frame().T
    return value


def _through_narwhals(value: Any) -> Any:
    import narwhals.stable.v2 as nw

    # Of Arrow's types, narwhals takes only the chunked ones. Neither call copies.
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(value, arrow.RecordBatch):
        value = arrow.Table.from_batches([value])
    elif arrow and isinstance(value, arrow.Array):
        value = arrow.chunked_array([value])
    try:
        return nw.from_native(value, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError:
        _names(value.column_names if nw.dependencies.is_pyarrow_table(value) else value.columns)
        raise


def _names(labels: Iterable[Any]) -> tuple[str, ...]:
    names = tuple(map(str, labels))
    if len(set(names)) < len(names):
        raise ValueError(f"X has more than one column named {max(names, key=names.count)!r}")
    return names


def _matched(
    labels: list[Any], wanted: Sequence[str] | None
) -> tuple[tuple[str, ...] | None, list[int] | None]:
    """The names of the columns to read, and their positions unless they are all, in order."""
    names = _names(labels)
    # pandas' default numbers are no names, unless the model's own names are such numbers.
    if labels == list(range(len(labels))) and not (wanted and set(wanted) <= set(names)):
        return None, None
    if not wanted or names == tuple(wanted):
        return names, None
    positions = {name: j for j, name in enumerate(names)}
    if missing := [name for name in wanted if name not in positions]:
        raise ValueError(f"X has no column {missing[0]!r}; its columns are {list(names)}")
    return tuple(wanted), [positions[name] for name in wanted]


def _is_plain(dtype: Any) -> bool:
    return type(dtype).__name__ in _PLAIN


def _numpy_types(dtypes: Iterable[Any]) -> list[np.dtype]:
    """NumPy's types for these plain columns, each once."""
    return list({_PLAIN[type(dtype).__name__] for dtype in dtypes})


def _common_float(types: Iterable[np.dtype]) -> np.dtype:
    return working_dtype(np.result_type(*set(types) or [np.float64]))


def _has_extension_types(data: Any) -> bool:
    """pandas' nullable types convert well only when they are asked for floats."""
    return data.implementation.is_pandas_like() and not all(
        isinstance(dtype, np.dtype) for dtype in data.to_native().dtypes
    )


def _matrix(data: Any, dtype: np.dtype | None) -> np.ndarray:
    if data.implementation.is_pandas():  # narwhals would inspect each column again for each slice
        return data.to_native().to_numpy(dtype)
    return np.asarray(data, dtype)


def _frame_column(series: Any) -> np.ndarray:
    name, advice = f"column {series.name!r} of X", "fit the others with columns="
    if series.dtype.is_nested():
        raise ValueError(f"{name} must hold real numbers, not {series.dtype}; {advice}")
    try:
        return _vector(series, name)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{error}; {advice}") from None


def _vector(series: Any, name: str) -> np.ndarray:
    """The values decide, since a categorical, sparse or object column may hold anything."""
    import narwhals.stable.v2 as nw

    if _is_plain(series.dtype):
        if (values := series.to_numpy()).dtype != object:
            return values
    elif series.dtype.is_numeric():  # decimals and 128-bit integers
        return series.cast(nw.Float64).to_numpy()
    elif series.dtype == nw.Object:
        return as_numbers(series.to_numpy(), name)
    is_null = series.is_null().to_numpy()
    if not is_null.any():
        return as_numbers(series.to_numpy(), name)
    # Nulls go first, because Arrow would turn a null in a dictionary into one of its values.
    known = as_numbers(series.drop_nulls().to_numpy(), name)
    values = np.full((len(series), *known.shape[1:]), np.nan, working_dtype(known.dtype))
    values[~is_null] = known
    return values


def with_values(table: Any, values: np.ndarray, lazy: Any = None) -> Any:
    """A `Column` or a `Frame` as its library has it, with these values where it has holes.

    If a library is given as `lazy`, the result is a lazy frame of that one.
    """
    import narwhals.stable.v2 as nw

    data = table.data.to_frame() if isinstance(table, Column) else table.data
    positions = getattr(table, "_positions", None) or range(values.shape[1])
    filled = [
        nw.new_series(data.columns[position], values[:, j], backend=data.implementation)
        for j, position in enumerate(positions)
        if np.isnan(_frame_column(data[:, position])).any()
    ]
    data = data.with_columns(filled) if filled else data
    data = data.lazy(lazy) if lazy else data
    return (data[:, 0].alias(table.data.name) if isinstance(table, Column) else data).to_native()


def with_dask_values(table: Any, values: Any, columns: Sequence[str] | None) -> Any:
    """The same for Dask. It is lazy, so the model's columns become floats, holes or not."""
    if table.ndim == 1:
        return values[:, 0].to_dask_dataframe(index=table.index).rename(table.name)
    positions = _matched(list(table.columns), columns)[1] or range(len(table.columns))
    filled, labels = table.copy(), [table.columns[j] for j in positions]
    filled[labels] = values.to_dask_dataframe(labels, table.index)
    return filled


def with_row(series: Column, row: np.ndarray, columns: Sequence[str] | None) -> Any:
    """The same for a series that is one row."""
    if (frame := as_row(series)) is series:
        return with_values(series, row[:, None])
    return with_values(wrap(frame, columns), row[None]).iloc[0].rename(series.data.name)
