"""Run tasks that release the GIL on a shared pool of threads.

Numba's own `parallel=True` aborts under concurrent callers or kills forked children.
"""

import contextlib
import operator
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

import numba

Item = TypeVar("Item")

# Work is counted in multiply-adds, of which a core does some 4e10 a second.
SHARED_WORK = 4e6  # worth waking another thread for
_BRIEF_WORK = 2e9  # over before anyone waits for Ctrl-C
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
        return numba.config.NUMBA_NUM_THREADS
    if not 1 <= operator.index(threads) <= _MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {_MOST_THREADS}, not {threads}")
    return threads


def hands_for(work: float, most: int) -> int:
    """How many threads this much work keeps busy."""
    return max(1, min(most, int(work / SHARED_WORK)))


def _result(future: Future[Item]) -> Item:
    """Wait in short spells: a notebook's or Windows' Ctrl-C does not wake a sleeping thread."""
    while not future.done():
        with contextlib.suppress(TimeoutError):
            future.exception(0.1)
    return future.result()


def run_together(
    task: Callable[[int], None], count: int, work: float, cancel: Callable[[], None]
) -> None:
    """Call `task(0)` to `task(count - 1)` at once. On an error or Ctrl-C, `cancel` the others."""
    lead = work < _BRIEF_WORK  # joining in is quicker, but compiled code cannot hear Ctrl-C
    others = []
    try:
        for index in range(lead, count):
            others.append(_pool.submit(task, index))
        if lead:
            task(0)
        for other in others:
            _result(other)
    except BaseException:
        cancel()
        wait(others)  # they hold pointers into arrays that are about to be freed
        raise


def overlap(
    items: Iterator[Item], action: Callable[[Item], None], cancel: Callable[[], None]
) -> None:
    """Act on each item in turn, on another thread, while the next is fetched.

    Fetching stays on the caller's thread, to which a database cursor, say, may be tied.
    """
    running: deque[Future[None]] = deque(maxlen=1)
    try:
        for item in items:
            if running:
                _result(running[0])
            running.append(_pool.submit(action, item))
        if running:
            _result(running[0])
    except BaseException:
        cancel()
        wait(running)
        raise
