"""From a tile of squared distances to responsibilities, densities and labels."""

import math

from ..compiler.elementary import exp2, log
from ..compiler.jit import inlined
from ..compiler.machine import TILE, WIDE
from ..compiler.memory import Doubles, Reals, width_of
from ..compiler.simd import (
    Vectors,
    bits_above,
    chunk,
    filled,
    lanes,
    largest,
    line,
    load,
    store,
    total,
    where_above,
)
from ..compiler.table import kernel

LOG2_PER_DISTANCE = 0.5 / math.log(2)

RANKED_ROWS = TILE // 4
"""The most rows that `rank_components` takes, so that its results fit beside them."""


@inlined
def log2_densities(distances: Vectors, normaliser: float) -> Vectors:
    """Under one component, weight included."""
    return normaliser - distances * LOG2_PER_DISTANCE


@inlined
def _share(below: Vectors, like: Reals) -> Vectors:
    """2**below, or 0 where that is near to subnormal."""
    return where_above(below, -110.0 if width_of(like) == 4 else -1000.0, exp2(below), 0)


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
def rank_components(
    tile: Reals, n: int, K: int, terms: int, normalisers: Reals, count: int
) -> None:
    """Find the `count` likeliest of K components, from the distances of up to RANKED_ROWS rows.

    Their probabilities, among all the `terms`, go RANKED_ROWS further along the first lines, and
    their indices as far again. They are ranked by density, which unlike a probability never ties
    by underflow.
    """
    lowest = -3e38 if width_of(tile) == 4 else -1.7e308
    for row in range(0, n, lanes(tile)):
        best, indices = tile + (row + RANKED_ROWS), tile + (row + 2 * RANKED_ROWS)
        for place in range(count):
            store(line(best, place), filled(tile, -math.inf, 1))
            store(line(indices, place), filled(tile, place, 1))
        for k in range(K):
            term = log2_densities(load(line(tile, k) + row, 1), normalisers[k])
            index = filled(tile, k, 1)
            term = where_above(term, lowest, term, lowest)  # or one of weight 0 would get no place
            if bits_above(term - load(line(best, count - 1), 1), 0):
                newcomer = term
                for place in range(count):
                    old, old_index = load(line(best, place), 1), load(line(indices, place), 1)
                    store(line(best, place), where_above(newcomer, old, term, old))
                    store(line(indices, place), where_above(newcomer, old, index, old_index))
                    term = where_above(newcomer, old, old, term)
                    index = where_above(newcomer, old, old_index, index)
        top, mass = load(best, 1), filled(tile, 0, 1)
        for k in range(K, terms):
            term = log2_densities(load(line(tile, k) + row, 1), normalisers[k])
            top = where_above(term, top, term, top)
        for k in range(terms):
            mass += _share(log2_densities(load(line(tile, k) + row, 1), normalisers[k]) - top, tile)
        for place in range(count):
            store(line(best, place), _share(load(line(best, place), 1) - top, tile) / mass)


@kernel
def finish_components(
    tile: Doubles, n: int, K: int, normalisers: Doubles, log_normaliser: float
) -> None:
    """Replace distances by the logarithms of the weighted densities."""
    for k in range(K):
        normaliser = normalisers[k] * math.log(2) + log_normaliser
        for row in range(0, n, chunk(tile)):
            store(line(tile, k) + row, normaliser - load(line(tile, k) + row, WIDE) * 0.5)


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
