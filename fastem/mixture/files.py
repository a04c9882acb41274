"""Write a file whole or not at all."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

FilePath = str | os.PathLike[str]


def check_destination(path: FilePath) -> None:
    if Path(path).is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if not Path(path).absolute().parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {Path(path).parent}")


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a path to write to, with the same suffixes. It becomes `path` if all goes well."""
    check_destination(path)
    if Path(path).exists() and not Path(path).is_file():  # such as /dev/stdout
        yield Path(path)
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(4)}-{target.name}")
    try:
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
