"""Stream the numbers of a Parquet table."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .readers import BLOCK_VALUES, Reader

_BUFFER_BYTES = 2**16  # for each column; without a buffer, Arrow reads a row group whole
_LEAST_ROWS = 256  # a block costs a call for each column, so a wide one trades memory for time


@contextlib.contextmanager
def _open(path: str) -> Iterator[pq.ParquetFile]:
    with open(path, "rb") as file:  # given a name, Arrow would take some for addresses
        try:
            yield pq.ParquetFile(
                file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError, KeyError, ValueError) as error:
            raise ValueError(f"{path} cannot be read: {error}") from error


def _holds_numbers(field: pa.Field) -> bool:
    if b"ARROW:extension:name" in (field.metadata or {}):  # such as pandas' periods
        return False
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return kind == pa.null() or any(test(kind) for test in tests)


class ParquetReader(Reader):
    def __init__(self, path: str) -> None:
        with _open(path) as file:
            self._schema = file.schema_arrow
            index = (self._schema.pandas_metadata or {}).get("index_columns", [])
        names = self._schema.names
        super().__init__(path, names, len(names))
        self.index_columns = [
            j for j, name in enumerate(names) if name in index or name.startswith("__index_level_")
        ]

    def blocks(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        fields = [self._schema.field(j) for j in columns]
        for field in fields:
            if not _holds_numbers(field):
                kind = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
                raise ValueError(
                    f"{self.path}: column {field.name!r} holds {kind or field.type}, not numbers; "
                    f"choose others with --columns"
                )
        names = [field.name for field in fields]
        n_rows = max(_LEAST_ROWS, BLOCK_VALUES // len(names))
        with _open(self.path) as file:
            for batch in file.iter_batches(n_rows, columns=names, use_threads=False):
                values = (batch.column(name).cast(pa.float64(), safe=False) for name in names)
                yield np.column_stack([column.to_numpy(zero_copy_only=False) for column in values])
