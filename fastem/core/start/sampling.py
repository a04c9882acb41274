"""A bounded, weighted sample of the rows, drawn in one pass: priority sampling.

Each row's priority is its weight times its importance over a uniform number that depends only on
the row's index. The rows of highest priority are kept, in their own order, and weighted so that
sums over the sample are unbiased (Duffield, Lund and Thorup, 2007). The result is the same however
the rows are split among threads or chunks. Data that fit are kept whole.
"""

import functools
import math
from typing import Any

import numpy as np

from ...compiler.buffers import Buffer, Plan
from ...compiler.jit import entry, helper, inlined, vectorised
from ...compiler.machine import LINE_DOUBLES, TILE, WIDE
from ...compiler.memory import Doubles, Matrix, address_of, pointer_to, zero
from ...compiler.simd import bits_above, chunk, line, load, lowest_bit
from ...kernels.distances import axis_distances
from ...kernels.linalg import scale
from ...kernels.posterior import nearest
from ...kernels.random import uniform
from ..buffers import Shape, Workspace
from ..estep.tiles import load_rows, load_weights
from ..rows import Rows, doubles_at, reading, transfer
from ..status import CANCELLED, NOT_FINITE, OK, OVERFLOW

LARGEST_VALUE = 1e140
SORTED_ROWS = TILE
"""How many rows the survey of a column sorts."""

PADDING = 32
"""Vectors may run this far past the last row."""


class Sample(Buffer):
    K: int
    D: int
    keep: int  # rows left by a pruning
    room: int
    count: int
    threshold: float  # the highest priority dropped; 0 while every row is here
    has_landmarks: bool  # importance grows with the distance from them
    typical_distance: float
    landmarks: Matrix  # in units of `deviation`
    rarity: Doubles  # how many times lighter than average each landmark's neighbourhood is
    zeros: Doubles
    ones: Doubles
    location: Doubles  # these three describe each column; see `survey`
    spread: Doubles
    deviation: Doubles
    columns: Matrix
    weights: Doubles
    importance: Doubles
    priority: Doubles
    sorting: Matrix


def sample_room(shape: Shape, for_start: bool) -> int:
    """Enough rows to place every component or, given a start, only to survey the columns."""
    if not for_start:
        return 2 * SORTED_ROWS
    K, D, _ = shape
    ample = max(8192, 3 * shape.covariances[0] * shape.matrix_side**2)  # six rows a parameter
    affordable = max(2048, 2**18 // D)
    return 2 * max(min(ample, affordable), K * max(32, 3 * shape.matrix_side))


@functools.lru_cache
def sample_plan(shape: Shape, room: int, n_rows: int | None = None) -> Plan:
    """Knowing `n_rows` saves memory and changes nothing else."""
    K, D, _ = shape
    held = room if n_rows is None else min(room, n_rows)
    length = held + PADDING
    return Sample.plan(
        K=K,
        D=D,
        keep=room // 2,
        room=held,
        landmarks=(K, D),
        rarity=K,
        zeros=max(K, 8),
        ones=max(K, 8),
        location=D,
        spread=D,
        deviation=D,
        columns=(D, length),
        weights=length,
        importance=length,
        priority=length,
        sorting=(2, min(held, SORTED_ROWS) + PADDING),
    )


@inlined
def rows_of(sample: Sample) -> tuple[Rows, Rows]:
    """The sample's rows and their weights."""
    n, length = sample.count, sample.room + PADDING
    return doubles_at(sample.columns[0], n, sample.D, 1, length), doubles_at(
        sample.weights, n, 1, 1, 0
    )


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
    if priority > sample.threshold and sample.count == sample.room:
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


@vectorised
def _rate_importance(n: int, sample: Sample, workspace: Workspace, out: Doubles) -> None:
    """Favour rare and remote rows, but not so much that a heavy tail fills the sample."""
    scaled, found, K = workspace.other_x, workspace.short_tile, sample.K
    for j in range(sample.D):
        scale(1 / sample.deviation[j], line(workspace.x, j), n + PADDING, line(scaled, j))
    axis_distances(
        False, scaled, n, K, sample.D, sample.landmarks[0], sample.ones, False, workspace.r
    )
    nearest(False, workspace.r, n, K, sample.zeros, found)
    distances, rarity, per_typical = line(found, 1), sample.rarity, 1 / sample.typical_distance
    for row in range(n):
        ratio = min(distances[row] * per_typical, 1e100)
        out[row] = (
            1
            + rarity[int(found[row])]
            + min(ratio * ratio / 4, 100 * np.sqrt(np.float32(min(ratio, 1e30))))
        )


@vectorised
def draw_rows(
    X: Rows, weights: Rows, index: int, seed: int, workspace: Workspace, sample: Sample
) -> int:
    """Offer the rows of `X`, of which the first has `index` in all the data."""
    importance = workspace.log_density
    odds = workspace.selected_r
    draws = line(workspace.short_tile, 3)
    share = workspace.weights
    for row in range(TILE):
        importance[row] = 1.0
    for first in range(0, X.n, TILE):
        n = min(TILE, X.n - first)
        status = (
            CANCELLED if workspace.cancelled else load_weights(weights, first, n, False, workspace)
        )
        if status != OK:
            return status
        is_packed = sample.has_landmarks or sample.threshold == 0  # else few rows are read at all
        if is_packed:
            load_rows(X, first, n, False, workspace)
        if sample.has_landmarks:
            _rate_importance(n, sample, workspace, importance)
        unit, bar = workspace.unit, sample.threshold * (1 - 1e-9) / workspace.unit
        for row in range(n):
            draws[row] = uniform(seed, index + first + row)
            odds[row] = share[row] * importance[row] - bar * draws[row]
        zero(odds + n, PADDING)
        for start in range(0, n, chunk(odds)):
            bits = bits_above(load(odds + start, WIDE), 0)
            while bits:
                row, bits = start + lowest_bit(bits), bits & (bits - 1)
                if not is_packed:
                    transfer(X, first + row, 1, False, workspace.x + row)
                weight = workspace.given_weights[row] if weights.n >= 0 else unit
                priority = weight * importance[row] / draws[row]
                status = _offer(
                    workspace.x + row, LINE_DOUBLES, weight, importance[row], priority, sample
                )
                if status != OK:
                    return status
    return OK


@helper
def close_sample(sample: Sample) -> None:
    """Cut the sample to size, and weight each row by what it stands for."""
    if sample.threshold > 0 and sample.count > sample.keep:
        _prune(sample)
    for i in range(sample.count):
        sample.weights[i] = max(sample.weights[i], sample.threshold / sample.importance[i])
    zero(sample.weights + sample.count, PADDING)


@entry
def draw(
    X: Any, weights: Any, index: int, seed: int, workspace: np.ndarray, sample: np.ndarray
) -> int:
    return draw_rows(
        reading(X), reading(weights), index, seed, Workspace(workspace), Sample(sample)
    )


@entry
def merge_samples(later: np.ndarray, earlier: np.ndarray) -> None:
    """Add an open sample of later rows to one of earlier rows."""
    source, target = Sample(later), Sample(earlier)
    target.threshold = max(target.threshold, source.threshold)
    for i in range(source.count):
        row, step = source.columns[0] + i, source.room + PADDING
        _offer(row, step, source.weights[i], source.importance[i], source.priority[i], target)
