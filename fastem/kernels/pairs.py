"""A softmax over only those pairs of a row and a component that matter.

A pair's *term* is log2 of its weighted density, less the row's *peak*, which is the highest of
those. Pairs are listed component after component: k has those from `starts[k]` to `starts[k + 1]`.
"""

import math

from ..compiler.elementary import exp2, log
from ..compiler.jit import inlined
from ..compiler.machine import WIDE
from ..compiler.memory import Doubles, Indices, Reals
from ..compiler.simd import (
    bits_above,
    chunk,
    count_bits,
    filled,
    gather,
    lanes,
    largest,
    line,
    load,
    store,
    where_above,
)
from ..compiler.table import kernel
from .moments import list_chunk
from .posterior import log2_densities

_LEAST_WEIGHT = 1e-30  # float32 holds its reciprocal


@kernel
def find_peaks(tile: Reals, n: int, K: int, normalisers: Reals, peaks: Reals) -> None:
    """From a tile of distances. A row with none that is finite gets minus infinity."""
    for row in range(0, n, chunk(tile)):
        peak = filled(tile, -math.inf, WIDE)
        for k in range(K):
            density = log2_densities(load(line(tile, k) + row, WIDE), normalisers[k])
            peak = where_above(density, peak, density, peak)
        store(peaks + row, peak)


@kernel
def count_terms(
    tile: Reals, K: int, normalisers: Reals, peaks: Reals, limit: float, count: Indices
) -> None:
    """Count the terms above `limit` in the first chunk of rows."""
    found, peak = 0, load(peaks, WIDE)
    for k in range(K):
        found += count_bits(
            bits_above(log2_densities(load(line(tile, k), WIDE), normalisers[k]) - peak, limit)
        )
    count[0] = found


@inlined
def _gather_terms(
    distances: Reals, normaliser: float, peaks: Reals, rows: Indices, count: int, terms: Reals
) -> None:
    """In vectors, so that they round as the peaks did and each row's highest is exactly 0."""
    for i in range(0, count, lanes(terms)):
        density = log2_densities(gather(distances, rows + i), normaliser)
        store(terms + i, density - gather(peaks, rows + i))


@kernel
def list_terms(
    tile: Reals,
    n: int,
    K: int,
    normalisers: Reals,
    peaks: Reals,
    weights: Reals,
    masses: Doubles,
    unit: float,
    depth: float,
    cutoff: float,
    capacity: int,
    scratch: Reals,
    starts: Indices,
    rows: Indices,
    terms: Reals,
) -> None:
    """List the terms that are above `cutoff`, and within `depth` of their component's highest.

    The highest counts the rows' `weights`, which are at most 1 in units of `unit`. It is taken as 0
    for a component whose mass from earlier tiles is that of half such a row. The peaks must be
    finite. Once there are more than `capacity` pairs, `starts[K]` says so and the list ends, at
    most a line and a chunk further on. `scratch` is one line. Even the stale values of `rows` must
    be indices into a line.
    """
    for row in range(0, n, chunk(tile)):
        weight = load(weights + row, WIDE)
        lightness = where_above(weight, _LEAST_WEIGHT, log(1 / weight), math.inf)
        store(scratch + row, load(peaks + row, WIDE) + lightness * (1 / math.log(2)))
    listed = starts[0] = 0
    for k in range(K):
        distances, normaliser = line(tile, k), normalisers[k]
        is_heavy = masses[k] > unit / 2
        highest = filled(tile, 0 if is_heavy else -math.inf, WIDE)
        for row in range(0, 0 if is_heavy else n, chunk(tile)):
            term = log2_densities(load(distances + row, WIDE), normaliser) - load(
                scratch + row, WIDE
            )
            highest = where_above(term, highest, term, highest)
        limit, start = max(largest(highest) - depth, cutoff), listed
        is_crowded = 4 * listed * chunk(tile) > n * k
        for row in range(0, n, chunk(tile)):
            term = log2_densities(load(distances + row, WIDE), normaliser) - load(peaks + row, WIDE)
            listed += list_chunk(term, limit, row, is_crowded, tile, rows + listed)
        _gather_terms(distances, normaliser, peaks, rows + start, listed - start, terms + start)
        starts[k + 1] = starts[K] = listed
        if listed > capacity:
            return


@kernel
def listed_softmax(
    rows: Indices, terms: Reals, count: int, n: int, weights: Reals, sums: Reals, peaks: Reals
) -> None:
    """Replace terms by responsibilities times `weights`, and peaks by log densities.

    `sums` is one line of scratch, and `terms` has a chunk to spare.
    """
    store(terms + count, filled(terms, 0, WIDE))
    for i in range(0, count, chunk(terms)):
        store(terms + i, exp2(load(terms + i, WIDE)))
    for row in range(0, n, chunk(terms)):
        store(sums + row, filled(sums, 0, WIDE))
    for i in range(count):
        sums[rows[i]] += terms[i]
    for row in range(0, n, chunk(terms)):
        mass = load(sums + row, WIDE)
        store(peaks + row, load(peaks + row, WIDE) * math.log(2) + log(mass))
        store(sums + row, load(weights + row, WIDE) / mass)
    for i in range(count):
        terms[i] *= sums[rows[i]]


@kernel
def scatter(
    rows: Indices, shares: Reals, start: int, end: int, unit: float, r: Reals, mass: Doubles
) -> None:
    """Write some listed shares to their rows of the line `r`, and add `unit` times them to mass."""
    whole = 0.0
    for i in range(start, end):
        r[rows[i]] = shares[i]
        whole += shares[i]
    mass[0] += whole * unit


KERNELS = find_peaks, count_terms, list_terms, listed_softmax, scatter
