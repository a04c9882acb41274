"""Read the tables that people keep in files. Nothing here prints: a reader collects notes."""

import glob
import os
import re
import stat
from pathlib import Path

from ...extras import needs_extra
from .joined import JoinedReader
from .readers import ArrayReader, File, Reader, Reading

_PARQUET = (".parquet", ".pq")


def _is_parquet(path: Path) -> bool:
    """Hive and Athena give their files no suffix."""
    if path.suffix or not path.is_file():
        return path.suffix.lower() in _PARQUET
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def files_at(path: str) -> list[File]:
    """The file itself, a folder's Parquet files, or those that a pattern matches."""
    if os.path.isdir(path):
        found = [
            str(file)
            for file in Path(path).rglob("*")
            # Spark and others keep drafts and logs under such names.
            if not any(part[0] in "._" for part in file.relative_to(path).parts)
            and _is_parquet(file)
        ]
        lack = "is a folder with no Parquet file"
    elif os.path.lexists(path) or glob.escape(path) == path:
        return [File(path)]
    else:
        found, lack = glob.glob(path, recursive=True), "matches no file"
    if not (
        files := [File(name) for name in sorted(found, key=_by_number) if os.path.isfile(name)]
    ):
        raise FileNotFoundError(f"{path} {lack}")
    return files


def _by_number(name: str) -> list[int | str]:
    """So that part.10 follows part.9."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


def open_reader(files: list[File], reading: Reading) -> Reader:
    if len(files) > 1:
        return JoinedReader(files, lambda file: open_reader([file], reading))
    (file,) = files
    is_array = file.name.lower().endswith(".npy")
    if (is_array or file.copy is None) and not stat.S_ISREG(os.stat(file.name).st_mode):
        raise ValueError(f"{file} is not a regular file")
    if is_array:
        return ArrayReader(file)
    with needs_extra("files"):
        from .parquet import ParquetReader
        from .text import TextReader
    is_parquet = file.copy is None and _is_parquet(Path(file.name))
    return ParquetReader(file) if is_parquet else TextReader(file, reading)
