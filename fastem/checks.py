"""Checks of the arguments that several public functions share."""

import math
import numbers
import os
from typing import Any

import numpy as np

from .core.buffers import Shape

Seed = int | np.random.Generator | np.random.SeedSequence | np.random.BitGenerator | None


def whole_number(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def non_negative(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number that is not negative, not {value!r}")
    return float(value)


def draw_seed(rng: Seed) -> int:
    """A seed for the compiled code's own generator."""
    return int(np.random.default_rng(rng).random() * 2**53)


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
