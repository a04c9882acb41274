"""Open the pickles of release 0.1.0, which name classes by the modules that held them then."""

import functools
import importlib
import sys
import types
from typing import Any

_MOVED = {
    "core.buffers": {"Shape": "core.model.shape"},
    "many": {"FitResults": "fitting.results", "_Batch": "fitting.migration"},
    "online": {"OnlineEM": "fitting.online"},
    "result": {"FitResult": "fitting.result"},
    "selection": dict.fromkeys(("Candidate", "Selection", "Table"), "fitting.selection"),
}


def _find(homes: dict[str, str], name: str) -> Any:
    if name not in homes:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"fastem.{homes[name]}"), name)


def install() -> None:
    for old, homes in _MOVED.items():
        module = sys.modules[f"fastem.{old}"] = types.ModuleType(f"fastem.{old}")
        vars(module)["__getattr__"] = functools.partial(_find, homes)
