"""What the text of one cell means."""

import re

MISSING = r"(?i)|na|n/a|-?nan|null|none|<na>|[-?.]|#[a-z/0]+[!?]?"
"""An empty cell, the usual words for one, and a spreadsheet's errors."""

NUMBER = r"[-+]?([0-9]+\.?|[0-9]*[.,][0-9]+)([eE][-+]?[0-9]+)?|[-+]?(?i:inf|infinity)"
"""With either decimal mark."""

# A spreadsheet saves a number as it shows it: with a currency, a percent sign or thousands marks.
_FORMATTED = re.compile(
    r"[-+\u2212(<>$\u20ac\xa3\xa5\s]*(\d+|\d{1,3}([.,'\u2019\s]\d{3})+)([.,]\d+)?[%)$\u20ac\xa3\s]*"
)
_NUMBER, _MISSING = re.compile(NUMBER), re.compile(MISSING)
_FORMULA = r"(?=\s*[-+=@])"


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_text(cell: str) -> bool:
    return not is_number(cell) and not _MISSING.fullmatch(cell)


def is_word(cell: str) -> bool:
    """Whether it is text, and not a number in any format."""
    return is_text(cell) and not _FORMATTED.fullmatch(cell)


def guarded(cell: str) -> str:
    """With an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if re.match(_FORMULA, cell) and is_text(cell) else cell


def unguarded(cell: str) -> str:
    return re.sub(f"^'{_FORMULA}", "", cell)
