"""Read a column of known labels as the numbers of components."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from .cells import is_number, unguarded
from .readers import Reader, blocks_of
from .spool import spool

# Fewer than the spellings of a missing number, because "none" and "-" are often real labels.
_UNKNOWN = re.compile(r"|NA|N/A|n/a|<NA>|#N/A|NaN|nan|NULL|null|\?")


def _name(cell: Any) -> str:
    """pandas writes whole numbers as 1.0 in a column that has holes."""
    text = "" if cell is None else unicodedata.normalize("NFC", unguarded(str(cell).strip()))
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def _order(name: str) -> tuple[float, str]:
    return float(name.replace(",", ".")) if is_number(name) else np.inf, name


def _look_alikes(names: list[str]) -> list[list[str]]:
    """The sets of names that may be one name, typed in different ways."""
    groups = defaultdict(list)
    for name in names:
        groups[" ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())].append(
            name
        )
    return [group for group in groups.values() if len(group) > 1]


def read_labels(
    reader: Reader, column: int, keeps_numbers: bool
) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """Each row's place among the sorted names, or -1 if its label is unknown; and the names.

    If it `keeps_numbers`, a column of whole numbers is taken as it is, and gives no names.
    """
    seen: dict[str, int] = {}

    def in_order_seen() -> Iterator[np.ndarray]:
        for (cells,) in reader.cells([column]):
            values = cells.tolist()
            codes = {value: seen.setdefault(_name(value), len(seen)) for value in set(values)}
            yield np.array([codes[value] for value in values])

    codes = spool(in_order_seen())
    names = sorted((name for name in seen if not _UNKNOWN.fullmatch(name)), key=_order)
    if "-1" in names and names != ["-1", "1"]:  # that pair is a common code for two classes
        names.remove("-1")
    if not names:
        raise ValueError(f"{reader.file}: column {reader.names[column]!r} holds no label")
    if unknown := sorted(seen.keys() - {"", *names}):
        reader.notes.append(f"took {' and '.join(map(repr, unknown))} for an unknown label")
    for group in _look_alikes(names):
        reader.notes.append(f"took {' and '.join(map(repr, group))} for different labels")
    are_numbers = keeps_numbers and all(map(str.isdecimal, names))
    places = {name: int(name) if are_numbers else k for k, name in enumerate(names)}
    lookup = np.array([places.get(name, -1) for name in seen])
    labels = spool(lookup[block.astype(int)] for block in blocks_of(codes))
    return labels, None if are_numbers else tuple(names)
