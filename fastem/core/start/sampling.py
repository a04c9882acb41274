"""A bounded, weighted sample of the rows, drawn in one pass: priority sampling.

Each row's priority is its weight times its importance over a uniform number that depends only on
the row's index. The rows of highest priority are kept, in their own order, and weighted so that
sums over the sample are unbiased (Duffield, Lund and Thorup, 2007). The result is the same however
the rows are split among threads or chunks. Data that fit are kept whole.
"""

import math

import numpy as np

from ...compiler.jit import helper, inlined, vectorised
from ...compiler.machine import LINE_DOUBLES, TILE, WIDE
from ...compiler.memory import Doubles, Matrix, address_of, matrix, pointer_to, zero
from ...compiler.simd import bits_above, chunk, filled, largest, line, load, lowest_bit, where_above
from ...compiler.table import routine
from ...compiler.views import ABSENT, Rows
from ...kernels.distances import OBSERVED_SPHERICAL, SPHERICAL, axis_distances
from ...kernels.linalg import add_scaled, scale
from ...kernels.posterior import nearest
from ...kernels.random import uniform
from ..data import Data, reshaped, transfer
from ..estep.tiles import COST, Tile, for_each_tile, load_rows
from ..status import NOT_FINITE, OK, OVERFLOW
from ..team import Team
from .sample import PADDING, Sample, total_weight
from .scarcity import rate_scarcity

LARGEST_VALUE = 1e140
_LONE_ROW_COST = 6  # of reading one row by itself, in rows of a whole tile

OUTERMOST_ROWS = 4
"""How many rows of a uniform sample lie beyond the frontier."""


@vectorised
def _prune(sample: Sample) -> None:
    """Keep the `keep` rows of highest priority."""
    n, priority = sample.count, sample.priority
    keys = pointer_to(address_of(priority), np.int64)  # positive floats sort as their bits do
    low, high, above = 0, 0x7FF0000000000000, n
    while above != sample.keep and high - low > 1:
        cut, above = low + (high - low) // 2, 0
        for i in range(n):
            above += keys[i] > cut
        low, high = (cut, high) if above > sample.keep else (low, cut)
    for i in range(n):
        sample.threshold = max(sample.threshold, priority[i] if keys[i] <= high else 0.0)
    for j in range(sample.D):
        _drop(sample.columns[j], sample)
    _drop(sample.weights, sample)
    _drop(sample.importance, sample)
    if sample.labelled:
        _drop(sample.labels, sample)
    sample.count = _drop(priority, sample)


@helper
def _drop(values: Doubles, sample: Sample) -> int:
    priority, threshold, kept = sample.priority, sample.threshold, 0
    for i in range(sample.count):
        stays = priority[i] > threshold
        values[kept] = values[i]
        kept += stays
    return kept


@helper
def _copy_waiting(x: Matrix, sample: Sample) -> int:
    """Fetch the values of the rows that were last let in. Both sides are stored by columns."""
    count, status, sample.n_waiting = sample.n_waiting, OK, 0
    for j in range(sample.D if count else 0):
        source, column = x[j], sample.columns[j] + (sample.count - count)
        for i in range(count):
            column[i] = value = source[sample.waiting[i]]
            if not abs(value) < LARGEST_VALUE and not (sample.missing and math.isnan(value)):
                status = status or (OVERFLOW if math.isfinite(value) else NOT_FINITE)
    return status


@helper
def _has_a_value(x: Matrix, row: int, D: int) -> bool:
    j = 0
    while j < D and math.isnan(x[j, row]):
        j += 1
    return j < D


@helper
def _offer(
    x: Matrix,
    row: int,
    weight: float,
    label: float,
    importance: float,
    priority: float,
    sample: Sample,
) -> int:
    """`x` holds a column in each of its rows. After the last offer from it, `_copy_waiting`."""
    if priority <= sample.threshold or (sample.missing and not _has_a_value(x, row, sample.D)):
        return OK
    is_full = sample.count == sample.capacity
    status = _copy_waiting(x, sample) if is_full or sample.n_waiting == TILE else OK
    if is_full:
        _prune(sample)
    if priority > sample.threshold:
        i, sample.waiting[sample.n_waiting] = sample.count, row
        sample.weights[i], sample.importance[i], sample.priority[i] = weight, importance, priority
        if sample.labelled:
            sample.labels[i] = label
        sample.count, sample.n_waiting = i + 1, sample.n_waiting + 1
    return status


@inlined
def remoteness(ratio: float) -> float:
    """The importance of a row that is `ratio` times the usual squared distance from a landmark."""
    ratio = min(ratio, 1e30)
    return min(ratio * ratio / 4, 100 * np.sqrt(np.float32(ratio)))


@vectorised
def _rate_importance(tile: Tile, sample: Sample) -> None:
    """Favour rare and remote rows, but not so much that a heavy tail fills the sample."""
    x, found, n, K, out = tile.x, tile.nearest, tile.n, sample.K, sample.tile_importance
    for j in range(sample.D):
        scale(1 / sample.landmark_unit[j], line(x, j), n + PADDING, line(x, j))
    mode = OBSERVED_SPHERICAL if sample.missing else SPHERICAL
    axis_distances(
        False, x, n, K, sample.D, sample.landmarks[0], sample.ones, mode, tile.r, tile.ahead
    )
    nearest(False, tile.r, n, K, sample.zeros, found)
    distances, rarity, frontier = line(found, COST), sample.rarity, sample.frontier
    per_typical, most, share = 1 / sample.D, sample.frontier_importance, sample.remoteness_share
    for row in range(n):
        distance = distances[row]
        out[row] = 1 + rarity[int(found[row])] + share * remoteness(distance * per_typical)
        out[row] += most if distance > frontier else 0.0


@routine
def note_reach(data: Data, tile: Tile, sample: Sample) -> int:
    """Widen `reach` to the rows on offer that have weight. The E-step refuses infinite values."""
    transfer(data.X, tile.first, tile.n, False, tile.x)
    for j in range(sample.D):
        below = filled(tile.x, sample.reach[0, j], WIDE)
        above = filled(tile.x, sample.reach[1, j], WIDE)
        for row in range(0, tile.n, chunk(tile.x)):
            x = where_above(
                load(tile.weights + row, WIDE), 0, load(line(tile.x, j) + row, WIDE), math.nan
            )
            x += x * 0
            below, above = where_above(0 - x, below, 0 - x, below), where_above(x, above, x, above)
        sample.reach[0, j], sample.reach[1, j] = largest(below), largest(above)
    return OK


@vectorised
def _offer_tile(tile: Tile, data: Data, index: int, seed: int, sample: Sample) -> int:
    """The tile holds the weights. Unless many rows win, only those that do are read."""
    importance, draws, odds = sample.tile_importance, sample.tile_draws, sample.tile_odds
    first, n, x, share = tile.first, tile.n, tile.x, tile.weights
    if sample.has_landmarks:
        load_rows(data.X, tile)
        _rate_importance(tile, sample)
    if sample.n_features:
        rate_scarcity(data, tile, sample)
    if sample.noise:
        note_reach(data, tile, sample)
    bar, n_winners = sample.threshold * (1 - 1e-9) / tile.unit, 0
    for row in range(n):
        draws[row] = uniform(seed, index + first + row)
        odds[row] = share[row] * importance[row] - bar * draws[row]
        n_winners += odds[row] > 0
    zero(odds + n, PADDING)
    is_packed, columns = n_winners * _LONE_ROW_COST > n, matrix(x, LINE_DOUBLES)
    if is_packed:
        transfer(data.X, first, n, False, x)
    for start in range(0, n, chunk(odds)):
        bits = bits_above(load(odds + start, WIDE), 0)
        while bits:
            row, bits = start + lowest_bit(bits), bits & (bits - 1)
            if not is_packed:
                transfer(data.X, first + row, 1, False, x + row)
            weight = 1.0 if data.weights.n == ABSENT else tile.given_weights[row]
            priority = weight * importance[row] / draws[row]
            label = tile.labels[row] - 1 if tile.has_labels else -1.0
            status = _offer(columns, row, weight, label, importance[row], priority, sample)
            if status != OK:
                return status
    return _copy_waiting(columns, sample)


@inlined
def _without_columns(X: Rows) -> Rows:
    return reshaped(X, X.address, X.n, 0, 0, 0)


@routine
def draw_rows(data: Data, index: int, seed: int, team: Team, tile: Tile, sample: Sample) -> int:
    """Offer rows to an open sample. The first has `index` in all the data."""
    for row in range(TILE):
        sample.tile_importance[row] = 1.0
    sample.n_rows, sample.n_waiting = sample.n_rows + data.X.n, 0
    weights = Data(_without_columns(data.X), data.weights, data.labels, 0)
    return for_each_tile(weights, False, team, tile, _offer_tile, (data, index, seed, sample))


@helper
def close_sample(sample: Sample) -> None:
    """Cut the sample to size, and weight each row by what it stands for."""
    is_partial = sample.threshold > 0 or sample.n_rows > sample.capacity
    if is_partial and sample.count > sample.keep:
        _prune(sample)
    rows = float(sample.count)
    for i in range(sample.count if sample.threshold > 0 else 0):
        adjusted = max(sample.weights[i], sample.threshold / sample.importance[i])
        rows, sample.weights[i] = rows + adjusted / sample.weights[i] - 1, adjusted
    sample.row_weight = min(1.0, total_weight(sample) / rows)  # lighter weights are not counts
    zero(sample.weights + sample.count, PADDING)


@helper
def merge_samples(later: Sample, earlier: Sample) -> None:
    """Add an open sample of later rows to one of earlier rows."""
    earlier.threshold = max(earlier.threshold, later.threshold)
    earlier.n_rows += later.n_rows
    add_scaled(1.0, later.presence, min(later.n_features, earlier.n_features), earlier.presence)
    for j in range(2 * later.D * later.noise):
        earlier.reach[0, j] = max(earlier.reach[0, j], later.reach[0, j])
    for i in range(later.count):
        label = later.labels[i] if later.labelled else -1.0
        weight, importance = later.weights[i], later.importance[i]
        _offer(later.columns, i, weight, label, importance, later.priority[i], earlier)
    _copy_waiting(later.columns, earlier)
