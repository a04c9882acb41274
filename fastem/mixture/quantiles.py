"""Apply a mixture's distribution function, or its inverse, to a user's values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..sources.numbers import as_numbers

_BLOCK = 2**13


def apply(
    function: Callable[..., None],
    components: np.ndarray,
    values: Any,
    name: str,
    low: float,
    high: float,
) -> Any:
    """`cumulate` or `invert` on a copy of the user's values. A column of them gives a vector."""
    results = np.array(as_numbers(values, name), np.float64, order="C")
    flat = results.reshape(-1)
    if flat.size and not low <= flat.min() <= flat.max() <= high:
        index = np.argmin((flat >= low) & (flat <= high))
        raise ValueError(f"{name} must be from {low} to {high}, but value {index} is {flat[index]}")
    for first in range(0, flat.size, _BLOCK):  # short enough to hear Ctrl-C
        function(components, flat[first : first + _BLOCK])
    return flat if results.shape[1:] == (1,) else results[()]
