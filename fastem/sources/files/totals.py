"""Keep the rows of totals that a spreadsheet puts below a table out of the data."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .rows import TEXT, blank, first_filled

_TOTALS = "total", "totals", "grand total", "sum", "mean", "average"
# These could also be a person, a place or a code, so they count only below one of the totals.
_OTHERS = "median", "min", "max", "count", "n", "sd", "std", "stdev", "std dev", "variance"
_FIRST_NAMES, _NAMES = (
    pa.array([*words, *(f"{word}:" for word in words)], TEXT)
    for words in (_TOTALS, _TOTALS + _OTHERS)
)
_FOOTER_ROWS = 8
_ROUNDING = 1e-3  # of a sum, since the file may show fewer digits than were added


def without_totals(blocks: Iterable[pa.Array], notes: list[str]) -> Iterator[pa.Array]:
    """A name that is repeated, or that data follow, is a category, and then every row is kept."""
    blocks, held, seen = iter(blocks), list[pa.Array](), list[str]()
    for rows in blocks:
        names = first_filled(rows)
        is_first = pc.is_in(pc.ascii_lower(names), _FIRST_NAMES).to_numpy(False)
        if not held and not is_first.any():
            yield rows
            continue
        first = 0 if held else int(is_first.argmax())
        if first:
            yield rows[:first]
        held.append(rows[first:])
        is_total = pc.is_in(pc.ascii_lower(names[first:]), _NAMES).to_numpy(False)
        seen += names[first:].filter(is_total).to_pylist()
        if len(set(seen)) < len(seen) or np.any(~(is_total | blank(rows[first:]))):
            notes.append(f"took the rows named {seen[0]!r} for data")
            yield from held
            yield from blocks
            return
    if held:
        notes.append(f"left out the totals below the table, named {seen[0]!r}")


def refusing_sums(
    blocks: Iterable[np.ndarray], place: Callable[[int], str]
) -> Iterator[np.ndarray]:
    """Whatever its name, a row near the end that holds the sums of those above it is an error."""
    n_rows, summary, last = 0, np.zeros((2, 1)), None
    for block in blocks:
        yield block
        rows = np.nan_to_num(block, posinf=0, neginf=0)
        rows = rows if last is None else np.concatenate([last, rows])
        summary, last = _with_rows(summary, rows[:-_FOOTER_ROWS]), rows[-_FOOTER_ROWS:]
        n_rows += len(block)
    for index, row in enumerate(() if last is None else last, max(n_rows - _FOOTER_ROWS, 0)):
        sums, largest = summary
        is_sum = np.isclose(row, sums, _ROUNDING, 0) & (abs(row) / 2 > largest)
        if is_sum.any() and 2 * is_sum.sum() >= np.count_nonzero(row):
            raise ValueError(
                f"{place(index)} holds the sums of the rows above it; remove it, or name it Total"
            )
        summary = _with_rows(summary, row[None])


@np.errstate(all="ignore")
def _with_rows(summary: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each column's sum and its largest magnitude."""
    columns = np.ascontiguousarray(rows.T)  # NumPy is slow to reduce across a few columns
    largest = abs(columns).max(axis=1, initial=0)
    return np.array([summary[0] + columns.sum(axis=1), np.maximum(summary[1], largest)])
