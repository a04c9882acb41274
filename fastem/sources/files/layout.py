"""Work out from its first lines how a text table is laid out."""

import itertools
import re
import statistics
from dataclasses import dataclass

from .cells import is_number, is_text, unguarded
from .headers import could_be_names
from .lines import SPACES, Record, check_quotes, open_lines, records
from .readers import File, Reading

_HEAD_LINES = 300
_HEAD_CHARACTERS, _LEAST_HEAD_LINES = 2**18, 10  # a wide table shows its layout in fewer lines
_PROSE = re.compile(r"^#|[,;:] |:[,;\t]")


@dataclass(frozen=True)
class Layout:
    separator: str
    titles: list[Record]  # above the table
    lines_above: int  # the first row of data
    header: list[str] | None  # "" for a column without a name
    width: int
    first_rows: list[Record]
    has_split_header: bool = False  # its line holds a separator


def _used_width(cells: list[str]) -> int:
    return max(j for j, cell in enumerate(cells) if cell) + 1


def _lacks_a_name_for_labels(names: list[str], body: list[list[str]], is_quoted: bool) -> bool:
    """As R's write.table has it: each row starts with its own label, and the header does not."""
    labels = [cells[0] for cells in body]
    if not body or any(_used_width(cells) != len(names) + 1 for cells in body):
        return False
    if len(names) == 1:  # or it might be a title
        return labels == [str(i + 1) for i in range(len(body))]
    if all(map(str.isdecimal, labels)) and not is_quoted:  # or they might be measurements
        return all(int(a) < int(b) for a, b in itertools.pairwise(labels))
    return len(set(labels)) == len(labels) and all(c.isdecimal() or is_text(c) for c in labels)


class _Split:
    """The first lines, as one separator splits them. The columns of numbers show the table."""

    def __init__(self, lines: list[str], above: int, separator: str) -> None:
        self.separator = separator
        self.starts_quoted = any(line.startswith('"') for line in lines[1:][-2:])
        self.rows = [row for row in records(lines, above, separator) if any(row.cells)]
        numbered = [row.cells for row in self.rows if any(map(is_number, row.cells))]
        self.n_numbered = len(numbered)
        # The lower rows are the least likely to be titles.
        self.typical = numbered[len(numbered) // 2 :] or [row.cells for row in self.rows[-1:]]
        self.width = statistics.median_high(map(len, self.typical or [[]]))
        self.numeric = [
            j
            for j, column in enumerate(itertools.zip_longest(*self.typical, fillvalue=""))
            if (n := sum(map(is_number, column))) and n > sum(map(is_text, column))
        ]
        self.top = self._find_top()

    def numeric_cells(self, row: Record) -> list[str]:
        return [row.cells[j] for j in self.numeric if j < len(row.cells)]

    def _is_data(self, row: Record) -> bool:
        cells = self.numeric_cells(row)
        return 2 * sum(map(is_number, cells)) > len(self.numeric) and not any(map(is_text, cells))

    def is_wordy(self, row: Record) -> bool:
        cells = self.numeric_cells(row) or row.cells
        return any(map(is_text, cells)) and not any(map(is_number, cells))

    def _find_top(self) -> int:
        """The last row of words above the data, or the next row if that one is a title."""
        above = list(itertools.takewhile(lambda row: not self._is_data(row), self.rows))
        if not self.numeric or not (wordy := [i for i, r in enumerate(above) if self.is_wordy(r)]):
            return 0
        cells, *body = (row.cells for row in self.rows[wordy[-1] :])
        is_title = _used_width(cells) == 1 and self.numeric != [0]
        return wordy[-1] + (is_title and not _lacks_a_name_for_labels(cells, body, False))

    def has_text(self) -> bool:
        return any(is_text(cell) for cells in self.typical for cell in cells)

    def rank(self) -> tuple[bool, int, bool]:
        """The right separator finds numbers, explains the most lines, and may leave no text."""
        odd_rows = (row for row in self.rows[self.top + 1 :] if len(row.cells) != self.width)
        n_unexplained = self.top + sum(map(self.is_wordy, odd_rows))
        return not self.numeric, n_unexplained, self.has_text()


def _first_lines(file: File, skip: int) -> list[str]:
    head, n_lines, size = [], 0, 0
    with open_lines(file, skip) as lines:
        for line in lines:
            head.append(line)
            n_lines, size = n_lines + (not line.isspace()), size + len(line)
            if n_lines >= (_LEAST_HEAD_LINES if size > _HEAD_CHARACTERS else _HEAD_LINES):
                break
    return head


def _best_split(lines: list[str], above: int, separators: str, decimal: str | None) -> _Split:
    """Among equals, the earlier separator wins. The first also serves a table of one column."""
    splits = [_Split(lines, above, separator) for separator in separators]
    enough = max(split.n_numbered for split in splits) / 2
    splitting = [split for split in splits if split.width > 1 and split.n_numbered >= enough]
    if decimal == "," and not splits[-1].has_text():  # the commas are all inside numbers
        splitting = [split for split in splitting if split.separator != ","]
    return min(splitting, key=_Split.rank, default=splits[0])


def _check_titles(file: File, split: _Split, lines: dict[int, str]) -> None:
    """A line that is as wide as the table, and not set apart from it, might hold the names."""
    top = below = split.rows[split.top]
    is_prose = bool(_PROSE.search(lines[top.line]))
    for row in reversed(split.rows[: split.top]):
        if row.last_line + 1 < below.line:
            return
        reads_as_title = (_PROSE.search(lines[row.line]) and not is_prose) or (
            split.width == 1 and len(row.cells[0].split()) > len(top.cells[0].split())
        )
        is_full = len(cells := split.numeric_cells(row)) == len(split.numeric) and all(cells)
        if (
            is_full
            and len(row.cells) <= len(top.cells)
            and split.is_wordy(row)
            and not reads_as_title
        ):
            odd = top if split.is_wordy(top) else split.rows[split.top - 1]
            word = next(filter(is_text, split.numeric_cells(odd) + odd.cells))
            raise ValueError(
                f"{file}: if line {row.line} holds the names, then line {odd.line} has "
                f"{word[:40]!r} among the numbers, and needs correcting; if it is a title, "
                f"--skip {top.line - 1} starts the table at line {top.line}"
            )
        below = row


def _is_header(file: File, split: _Split, top: Record, body: list[Record]) -> bool:
    if len(top.cells) > 1 and top.cells == ["", *map(str, range(len(top.cells) - 1))]:
        return True  # pandas' index, and its names for columns that have none
    cells = split.numeric_cells(top) or top.cells
    has_text, numbers = any(map(is_text, cells)), list(filter(is_number, cells))
    if (has_text and numbers) or could_be_names(cells, list(map(split.numeric_cells, body))):
        raise ValueError(
            f"{file}: line {top.line} could be names or data; say which with --header or "
            "--no-header, or --skip a title"
        )
    return has_text


def _names(cells: list[str], body: list[list[str]], is_quoted: bool) -> list[str]:
    names = list(map(unguarded, cells))
    names[0] = names[0].removeprefix("# ")  # np.savetxt's mark
    if names[0] == "#" and all(len(row) < len(names) for row in body):
        names.pop(0)
    if _lacks_a_name_for_labels(names, body, is_quoted):
        names.insert(0, "")
    if not names[-1] and all(_used_width(row) < len(names) for row in body):
        names.pop()  # a trailing separator
    return names


def find_layout(file: File, reading: Reading) -> Layout:
    above, separators, titles = reading.skip or 0, f"\t;|,{SPACES}", []
    lines = _first_lines(file, above)
    if lines and (excel := re.fullmatch(r'(?i)"?sep=([\t -~])"?[\s,;]*', lines[0])):
        above, separators, lines = above + 1, excel[1], lines[1:]
        titles = [Record(above, above, [f"sep={separators}"])]
    split = _best_split(lines, above, separators, reading.decimal)
    start = split.top if reading.skip is None else 0
    if not split.rows[start:]:
        raise ValueError(f"{file} has no rows" + f" after line {above}" * (above > 0))
    top, *body = rows = split.rows[start:]
    if start:
        if any(row.last_line > row.line for row in split.rows[:start]):
            check_quotes(file, above, split.separator)
        _check_titles(file, split, dict(enumerate(lines, above + 1)))
        titles, above = titles + split.rows[:start], top.line - 1
    if _is_header(file, split, top, body) if reading.header is None else reading.header:
        names = _names(top.cells, [row.cells for row in body], split.starts_quoted)
        return Layout(
            split.separator, titles, top.last_line, names, len(names), body, len(top.cells) > 1
        )
    width = statistics.mode(len(row.cells) for row in rows)
    used = max(_used_width(row.cells) for row in rows if len(row.cells) == width)
    return Layout(split.separator, titles, above, None, max(used, width - 1), rows)
