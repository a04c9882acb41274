"""The progress bar of a long fit."""

import sys
import time
from typing import Any

_DELAY_SECONDS = 1.5


class Progress:
    """Shown if `wanted` or, if that is None, on a terminal or in a notebook after a while."""

    def __init__(self, wanted: bool | None, total: int | None = None, unit: str = "pass") -> None:
        self._options = {"total": total, "unit": unit, "desc": "fastem"}
        self._bar: Any = None
        self._count = 0
        self._due = time.monotonic() + _DELAY_SECONDS if wanted is None else None
        if wanted:
            self._show()

    @property
    def is_shown(self) -> bool:
        return self._bar is not None

    def _show(self) -> None:
        from tqdm.auto import tqdm  # slow to import, and most fits are over before it is needed

        self._bar = tqdm(initial=self._count, leave=False, **self._options)

    def tick(self, **figures: float) -> None:
        self._count += 1
        if self._bar is not None:
            self._bar.set_postfix(
                {name: f"{value:.10g}" for name, value in figures.items()}, refresh=False
            )
            self._bar.update()
        elif self._due is not None and time.monotonic() > self._due:
            self._due = None
            if "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty()):
                self._show()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
