"""Decide whether the commas in a text table are decimal marks."""

import re
from collections.abc import Sequence

from .cells import is_number, is_text
from .layout import Layout
from .lines import open_lines
from .readers import File

_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


def decimal_mark(file: File, layout: Layout, columns: Sequence[int]) -> str:
    """The one that most of the first numbers in these columns have."""
    numbers = [
        (line, cells[j])
        for line, _, cells in layout.first_rows
        for j in columns
        if j < len(cells) and is_number(cells[j])
    ]
    commas = [(line, cell) for line, cell in numbers if "," in cell]
    if len(commas) <= sum("." in cell for _, cell in numbers):
        return "."
    if all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
        line, cell = commas[0]
        raise ValueError(
            f"{file}: {cell!r} on line {line} could be {cell.replace(',', '.')} or "
            f"{cell.replace(',', '')}; use --decimal , for the first, and for the second save the "
            "file without thousands separators"
        )
    return ","


def doubt_about_commas(file: File, layout: Layout) -> str | None:
    """A message, if every row would do both as one number with a decimal comma and as two."""
    if layout.has_split_header:
        return None
    if layout.separator != "," and not any("," in row.cells[0] for row in layout.first_rows):
        return None
    doubt = None
    with open_lines(file, layout.lines_above) as lines:
        for line, text in enumerate(map(str.strip, lines), layout.lines_above + 1):
            if is_text(text):
                return None
            if not doubt and "," in text:
                doubt = (
                    f"{file}: {text!r} on line {line} could be one number or two, as could every "
                    "row; say which with --decimal , for one column or --decimal . for two"
                )
    return doubt
