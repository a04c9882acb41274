"""Gaussian mixtures fitted by EM: fast, in flat memory, and right by default."""

import contextlib
import importlib
from typing import TYPE_CHECKING, Any

from . import pickles

if TYPE_CHECKING:
    from . import capi as capi
    from . import core as core
    from . import datasets as datasets
    from . import plot as plot
    from . import sklearn as sklearn
    from .core.hyperparameters import Prior
    from .fitting.many import fit_many
    from .fitting.online import OnlineEM
    from .fitting.result import ConvergenceWarning, FitResult, Step
    from .fitting.results import FitResults, KeyedResults
    from .fitting.selection import Selection, select
    from .fitting.single import fit
    from .mixture import Mixture

__version__ = "0.1.0"

# Numba imports this by way of SciPy, and it cannot be imported once the main thread has ended.
with contextlib.suppress(RuntimeError):
    importlib.import_module("concurrent.futures.thread")

pickles.install()

__all__ = [
    "ConvergenceWarning",
    "FitResult",
    "FitResults",
    "KeyedResults",
    "Mixture",
    "OnlineEM",
    "Prior",
    "Selection",
    "Step",
    "fit",
    "fit_many",
    "select",
]

# Names are imported when first used, so that `fastem --help` need not wait for Numba.
_HOMES = {
    "ConvergenceWarning": "fitting.result",
    "FitResult": "fitting.result",
    "FitResults": "fitting.results",
    "KeyedResults": "fitting.results",
    "Mixture": "mixture",
    "OnlineEM": "fitting.online",
    "Prior": "core.hyperparameters",
    "Selection": "fitting.selection",
    "Step": "fitting.result",
    "fit": "fitting.single",
    "fit_many": "fitting.many",
    "select": "fitting.selection",
}
_MODULES = ("capi", "core", "datasets", "plot", "sklearn")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
