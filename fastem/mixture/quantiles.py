"""Apply a mixture's distribution function, or its inverse, to a user's values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.team import workers_for
from ..sources.numbers import as_numbers
from ..sources.threads import run_each, thread_count

_BLOCK_TERMS = 2**17  # values times components: more call less often, but share out less evenly
_TERM_WORK = 100  # multiply-adds' worth of time, between what `cumulate` and `invert` take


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
    step = max(256, _BLOCK_TERMS // len(components))
    if flat.size <= step:
        function(components, flat)
    else:
        work, n_blocks = flat.size * len(components) * _TERM_WORK, -(-flat.size // step)
        workers = workers_for(work, min(thread_count(None), n_blocks))
        run_each(
            lambda _, i: function(components, flat[i * step :][:step]), n_blocks, workers, work
        )
    return flat if results.shape[1:] == (1,) else results[()]
