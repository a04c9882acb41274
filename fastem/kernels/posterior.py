"""From a tile of squared distances to responsibilities, densities and labels."""

import math

from ..compiler.elementary import exp2, log
from ..compiler.jit import inlined
from ..compiler.machine import WIDE
from ..compiler.memory import Doubles, Reals
from ..compiler.simd import Vectors, chunk, filled, largest, line, load, store, total, where_above
from ..compiler.table import kernel

LOG2_PER_DISTANCE = 0.5 / math.log(2)


@inlined
def log2_densities(distances: Vectors, normaliser: float) -> Vectors:
    """Under one component, weight included."""
    return normaliser - distances * LOG2_PER_DISTANCE


@kernel
def softmax(
    tile: Reals,
    n: int,
    K: int,
    normalisers: Reals,
    cutoff: float,
    weights: Reals,
    log_density: Reals,
) -> None:
    """Replace distances by responsibilities times `weights`, by log-sum-exp.

    `normalisers` is log2 of each weighted density at its mean. A term below 2**cutoff of a row's
    largest becomes 0, so that no subnormal number is made. A row with no finite distance gets a
    log density of minus infinity.
    """
    for row in range(0, n, chunk(tile)):
        top = filled(tile, -math.inf, WIDE)
        for k in range(K):
            at = line(tile, k) + row
            term = log2_densities(load(at, WIDE), normalisers[k])
            store(at, term)
            top = where_above(term, top, term, top)
        mass = filled(tile, 0, WIDE)
        for k in range(K):
            at = line(tile, k) + row
            below = load(at, WIDE) - top
            term = where_above(below, cutoff, exp2(below), 0)
            store(at, term)
            mass += term
        store(log_density + row, top * math.log(2) + log(mass))
        share = load(weights + row, WIDE) / mass
        for k in range(K):
            at = line(tile, k) + row
            store(at, load(at, WIDE) * share)


@kernel
def exclude_others(labels: Reals, n: int, own: float, distances: Reals) -> None:
    """Make the distance infinite for each row whose label is neither `own` nor 0."""
    for row in range(0, n, chunk(labels)):
        label, at = load(labels + row, WIDE), distances + row
        is_other = label * (label - own) * (label - own)
        store(at, where_above(is_other, 0, math.inf, load(at, WIDE)))


@kernel
def summarise(values: Reals, weights: Reals, n: int, out: Doubles) -> None:
    """Write a line's weighted sum, the sum of the weights, and the line's largest magnitude."""
    weighted = weight = extreme = filled(weights, 0, WIDE)
    for row in range(0, n, chunk(weights)):
        value, w = load(values + row, WIDE), load(weights + row, WIDE)
        weighted += value * w
        weight += w
        size = where_above(value, 0, value, 0 - value)
        extreme = where_above(size, extreme, size, extreme)
    out[0], out[1], out[2] = total(weighted), total(weight), largest(extreme)


@kernel
def nearest(tile: Reals, n: int, K: int, normalisers: Reals, out: Reals) -> None:
    """Write three lines: each row's likeliest component, its cost, and the runner-up's cost.

    The cost is the distance less the component's log normaliser, in the units of the distance.
    """
    for row in range(0, n, chunk(tile)):
        label = filled(tile, 0, WIDE)
        best = second = filled(tile, math.inf, WIDE)
        for k in range(K):
            cost = load(line(tile, k) + row, WIDE) - normalisers[k] * (1 / LOG2_PER_DISTANCE)
            loser = where_above(best, cost, best, cost)
            second = where_above(second, loser, loser, second)
            label = where_above(best, cost, k, label)
            best = where_above(best, cost, cost, best)
        store(out + row, label)
        store(line(out, 1) + row, best)
        store(line(out, 2) + row, second)


@kernel
def mark_noise(labels: Reals, n: int, K: int) -> None:
    """Turn the label K into -1."""
    for row in range(0, n, chunk(labels)):
        label = load(labels + row, WIDE)
        store(labels + row, where_above(label, K - 0.5, -1, label))


@kernel
def finish_densities(log_density: Reals, n: int, log_normaliser: float, out: Doubles) -> None:
    """Add back, in float64, what was taken out of all the normalisers."""
    for row in range(n):
        out[row] = log_density[row] + log_normaliser
