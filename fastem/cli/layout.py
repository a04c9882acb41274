"""Work out from its first lines how a text table is laid out.

DuckDB's own sniffer would skip title rows and comments without a word.
"""

import contextlib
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

_NUMBER = re.compile(
    r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?|[-+]?(?i:inf|infinity)"
)
_HEAD_LINES = 200

Record = tuple[int, list[str]]  # the line that it ends on, from 1, and its cells


@contextlib.contextmanager
def _lines(path: str) -> Iterator[Iterator[str]]:
    opener: Any = gzip.open if path.lower().endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text, nor named .gz, .npy or .parquet") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} cannot be unpacked: {error}") from error


def records(path: str, skip: int, separator: str, strict: bool = False) -> Iterator[Record]:
    """The rows that are not blank, after `skip` lines."""
    with _lines(path) as file:
        lines: Iterator[str] = itertools.islice(file, skip, None)
        if separator == SPACES:
            lines = (line.strip(" \t\r\n").replace("\t", " ") for line in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        line = skip
        try:
            for row in reader:
                line = skip + reader.line_num
                if any(cells := [cell.strip(" \t") for cell in row]):
                    yield line, cells
        except csv.Error as error:
            raise ValueError(
                f"{path}: line {line + 1} has a quote that is not closed properly"
            ) from error


def rows_in(path: str, n_lines: int, separator: str) -> int:
    """How many rows the first lines hold, blank ones included: a quoted cell can span lines."""
    with _lines(path) as file:
        return sum(1 for _ in csv.reader(itertools.islice(file, n_lines), delimiter=separator))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _is_text(cell: str) -> bool:
    return not is_number(cell) and not re.fullmatch(MISSING, cell)


def _used_width(cells: list[str]) -> int:
    return max(j for j, cell in enumerate(cells) if cell) + 1


@dataclass(frozen=True)
class Layout:
    separator: str
    lines_above: int  # the first row of data
    names: list[str] | None  # "" for a column without one
    width: int


def _split_head(path: str, skip: int, decimal: str) -> tuple[str, list[Record]]:
    """The first separator that splits most rows and, if any does, the top one too."""
    heads = {
        mark: list(itertools.islice(records(path, skip, mark), _HEAD_LINES))
        for mark in f"\t;|,{SPACES}"
    }
    if not all(heads.values()):
        raise ValueError(f"{path} has no rows" + f" after line {skip}" * (skip > 0))
    if decimal == "," and all(is_number(cells[0]) for _, cells in heads["\t"][1:]):
        del heads[","]
    splitting = [
        mark
        for mark, head in heads.items()
        if statistics.median_high(len(cells) for _, cells in head) > 1
    ]
    separator = min(splitting, key=lambda mark: len(heads[mark][0][1]) == 1, default="\t")
    return separator, heads[separator]


def _check_for_title(path: str, head: list[Record]) -> None:
    """The table starts at the first row with a number, or at the row of names above that."""
    width = statistics.median_low(_used_width(cells) for _, cells in head[len(head) // 2 :])
    holds_data = [any(map(is_number, cells)) and 2 * len(cells) > width for _, cells in head]
    if any(holds_data) and (start := holds_data.index(True)) > 1:
        names = head[start - 1][0]
        raise ValueError(
            f"{path}: line {head[0][0]} and line {head[1][0]} both hold text, as a title and names "
            f"would; --skip {names - 1} takes the names from line {names}"
        )


def _count_up(numbers: list[str], below: list[str]) -> bool:
    """Whether these look like years, or pandas' names for columns that have none, and not data."""
    if not numbers or not all(map(str.isdecimal, numbers)):
        return False
    first = int(numbers[0])
    is_unlike_the_rest = not all(cell.lstrip("-").isdecimal() for cell in below)
    is_run = list(map(int, numbers)) == list(range(first, first + len(numbers)))
    return is_run and (first == 0) + (len(numbers) > 1) + is_unlike_the_rest >= 2


def _is_header(path: str, first: Record, body: list[list[str]]) -> bool:
    line, cells = first
    below = [
        [row[j] for row in body if j < len(row) and is_number(row[j])] for j in range(len(cells))
    ]
    if len(cells) > 1 and cells == ["", *map(str, range(len(cells) - 1))]:
        return True  # pandas' index, and its names for columns that have none
    tops = [cell for cell, numbers in zip(cells, below, strict=True) if numbers]
    has_text, numbers = any(map(_is_text, tops or cells)), list(filter(is_number, tops))
    if (has_text and numbers) or _count_up(numbers, list(itertools.chain(*below))):
        raise ValueError(
            f"{path}: line {line} could be names or data; say which with --header or --no-header, "
            "or --skip a title"
        )
    return has_text


def _lacks_a_name_for_labels(names: list[str], body: list[list[str]]) -> bool:
    """As R's write.table has it: each row starts with its own label, and the header does not."""
    labels = [cells[0] for cells in body]
    if not body or any(_used_width(cells) != len(names) + 1 for cells in body):
        return False
    if len(names) == 1:  # or it might be a title
        return labels == [str(i + 1) for i in range(len(body))]
    return len(set(labels)) == len(labels) and all(c.isdecimal() or _is_text(c) for c in labels)


def _names(cells: list[str], body: list[list[str]]) -> list[str]:
    names = [re.sub(f"^'(?=[{re.escape(''.join(FORMULA_STARTS))}])", "", cell) for cell in cells]
    names[0] = names[0].removeprefix("# ")  # np.savetxt's mark
    if names[0] == "#" and all(len(row) < len(names) for row in body):
        names.pop(0)
    if _lacks_a_name_for_labels(names, body):
        names.insert(0, "")
    if not names[-1] and all(_used_width(row) < len(names) for row in body):
        names.pop()  # a trailing separator
    return names


def find_layout(path: str, skip: int, decimal: str, header: bool | None) -> Layout:
    separator, head = _split_head(path, skip, decimal)
    _check_for_title(path, head)
    (line, first), body = head[0], [cells for _, cells in head[1:]]
    if _is_header(path, head[0], body) if header is None else header:
        names = _names(first, body)
        return Layout(separator, line, names, len(names))
    width = statistics.mode(len(cells) for _, cells in head)
    used = max(_used_width(cells) for _, cells in head if len(cells) == width)
    return Layout(separator, skip, None, max(used, width - 1))
