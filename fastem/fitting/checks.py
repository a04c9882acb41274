"""Checks of the arguments that several public functions share."""

import os
from typing import Any

from ..core.buffers import COVARIANCE_TYPES, Shape


def check_init(init: Any, shape: Shape) -> None:
    if not hasattr(init, "_copy_to"):
        raise TypeError(f"init must be a fastem.Mixture, not {type(init).__name__}")
    for name, given, wanted in (
        ("n_components", init.n_components, shape.K),
        ("number of columns", init.n_features, shape.D),
        ("covariance_type", init.covariance_type, COVARIANCE_TYPES[shape.kind]),
    ):
        if given != wanted:
            raise ValueError(f"init's {name} is {given!r}, but the fit's is {wanted!r}")


def check_memory(shape: Shape, values: int) -> None:
    """Refuse a problem whose buffers, of this many float64 values, exceed the machine's memory."""
    if not hasattr(os, "sysconf"):
        return
    available = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if 8 * values > available:
        advice = "; covariance_type='diag' needs far less" if shape.matrix_side else ""
        raise MemoryError(
            f"{shape.K} components in {shape.D} columns need {8 * values / 1e9:,.1f} GB for their "
            f"parameters and statistics, but this machine has {available / 1e9:,.1f} GB{advice}"
        )
