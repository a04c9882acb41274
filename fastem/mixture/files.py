"""Write a file whole or not at all, and a stream where it stands."""

import contextlib
import ctypes
import os
import re
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]

_DESCRIPTOR = re.compile(r"(?:/dev|(?P<process>/proc/\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_ENDINGS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT")]
# Unlike signal.getsignal, this also sees a handler that C code has set.
_handler_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))


def destination(path: FilePath) -> Path:
    """The file or open descriptor that the system would write to, or an error if there is none."""
    with contextlib.suppress(FileNotFoundError):
        os.stat(path)  # raises on a loop of links
    if os.path.isdir(path):
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    folder, name = os.path.split(path)
    if not os.path.isdir(folder or "."):
        raise FileNotFoundError(f"cannot write {path}: there is no folder {folder}")
    target = Path(os.path.realpath(folder), name)
    if _DESCRIPTOR.fullmatch(str(target)):
        os.stat(path)  # raises if it is not open
    elif target.is_symlink():
        return destination(os.path.join(target.parent, os.readlink(target)))
    return target


@contextlib.contextmanager
def writing(path: FilePath) -> Iterator[BinaryIO]:
    """Open `path` for bytes. It may be a pipe or a log, so write in order and never seek."""
    target = destination(path)
    descriptor = _DESCRIPTOR.fullmatch(str(target))
    opened: contextlib.AbstractContextManager[BinaryIO]
    try:
        if descriptor and descriptor["process"] in (None, os.path.realpath("/proc/self")):
            for stream in (sys.__stdout__, sys.__stderr__):
                if stream and not stream.closed:
                    stream.flush()
            # Opened again by name, it would not share its position with the other writers.
            opened = os.fdopen(os.dup(int(descriptor["number"])), "wb")
        elif descriptor or (target.exists() and not target.is_file()):
            opened = target.open("ab")
        else:
            opened = _replacing(target)
        with opened as file:
            yield file
    except OSError as error:
        if error.errno and (error.filename is None or ".fastem-" in str(error.filename)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise


@contextlib.contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".fastem-{secrets.token_hex(8)}")
    with _removing(draft):
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


@contextlib.contextmanager
def _removing(draft: Path) -> Iterator[None]:
    """Remove the draft at the end, even if a signal that nobody handles ends the process."""

    def end(number: int, _: object) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        sys.exit(128 + number)  # a container's first process survives its own signals

    may_handle = threading.current_thread() is threading.main_thread()
    unhandled = [number for number in _ENDINGS if may_handle and not _handler_of(number)]
    try:
        for number in unhandled:
            signal.signal(number, end)
        yield
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
