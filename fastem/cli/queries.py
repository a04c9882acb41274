"""Stream text and Parquet tables through DuckDB.

Columns are addressed by position and paths are bound, so nothing of the user's enters the SQL.
"""

import contextlib
import glob
import itertools
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import duckdb
import numpy as np
import pyarrow

from ..mixture.formatting import counted
from .layout import MISSING, SPACES, Record, find_layout, is_number, records, rows_in
from .readers import BLOCK_VALUES, Reader

_SPARE_CELLS = 8  # read past the table's width, to notice a row that is too long
_BLANK, _RAGGED, _SPANS_LINES = 1, 2, 3  # the forms of a row, where it is not plain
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
        coalesce(TRY_CAST(replace(text, '_', '?') AS DOUBLE),
                 if(NOT is_missing(cell), 'inf'::DOUBLE, NULL));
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
        r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|BOOLEAN|DECIMAL\(\d+,\d+\)|.NULL."
    )

    def __init__(self, path: str) -> None:
        with _query(path, f"DESCRIBE FROM {self._SOURCE}") as result:
            names, self._types, *_ = map(list, zip(*result.fetchall(), strict=True))
        super().__init__(path, names, len(names))
        self.index_columns = [
            j for j, name in enumerate(names) if name.startswith("__index_level_")
        ]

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
        self._is_spaced = layout.separator == SPACES
        # Read by whole lines, a column shows its blank ones, which may be missing values.
        self._is_one_column = layout.width == 1 and layout.separator == "\t"
        self._decimal = decimal
        super().__init__(path, layout.names, layout.width)
        is_unnamed = [re.fullmatch(r"|Unnamed: 0(\.\d+)?", name) for name in layout.names or []]
        self.index_columns = range(len(list(itertools.takewhile(bool, is_unnamed[:-1]))))

    def _cells(self, names: list[str]) -> str:
        """SQL for the rows as text. DuckDB cannot split on runs of spaces, so it reads lines."""
        types = ", ".join(f"{name}: 'VARCHAR'" for name in (["line"] if self._is_spaced else names))
        rows = f"read_csv($path, columns = {{{types}}}, {_CSV_OPTIONS})"
        if not self._is_spaced:
            return rows
        cells = ", ".join(f"word(words, {j + 1}) AS {name}" for j, name in enumerate(names))
        return f"(SELECT {cells} FROM (SELECT split_words(line) AS words FROM {rows}))"

    def _sql(self, columns: Sequence[int]) -> str:
        """The columns as numbers, and then each row's form."""
        width = self._layout.width
        names = [f"c{j}" for j in range(width + _SPARE_CELLS * (not self._is_one_column))]
        text = "{}" if self._decimal == "." else "translate({}, ',.', '.?')"
        numbers = ", ".join(f"number({text.format(names[j])}, {names[j]})" for j in columns)
        whole, beyond = (
            f"concat('', {', '.join([*cells, 'NULL'])})" for cells in (names, names[width:])
        )
        is_short = f"c{width - 1} IS NULL" if self._is_spaced else "false"  # which cell is missing?
        return f"""
            SELECT {numbers}, CASE
                WHEN TRY_CAST(c0 AS DOUBLE) IS NULL AND is_blank({whole}) THEN {_BLANK}
                WHEN {is_short} OR NOT is_blank({beyond}) THEN {_RAGGED}
                WHEN contains({whole}, chr(10)) OR contains({whole}, chr(13)) THEN {_SPANS_LINES}
                ELSE 0 END
            FROM {self._cells(names)}
        """

    def blocks(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        layout, n_rows, n_blank, quotes_checked = self._layout, 0, 0, False
        variables = {
            "skip": layout.lines_above
            if self._is_spaced
            else rows_in(self.path, layout.lines_above, layout.separator),
            "separator": "\x1f" if self._is_spaced or self._is_one_column else layout.separator,
            "quote": "" if self._is_spaced else '"',
            "compression": "gzip" if self.path.lower().endswith(".gz") else "none",
        }
        with _query(self.path, self._sql(columns), **variables) as result:
            for block in _matrices(result, len(columns)):
                is_blank = block[:, -1] == _BLANK
                rows = block[~is_blank] if is_blank.any() else block
                if not quotes_checked and (rows[:, -1] == _SPANS_LINES).any():
                    deque(self._records(strict=True), maxlen=0)  # a stray quote swallows rows
                    quotes_checked = True
                self._check(rows, n_rows, columns)
                n_rows, n_blank = n_rows + len(rows), n_blank + int(is_blank.sum())
                yield (block if self.keeps_blank_rows else rows)[:, :-1]
        if n_rows == 0 and next(self._records(), None):
            raise ValueError(f"{self.path}: a quote above the table is not closed")
        if n_blank and not self.keeps_blank_rows:
            self.notes.append(f"passed over {counted(n_blank, 'row')} in which every cell is empty")

    def _check(self, rows: np.ndarray, first_row: int, columns: Sequence[int]) -> None:
        is_ragged, is_text = rows[:, -1] == _RAGGED, np.isinf(rows)
        if is_ragged.any() or is_text.any():
            row = int((is_ragged | is_text.any(axis=1)).argmax())
            column = None if is_ragged[row] else columns[is_text[row].argmax()]
            raise ValueError(self._explain(first_row + row, column))
        if first_row == 0 and len(rows):
            line, cells = self._record(0)
            for value, j in zip(rows[0], columns, strict=False):
                cell = "".join(cells[j : j + 1])
                if is_number(cell) and float(cell.replace(",", ".")) != value:
                    raise ValueError(f"{self.path}: a quote above line {line} is not closed")

    def _records(self, strict: bool = False) -> Iterator[Record]:
        return records(self.path, self._layout.lines_above, self._layout.separator, strict)

    def _record(self, row: int) -> Record:
        (record,) = deque(itertools.islice(self._records(), row + 1), maxlen=1)
        return record

    def place(self, row: int, column: int) -> str:
        return f"{self.path}: line {self._record(row)[0]}, column {self.labels[column]!r}"

    def _explain(self, row: int, column: int | None) -> str:
        line, cells = self._record(row)
        if column is None:
            return (
                f"{self.path}: line {line} has {counted(len(cells), 'cell')}, but the table has "
                f"{counted(self._layout.width, 'column')}; for a title above the table use --skip, "
                "and for decimal commas --decimal ,"
            )
        cell = "".join(cells[column : column + 1])
        advice = "correct it, or choose other columns with --columns"
        if is_number(cell) and "," in cell:
            advice = "if that is a decimal comma, and no thousands separator, use --decimal ,"
        elif row < 10:
            advice += ", or pass over lines above the table with --skip"
        place = self.place(row, column)
        return f"{place} holds {cell[:40]!r}, which is not a finite number; {advice}"
