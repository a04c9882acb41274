"""Choose the columns of a data file, and read them once into a matrix that is mapped from disk."""

import dataclasses
import itertools
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..wording import counted
from .labels import read_labels
from .readers import ArrayReader, Reader, blocks_of
from .spool import spool

Column = str | int

_LEAST_COUNTED_ROWS, _ROWS_PER_JUMP = 3, 20
_FIRST_YEAR, _LAST_YEAR = 1500, 2200


@dataclasses.dataclass(frozen=True)
class Table:
    reader: Reader
    positions: list[int]  # in the file
    values: np.ndarray
    n_missing: np.ndarray  # for each column
    weights: np.ndarray | None = None
    labels: np.ndarray | None = None
    label_names: tuple[str, ...] | None = None

    @property
    def names(self) -> tuple[str, ...] | None:
        names = tuple(self.reader.names[j] for j in self.positions)
        return None if self.reader.header is None else names


def positions_of(reader: Reader, columns: Iterable[Column], by_number: bool = True) -> list[int]:
    """A column is given by its name or, failing that, by its position."""
    names, positions = reader.names, []
    counts, named = Counter(names), {name: j for j, name in enumerate(names)}
    for column in columns:
        if isinstance(column, str) and column in named:
            if counts[column] > 1:
                raise ValueError(f"{reader.file} has more than one column named {column!r}")
            positions.append(named[column])
        elif by_number and str(column).isdecimal() and int(column) < len(names):
            positions.append(int(column))
        else:
            raise ValueError(
                f"{reader.file} has no column {column!r}, only {', '.join(map(repr, names[:30]))}"
                + "; choose with --columns" * (not by_number)
            )
    return positions


class _Census:
    """Counts what each column holds as the blocks go by, and stops at a cell that is at fault."""

    def __init__(self, reader: Reader, columns: list[int], is_optional: list[bool]) -> None:
        self._reader, self._columns, width = reader, columns, len(columns)
        self._is_optional = np.array(is_optional)
        self.n_missing, self.n_numbers = np.zeros(width, int), np.zeros(width, int)
        self._first_faults = np.full(width, np.inf)

    def watch(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        n_rows = 0
        for block in blocks:
            self.n_numbers += len(block)
            if not (is_number := np.isfinite(block)).all():
                self.n_numbers -= (~is_number).sum(axis=0)
                self.n_missing += np.isnan(block).sum(axis=0)
                is_fault = np.isinf(block)
                rows = np.where(is_fault.any(axis=0), n_rows + is_fault.argmax(axis=0), np.inf)
                self._first_faults = np.minimum(self._first_faults, rows)
            self._check()
            n_rows += len(block)
            yield block

    def _check(self) -> None:
        """Text is no fault in a column that has no number, and so will be left out."""
        rows = np.where(self._is_optional & (self.n_numbers == 0), np.inf, self._first_faults)
        if np.isfinite(rows.min()):
            raise ValueError(self._reader.fault(int(rows.min()), self._columns[rows.argmin()]))


def _counts_rows(values: np.ndarray, j: int, most_starts: int) -> bool:
    """Whether the column goes up in steps of one, from 0 or 1.

    A long count may also start elsewhere, or skip some numbers, unless they could be years.
    """
    last, n_starts, n_jumps, n_rows = np.full(1, np.nan), 0, 0, 0
    for block in blocks_of(values):
        column = np.r_[last[-1], block[~np.isnan(block).all(axis=1), j]]
        steps = np.diff(column)
        is_start = ~(steps > 0)
        n_jumps += np.sum((steps != 1) & ~(is_start & np.isin(column[1:], (0, 1))))
        last, n_starts, n_rows = column, n_starts + is_start.sum(), n_rows + len(steps)
        if n_starts > most_starts or n_jumps * _ROWS_PER_JUMP > len(values):
            return False
    are_years = values[0, j] >= _FIRST_YEAR and last[-1] <= _LAST_YEAR
    return n_rows >= _LEAST_COUNTED_ROWS * n_starts and not are_years


def _leave_out(reader: Reader, reasons: dict[int, str]) -> None:
    reader.notes += [
        f"left out column {reader.names[j]!r}, which {reason}" for j, reason in reasons.items()
    ]


def _useless(reader: Reader, values: np.ndarray, n_numbers: np.ndarray) -> dict[int, str]:
    """The columns of `values` that only a whole pass shows to be of no use, and why."""
    reasons = dict.fromkeys(np.flatnonzero(n_numbers == 0).tolist(), "holds no number")
    leading = np.flatnonzero(n_numbers)[:-1].tolist()
    counters = itertools.takewhile(lambda j: _counts_rows(values, j, reader.n_counts), leading)
    return reasons | dict.fromkeys(counters, "counts the rows")


def _of_numbers(
    reader: Reader, roles: list[int], aside: Sequence[int], width: int | None
) -> list[int]:
    """The columns to read when none is named, as far as the start of the file shows."""
    others = [j for j in range(len(reader.names)) if j not in roles]
    others = others if len(others) == width else [j for j in others if j not in aside]
    _leave_out(reader, {j: reader.unused[j] for j in others if j in reader.unused})
    return positions_of(reader, (reader.names[j] for j in others if j not in reader.unused))


def _read_once(reader: Reader, columns: list[int], census: _Census) -> np.ndarray:
    if isinstance(reader, ArrayReader) and columns == list(range(len(reader.names))):
        deque(census.watch(blocks_of(reader.array)), maxlen=0)
        return reader.array
    return spool(census.watch(reader.blocks(columns)))


def read_table(
    reader: Reader,
    chosen: Sequence[Column] | None = None,
    needed: Sequence[str] | None = None,
    width: int | None = None,
    *,
    weights: Column | None = None,
    labels: Column | None = None,
    aside: Sequence[int] = (),
    keeps_numbers: bool = False,
    drops_missing: bool = False,
) -> Table:
    """Read the columns that the user has `chosen`, or else those that a model `needed` by name.

    Failing both, read all the columns of numbers that are not set `aside`. If there are just as
    many as a model's `width`, none is left out. `keeps_numbers` is for `read_labels`.
    """
    weight_at = positions_of(reader, [] if weights is None else [weights])
    label_at = positions_of(reader, [] if labels is None else [labels])
    is_named, roles = bool(chosen or (needed and reader.header)), weight_at + label_at
    if is_named:
        columns = positions_of(reader, chosen or needed or (), bool(chosen))
    else:
        columns = _of_numbers(reader, roles, aside, width)
    if len({*columns, *roles}) < len(columns + roles):
        raise ValueError("a column is named twice among the columns, the weights and the labels")
    expects_two = width == 2 or roles or 1 in aside or (is_named and 1 in columns)
    if reader.doubt and not expects_two:
        raise ValueError(reader.doubt)
    no_columns = ValueError(f"{reader.file} has no column of numbers to use")
    if not columns and reader.is_text:
        raise ValueError(f"{no_columns} near its top; --skip N passes over a long preamble")
    if not columns:
        raise no_columns

    is_settled, D = is_named or len(columns) == width, len(columns)
    is_optional = [not is_settled and j in reader.maybe_text for j in columns]
    census = _Census(reader, columns + weight_at, is_optional + [False] * len(weight_at))
    whole = _read_once(reader, columns + weight_at, census)
    values = whole[:, :D]
    useless = {} if is_settled else _useless(reader, values, census.n_numbers[:D])
    _leave_out(reader, {columns[i]: reason for i, reason in useless.items()})
    if not (kept := [i for i in range(D) if i not in useless]):
        raise no_columns
    if useless:
        values = spool(block[:, kept] for block in blocks_of(values))
    known = read_labels(reader, label_at[0], keeps_numbers) if label_at else (None, None)
    table = Table(
        reader,
        [columns[i] for i in kept],
        values,
        census.n_missing[kept],
        whole[:, D] if weight_at else None,
        *known,
    )
    if drops_missing and (table.n_missing.any() or census.n_missing[D:].any()):
        return _complete(table)
    if census.n_missing[D:].any():
        place = reader.place(int(whole[:, D].argmax()), weight_at[0])  # NaN counts as the largest
        raise ValueError(f"{place} is missing; --drop-missing leaves out rows with no weight")
    return table


def _complete(table: Table) -> Table:
    """Without the rows that lack a value or their weight."""
    X, weights = table.values, table.weights

    def kept(array: np.ndarray) -> Iterator[np.ndarray]:
        end = 0
        for block in blocks_of(X):
            rows, end = slice(end, end + len(block)), end + len(block)
            is_whole = ~np.isnan(block).any(axis=1)
            yield array[rows][is_whole if weights is None else is_whole & ~np.isnan(weights[rows])]

    arrays = {name: getattr(table, name) for name in ("values", "weights", "labels")}
    spooled: dict[str, Any] = {
        name: spool(kept(array)) for name, array in arrays.items() if array is not None
    }
    n_left = len(X) - len(spooled["values"])
    table.reader.notes.append(f"left out {counted(n_left, 'row')} with missing cells")
    return dataclasses.replace(table, n_missing=0 * table.n_missing, **spooled)
