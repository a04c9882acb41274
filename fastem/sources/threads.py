"""Run tasks that release the GIL on a shared pool of threads.

Numba's own `parallel=True` aborts under concurrent callers or kills forked children, and
`ThreadPoolExecutor` refuses work once the main thread has ended.
"""

import contextlib
import functools
import operator
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from ..compiler.threads import numba_thread_limit
from ..core.team import BRIEF_WORK

Item = TypeVar("Item")

_MOST_THREADS = 1024
_HAS_AFFINITY = hasattr(os, "sched_getaffinity")


def thread_count(threads: int | None) -> int:
    """By default, the least that Numba's setting, the CPU quota and the affinity allow."""
    if threads is None:
        count = min(numba_thread_limit(), _cpu_quota())
        return min(count, len(os.sched_getaffinity(0))) if _HAS_AFFINITY else count
    if not 1 <= operator.index(threads) <= _MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {_MOST_THREADS}, not {threads}")
    return threads


@functools.cache
def _cpu_quota(process: str = "/proc/self") -> int:
    """The CPUs that the tightest of a process's control groups pays for, rounded up."""
    least = _MOST_THREADS
    with contextlib.suppress(OSError, ValueError):  # only Linux has control groups
        for group in _control_groups(Path(process)):
            for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # v2, v1
                with contextlib.suppress(OSError, ValueError):  # no quota is "max", or -1
                    quota, period = map(int, " ".join(_read(group / n) for n in names).split())
                    if quota > 0 and period > 0:
                        least = min(least, -(-quota // period))
    return least


def _control_groups(process: Path) -> Iterator[Path]:
    """The folders of the groups that hold a process, as far up as they are mounted."""
    groups = {}
    for line in _read(process / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _read(process / "mountinfo").splitlines():
        mount, _, system = line.partition(" - ")
        kind = system.partition(" ")[0]
        if kind in groups and (kind == "cgroup2" or "cpu" in re.split("[ ,]", system)):
            root, folder = (Path(_unescape(field)) for field in mount.split(" ")[3:5])
            yield folder
            if groups[kind].is_relative_to(root):
                for name in groups[kind].relative_to(root).parts:
                    yield (folder := folder / name)


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes())


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


class _Job:
    """One call on a thread of the pool, or on the caller's if no other can be had."""

    def __init__(self, function: Callable[[Any], None], argument: Any) -> None:
        self._call: Callable[[], None] | None = functools.partial(function, argument)
        self._errors: list[BaseException] = []
        self._running = threading.Lock()
        self._running.acquire()
        if (inbox := _idle_worker()) is not None:
            inbox.put(self)
        else:
            function(argument)
            self._call = None

    def run(self, inbox: "SimpleQueue[_Job]") -> None:
        assert self._call is not None
        try:
            self._call()
        except BaseException as error:
            self._errors.append(error)
        _idle.append(inbox)  # before the caller wakes, or its next pass would start a new thread
        self._call = None  # an idle thread must not keep the caller's arrays alive
        self._running.release()

    def wait(self) -> None:
        """Wait in short spells: a notebook's or Windows' Ctrl-C does not wake a sleeping thread."""
        while self._call is not None:
            self._running.acquire(timeout=0.1)

    def finish(self) -> None:
        """Wait, and raise what the call raised."""
        self.wait()
        if self._errors:
            raise self._errors.pop()


_idle: list[SimpleQueue[_Job]] = []  # the inbox of each thread that waits for a job
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # threads do not survive a fork


def _serve(inbox: SimpleQueue[_Job]) -> None:
    while True:
        inbox.get().run(inbox)


def _idle_worker() -> SimpleQueue[_Job] | None:
    if sys.is_finalizing():  # other threads will never run again
        return None
    try:
        return _idle.pop()
    except IndexError:
        inbox: SimpleQueue[_Job] = SimpleQueue()
    try:
        # As a daemon it serves until the very end, and does not keep the process alive.
        threading.Thread(target=_serve, args=(inbox,), name="fastem", daemon=True).start()
    except RuntimeError:  # the system's limit on threads, or Python 3.12 as it shuts down
        return None
    return inbox


def run_together(
    task: Callable[[int], None], count: int, work: float, cancel: Callable[[], None]
) -> None:
    """Call `task(0)` to `task(count - 1)` at once. On an error or Ctrl-C, `cancel` the others.

    Where threads cannot be started they run in turn, so none may wait for another to begin.
    """
    lead = work < BRIEF_WORK  # joining in is quicker, but compiled code cannot hear Ctrl-C
    others = []
    try:
        for index in range(lead, count):
            others.append(_Job(task, index))
        if lead:
            task(0)
        for other in others:
            other.finish()
    except BaseException:
        cancel()
        for other in others:
            other.wait()  # they hold pointers into arrays that are about to be freed
        raise


def run_each(
    task: Callable[[int, int], None],
    count: int,
    workers: int,
    work: float,
    cancel: Callable[[], None] = lambda: None,
) -> None:
    """Call `task(worker, index)` once for each index below `count`, on whichever worker is free."""
    waiting = deque(range(count))  # unlike an iterator, it is safe to share without the GIL

    def drain(worker: int) -> None:
        while True:
            try:
                index = waiting.popleft()
            except IndexError:
                return
            task(worker, index)

    def stop() -> None:
        waiting.clear()
        cancel()

    run_together(drain, workers, work, stop)


def overlap(
    items: Iterator[Item], action: Callable[[Item], None], cancel: Callable[[], None]
) -> None:
    """Act on each item in turn, on another thread, while the next is fetched.

    Fetching stays on the caller's thread, to which a database cursor, say, may be tied.
    """
    running = None
    try:
        for item in items:
            if running:
                running.finish()
            running = _Job(action, item)
        if running:
            running.finish()
    except BaseException:
        cancel()
        if running:
            running.wait()
        raise
