"""A bounded, weighted sample of the rows, drawn in one pass: priority sampling.

Each row's priority is its weight times its importance over a uniform number that depends only on
the row's index. The rows of highest priority are kept, in their own order, and weighted so that
sums over the sample are unbiased (Duffield, Lund and Thorup, 2007). The result is the same however
the rows are split among threads or chunks. Data that fit are kept whole.
"""

import functools
import math

import numpy as np

from ...compiler.buffers import Buffer, Fixed, Plan
from ...compiler.jit import helper, inlined, vectorised
from ...compiler.machine import LINE_DOUBLES, TILE, WIDE
from ...compiler.memory import Doubles, Matrix, address_of, pointer_to, zero
from ...compiler.simd import bits_above, chunk, line, load, lowest_bit
from ...compiler.table import routine
from ...compiler.views import ABSENT, Rows
from ...kernels.distances import axis_distances
from ...kernels.linalg import scale
from ...kernels.posterior import nearest
from ...kernels.random import uniform
from ..data import Data, doubles_at, reshaped, transfer
from ..estep.tiles import COST, LEAST_LINES, Tile, for_each_tile
from ..model.shape import Shape
from ..status import NOT_FINITE, OK, OVERFLOW
from ..team import Team
from .resolution import PILE_SIZE, PILES

LARGEST_VALUE = 1e140
SORTED_ROWS = TILE
"""How many rows the survey of a column sorts."""

OUTERMOST_ROWS = 4
"""How many rows of a uniform sample lie beyond the frontier."""

PADDING = 32
"""Vectors may run this far past the last row."""


class Sample(Buffer):
    K: Fixed[int]
    D: Fixed[int]
    for_matrices: Fixed[bool]
    keep: int  # rows left by a pruning
    usual_keep: Fixed[int]
    capacity: Fixed[int]
    start_rows: Fixed[int]  # that a sample for this shape's start keeps
    count: int
    threshold: float  # the highest priority dropped; 0 while every row is here
    n_passes: int  # that were made to draw it; 0 until it is drawn
    n_rows: int  # in all the data
    has_landmarks: bool  # importance grows with the distance from them
    frontier: float  # the squared distance from them that only a few rows in a sample exceed
    frontier_importance: float
    remoteness_share: float
    mean_importance: float
    are_counts: bool  # the weights; others say nothing of ties
    row_weight: float  # what counts as one row
    landmarks: Matrix
    landmark_unit: Doubles
    rarity: Doubles  # how many times lighter than average each landmark's neighbourhood is
    zeros: Doubles
    ones: Doubles
    location: Doubles  # `survey` describes each column by these seven
    spread: Doubles
    deviation: Doubles
    floor: Doubles  # the variance that keeps the arithmetic sound
    step: Doubles  # of its grid; 0 for none, and infinite for a constant column
    cell: Doubles  # see `resolution` for this and the piles
    piles: Matrix
    sorting: Matrix  # its scratch
    columns: Matrix
    weights: Doubles
    importance: Doubles
    priority: Doubles
    tile_importance: Doubles  # the same for the tile on offer, with each row's uniform number
    tile_draws: Doubles
    tile_odds: Doubles


def sample_capacity(shape: Shape, for_start: bool) -> int:
    """Enough rows to place every component or, given a start, only to survey the columns."""
    if not for_start:
        return 2 * SORTED_ROWS
    K, D, *_ = shape
    ample = max(8192, 3 * shape.covariances[0] * shape.matrix_side**2)  # six rows a parameter
    affordable = max(2048, (2**20 if shape.matrix_side else 2**18) // D)
    each = min(max(32, 2**20 // (K * D)), 96)  # rows for a component, at the least
    return 2 * max(min(ample, affordable), K * max(each, 3 * shape.matrix_side))


@functools.lru_cache
def sample_plan(shape: Shape, capacity: int, n_rows: int | None = None) -> Plan:
    """Knowing `n_rows` saves memory and changes nothing else."""
    K, D, *_ = shape
    held = capacity if n_rows is None else min(capacity, n_rows)
    length = held + PADDING
    return Sample.plan(
        K=K,
        D=D,
        for_matrices=shape.storage.matrices,
        usual_keep=capacity // 2,
        capacity=held,
        start_rows=sample_capacity(shape, True) // 2,
        landmarks=(K, D),
        rarity=K,
        **dict.fromkeys(("zeros", "ones"), max(K, LEAST_LINES)),
        **dict.fromkeys(
            ("location", "spread", "deviation", "floor", "step", "cell", "landmark_unit"), D
        ),
        piles=(D, PILES * PILE_SIZE),
        sorting=(3, min(held, SORTED_ROWS) + PADDING),
        columns=(D, length),
        **dict.fromkeys(("weights", "importance", "priority"), length),
        **dict.fromkeys(("tile_importance", "tile_draws", "tile_odds"), TILE + PADDING),
    )


@inlined
def rows_of(sample: Sample) -> Data:
    n, length = sample.count, sample.capacity + PADDING
    X = doubles_at(sample.columns[0], n, sample.D, length)
    return Data(X, doubles_at(sample.weights, n, 1, 0), 0)


@helper
def total_weight(sample: Sample) -> float:
    weight = 0.0
    for i in range(sample.count):
        weight += sample.weights[i]
    return weight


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
def _offer(
    row: Doubles, step: int, weight: float, importance: float, priority: float, sample: Sample
) -> int:
    if priority > sample.threshold and sample.count == sample.capacity:
        _prune(sample)
    if priority > sample.threshold:
        i = sample.count
        for j in range(sample.D):
            sample.columns[j, i] = value = row[j * step]
            if not abs(value) < LARGEST_VALUE:
                return OVERFLOW if math.isfinite(value) else NOT_FINITE
        sample.weights[i], sample.importance[i], sample.priority[i] = weight, importance, priority
        sample.count = i + 1
    return OK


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
    axis_distances(False, x, n, K, sample.D, sample.landmarks[0], sample.ones, False, tile.r)
    nearest(False, tile.r, n, K, sample.zeros, found)
    distances, rarity, frontier = line(found, COST), sample.rarity, sample.frontier
    per_typical, most, share = 1 / sample.D, sample.frontier_importance, sample.remoteness_share
    for row in range(n):
        distance = distances[row]
        out[row] = 1 + rarity[int(found[row])] + share * remoteness(distance * per_typical)
        out[row] += most if distance > frontier else 0.0


@vectorised
def _offer_tile(tile: Tile, data: Data, index: int, seed: int, sample: Sample) -> int:
    """The tile holds the weights. Unless all rows are wanted, only those that win are read."""
    importance, draws, odds = sample.tile_importance, sample.tile_draws, sample.tile_odds
    first, n, x, share = tile.first, tile.n, tile.x, tile.weights
    is_packed = sample.threshold == 0 and not sample.has_landmarks
    if is_packed or sample.has_landmarks:
        transfer(data.X, first, n, False, x)
    if sample.has_landmarks:
        _rate_importance(tile, sample)
    bar = sample.threshold * (1 - 1e-9) / tile.unit
    for row in range(n):
        draws[row] = uniform(seed, index + first + row)
        odds[row] = share[row] * importance[row] - bar * draws[row]
    zero(odds + n, PADDING)
    for start in range(0, n, chunk(odds)):
        bits = bits_above(load(odds + start, WIDE), 0)
        while bits:
            row, bits = start + lowest_bit(bits), bits & (bits - 1)
            if not is_packed:
                transfer(data.X, first + row, 1, False, x + row)
            weight = 1.0 if data.weights.n == ABSENT else tile.given_weights[row]
            priority = weight * importance[row] / draws[row]
            status = _offer(x + row, LINE_DOUBLES, weight, importance[row], priority, sample)
            if status != OK:
                return status
    return OK


@inlined
def _without_columns(X: Rows) -> Rows:
    return reshaped(X, X.address, X.n, 0, 0, 0)


@routine
def draw_rows(data: Data, index: int, seed: int, team: Team, tile: Tile, sample: Sample) -> int:
    """Offer rows to an open sample. The first has `index` in all the data."""
    for row in range(TILE):
        sample.tile_importance[row] = 1.0
    sample.n_rows += data.X.n
    weights = Data(_without_columns(data.X), data.weights, 0)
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
    for i in range(later.count):
        row, step = later.columns[0] + i, later.capacity + PADDING
        _offer(row, step, later.weights[i], later.importance[i], later.priority[i], earlier)


def resized(sample: np.ndarray, shape: Shape, rows: int, with_rows: bool = True) -> np.ndarray:
    """A copy of an open sample with room for so many rows at most, so little is held or sent."""
    old = Sample(sample)
    rows = min(rows, 2 * old.keep)
    new = Sample(sample_plan(shape._replace(K=old.K), rows).allocate())
    for name in (
        "keep",
        "threshold",
        "has_landmarks",
        "frontier",
        "frontier_importance",
        "remoteness_share",
    ):
        setattr(new, name, getattr(old, name))
    for name in ("landmarks", "landmark_unit", "rarity", "ones"):
        getattr(new, name)[:] = getattr(old, name)
    if with_rows:
        new.count, new.n_rows = old.count, old.n_rows
        for name in ("columns", "weights", "importance", "priority"):
            getattr(new, name)[..., : old.count] = getattr(old, name)[..., : old.count]
    return new.array
