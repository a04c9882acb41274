"""Random numbers as a pure function of a seed and an index, so that threads share no state."""

import math

import numpy as np

from ..compiler.jit import inlined


@inlined
def _mix(seed: int, index: int) -> int:
    """53 bits of SplitMix64."""
    bits = np.uint64(seed) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))  # type: ignore[return-value]


@inlined
def uniform(seed: int, index: int) -> float:
    """The `index`-th number in (0, 1] of the stream `seed`."""
    return (_mix(seed, index) + 1) * 2.0**-53


@inlined
def substream(seed: int, index: int) -> int:
    """The seed of an independent stream. It fits a float64 exactly."""
    return _mix(seed, -2 - index)


@inlined
def normal(seed: int, index: int) -> float:
    """A standard normal number, by Box and Muller, from numbers 2 * index and the next."""
    radius = math.sqrt(-2 * math.log(uniform(seed, 2 * index)))
    return radius * math.cos(2 * math.pi * uniform(seed, 2 * index + 1))
