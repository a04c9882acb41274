"""Say once that code is being compiled, because people take a silent wait for a hang."""

import contextlib
import sys

_KEPT = "Later runs use the cache, which `fastem compile` can fill ahead of time."
_NOT_KEPT = "No cache can be written, so every run will: set NUMBA_CACHE_DIR to a writable folder."

_is_due = True


def is_interactive() -> bool:
    """Whether someone is watching stderr, on a terminal or in a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def waive() -> None:
    """For a command that says so itself."""
    global _is_due
    _is_due = False


def announce(is_kept: bool) -> None:
    if not _is_due:
        return
    waive()
    with contextlib.suppress(AttributeError, OSError, ValueError):  # stderr is closed, or no file
        if is_interactive():
            from tqdm import tqdm  # its `write` moves any progress bar out of the way

            advice = _KEPT if is_kept else _NOT_KEPT
            tqdm.write(f"fastem: compiling, which can take some seconds. {advice}", sys.stderr)
            sys.stderr.flush()
