"""Weighted k-means on a sample: greedy k-means++, Lloyd's steps, and a repair of bad optima."""

import functools
import math

from ...compiler.buffers import Buffer, Fixed, Plan
from ...compiler.jit import helper, inlined
from ...compiler.machine import LINE_DOUBLES, TILE, WIDE
from ...compiler.memory import Doubles, Matrix, copy, zero
from ...compiler.simd import (
    bits_above,
    chunk,
    filled,
    line,
    load,
    lowest_bit,
    store,
    total,
    where_above,
)
from ...kernels.distances import axis_distances
from ...kernels.linalg import dot, scale, triangle
from ...kernels.posterior import nearest
from ...kernels.random import substream, uniform
from ..estep.tiles import COST, LEAST_LINES, RUNNER_UP, Tile
from ..model.shape import Shape
from ..team import Team, is_cancelled
from .sampling import PADDING, Sample

SEEDING_TRIALS = LEAST_LINES
"""The most candidates that k-means++ measures at once."""

_SETTLED = 2e-3  # the relative gain at which Lloyd's steps stop; EM does the rest
_FEW_COLUMNS = 8
_MOST_STEPS, _REPAIR_STEPS = 30, 4
_MOST_FAILURES, _MOST_REPAIRS = 4, 48  # more find a few more clusters among many, in more time


class Clustering(Buffer):
    K: Fixed[int]
    D: Fixed[int]
    work: float  # since the points were last seeded
    points: Doubles  # the sample in some metric, as tiles
    label: Doubles  # K for a point that is in no sum yet
    distance: Doubles  # squared, to the nearest centre
    runner_up: Doubles
    centres: Matrix
    best_centres: Matrix
    candidates: Matrix
    sums: Matrix
    mass: Doubles
    members: Doubles
    error: Doubles  # of each cluster
    loss: Doubles  # the error that its removal would add
    outlier: Doubles  # one of its points, the likelier the further out
    outlier_priority: Doubles
    mean: Doubles  # of the points, and their covariance and its factor, for `metrics`
    covariance: Matrix
    scales: Doubles
    lower: Doubles


@functools.lru_cache
def clustering_plan(shape: Shape, capacity: int) -> Plan:
    K, D, _ = shape
    return Clustering.plan(
        K=K,
        D=D,
        points=-(-capacity // TILE) * D * LINE_DOUBLES,
        **dict.fromkeys(("label", "distance", "runner_up"), capacity + PADDING),
        **dict.fromkeys(("centres", "best_centres", "sums"), (K + 1, D)),
        mean=D,
        covariance=(shape.matrix_side, shape.matrix_side),
        scales=D,
        lower=triangle(shape.matrix_side),
        candidates=(SEEDING_TRIALS, D),
        **dict.fromkeys(
            ("mass", "members", "error", "loss", "outlier", "outlier_priority"),
            max(K + 1, SEEDING_TRIALS),
        ),
    )


@inlined
def point(clustering: Clustering, i: int) -> Doubles:
    """Point i's place in its tile."""
    return line(clustering.points, i // TILE * clustering.D) + i % TILE


@helper
def _copy_point(clustering: Clustering, i: int, out: Doubles) -> None:
    for j in range(clustering.D):
        out[j] = line(point(clustering, i), j)[0]


@helper
def _measure(
    clustering: Clustering,
    first: int,
    centres: Doubles,
    count: int,
    sample: Sample,
    tile: Tile,
) -> int:
    """Write a tile of distances to the tile's `r`, and return how many rows it has."""
    n, x = min(TILE, sample.count - first), point(clustering, first)
    axis_distances(False, x, n, count, clustering.D, centres, sample.ones, False, tile.r)
    clustering.work += n * (2 * count * clustering.D + 8 * count + 24)
    return n


@helper
def _pick(cumulative: Doubles, n: int, fraction: float) -> int:
    target, low, high = fraction * cumulative[n - 1], 0, n - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cumulative[middle] < target else (low, middle)
    return low


@helper
def _error_with(
    candidates: Doubles,
    count: int,
    adopt: bool,
    clustering: Clustering,
    sample: Sample,
    tile: Tile,
) -> None:
    """Set `error[c]` to the total error if candidate c were a centre too."""
    distance, weights = clustering.distance, sample.weights
    zero(clustering.error, count)
    for first in range(0, sample.count, TILE):
        n = _measure(clustering, first, candidates, count, sample, tile)
        for c in range(count):
            error = filled(distance, 0, WIDE)
            for row in range(0, n, chunk(distance)):
                old = load(distance + (first + row), WIDE)
                new = load(line(tile.r, c) + row, WIDE)
                closest = where_above(old, new, new, old)
                error += closest * load(weights + (first + row), WIDE)
                if adopt:
                    store(distance + (first + row), closest)
            clustering.error[c] += total(error)


@helper
def index_of_least(values: Doubles, n: int) -> int:
    """Of near equals the first wins, so that rounding does not decide."""
    best = 0
    for i in range(1, n):
        if values[i] < values[best] - 1e-9 * min(abs(values[best]), 1e300):
            best = i
    return best


@helper
def seed_centres(
    seed: int, most_trials: int, sample: Sample, team: Team, tile: Tile, clustering: Clustering
) -> None:
    """Greedy k-means++: of a few points drawn by squared distance, take the best."""
    n = sample.count
    K = clustering.K
    distance = clustering.distance
    cumulative = clustering.runner_up
    clustering.work = 0.0
    for i in range(n + PADDING):
        distance[i] = 1.0
    for k in range(K):
        trials = 1 if k == 0 or is_cancelled(team) else min(2 + int(math.log(K)), most_trials)
        running = 0.0
        for i in range(n):
            cumulative[i] = running = running + sample.weights[i] * distance[i]
        for c in range(trials):
            picked = _pick(cumulative, n, uniform(seed, k * SEEDING_TRIALS + c))
            _copy_point(clustering, picked, clustering.candidates[c])
        if trials > 1:
            _error_with(clustering.candidates[0], trials, False, clustering, sample, tile)
        best = clustering.candidates[index_of_least(clustering.error, trials)]
        copy(best, clustering.D, clustering.centres[k])
        for i in range(n + PADDING if k == 0 else 0):
            distance[i] = math.inf
        _error_with(clustering.centres[k], 1, True, clustering, sample, tile)


@helper
def _move_point(i: int, old: int, new: int, weight: float, clustering: Clustering) -> None:
    x, sums = point(clustering, i), clustering.sums
    for j in range(clustering.D):
        sums[old, j] -= weight * line(x, j)[0]
        sums[new, j] += weight * line(x, j)[0]
    clustering.mass[old] -= weight
    clustering.mass[new] += weight
    clustering.members[old] -= 1
    clustering.members[new] += 1


@helper
def forget_labels(sample: Sample, clustering: Clustering) -> None:
    for i in range(sample.count):
        clustering.label[i] = clustering.K
    zero(clustering.sums[0], clustering.K * clustering.D)
    zero(clustering.mass, clustering.K)
    zero(clustering.members, clustering.K)


@helper
def label_points(sample: Sample, tile: Tile, clustering: Clustering) -> float:
    """Label every point, and return the error. Only points that change cluster touch the sums."""
    label, found = clustering.label, tile.nearest
    for first in range(0, sample.count, TILE):
        n = _measure(clustering, first, clustering.centres[0], clustering.K, sample, tile)
        nearest(False, tile.r, n, clustering.K, sample.zeros, found)
        for start in range(0, n, chunk(label)):
            change = load(found + start, WIDE) - load(label + (first + start), WIDE)
            bits = bits_above(change * change, 0)
            while bits:
                row, bits = start + lowest_bit(bits), bits & (bits - 1)
                if row < n:
                    i = first + row
                    _move_point(i, int(label[i]), int(found[row]), sample.weights[i], clustering)
        copy(found, n, label + first)
        copy(line(found, COST), n, clustering.distance + first)
        copy(line(found, RUNNER_UP), n, clustering.runner_up + first)
    return dot(clustering.distance, sample.weights, sample.count)


@helper
def lloyd(most_steps: int, sample: Sample, team: Team, tile: Tile, clustering: Clustering) -> float:
    error = label_points(sample, tile, clustering)
    for _ in range(0 if is_cancelled(team) else most_steps):
        for k in range(clustering.K):
            if clustering.members[k] > 0 and clustering.mass[k] > 0:
                scale(
                    1 / clustering.mass[k], clustering.sums[k], clustering.D, clustering.centres[k]
                )
        before, error = error, label_points(sample, tile, clustering)
        if not error < before * (1 - _SETTLED / math.sqrt(clustering.K)) or is_cancelled(team):
            break
    return error


@helper
def _tally(seed: int, sample: Sample, clustering: Clustering) -> None:
    """Find each cluster's loss, an outlying point, and its error, negated."""
    K, error, loss = clustering.K, clustering.error, clustering.loss
    label, distance, runner_up = clustering.label, clustering.distance, clustering.runner_up
    weights, highest = sample.weights, clustering.outlier_priority
    zero(error, K)
    zero(loss, K)
    zero(highest, K)
    zero(clustering.outlier, K)
    for i in range(sample.count):
        k, share, draw = int(label[i]), weights[i] * distance[i], uniform(seed, i)
        error[k] -= share
        loss[k] += weights[i] * runner_up[i] - share
        if share > highest[k] * draw:
            highest[k], clustering.outlier[k] = share / draw, i


@helper
def _move_a_centre(clustering: Clustering) -> bool:
    """Move the centre that is cheapest to lose into the worst cluster, neither tried before.

    False if that cannot pay: a split gains less than the cluster's error, and a merge costs about
    half of the loss.
    """
    error, loss = clustering.error, clustering.loss
    worst = index_of_least(error, clustering.K)
    own_loss, loss[worst] = loss[worst], math.inf
    cheapest = index_of_least(loss, clustering.K)
    if not loss[cheapest] < -3 * error[worst]:
        return False
    loss[worst], loss[cheapest], error[worst] = own_loss, 1e300, 1.0
    old, new = clustering.centres[worst], clustering.centres[cheapest]
    _copy_point(clustering, int(clustering.outlier[worst]), new)
    # In many columns a point is further from all others than their centre is, and would win none.
    reach = min(1.0, _FEW_COLUMNS / clustering.D)
    for j in range(clustering.D):
        offset = reach * (new[j] - old[j])
        new[j], old[j] = old[j] + offset, old[j] - (1 - reach) * offset
    return True


@helper
def cluster(seed: int, sample: Sample, team: Team, tile: Tile, clustering: Clustering) -> None:
    """Label the points."""
    K, size = clustering.K, clustering.K * clustering.D
    seed_centres(seed, SEEDING_TRIALS, sample, team, tile, clustering)
    forget_labels(sample, clustering)
    best, failures = lloyd(_MOST_STEPS, sample, team, tile, clustering), 0
    for repair in range(_MOST_REPAIRS):
        if failures == 0:
            copy(clustering.centres[0], size, clustering.best_centres[0])
            _tally(substream(seed, repair), sample, clustering)
        if failures == _MOST_FAILURES or is_cancelled(team) or not _move_a_centre(clustering):
            break
        if lloyd(_REPAIR_STEPS, sample, team, tile, clustering) < best * (1 - 0.02 / K):
            best, failures = lloyd(_MOST_STEPS, sample, team, tile, clustering), 0
        else:
            copy(clustering.best_centres[0], size, clustering.centres[0])
            failures += 1
    if failures:
        label_points(sample, tile, clustering)
