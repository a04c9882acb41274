"""The distribution function of a mixture in one column, and its inverse.

Each row of `components` is a weight, a mean and a standard deviation. Each value has a lane of its
own, so that its result does not depend on the others.
"""

import math

import numpy as np

from ..compiler.blocks import load_first, store_first
from ..compiler.elementary import GAUSSIAN_REACH, GAUSSIAN_SCALE, gaussian, log, tail_ratio
from ..compiler.jit import entry, inlined
from ..compiler.machine import WIDE
from ..compiler.memory import address_of, pointer_to
from ..compiler.simd import Vectors, chunk, filled, largest, where_above

_MOST_STEPS = 2200  # enough to bisect across all of float64
_LAST_MOVE = 1e-9  # in deviations; Newton's next move would be its square


@inlined
def _absolute(x: Vectors) -> Vectors:
    return where_above(x, 0.0, x, 0.0 - x)


@inlined
def _tail_and_density(x: Vectors, side: Vectors, components: np.ndarray) -> tuple[Vectors, Vectors]:
    """Times GAUSSIAN_SCALE. The tail is below x, in a mixture that is mirrored if `side` is -1."""
    tail = density = filled(components, 0, WIDE)
    for k in range(len(components)):
        weight, mean, deviation = components[k, 0], components[k, 1], components[k, 2]
        z = (x - side * mean) / deviation
        distance = _absolute(z)
        distance = where_above(distance, GAUSSIAN_REACH, GAUSSIAN_REACH, distance)
        height = gaussian(distance)
        beyond = height * tail_ratio(distance)
        tail += where_above(z, 0.0, GAUSSIAN_SCALE - beyond, beyond) * weight
        density += height * (weight / deviation)
    return tail, density * (1 / math.sqrt(2 * math.pi))


@inlined
def _log_ratio(a: Vectors, b: Vectors) -> Vectors:
    size = log(where_above(a, b, a, b) / where_above(a, b, b, a))
    return where_above(a, b, size, 0.0 - size)


@inlined
def _if_between(
    low: Vectors, x: Vectors, high: Vectors, then: Vectors, otherwise: Vectors
) -> Vectors:
    return where_above(x, low, where_above(high, x, then, otherwise), otherwise)


@inlined
def _invert(
    tail: Vectors, side: Vectors, components: np.ndarray, extent: tuple[float, ...]
) -> Vectors:
    """Newton's method on the logarithm of the tail, kept inside a shrinking bracket."""
    least, centre, most, tolerance = extent
    low, high = where_above(side, 0.0, least, -most), where_above(side, 0.0, most, -least)
    x = where_above(tail, 0.0, side * centre, -math.inf)
    last_move = where_above(tail, 0.0, math.inf, 0.0)  # 0 in a lane that has finished
    for _ in range(_MOST_STEPS):
        reached, density = _tail_and_density(x, side, components)
        low, high = where_above(tail, reached, x, low), where_above(tail, reached, high, x)
        move = _log_ratio(tail, reached) * reached / density
        newton, middle, size = x + move, (low + high) * 0.5, _absolute(move)
        safe = where_above(last_move, size, _if_between(low, newton, high, newton, middle), middle)
        safe = _if_between(low, safe, high, safe, x)  # the bracket has closed
        moved = where_above(last_move, 0.0, where_above(tolerance, size, newton, safe), x)
        last_move = where_above(last_move, 0.0, _absolute(moved - x), 0.0)
        x, last_move = moved, where_above(tolerance, size, 0.0, last_move)
        if not largest(last_move) > 0:
            break
    return x


@entry
def cumulate(components: np.ndarray, values: np.ndarray) -> None:
    """Replace each value by the probability below it."""
    x = pointer_to(address_of(values), np.float64)
    for i in range(0, len(values), chunk(x)):
        n = len(values) - i
        tail = _tail_and_density(load_first(x + i, n, WIDE), filled(x, 1, WIDE), components)[0]
        store_first(x + i, n, where_above(tail, GAUSSIAN_SCALE, 1.0, tail / GAUSSIAN_SCALE))


@entry
def invert(components: np.ndarray, values: np.ndarray) -> None:
    """Replace each probability by its quantile."""
    least, centre, most, narrowest = math.inf, 0.0, -math.inf, math.inf
    for k in range(len(components)):
        weight, mean, deviation = components[k, 0], components[k, 1], components[k, 2]
        least = min(least, mean - GAUSSIAN_REACH * deviation)
        most = max(most, mean + GAUSSIAN_REACH * deviation)
        centre, narrowest = centre + weight * mean, min(narrowest, deviation)
    extent = least, centre, most, _LAST_MOVE * narrowest
    x = pointer_to(address_of(values), np.float64)
    for i in range(0, len(values), chunk(x)):
        q = load_first(x + i, len(values) - i, WIDE)
        side, tail = where_above(q, 0.5, -1.0, 1.0), where_above(q, 0.5, 1.0 - q, q)
        store_first(
            x + i, len(values) - i, side * _invert(tail * GAUSSIAN_SCALE, side, components, extent)
        )
