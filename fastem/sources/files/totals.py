"""Leave out the rows of totals that a spreadsheet puts below a table."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .rows import TEXT, blank, picked

_WORDS = "total", "totals", "grand total", "sum", "mean", "average"
_NAMES = pa.array([*_WORDS, *(f"{word}:" for word in _WORDS)], TEXT)


def without_totals(blocks: Iterable[pa.Array], notes: list[str]) -> Iterator[pa.Array]:
    """A name that is repeated, or that data follow, is a category, and then every row is kept."""
    blocks, held, seen = iter(blocks), list[pa.Array](), list[str]()
    for rows in blocks:
        names = pc.ascii_lower(picked(rows, [0], "C"))
        is_total = pc.is_in(names, _NAMES).to_numpy(False)
        if not held and not is_total.any():
            yield rows
            continue
        first = 0 if held else int(is_total.argmax())
        if first:
            yield rows[:first]
        held.append(rows[first:])
        seen += names.filter(is_total).to_pylist()
        if len(set(seen)) < len(seen) or np.any(~(is_total | blank(rows))[first:]):
            notes.append(f"took the rows named {held[0][0][0].as_py()!r} for data")
            yield from held
            yield from blocks
            return
    if held:
        notes.append(f"left out the totals below the table, named {held[0][0][0].as_py()!r}")
