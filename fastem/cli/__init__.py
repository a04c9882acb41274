"""The `fastem` command. Only the command that runs imports anything heavy."""

import importlib
import os
import sys
import warnings
from collections.abc import Sequence

from .arguments import parse

_MODULES = {
    "fit": "models",
    "show": "models",
    "demo": "demo",
    "compile": "building",
    "build-library": "building",
}


def note(message: object) -> None:
    """Say something on one line of stderr, which leaves stdout to the results."""
    print("fastem:", " ".join(str(message).split()), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(arguments)
    module = importlib.import_module(f"{__name__}.{_MODULES.get(options.command, 'rows')}")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            getattr(module, options.command.replace("-", "_"))(options)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (ValueError, TypeError, OSError, MemoryError, ImportError, RuntimeError) as error:
        is_about_file = isinstance(error, OSError) and error.filename
        note(f"error: {error.filename}: {error.strerror}" if is_about_file else f"error: {error}")  # type: ignore[union-attr]
        return 1
    return 0
