"""`fastem predict`, `score`, `impute` and `sample`: the commands that write rows."""

import contextlib
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..mixture import Mixture
from ..mixture.formatting import column_labels
from ..sources.files.readers import BLOCK_VALUES, BlankRows, blocks_of
from ..sources.files.spool import spool
from ..sources.files.tables import Table, positions_of, read_table
from ..sources.wording import counted
from . import note
from .inputs import open_data, report
from .output import check_outputs
from .writers import Columns, Heading, format_of, write_table


@contextlib.contextmanager
def _read_for(options: Namespace, treatment: str) -> Iterator[tuple[Mixture, Table, list[int]]]:
    """The model, its columns of the data, and the positions of the columns to keep."""
    check_outputs([options.output], [options.model])
    if format_of(options.output) == "npy" and options.keep:
        raise ValueError("a .npy file has no place for --keep; write .csv, .tsv or .parquet")
    mixture, chosen = Mixture.load(options.model), options.columns
    if chosen and mixture.columns and set(chosen) == set(mixture.columns):
        chosen = mixture.columns
    blank_rows: BlankRows = "all" if options.drop_missing else "inner"
    with open_data(options, [options.output], blank_rows) as reader:
        kept = list(dict.fromkeys(positions_of(reader, options.keep or ())))
        table = read_table(reader, chosen, mixture.columns, mixture.n_features, aside=kept)
        report(table, "their rows get no result" if options.drop_missing else treatment)
        if (width := table.values.shape[1]) != mixture.n_features:
            raise ValueError(
                f"{reader.file} has {counted(width, 'column')}, but the model has "
                f"{mixture.n_features}; choose them with --columns"
            )
        yield mixture, table, kept


def _with_cells(
    table: Table, columns: Sequence[int], width: int
) -> Iterator[tuple[slice, Columns]]:
    """Runs of rows that are short enough for results `width` wide, and their cells."""
    first, step = 0, 1 + BLOCK_VALUES // max(table.values.shape[1], width)
    for cells in table.reader.cells(columns) if columns else [[]]:
        n_rows = len(cells[0] if cells else table.values)
        for start in range(0, n_rows, step):
            end = min(start + step, n_rows)
            yield slice(first + start, first + end), [column[start:end] for column in cells]
        first += n_rows


def _result_names(taken: list[str], names: list[str]) -> list[str]:
    return [f"fastem_{name}" if name in taken else name for name in names]


def _write_scores(
    options: Namespace,
    table: Table,
    kept: list[int],
    names: list[str],
    method: Callable[[np.ndarray], Columns],
) -> None:
    def scored(block: np.ndarray) -> Columns:
        if not options.drop_missing:
            return method(block)
        is_dropped = np.isnan(block).any(axis=1)
        return [np.ma.masked_array(column, is_dropped) for column in method(block)]

    kept_names = [table.reader.names[j] for j in kept]
    names = kept_names + _result_names(kept_names, names)
    blocks = (
        cells + scored(np.asarray(table.values[rows], np.float64))
        for rows, cells in _with_cells(table, kept, len(names))
    )
    if pandas := table.reader.pandas_metadata:  # it keeps types such as nullable integers
        described = [c for c in pandas["columns"] if c.get("field_name") in kept_names]
        pandas = {"columns": described, "index_columns": [], "column_indexes": []}
    write_table(options.output, Heading(names, len(table.values), True, pandas), blocks)


def _component_names(mixture: Mixture, path: str | None) -> list[str]:
    return ["component"] + ["label"] * (bool(mixture.labels) and format_of(path) != "npy")


def _component_columns(mixture: Mixture, path: str | None, components: np.ndarray) -> Columns:
    if len(_component_names(mixture, path)) == 1:
        return [components]
    return [components, np.array([*(mixture.labels or ()), "noise"])[components]]


_BY_THE_REST = "their rows are scored by the other cells"


def predict(options: Namespace) -> None:
    with _read_for(options, _BY_THE_REST) as (mixture, table, kept):
        has_noise = mixture.noise_box is not None

        def method(X: np.ndarray) -> Columns:
            if options.proba:
                shares = mixture.predict_proba(X)
                return [*shares.T, *[np.maximum(1 - shares.sum(axis=1), 0)] * has_noise]
            return _component_columns(mixture, options.output, mixture.predict(X))

        names = _component_names(mixture, options.output)
        if options.proba:
            endings = [f"_{label}" for label in mixture.labels or ()] or range(mixture.n_components)
            names = [f"p{ending}" for ending in endings] + ["p_noise"] * has_noise
        _write_scores(options, table, kept, names, method)


def score(options: Namespace) -> None:
    with _read_for(options, _BY_THE_REST) as (mixture, table, kept):
        _write_scores(options, table, kept, ["log_density"], lambda X: [mixture.logpdf(X)])


def _filled(cells: Any, values: np.ndarray, is_hole: np.ndarray) -> np.ndarray:
    """For a text file, in which the other cells keep their spelling."""
    return np.where(is_hole, values.astype(object), np.array(cells.tolist(), object))


def impute(options: Namespace) -> None:
    treatment = f"filled them with {'random draws' if options.draw else 'conditional means'}"
    with _read_for(options, treatment) as (mixture, table, _):
        reader, kind = table.reader, format_of(options.output)
        rng = np.random.default_rng(options.seed) if options.draw else None
        whole = spool(mixture.impute(block, rng) for block in blocks_of(table.values))
        columns = sorted(table.positions) if kind == "npy" else range(len(reader.names))
        places = {j: place for place, j in enumerate(columns)}
        if n_others := len(reader.names) - len(columns):
            note(f"left out {counted(n_others, 'other column')}, which a .npy file cannot hold")
        # Text has no types, so in a format that has them the model's columns become numbers.
        is_typed = kind in ("npy", "parquet")
        needs_numbers = kind == "npy" or (is_typed and reader.is_text)
        changed = {
            places[j]: i
            for i, j in enumerate(table.positions)
            if needs_numbers or table.n_missing[i]
        }

        def blocks() -> Iterator[Columns]:
            for rows, cells in _with_cells(table, columns, len(columns)):
                values, is_hole = np.asarray(whole[rows]), np.isnan(table.values[rows])
                for j, i in changed.items():
                    cells[j] = (
                        values[:, i] if is_typed else _filled(cells[j], values[:, i], is_hole[:, i])
                    )
                yield cells

        names = (not is_typed and reader.header) or [reader.names[j] for j in columns]
        pandas = reader.pandas_metadata
        if pandas:  # it would turn a filled column back into integers
            floats = {names[j] for j in changed}
            described = [c for c in pandas["columns"] if c.get("field_name") not in floats]
            pandas = pandas | {"columns": described}
        heading = Heading(names, len(whole), reader.header is not None, pandas)
        write_table(options.output, heading, blocks())


def sample(options: Namespace) -> None:
    check_outputs([options.output], [options.model])
    mixture, rng = Mixture.load(options.model), np.random.default_rng(options.seed)
    step = 1 + 2**16 // mixture.n_features

    def blocks() -> Iterator[Columns]:
        for first in range(0, max(options.rows, 1), step):  # even an empty block has the types
            X, components = mixture.sample(min(step, options.rows - first), rng)
            yield [*X.T, *_component_columns(mixture, options.output, components) * options.labels]

    names = list(column_labels(mixture))
    names += _result_names(names, _component_names(mixture, options.output) * options.labels)
    write_table(options.output, Heading(names, options.rows), blocks())
