"""Read the columns of a data file once, into a matrix that is mapped from disk."""

import os
import tempfile
from argparse import Namespace
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..extras import needs_extra
from ..mixture import Mixture
from ..mixture.formatting import counted
from . import note
from .readers import ArrayReader, Reader, blocks_of


@dataclass(frozen=True)
class Table:
    values: np.ndarray
    names: list[str] | None
    has_gaps: bool = False  # missing cells, as NaN

    def complete(self) -> "Table":
        """Without the rows that have a missing cell."""
        if not self.has_gaps:
            return self
        kept = _spool(block[~np.isnan(block).any(axis=1)] for block in blocks_of(self.values))
        note(f"left out {counted(len(self.values) - len(kept), 'row')} with missing cells")
        return Table(kept, self.names)


def _spool(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Gather blocks of rows in a temporary file."""
    n_rows = width = 0
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block, np.float64).data)
            n_rows, width = n_rows + len(block), block.shape[1]
        file.flush()
        if n_rows * width == 0:
            raise ValueError("there is no row of numbers to use")
        return np.memmap(file, np.float64, "r", shape=(n_rows, width))


def _open(options: Namespace) -> Reader:
    path = options.data
    os.stat(path)
    if not os.path.isfile(path):
        raise ValueError(f"{path} is not a regular file")
    if path.lower().endswith(".npy"):
        return ArrayReader(path)
    with needs_extra("files"):
        from .parquet import ParquetReader
        from .text import TextReader
    if path.lower().endswith((".parquet", ".pq")):
        return ParquetReader(path)
    return TextReader(path, options.skip, options.decimal, options.header)


def _positions(reader: Reader, names: Iterable[str], by_number: bool = True) -> Iterator[int]:
    labels = reader.labels
    counts, positions = Counter(labels), {label: j for j, label in enumerate(labels)}
    for name in names:
        if counts[name] > 1:
            raise ValueError(f"{reader.path} has more than one column named {name!r}")
        if name in positions:
            yield positions[name]
        elif by_number and name.isdecimal() and int(name) < len(labels):
            yield int(name)
        else:
            raise ValueError(
                f"{reader.path} has no column {name!r}, only {', '.join(map(repr, labels[:30]))}; "
                f"choose with --columns"
            )


def _choose(
    reader: Reader, wanted: Sequence[str] | None, needed: Sequence[str] | None, weights: int | None
) -> tuple[list[int], bool]:
    """The positions of the columns to read, and whether the user or the model named them."""
    if wanted:
        chosen = list(_positions(reader, wanted))
        if len({*chosen, weights}) <= len(chosen):
            raise ValueError("a column is named twice in --columns and --weights")
        return chosen, True
    if needed and reader.has_names:
        return list(_positions(reader, needed, False)), True
    index = [j for j in reader.index_columns if j != weights]
    reader.notes += [f"took column {j} for row labels, and left it out" for j in index]
    rest = [label for j, label in enumerate(reader.labels) if j not in (*index, weights)]
    if not rest:
        raise ValueError(f"{reader.path} has no column to use; choose with --columns")
    return list(_positions(reader, rest)), False


class _Gaps:
    """Counts the missing cells of each column as the blocks go by."""

    def __init__(self, width: int) -> None:
        self.counts, self.first_rows = np.zeros(width, int), np.full(width, np.inf)

    def watch(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        n_rows = 0
        for block in blocks:
            if (missing := np.isnan(block)).any():
                self.counts += missing.sum(axis=0)
                first_rows = np.where(missing.any(axis=0), n_rows + missing.argmax(axis=0), np.inf)
                self.first_rows = np.minimum(self.first_rows, first_rows)
            n_rows += len(block)
            yield block


def read_table(
    options: Namespace,
    wanted: Sequence[str] | None,
    weights: str | None,
    model: Mixture | None = None,
) -> Table:
    """The `wanted` columns, else those the `model` names, else all; then that of the `weights`."""
    reader = _open(options)
    reader.keeps_blank_rows = options.drop_missing
    weight_column = None if weights is None else next(_positions(reader, [weights]))
    chosen, is_named = _choose(reader, wanted, model.columns if model else None, weight_column)
    expects_two = (is_named and 1 in chosen) or weights or (model and model.n_features == 2)
    if reader.doubt and not expects_two:
        raise ValueError(reader.doubt)
    optional = np.array([not is_named] * len(chosen) + [False] * (weights is not None))
    chosen += [] if weight_column is None else [weight_column]
    gaps = _Gaps(len(chosen))
    if isinstance(reader, ArrayReader) and chosen == list(range(len(reader.labels))):
        values = reader.array
        deque(gaps.watch(blocks_of(values)), maxlen=0)
    else:
        values = _spool(gaps.watch(reader.blocks(chosen)))
    is_kept = ~optional | (gaps.counts < len(values))
    if not is_kept.all():
        empty = [reader.labels[j] for j, keep in zip(chosen, is_kept, strict=True) if not keep]
        reader.notes += [f"left out the empty column {label!r}" for label in empty]
        values = _spool(block[:, is_kept] for block in blocks_of(values))
    first_rows, chosen = gaps.first_rows[is_kept], np.array(chosen)[is_kept].tolist()
    has_gaps = bool(np.isfinite(first_rows).any())
    if has_gaps and not options.drop_missing:
        place = reader.place(int(first_rows.min()), chosen[first_rows.argmin()])
        raise ValueError(f"{place} is missing; --drop-missing leaves out such rows")
    for remark in reader.notes:
        note(remark)
    return Table(values, [reader.labels[j] for j in chosen] if reader.has_names else None, has_gaps)
