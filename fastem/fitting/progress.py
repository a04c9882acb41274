"""The progress bar of a long fit. A thread of its own draws it, so it moves in every phase."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from ..compiler.notice import is_interactive

_DELAY_SECONDS, _REFRESH_SECONDS = 1.5, 0.2
_FORMAT = "fastem: {desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"


class Report(NamedTuple):
    phase: str
    share: float = 0.0  # of the phase that is done
    seconds_left: float | None = None  # of the whole fit


class Progress:
    """Shown if `wanted` or, if that is None, on a terminal or in a notebook after a while."""

    def __init__(self, wanted: bool | None) -> None:
        self._wanted, self._began = wanted, time.monotonic()
        self._drawer: threading.Thread | None = None
        if wanted:
            self.follow(lambda: Report("starting"))

    def follow(self, report: Callable[[], Report]) -> None:
        """From now on, show what `report` returns. It is called on another thread."""
        self._report = report
        is_wanted = is_interactive() if self._wanted is None else self._wanted
        if is_wanted and self._drawer is None:
            self._ended = threading.Event()
            drawer = threading.Thread(target=self._draw, name="fastem progress", daemon=True)
            with contextlib.suppress(RuntimeError):  # no more threads can be started
                drawer.start()
                self._drawer = drawer

    def counting(self, noun: str, done: int, total: int) -> Callable[[], Report]:
        """A report on steps of about equal length."""
        left = (time.monotonic() - self._began) * (total - done) / done if done else None
        return lambda: Report(f"{noun} {done + 1} of {total}", done / total, left)

    def _draw(self) -> None:
        if not self._wanted and self._ended.wait(_DELAY_SECONDS):
            return
        from tqdm.auto import tqdm  # slow to import, and most fits are over before it is needed

        with tqdm(total=1.0, leave=False, bar_format=_FORMAT) as bar:
            while True:
                phase, share, left = self._report()
                bar.desc, bar.n = phase, min(share, 1.0)
                bar.postfix = None if left is None else f"about {tqdm.format_interval(left)} left"
                bar.refresh()
                if self._ended.wait(_REFRESH_SECONDS):
                    return

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawer:
            self._ended.set()
            self._drawer.join()
