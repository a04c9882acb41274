"""The distribution function of a mixture in one column, and its inverse."""

import math

import numpy as np

from ..compiler.jit import entry, helper

_REACH = 40.0  # standard deviations beyond which a tail underflows
_MOST_STEPS = 2200  # enough to bisect across all of float64


@helper
def _lower_tail(x: float, side: float, components: np.ndarray) -> float:
    """The probability below x of the mixture, mirrored if `side` is -1."""
    tail = 0.0
    for k in range(len(components)):
        weight, mean, deviation = components[k, 0], side * components[k, 1], components[k, 2]
        tail += weight * math.erfc((mean - x) / deviation * math.sqrt(0.5))
    return tail / 2


@helper
def _density(x: float, side: float, components: np.ndarray) -> float:
    density = 0.0
    for k in range(len(components)):
        weight, mean, deviation = components[k, 0], side * components[k, 1], components[k, 2]
        density += weight / deviation * math.exp(-0.5 * ((x - mean) / deviation) ** 2)
    return density / math.sqrt(2 * math.pi)


@helper
def _invert(tail: float, side: float, components: np.ndarray) -> float:
    """Newton's method on the logarithm of the tail, kept inside a shrinking bracket."""
    low, high, x, narrowest = math.inf, -math.inf, 0.0, math.inf
    for k in range(len(components)):
        weight, mean, deviation = components[k, 0], side * components[k, 1], components[k, 2]
        low, high = min(low, mean - _REACH * deviation), max(high, mean + _REACH * deviation)
        x, narrowest = x + weight * mean, min(narrowest, deviation)
    last_move = math.inf
    for _ in range(_MOST_STEPS):
        reached = _lower_tail(x, side, components)
        low, high = (x, high) if reached < tail else (low, x)
        move = -math.log(reached / tail) * reached / _density(x, side, components)
        if reached == tail or abs(move) < 1e-9 * narrowest:
            return x if reached == tail else x + move
        if not (low < x + move < high and abs(move) < last_move):
            move = (low + high) / 2 - x
        if x + move == x or x + move == low or x + move == high:
            break
        x, last_move = x + move, abs(move)
    return x


@entry
def cumulate(components: np.ndarray, values: np.ndarray) -> None:
    """Replace each value by the probability below it. Components are (weight, mean, deviation)."""
    for i in range(len(values)):
        values[i] = min(_lower_tail(values[i], 1.0, components), 1.0)


@entry
def invert(components: np.ndarray, values: np.ndarray) -> None:
    """Replace each probability by its quantile."""
    for i in range(len(values)):
        side, tail = (1.0, values[i]) if values[i] <= 0.5 else (-1.0, 1 - values[i])
        values[i] = side * (_invert(tail, side, components) if tail > 0 else -math.inf)
