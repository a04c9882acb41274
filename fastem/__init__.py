"""Gaussian mixtures fitted by EM: fast, in flat memory, and right by default."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import core, datasets, plot
    from .fitting import fit
    from .mixture import Mixture
    from .result import ConvergenceWarning, FitResult, Step

__version__ = "0.1.0"

__all__ = ["ConvergenceWarning", "FitResult", "Mixture", "Step", "core", "datasets", "fit"]

# Names are imported when first used, so that `fastem --help` need not wait for Numba.
_HOMES = {
    "fit": "fitting",
    "Mixture": "mixture",
    "ConvergenceWarning": "result",
    "FitResult": "result",
    "Step": "result",
}
_MODULES = ("core", "datasets", "plot")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_MODULES})
