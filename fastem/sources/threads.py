"""Run tasks that release the GIL on a shared pool of threads.

Numba's own `parallel=True` aborts under concurrent callers or kills forked children.
"""

import operator
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import numba

Item = TypeVar("Item")

_MOST_THREADS = 1024


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MOST_THREADS, "fastem")  # it starts threads only as needed


_pool: ThreadPoolExecutor
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)


def thread_count(threads: int | None) -> int:
    """By default, the cores that the process may use, or NUMBA_NUM_THREADS."""
    if threads is None:
        return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    if not 1 <= operator.index(threads) <= _MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {_MOST_THREADS}, not {threads}")
    return threads


def run_together(
    task: Callable[[int], None], count: int, cancel: Callable[[], None], *, lead: bool = True
) -> None:
    """Call `task(0)` to `task(count - 1)` at once. On an error or Ctrl-C, `cancel` the others.

    The caller runs the first itself if it may `lead`, which is quicker, but it cannot hear Ctrl-C
    while it is in compiled code.
    """
    others = []
    try:
        for index in range(lead, count):
            others.append(_pool.submit(task, index))
        if lead:
            task(0)
        for other in others:
            other.result()
    except BaseException:
        cancel()
        wait(others)  # they hold pointers into arrays that are about to be freed
        raise


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Yield the items, each fetched on another thread while the one before is in use."""
    upcoming = _pool.submit(next, items, None)
    while (item := upcoming.result()) is not None:
        upcoming = _pool.submit(next, items, None)
        yield item
