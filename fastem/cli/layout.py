"""Work out from its first lines how a text table is laid out.

DuckDB's own sniffer would skip title rows and comments without a word.
"""

import csv
import gzip
import itertools
import re
import statistics
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .output import FORMULA_STARTS

SPACES = " "
MISSING = r"(?i)|na|n/a|-?nan|null|none|<na>|[-?.]|#[a-z/0]+[!?]?"
"""An empty cell, the usual words for one, and a spreadsheet's errors."""

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+]?(?i:inf|infinity)")
_HEAD_LINES = 200

Record = tuple[int, list[str]]  # the line that it ends on, from 1, and its cells


def records(path: str, skip: int, separator: str) -> Iterator[Record]:
    """The rows that are not blank."""
    opener: Any = gzip.open if path.lower().endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            lines = itertools.islice(file, skip, None)
            if separator == SPACES:
                lines = (line.strip().replace("\t", " ") for line in lines)  # type: ignore[assignment]
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield skip + reader.line_num, cells
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except (csv.Error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} cannot be read as a table: {error}") from error


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _is_text(cell: str) -> bool:
    return not _is_number(cell) and not re.fullmatch(MISSING, cell)


def _used_width(cells: list[str]) -> int:
    return max(j for j, cell in enumerate(cells) if cell) + 1


@dataclass(frozen=True)
class Layout:
    separator: str
    lines_above: int  # the first row of data
    names: list[str] | None  # "" for a column without one
    width: int
    has_index: bool  # the first column holds row labels


def _split_head(path: str, skip: int, decimal: str) -> tuple[str, list[Record]]:
    """The first separator that splits most rows. In one column, any will do."""
    heads = {
        mark: list(itertools.islice(records(path, skip, mark), _HEAD_LINES))
        for mark in f"\t;|,{SPACES}"
    }
    if not all(heads.values()):
        raise ValueError(f"{path} has no rows" + f" after line {skip}" * (skip > 0))
    for separator, head in heads.items():
        splits_numbers = separator == decimal and all(
            _is_number(cells[0]) for _, cells in heads["\t"][1:]
        )
        if statistics.median_high(len(cells) for _, cells in head) > 1 and not splits_numbers:
            return separator, head
    return "\t", heads["\t"]


def _is_header(path: str, first: Record, body: list[list[str]]) -> bool:
    line, cells = first
    holds_numbers = [
        any(_is_number(row[j]) for row in body if j < len(row)) for j in range(len(cells))
    ]
    above_numbers = [cell for cell, numeric in zip(cells, holds_numbers, strict=True) if numeric]
    counts_up = [str(j) for j in range(len(cells))]  # what pandas calls columns without names
    if len(cells) > 1 and cells == ["", *counts_up[:-1]]:
        return True
    has_text, has_numbers = (
        any(map(_is_text, above_numbers or cells)),
        any(map(_is_number, above_numbers)),
    )
    if (has_text and has_numbers) or (len(cells) > 1 and cells == counts_up):
        raise ValueError(
            f"{path}: line {line} could be names or data; "
            f"say which with --header or --no-header, or --skip a title"
        )
    return has_text


def _check_for_title(path: str, head: list[Record]) -> None:
    """The table starts at the first row with a number, or at the row of names above that."""
    width = statistics.median_low(_used_width(cells) for _, cells in head[len(head) // 2 :])
    start = next(
        (
            i
            for i, (_, cells) in enumerate(head)
            if any(map(_is_number, cells)) and 2 * len(cells) > width
        ),
        0,
    )
    if start > 1:
        raise ValueError(
            f"{path}: line {head[0][0]} and line {head[1][0]} both hold text, as a title and names "
            f"would; --skip {head[start - 1][0] - 1} takes the names from line {head[start - 1][0]}"
        )


def _holds_labels(cells: list[str]) -> bool:
    """Row labels are all different, and whole numbers or text."""
    return len(set(cells)) == len(cells) and all(
        cell.isdecimal() or _is_text(cell) for cell in cells
    )


def find_layout(path: str, skip: int, decimal: str, header: bool | None) -> Layout:
    separator, head = _split_head(path, skip, decimal)
    _check_for_title(path, head)
    (line, first), body = head[0], [cells for _, cells in head[1:]]
    if not (_is_header(path, head[0], body) if header is None else header):
        width = statistics.mode(len(cells) for _, cells in head)
        used = max(_used_width(cells) for _, cells in head if len(cells) == width)
        return Layout(separator, skip, None, max(used, width - 1), False)
    names = [
        name[1:] if name[:1] == "'" and name[1:].startswith(FORMULA_STARTS) else name
        for name in first
    ]
    labels = [cells[0] for cells in body]
    counts_rows = bool(body) and labels == [str(i + 1) for i in range(len(body))]
    if all(_used_width(cells) == len(names) + 1 for cells in body) and (
        counts_rows or (len(names) > 1 and any(labels) and all(map(_is_text, labels)))
    ):
        names.insert(0, "")  # as R's write.table has it
    if not names[-1] and all(_used_width(cells) < len(names) for cells in body):
        names.pop()  # a trailing separator
    has_index = names[0] in ("", "Unnamed: 0") and len(names) > 1 and _holds_labels(labels)
    return Layout(separator, line, names, len(names), has_index)
