"""Stream text and Parquet tables through DuckDB.

Columns are addressed by position and paths are bound, so nothing of the user's enters the SQL.
"""

import contextlib
import glob
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import duckdb
import numpy as np
import pyarrow

from .layout import MISSING, SPACES, find_layout, records
from .readers import BLOCK_VALUES, Reader

_SPARE_CELLS = 8  # read past the table's width, to notice a row that is too long
_CSV_OPTIONS = """
    auto_detect = false, header = false, comment = '', null_padding = true, strict_mode = false,
    parallel = false, hive_partitioning = false, skip = $skip, delim = $separator,
    quote = $quote, escape = $quote, compression = $compression
"""
# A cell's number is NULL if the cell is missing, and infinite if it is anything else but a number.
_PRELUDE = f"""
    SET enable_progress_bar = false;
    CREATE MACRO is_blank(cell) AS trim(cell, ' \t') = '';
    CREATE MACRO is_missing(cell) AS regexp_full_match(trim(cell, ' \t'), '{MISSING}');
    CREATE MACRO number(text, cell) AS
        coalesce(TRY_CAST(text AS DOUBLE), if(NOT is_missing(cell), 'inf'::DOUBLE, NULL));
    CREATE MACRO split_words(line) AS regexp_extract_all(line, '"[^"]*"|\\S+');
    CREATE MACRO word(words, place) AS trim(words[place], '"');
"""
_SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}


@contextlib.contextmanager
def _query(path: str, sql: str, **variables: Any) -> Iterator[duckdb.DuckDBPyRelation]:
    try:
        with duckdb.connect(config=_SETTINGS) as connection:
            connection.execute(_PRELUDE)
            # A query with bound parameters would be run to its end at once, in memory.
            for name, value in (variables | {"path": glob.escape(os.path.abspath(path))}).items():
                connection.execute(f"SET VARIABLE {name} = ?", [value])
            yield connection.sql(re.sub(r"\$(\w+)", r"getvariable('\1')", sql))
    except (duckdb.Error, pyarrow.ArrowException, OSError) as error:
        lines = itertools.takewhile(
            lambda line: not line.startswith(("Possible", "LINE")), str(error).splitlines()
        )
        raise ValueError(f"{path} cannot be read: {' '.join(lines)[:300]}") from error


def _matrices(result: duckdb.DuckDBPyRelation, width: int) -> Iterator[np.ndarray]:
    for batch in result.to_arrow_reader(1 + BLOCK_VALUES // width):
        yield np.column_stack([column.to_numpy(zero_copy_only=False) for column in batch.columns])


class ParquetReader(Reader):
    _SOURCE = "read_parquet($path, hive_partitioning = false)"
    _NUMERIC = re.compile(
        r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|BOOLEAN|DECIMAL\(\d+,\d+\)"
    )

    def __init__(self, path: str) -> None:
        with _query(path, f"DESCRIBE FROM {self._SOURCE}") as result:
            self.labels, self._types, *_ = map(list, zip(*result.fetchall(), strict=True))
        self.path, self.has_names = path, True
        if "__index_level_0__" in self.labels:
            self.index_column = self.labels.index("__index_level_0__")

    def blocks(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        for j in columns:
            if not self._NUMERIC.fullmatch(self._types[j]):
                raise ValueError(
                    f"{self.path}: column {self.labels[j]!r} holds {self._types[j]}, not numbers; "
                    f"choose others with --columns"
                )
        values = ", ".join(f"CAST(#{j + 1} AS DOUBLE)" for j in columns)
        with _query(self.path, f"SELECT {values} FROM {self._SOURCE}") as result:
            yield from _matrices(result, len(columns))


class TextReader(Reader):
    def __init__(self, path: str, skip: int, decimal: str, header: bool | None) -> None:
        self._layout = layout = find_layout(path, skip, decimal, header)
        self.path, self._decimal, self.has_names = path, decimal, layout.names is not None
        self.labels = [
            name or f"x{j}" for j, name in enumerate(layout.names or [""] * layout.width)
        ]
        self.index_column = 0 if layout.has_index else None

    def _cells(self, names: list[str]) -> str:
        """SQL for the rows as text, in columns of these names."""
        is_spaced = self._layout.separator == SPACES
        types = ", ".join(f"{name}: 'VARCHAR'" for name in (["line"] if is_spaced else names))
        rows = f"read_csv($path, columns = {{{types}}}, {_CSV_OPTIONS})"
        if not is_spaced:
            return rows
        cells = ", ".join(f"word(words, {j + 1}) AS {name}" for j, name in enumerate(names))
        return f"(SELECT {cells} FROM (SELECT split_words(line) AS words FROM {rows}))"

    def _sql(self, columns: Sequence[int]) -> str:
        """The columns as numbers, then one that is infinite if the row is too long."""
        width = self._layout.width
        names = [f"c{j}" for j in range(width + _SPARE_CELLS)]
        text = "{}" if self._decimal == "." else "translate({}, ',.', '.?')"
        numbers = ", ".join(f"number({text.format(names[j])}, {names[j]})" for j in columns)
        return f"""
            SELECT {numbers}, if(is_blank(concat({", ".join(names[width:])})), 0, 'inf'::DOUBLE)
            FROM {self._cells(names)}
            WHERE TRY_CAST(c0 AS DOUBLE) IS NOT NULL OR NOT is_blank(concat({", ".join(names)}))
        """

    def blocks(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        layout, n_rows = self._layout, 0
        is_spaced = layout.separator == SPACES  # DuckDB cannot split on runs, so it reads lines
        parameters = {
            "skip": layout.lines_above,
            "separator": "\x1f" if is_spaced else layout.separator,
            "quote": "" if is_spaced else '"',
            "compression": "gzip" if self.path.lower().endswith(".gz") else "none",
        }
        with _query(self.path, self._sql(columns), **parameters) as result:
            for block in _matrices(result, len(columns)):
                if (is_bad := np.isinf(block)).any():
                    row = int(is_bad.any(axis=1).argmax())
                    column = None if is_bad[row, -1] else columns[is_bad[row].argmax()]
                    raise ValueError(self._explain(n_rows + row, column))
                n_rows += len(block)
                yield block[:, :-1]

    def _record(self, row: int) -> tuple[int, list[str]]:
        rows = records(self.path, self._layout.lines_above, self._layout.separator)
        return next(itertools.islice(rows, row, None))

    def place(self, row: int, column: int) -> str:
        return f"{self.path}: line {self._record(row)[0]}, column {self.labels[column]!r}"

    def _explain(self, row: int, column: int | None) -> str:
        line, cells = self._record(row)
        if column is None:
            return (
                f"{self.path}: line {line} has {len(cells)} cells, "
                f"but the table has {self._layout.width} "
                "columns; for a title above the table use --skip, "
                f"and for decimal commas --decimal ,"
            )
        advice = "correct it, or choose other columns with --columns"
        if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", cells[column]):
            advice = "if that is a decimal comma, use --decimal ,"
        elif row < 10:
            advice += ", or pass over lines above the table with --skip"
        place = self.place(row, column)
        return f"{place} holds {cells[column][:40]!r}, which is not a finite number; {advice}"
