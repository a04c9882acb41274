"""The E-step of a tile in which each row matters to only a few of many components."""

import math

from ...compiler.jit import helper
from ...compiler.machine import LINE_DOUBLES, WIDE
from ...compiler.memory import zero
from ...compiler.simd import line
from ...compiler.table import routine
from ...kernels.pairs import count_terms, find_peaks, list_terms, listed_softmax, scatter
from ...kernels.posterior import summarise
from ..model.buffers import Model, is_in_double
from ..model.statistics import Statistics
from ..status import OK
from .moments import add_listed, forget_panels, negligible_share
from .tiles import Tile, form_of, is_in_range, pair_capacity

CROWDED = 1
"""The tile needs the dense softmax: too many of its pairs matter, or a row is out of range."""

# Pairs for each register of `r`, above which the dense kernels are faster.
_MOST_PAIRS = 1.0


@helper
def _depth(n: int, n_rows: int, model: Model, tile: Tile) -> float:
    """How many powers of 2 below its component's highest term a pair no longer matters.

    It is judged by the peaks of the first `n` rows, which it summarises.
    """
    summarise(tile.single, tile.log_density, tile.weights, n, tile.summary)
    # A row's terms sum to at most K, so a component's mass is at least its highest over K.
    return -math.log2(negligible_share(tile.single, n_rows, model, tile) / model.K)


@routine
def find_pairs(n_rows: int, least_share: float, model: Model, stats: Statistics, tile: Tile) -> int:
    """As `find_responsibilities`, but into the tile's `pairs`, unless it returns CROWDED."""
    K, n, single, r, pairs = model.K, tile.n, tile.single, tile.r, tile.pairs
    normalisers, peaks, weights = form_of(model, tile).normalisers, tile.log_density, tile.weights
    starts, rows, shares, scratch = pairs.starts, pairs.rows, pairs.shares, tile.nearest
    find_peaks(single, r, 1, K, normalisers, peaks)  # the first chunk foretells the rest
    count_terms(single, r, K, normalisers, peaks, -_depth(1, n_rows, model, tile), starts)
    if starts[0] > _MOST_PAIRS * WIDE * K:
        return CROWDED
    find_peaks(single, r, n, K, normalisers, peaks)
    depth, capacity = _depth(n, n_rows, model, tile), pair_capacity(K)
    if not is_in_range(tile):
        return CROWDED
    list_terms(
        single,
        r,
        n,
        K,
        normalisers,
        peaks,
        weights,
        stats.mass,
        tile.unit,
        depth,
        least_share,
        capacity,
        scratch,
        starts,
        rows,
        shares,
    )
    if starts[K] > capacity:
        return CROWDED
    listed_softmax(single, rows, shares, starts[K], n, weights, scratch, peaks)
    summarise(single, peaks, weights, n, tile.summary)
    return OK


@routine
def add_pairs(tile: Tile, model: Model, stats: Statistics) -> int:
    """As `add_moments`. A component in float64 only gets its line of `r`, as from `softmax`."""
    single, starts = tile.single, tile.pairs.starts
    rows, shares = tile.pairs.rows, tile.pairs.shares
    forget_panels(tile)
    for k in range(model.K):
        r, start, end = line(tile.r, k), starts[k], starts[k + 1]
        if single and is_in_double(model, k):
            zero(r, LINE_DOUBLES)
            scatter(single, rows, shares, start, end, 0.0, r, stats.mass + k)
        elif end > start:
            scatter(single, rows, shares, start, end, tile.unit, r, stats.mass + k)
            status = add_listed(
                single, tile.x, r, tile.n, rows + start, end - start, k, tile, stats
            )
            if status != OK:
                return status
    return OK
