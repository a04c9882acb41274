"""Write a table as text, .npy or Parquet, a block of rows at a time."""

import codecs
import csv
import gzip
import io
import itertools
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO

import numpy as np

from ..extras import needs_extra
from ..mixture.files import writing
from ..sources.files.cells import guarded

Columns = list[Any]
"""A block of rows. Each column is an array of NumPy's, which may be masked, or of Arrow's."""

_FORMATS = {".npy": "npy", ".parquet": "parquet", ".pq": "parquet", ".gz": "gz"}
_OTHER_FORMATS = ".npz", ".xlsx", ".xls", ".json", ".feather", ".h5", ".zip", ".zst", ".bz2", ".xz"
_GROUP_CELLS, _LEAST_GROUP_ROWS = 2**21, 256  # each row group describes all the columns again


class Heading(NamedTuple):
    names: Sequence[str]
    n_rows: int
    has_names: bool = True  # if not, text has no header
    pandas_metadata: dict[str, Any] | None = None


def format_of(path: str | None) -> str:
    suffix = Path(path or "").suffix.lower()
    is_packed = suffix == ".gz" and Path(Path(path or "").stem).suffix.lower() in _FORMATS
    if suffix in _OTHER_FORMATS or is_packed:
        raise ValueError(f"cannot write {path}: the output may be .csv, .tsv, .parquet or .npy")
    return _FORMATS.get(suffix, "text")


def write_table(path: str | None, heading: Heading, blocks: Iterable[Columns]) -> None:
    kind = format_of(path)
    delimiter = "\t" if ".tsv" in Path((path or "").lower()).suffixes else ","
    if path is None:
        _write_text(sys.stdout, delimiter, heading, blocks)
        return
    with writing(path) as file:
        if kind == "npy":
            _write_array(file, heading.n_rows, blocks)
        elif kind == "parquet":
            _write_parquet(file, heading, blocks)
        elif kind == "gz":
            with io.TextIOWrapper(
                gzip.GzipFile("", "wb", fileobj=file), "utf-8", newline=""
            ) as text:
                _write_text(text, delimiter, heading, blocks)
        else:
            _write_text(codecs.getwriter("utf-8")(file), delimiter, heading, blocks)


def _write_array(file: BinaryIO, n_rows: int, blocks: Iterable[Columns]) -> None:
    for i, columns in enumerate(blocks):
        block = np.column_stack(
            [np.ma.filled(column, np.nan if column.dtype.kind == "f" else -1) for column in columns]
        )
        if i == 0:
            shape = (n_rows, len(columns)) if len(columns) > 1 else (n_rows,)
            header = {"descr": block.dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        file.write(block.tobytes())


def _write_parquet(file: BinaryIO, heading: Heading, blocks: Iterable[Columns]) -> None:
    with needs_extra("files"):
        import pyarrow as pa
        import pyarrow.parquet as pq

    metadata = {"pandas": json.dumps(heading.pandas_metadata)} if heading.pandas_metadata else None
    tables = (pa.table(columns, heading.names, metadata=metadata) for columns in blocks)
    group: list[pa.Table] = []
    first, n_rows = next(tables), 0
    most_rows = max(_LEAST_GROUP_ROWS, _GROUP_CELLS // len(heading.names))
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            if n_rows >= most_rows:
                writer.write_table(pa.concat_tables(group))
                group, n_rows = [], 0
            group.append(table.cast(first.schema))  # the files of a set may differ in their types
            n_rows += len(table)
        writer.write_table(pa.concat_tables(group))


def _text(cell: Any) -> str:
    """The csv module would not quote a lone carriage return, which would then start a new row."""
    return guarded(str(cell)).replace("\r\n", "\n").replace("\r", "\n")


def _cells(column: Any) -> list[Any]:
    cells = column.tolist()
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return cells
    return [cell if cell is None else _text(cell) for cell in cells]


def _write_text(
    file: TextIO | codecs.StreamWriter, delimiter: str, heading: Heading, blocks: Iterable[Columns]
) -> None:
    header = [[[_text(name)] for name in heading.names]] * heading.has_names
    for columns in itertools.chain(header, (list(map(_cells, block)) for block in blocks)):
        text = io.StringIO()
        writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
        writer.writerows(zip(*columns, strict=True))
        file.write(text.getvalue())
