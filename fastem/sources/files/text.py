"""Stream the cells of a text table."""

import itertools
import re
import string
import unicodedata
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..wording import counted
from .cells import is_number, is_text, is_word
from .decimals import decimal_mark, doubt_about_commas
from .layout import find_layout
from .lines import SPACES, Record, check_quotes, open_lines, records, split
from .readers import ROW_LABELS, File, Reader, Reading
from .rows import TEXT, as_floats, blank, picked, split_plain, trimmed
from .totals import refusing_sums, without_totals

_BLOCK_CELLS = 2**15  # more spreads the cost of a call to Arrow; fewer stay in the cache
_WORDS_TO_A_NUMBER = 4  # in a column of text, where some identifiers may look like numbers
_MOST_TITLES = 50


class TextReader(Reader):
    is_text = True

    def __init__(self, file: File, reading: Reading) -> None:
        self._layout = layout = find_layout(file, reading)
        super().__init__(file, layout.header, layout.width)
        self._blank_rows, self.decimal = reading.blank_rows, reading.decimal
        self._find_text_columns()
        self.doubt = None if reading.decimal else doubt_about_commas(file, layout)
        if titles := layout.titles:
            self.notes.append(
                f"left out {counted(len(titles), 'line')} above the table, "
                f"starting with {next(filter(None, titles[0].cells))[:40]!r}"
            )
        if self.unused and layout.header is None and reading.header is None:
            line = layout.first_rows[0].line
            self.notes.append(f"took line {line} for data, not names, because it holds numbers")

    def _find_text_columns(self) -> None:
        rows = (row.cells for row in self._layout.first_rows)
        for j, cells in enumerate(itertools.zip_longest(*rows, fillvalue="")):
            others = [cell for cell in cells if not is_number(cell)]
            words, n_numbers = list(filter(is_word, others)), len(cells) - len(others)
            if len(words) > 1 + _WORDS_TO_A_NUMBER * n_numbers:
                self.unused[j] = f"holds text such as {words[0][:40]!r}"
            elif not n_numbers and len(words) == sum(map(is_text, others)):
                self.maybe_text.add(j)
        for j, name in enumerate((self.header or [])[:-1]):
            if not re.fullmatch(r"|Unnamed: 0(\.\d+)?", name):
                break
            self.unused[j] = ROW_LABELS

    def _lines(self) -> Iterator[pa.Array]:
        """Blocks of rows, each row a list of cells."""
        separator, above, spans_lines = self._layout.separator, self._layout.lines_above, False
        with open_lines(self.file, above) as file:
            while lines := list(itertools.islice(file, 1 + _BLOCK_CELLS // self._layout.width)):
                if (plain := split_plain(lines, separator)) is not None:
                    yield plain
                    continue
                reader = split(itertools.chain(lines, file), separator)
                rows = list(itertools.islice(reader, len(lines)))
                spans_lines |= reader.line_num > len(rows) or "\n" in "".join(rows[-1])
                yield trimmed(pa.array(rows, pa.list_(TEXT)), string.whitespace)
        if spans_lines:
            check_quotes(self.file, above, separator)

    def _is_row(self, n_cells: Any) -> Any:
        """Whether a blank line is a row of empty cells: it needs separators, if rows have any."""
        return (n_cells > 1) | (self._layout.width == 1)

    def _rows(self, notes: list[str]) -> Iterator[pa.Array]:
        """Without the totals, and the blank rows that are not to be kept."""
        n_blank = n_passed = 0  # the first are held back until it is known what follows
        for rows in without_totals(self._lines(), notes):
            is_blank = blank(rows)
            is_kept = ~is_blank | self._is_row(np.diff(rows.offsets.to_numpy()))
            if self._blank_rows != "all":
                end = np.flatnonzero(~is_blank).max(initial=-1) + 1
                if end and n_blank:
                    yield pa.ListArray.from_arrays(np.zeros(n_blank + 1, int), pa.array([], TEXT))
                n_blank = n_blank * (not end) + int(is_kept[end:].sum())
                is_kept[end:] = False
            if self._blank_rows == "none":
                n_passed += n_blank + int((is_kept & is_blank).sum())
                n_blank, is_kept = 0, ~is_blank
            if is_kept.any():
                yield rows if is_kept.all() else rows.filter(is_kept)
        if n_passed := n_passed + n_blank:
            notes.append(f"passed over {counted(n_passed, 'row')} in which every cell is empty")

    def blocks(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        if self.decimal is None and decimal_mark(self.file, self._layout, columns) == ",":
            self.decimal = ","
            self.notes.append("took the commas in numbers for decimal marks")
        return refusing_sums(self._numbers(columns), self._line)

    def _numbers(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        layout, n_rows = self._layout, 0
        # With spaces it is not known which cells a short row lacks, and a lone cell is a remark.
        least = layout.width if layout.separator == SPACES else 1 if 0 in columns else 2
        for rows in self._rows(self.notes):
            is_short = (np.diff(rows.offsets.to_numpy()) < least) & ~blank(rows)
            if (is_ragged := is_short | ~blank(rows, layout.width)).any():
                raise ValueError(self._ragged(n_rows + int(is_ragged.argmax())))
            cells = picked(rows, columns, "C")
            yield as_floats(cells, self.decimal or ".").reshape(len(rows), -1)
            n_rows += len(rows)

    def cells(self, columns: Sequence[int]) -> Iterator[list[Any]]:
        for rows in self._rows([]):
            cells = picked(rows, columns, "F")
            if self.decimal == ",":
                cells = pc.replace_substring_regex(
                    cells, r"^([-+]?\d*),(\d+([eE].\d*)?)$", r"\1.\2"
                )
            cells = pc.if_else(pc.equal(cells, ""), None, cells)
            yield [cells[first : first + len(rows)] for first in range(0, len(cells), len(rows))]

    def _record(self, row: int) -> Record:
        above, keeps_blanks = self._layout.lines_above, self._blank_rows != "none"
        with open_lines(self.file, above) as lines:
            rows = (
                record
                for record in records(lines, above, self._layout.separator)
                if any(record.cells) or (keeps_blanks and self._is_row(len(record.cells)))
            )
            return deque(itertools.islice(rows, row + 1), maxlen=1)[0]

    def _line(self, row: int) -> str:
        return f"{self.file}: line {self._record(row).line}"

    def place(self, row: int, column: int) -> str:
        return f"{self._line(row)}, column {self.names[column]!r}"

    def _ragged(self, row: int) -> str:
        line, _, cells = self._record(row)
        advice = "correct or remove that line"
        if row == 0:
            advice += f"; if the table starts there, use --skip {line - 1}"
        if row == 0 and len(cells) == self._layout.width + 1:
            advice += "; if the header lacks a name, add one"
        if self._layout.separator == "," and len(cells) > self._layout.width:
            advice += "; numbers with decimal commas need quotes, or semicolons between them"
        return (
            f"{self.file}: line {line} has {counted(len(cells), 'cell')}, but the table has "
            f"{counted(self._layout.width, 'column')}; {advice}"
        )

    def fault(self, row: int, column: int) -> str:
        line, _, cells = self._record(row)
        cell, advice = cells[column], "correct it, or choose other columns with --columns"
        if is_number(cell) and "," in cell:
            advice = "if that is a decimal comma, and no thousands separator, use --decimal ,"
        elif is_number(cell) and "." in cell:
            advice = "the other numbers have decimal commas"
        elif not is_word(cell) and (odd := re.search(r"[\u2212\xa0]", cell)):
            advice = f"it has the character {unicodedata.name(odd[0])}"
        elif not is_word(cell) and not is_number(cell):
            advice = "save the numbers without any format, or choose others with --columns"
        elif row < _MOST_TITLES and not any(map(is_number, cells)):
            advice += f"; if that line holds the names, use --skip {line - 1}"
        place = self.place(row, column)
        return f"{place} holds {cell[:40]!r}, which is not a finite number; {advice}"
