"""Open DATA as the options say, and report what reading it left out."""

import contextlib
import os
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from typing import BinaryIO

from ..sources.files import files_at, open_reader
from ..sources.files.readers import BlankRows, File, Reader, Reading
from ..sources.files.tables import Table
from ..sources.wording import counted
from . import note
from .output import check_outputs


def _copied(name: str, stream: BinaryIO, stack: contextlib.ExitStack) -> File:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.flush()
    return File(name, copy)


@contextlib.contextmanager
def open_data(
    options: Namespace, outputs: list[str | None], blank_rows: BlankRows
) -> Iterator[Reader]:
    """None of the `outputs` may be one of its files."""
    path = options.data
    with contextlib.ExitStack() as stack:
        if path == "-":
            check_outputs(outputs, [sys.stdin.fileno()])
            files = [_copied("stdin", sys.stdin.buffer, stack)]
        else:
            files = files_at(path)
            check_outputs(outputs, [file.name for file in files])
            if files == [File(path)] and not os.path.isfile(path):  # a pipe, as from <(command)
                files = [_copied(path, stack.enter_context(open(path, "rb")), stack)]
        yield open_reader(files, Reading(options.skip, options.decimal, options.header, blank_rows))


def report(table: Table, treatment: str) -> None:
    """Give the reader's notes, and say what is done about the missing cells."""
    for remark in table.reader.notes:
        note(remark)
    if n_missing := int(table.n_missing.sum()):
        note(f"found {counted(n_missing, 'missing cell')}; {treatment}")
