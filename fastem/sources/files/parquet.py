"""Stream the columns of a Parquet table."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .readers import BLOCK_VALUES, ROW_LABELS, File, Reader

_BUFFER_BYTES = 2**16  # for each column; without a buffer, Arrow reads a row group whole
_LEAST_ROWS = 256  # a block costs a call for each column, so a wide one trades memory for time


@contextlib.contextmanager
def _open(file: File) -> Iterator[pq.ParquetFile]:
    with file.open() as data:  # given a name, Arrow would take some for addresses
        try:
            yield pq.ParquetFile(
                data, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError, KeyError, ValueError) as error:
            raise ValueError(f"{file} cannot be read: {error}") from error


def _other_content(field: pa.Field) -> str | None:
    """What a column holds, unless that is numbers."""
    extension = (field.metadata or {}).get(b"ARROW:extension:name")  # such as pandas' periods
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    if not extension and (kind == pa.null() or any(test(kind) for test in tests)):
        return None
    return f"holds {extension.decode() if extension else kind}, not numbers"


class ParquetReader(Reader):
    def __init__(self, file: File) -> None:
        with _open(file) as table:
            self._schema = schema = table.schema_arrow
            metadata = schema.pandas_metadata
        super().__init__(file, schema.names, len(schema))
        self.pandas_metadata, index = metadata, (metadata or {}).get("index_columns", [])
        for j, field in enumerate(schema):
            is_index = field.name in index or field.name.startswith("__index_level_")
            if reason := ROW_LABELS if is_index else _other_content(field):
                self.unused[j] = reason

    def blocks(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        for j in columns:
            if content := _other_content(self._schema.field(j)):
                raise ValueError(
                    f"{self.file}: column {self.names[j]!r} {content}; choose others with --columns"
                )
        for cells in self.cells(columns):
            values = (column.cast(pa.float64(), safe=False) for column in cells)
            yield np.column_stack([column.to_numpy(zero_copy_only=False) for column in values])

    def cells(self, columns: Sequence[int]) -> Iterator[list[Any]]:
        names = [self._schema.field(j).name for j in columns]
        n_rows = max(_LEAST_ROWS, BLOCK_VALUES // len(names))
        with _open(self.file) as table:
            for batch in table.iter_batches(n_rows, columns=names, use_threads=False):
                yield [batch.column(name) for name in names]
