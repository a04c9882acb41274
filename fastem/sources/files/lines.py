"""The lines of a text file, and the rows of cells that they make."""

import contextlib
import csv
import gzip
import io
import itertools
import re
import string
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .cells import is_number
from .readers import File

SPACES = " "

# Split at the wrong separator, a wide row is one cell. The limit stops a stray quote.
csv.field_size_limit(max(csv.field_size_limit(), 2**24))


class Record(NamedTuple):
    line: int  # its first, from 1
    last_line: int
    cells: list[str]


@contextlib.contextmanager
def open_lines(file: File, skip: int) -> Iterator[Iterator[str]]:
    """The lines after the first `skip`. Reading to the end checks a .gz against its checksum."""
    try:
        with file.open() as packed:
            data: Any = gzip.open(packed) if file.name.lower().endswith(".gz") else packed  # noqa: SIM115
            with io.TextIOWrapper(data, "utf-8-sig", newline="") as text:
                yield itertools.islice(text, skip, None)
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not UTF-8 text, nor named .gz, .npy or .parquet") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{file} cannot be unpacked: {error}") from error
    except csv.Error as error:
        raise ValueError(f"{file} has an unclosed quote, or too long a line: {error}") from error


def split(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    """A csv.reader of the lines."""
    if separator == SPACES:
        lines = (line.strip(" \t\r\n").replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def records(lines: Iterable[str], above: int, separator: str) -> Iterator[Record]:
    """The rows of these lines, which have so many others `above` them."""
    reader, line = split(lines, separator), above
    for row in reader:
        first, line = line + 1, above + reader.line_num
        yield Record(first, line, [cell.strip(string.whitespace) for cell in row])


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a quoted cell runs from a place in one row of numbers to that place in another."""
    lines = re.split(r"[\r\n]+", cell)
    return (
        len(lines) > 1
        and cell.count(separator) == (len(lines) - 1) * (width - 1)
        and any(is_number(part.strip()) for line in lines for part in line.split(separator))
    )


def check_quotes(file: File, skip: int, separator: str) -> None:
    """A stray quote would swallow the rows below it."""
    with open_lines(file, skip) as lines:
        reader, line = split(lines, separator, strict=True), skip
        try:
            for row in reader:
                last = skip + reader.line_num
                if last > line + 1 and any(_holds_rows(cell, separator, len(row)) for cell in row):
                    raise ValueError(
                        f"{file}: the quotes on lines {line + 1} and {last} make one cell of what "
                        "look like rows; remove them if they stand for ditto or inches"
                    )
                line = last
        except csv.Error as error:
            raise ValueError(
                f"{file}: line {line + 1} has a quote that is not closed properly"
            ) from error
