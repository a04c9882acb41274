"""Read a path that a call from Python gives in place of rows."""

import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import files_at, open_reader
from .readers import Reading
from .tables import Column, Table, read_table


def is_path(X: Any) -> bool:
    return isinstance(X, str | os.PathLike)


def read_path(
    path: Any,
    chosen: Sequence[Column] | None,
    needed: Sequence[str] | None,
    width: int | None = None,
    weights: Any = None,
    labels: Any = None,
) -> Table:
    """As `read_table`. Of `weights` and `labels`, it reads those that name a column."""
    names = {"weights": weights, "labels": labels}
    given = {role: value for role, value in names.items() if value is not None}
    names = {role: value for role, value in given.items() if isinstance(value, str)}
    # Scores, and weights or labels from elsewhere, go with the rows by their position.
    reading = Reading(blank_rows="inner" if width or len(given) > len(names) else "none")
    try:
        reader = open_reader(files_at(os.path.expanduser(os.fsdecode(path))), reading)
        table = read_table(reader, chosen, needed, width, keeps_numbers=True, **names)
    except ValueError as error:
        error.args = (message := str(error).replace("--columns", "columns="),)
        if " --" in message:
            error.add_note(
                "That option is the command line's. In Python, read such a file with pandas or "
                "Polars, and pass the frame."
            )
        raise
    if reader.notes:
        warnings.warn(f"{path}: {'; '.join(reader.notes)}", stacklevel=_level_of_the_caller())
    return table


def _level_of_the_caller() -> int:
    """The ways here differ in depth, and a warning should point at the user's line."""
    package, frame, level = str(Path(__file__).parents[2]) + os.sep, sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    return level
