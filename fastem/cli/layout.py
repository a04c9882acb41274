"""Work out from its first lines how a text table is laid out."""

import contextlib
import csv
import gzip
import itertools
import re
import statistics
import string
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .output import FORMULA_STARTS

SPACES = " "
MISSING = r"(?i)|na|n/a|-?nan|null|none|<na>|[-?.]|#[a-z/0]+[!?]?"
"""An empty cell, the usual words for one, and a spreadsheet's errors."""

NUMBER = r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?|[-+]?(?i:inf|infinity)"

_HEAD_ROWS = 200
_HEAD_CHARACTERS, _LEAST_HEAD_ROWS = 2**20, 10  # a wide table shows its layout in fewer rows

# Split at the wrong separator, a wide row is one cell. The limit stops a stray quote.
csv.field_size_limit(max(csv.field_size_limit(), 2**24))

Record = tuple[int, list[str]]  # the line that it ends on, from 1, and its cells


@contextlib.contextmanager
def open_lines(path: str, skip: int) -> Iterator[Iterator[str]]:
    """The lines after the first `skip`. Reading to the end checks a .gz against its checksum."""
    opener: Any = gzip.open if path.lower().endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield itertools.islice(file, skip, None)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text, nor named .gz, .npy or .parquet") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} cannot be unpacked: {error}") from error
    except csv.Error as error:
        raise ValueError(f"{path} has an unclosed quote, or too long a line: {error}") from error


def split(lines: Iterator[str], separator: str, strict: bool = False) -> Any:
    """A csv.reader of the lines."""
    if separator == SPACES:
        lines = (line.strip(" \t\r\n").replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def records(path: str, skip: int, separator: str, strict: bool = False) -> Iterator[Record]:
    """The rows that are not blank, after `skip` lines."""
    with open_lines(path, skip) as lines:
        reader, line = split(lines, separator, strict), skip
        try:
            for row in reader:
                line = skip + reader.line_num
                if any(cells := [cell.strip(string.whitespace) for cell in row]):
                    yield line, cells
        except csv.Error as error:
            if not strict:
                raise
            raise ValueError(
                f"{path}: line {line + 1} has a quote that is not closed properly"
            ) from error


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell))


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
    doubt: str | None  # why the two columns might be one


def _head(rows: Iterable[Record]) -> list[Record]:
    head, size = [], 0
    for record in itertools.islice(rows, _HEAD_ROWS):
        head.append(record)
        size += sum(map(len, record[1]))
        if size > _HEAD_CHARACTERS and len(head) >= _LEAST_HEAD_ROWS:
            break
    return head


def _split_head(path: str, skip: int, decimal: str | None) -> tuple[str, list[Record]]:
    """The first separator that splits most rows and, if any does, the top one too."""
    heads = {mark: _head(records(path, skip, mark)) for mark in f"\t;|,{SPACES}"}
    if not all(heads.values()):
        raise ValueError(f"{path} has no rows" + f" after line {skip}" * (skip > 0))
    if decimal == "," and not any(_is_text(c) for _, cells in heads[SPACES][1:] for c in cells):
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


def _doubt_about_commas(path: str, skip: int) -> str | None:
    """A message, if every row would also do as one number with a decimal comma."""
    doubt = None
    with open_lines(path, skip) as lines:
        for line, text in enumerate(map(str.strip, lines), skip + 1):
            if _is_text(text):
                return None
            if not doubt and "," in text:
                doubt = (
                    f"{path}: {text!r} on line {line} could be one number or two, as could every "
                    "row; say which with --decimal , for one column or --decimal . for two"
                )
    return doubt


def find_layout(path: str, skip: int, decimal: str | None, header: bool | None) -> Layout:
    separator, head = _split_head(path, skip, decimal)
    _check_for_title(path, head)
    (line, first), body = head[0], [cells for _, cells in head[1:]]
    has_header = _is_header(path, head[0], body) if header is None else header
    above, doubt = line if has_header else skip, None
    if separator == "," and decimal is None and (len(first) == 1 or not has_header):
        doubt = _doubt_about_commas(path, above)
    if has_header:
        names = _names(first, body)
        return Layout(separator, above, names, len(names), doubt)
    width = statistics.mode(len(cells) for _, cells in head)
    used = max(_used_width(cells) for _, cells in head if len(cells) == width)
    return Layout(separator, above, None, max(used, width - 1), doubt)
