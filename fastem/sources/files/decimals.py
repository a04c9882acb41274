"""Decide whether the commas in a text table are decimal marks."""

import re
from collections.abc import Sequence

from .cells import is_number, is_text
from .layout import Layout
from .lines import open_lines
from .readers import File

_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def decimal_mark(file: File, layout: Layout, columns: Sequence[int]) -> str:
    """The one that most of the first numbers in these columns have."""
    numbers = [
        (line, j, cells[j])
        for line, _, cells in layout.first_rows
        for j in columns
        if j < len(cells) and is_number(cells[j])
    ]
    commas, points = ([number for number in numbers if mark in number[2]] for mark in ",.")
    mark, marked = (",", commas) if len(commas) > len(points) else (".", points)
    # Three decimals are common after a point, but then whole numbers would have them too.
    has_hundreds = {j for _, j, cell in numbers if len(cell) == 3 and cell.isdecimal()}
    is_doubtful = mark == "," or (
        layout.separator != "," and any(j in has_hundreds for _, j, _ in points)
    )
    if is_doubtful and all(_THOUSANDS.fullmatch(cell) for *_, cell in marked):
        line, _, cell = marked[0]
        raise ValueError(
            f"{file}: {cell!r} on line {line} could be {cell.replace(',', '.')} or "
            f"{cell.replace(mark, '')}; use --decimal {mark} for the first, and for the second "
            "save the file without thousands separators"
        )
    return mark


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
