"""Weighted k-means on a sample: greedy k-means++, Lloyd's steps, and a repair of bad optima."""

import functools
import math
from typing import Any

import numpy as np

from ...compiler.buffers import Buffer, Fixed, Plan
from ...compiler.jit import helper, inlined
from ...compiler.machine import LINE_DOUBLES, TILE, WIDE
from ...compiler.memory import Doubles, Matrix, address_of, copy, pointer_to, zero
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
from ...compiler.table import routine
from ...kernels.distances import SPHERICAL, axis_distances
from ...kernels.linalg import add_scaled, dot, scale, triangle
from ...kernels.mixed import narrow, widen
from ...kernels.neighbours import NEIGHBOURS
from ...kernels.posterior import nearest
from ...kernels.random import substream, uniform
from ..estep.tiles import COST, LEAST_LINES, RUNNER_UP, Tile
from ..model.shape import Shape
from ..status import OK
from ..team import Team, is_cancelled, share_each
from .sample import PADDING, Sample

SEEDING_TRIALS = LEAST_LINES
"""The most candidates that k-means++ measures at once."""

_SETTLED = 2e-3  # the relative gain at which Lloyd's steps stop; EM does the rest
_FEW_COLUMNS = 8
_SINGLE_RANGE = 1e4  # of a column over its narrowest cluster, that float32 can resolve
# Where a step is slow, several of many centres are seeded or moved at once. They seldom interfere.
_WORK_PER_CENTRE, _CLUSTERS_PER_CENTRE = 3e8, 48
_REPAIR_WORK = 3e10  # that is always allowed; beyond it, repairs take twice what came before them
# A repair's gain, as a share of a cluster's error, that is kept; and that shows a missed cluster.
_LEAST_GAIN, _CLEAR_GAIN = 0.02, 0.1
_QUICK_WORK, _SLOW_FAILURES = (
    1e9,
    2,
)  # beyond that work, so many repairs without a clear gain end it
_MOST_STEPS, _REPAIR_STEPS = 30, 4
_MOST_FAILURES, _MOST_REPAIRS = 4, 48  # more find a few more clusters among many, in more time


class Clustering(Buffer):
    K: Fixed[int]
    D: Fixed[int]
    work: float  # since the points were last seeded
    adopt: bool
    may_be_single: bool
    is_single: bool  # distances are measured in float32
    tile_errors: Matrix
    points: Doubles  # the sample in some metric, as tiles
    single_points: Doubles  # the same in float32, with two tiles to a line
    single_centres: Doubles  # and then as many ones
    label: Doubles  # K for a point that is in no sum yet
    new_label: Doubles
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
    neighbours: Doubles  # lines, for `clutter`
    mean: Doubles  # of the points, and their covariance and its factor, for `metrics`
    covariance: Matrix
    scales: Doubles
    lower: Doubles


@functools.lru_cache
def clustering_plan(shape: Shape, capacity: int, single: bool = False) -> Plan:
    K, D, *_ = shape
    return Clustering.plan(
        K=K,
        D=D,
        points=-(-capacity // TILE) * D * LINE_DOUBLES,
        single_points=-(-capacity // (2 * TILE)) * D * LINE_DOUBLES * single,
        single_centres=max(K, SEEDING_TRIALS) * (D + 1) * single,
        **dict.fromkeys(("label", "new_label", "distance", "runner_up"), capacity + PADDING),
        **dict.fromkeys(("centres", "best_centres", "sums"), (K + 1, D)),
        neighbours=NEIGHBOURS * LINE_DOUBLES * shape.noise,
        mean=D,
        covariance=(shape.matrix_side, shape.matrix_side),
        scales=D,
        lower=triangle(shape.matrix_side),
        tile_errors=(-(-capacity // TILE), SEEDING_TRIALS),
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


@inlined
def _single_tile(clustering: Clustering, first: int) -> Doubles:
    lines = line(clustering.single_points, first // (2 * TILE) * clustering.D)
    return lines + first % (2 * TILE) // 2


@routine
def narrow_points(sample: Sample, clustering: Clustering) -> int:
    """Copy the points to float32, and return whether that holds them finely enough."""
    is_fine, widest = True, 0.0
    for j in range(clustering.D):
        is_fine &= sample.deviation[j] < _SINGLE_RANGE * sample.spread[j]
        for first in range(0, sample.count, TILE):
            x, n = line(point(clustering, first), j), min(TILE, sample.count - first)
            narrow(x, n, line(_single_tile(clustering, first), j))
            widest = max(widest, dot(x, x, n))
    return is_fine and 1e-15 < widest < 1e25


@routine
def narrow_centres(centres: Doubles, count: int, clustering: Clustering) -> int:
    size = count * clustering.D
    narrow(centres, size, clustering.single_centres)
    ones = pointer_to(address_of(clustering.single_centres + size), np.float32)
    for k in range(count):
        ones[k] = 1.0
    return OK


@routine
def measure_in_single(count: int, clustering: Clustering, tile: Tile) -> int:
    """Leave float64 distances in the tile's `r`, as the float64 kernel would."""
    x, centres, D = _single_tile(clustering, tile.first), clustering.single_centres, clustering.D
    axis_distances(True, x, tile.n, count, D, centres, centres + count * D, SPHERICAL, tile.r)
    for k in range(count):
        copy(line(tile.r, k), TILE // 2, tile.scores)
        widen(True, tile.scores, tile.n, 1, line(tile.r, k))
    return OK


@inlined
def _sweep(
    task: Any,
    centres: Doubles,
    count: int,
    sample: Sample,
    team: Team,
    tiles: Tile,
    clustering: Clustering,
) -> None:
    """Measure each tile's distances to some centres, on threads, and call `task` on the result."""
    work = sample.count * (2.0 * count * clustering.D + 8 * (count + clustering.D) + 24)
    clustering.work += work
    if clustering.is_single:
        narrow_centres(centres, count, clustering)
    arguments = task, centres, count, sample, tiles, clustering
    share_each(team, -(-sample.count // TILE), work, _measure, arguments)


@helper
def _measure(
    worker: int,
    index: int,
    task: Any,
    centres: Doubles,
    count: int,
    sample: Sample,
    tiles: Any,
    clustering: Clustering,
) -> int:
    tile, first = tiles[worker], index * TILE
    tile.first, tile.n, x = first, min(TILE, sample.count - first), point(clustering, first)
    if clustering.is_single:
        measure_in_single(count, clustering, tile)
    else:
        axis_distances(
            False, x, tile.n, count, clustering.D, centres, sample.ones, SPHERICAL, tile.r
        )
    task(tile, count, sample, clustering)
    return OK


@inlined
def _batch(clusters: int, sample: Sample, clustering: Clustering) -> int:
    work = float(sample.count) * clustering.K * clustering.D
    return 1 + min(clusters // _CLUSTERS_PER_CENTRE, int(work / _WORK_PER_CENTRE))


@helper
def _pick(cumulative: Doubles, n: int, fraction: float) -> int:
    target, low, high = fraction * cumulative[n - 1], 0, n - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cumulative[middle] < target else (low, middle)
    return low


@helper
def _try_centres(tile: Tile, count: int, sample: Sample, clustering: Clustering) -> None:
    """Note the tile's error with each candidate as a centre. Those to `adopt` become centres."""
    distance, weights = clustering.distance + tile.first, sample.weights + tile.first
    for c in range(count):
        error = filled(distance, 0, WIDE)
        for row in range(0, tile.n, chunk(distance)):
            old, new = load(distance + row, WIDE), load(line(tile.r, c) + row, WIDE)
            closest = where_above(old, new, new, old)
            error += closest * load(weights + row, WIDE)
            if clustering.adopt:
                store(distance + row, closest)
        clustering.tile_errors[tile.first // TILE, c] = total(error)


@helper
def _error_with(
    centres: Doubles,
    count: int,
    adopt: bool,
    sample: Sample,
    team: Team,
    tile: Tile,
    clustering: Clustering,
) -> None:
    """Set `error[c]` to the total error if candidate c were a centre too."""
    clustering.adopt = adopt
    _sweep(_try_centres, centres, count, sample, team, tile, clustering)
    zero(clustering.error, count)
    for index in range(-(-sample.count // TILE)):
        add_scaled(1.0, clustering.tile_errors[index], count, clustering.error)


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
    n, K, D = sample.count, clustering.K, clustering.D
    distance, cumulative, k, clustering.work = clustering.distance, clustering.runner_up, 0, 0.0
    clustering.is_single = clustering.may_be_single and narrow_points(sample, clustering) != 0
    for i in range(n + PADDING):
        distance[i] = 1.0
    while k < K:
        trials = 1 if k == 0 else min(2 + int(math.log(K)), most_trials)
        running = 0.0
        for i in range(n):
            cumulative[i] = running = running + sample.weights[i] * distance[i]
        for c in range(trials):
            picked = _pick(cumulative, n, uniform(seed, k * SEEDING_TRIALS + c))
            _copy_point(clustering, picked, clustering.candidates[c])
        if trials > 1:
            _error_with(clustering.candidates[0], trials, False, sample, team, tile, clustering)
        taken = min(_batch(K - k, sample, clustering), (trials + 1) // 2)
        for new in range(k, k + taken):
            best = index_of_least(clustering.error, trials)
            copy(clustering.candidates[best], D, clustering.centres[new])
            clustering.error[best] = math.inf
        for i in range(n + PADDING if k == 0 else 0):
            distance[i] = math.inf
        _error_with(clustering.centres[k], taken, True, sample, team, tile, clustering)
        k += taken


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
def _find_nearest(tile: Tile, count: int, sample: Sample, clustering: Clustering) -> None:
    found, first, n = tile.nearest, tile.first, tile.n
    nearest(False, tile.r, n, count, sample.zeros, found)
    copy(found, n, clustering.new_label + first)
    copy(line(found, COST), n, clustering.distance + first)
    copy(line(found, RUNNER_UP), n, clustering.runner_up + first)


@helper
def label_points(sample: Sample, team: Team, tile: Tile, clustering: Clustering) -> float:
    """Label every point, and return the error. Only points that change cluster touch the sums."""
    label, found, n = clustering.label, clustering.new_label, sample.count
    _sweep(_find_nearest, clustering.centres[0], clustering.K, sample, team, tile, clustering)
    if is_cancelled(team):
        return 0.0
    for start in range(0, n, chunk(label)):
        change = load(found + start, WIDE) - load(label + start, WIDE)
        bits = bits_above(change * change, 0)
        while bits:
            i, bits = start + lowest_bit(bits), bits & (bits - 1)
            if i < n:
                _move_point(i, int(label[i]), int(found[i]), sample.weights[i], clustering)
    copy(found, n, label)
    return dot(clustering.distance, sample.weights, n)


@helper
def lloyd(most_steps: int, sample: Sample, team: Team, tile: Tile, clustering: Clustering) -> float:
    error = label_points(sample, team, tile, clustering)
    for _ in range(0 if is_cancelled(team) else most_steps):
        for k in range(clustering.K):
            if clustering.members[k] > 0 and clustering.mass[k] > 0:
                scale(
                    1 / clustering.mass[k], clustering.sums[k], clustering.D, clustering.centres[k]
                )
        before, error = error, label_points(sample, team, tile, clustering)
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
    """Label the points. `tile` is the first of a list, which has one for each of the team."""
    K, size = clustering.K, clustering.K * clustering.D
    seed_centres(seed, SEEDING_TRIALS, sample, team, tile, clustering)
    forget_labels(sample, clustering)
    best, failures = lloyd(_MOST_STEPS, sample, team, tile, clustering), 0
    if is_cancelled(team):
        return
    batch, most_work = _batch(K, sample, clustering), max(_REPAIR_WORK, 3 * clustering.work)
    patience = _MOST_FAILURES
    for repair in range(_MOST_REPAIRS):
        if failures == 0 and not is_cancelled(team):
            copy(clustering.centres[0], size, clustering.best_centres[0])
            _tally(substream(seed, repair), sample, clustering)
        is_over = (
            failures == _MOST_FAILURES
            or patience <= 0
            or clustering.work > most_work
            or is_cancelled(team)
        )
        moved = 0
        while not is_over and moved < batch and _move_a_centre(clustering):
            moved += 1
        if moved == 0:
            break
        gain = K * (1 - lloyd(_REPAIR_STEPS, sample, team, tile, clustering) / best)
        if clustering.work > _QUICK_WORK:
            patience = _SLOW_FAILURES if gain > _CLEAR_GAIN else min(patience, _SLOW_FAILURES) - 1
        if gain > _LEAST_GAIN:
            best, failures = lloyd(_MOST_STEPS, sample, team, tile, clustering), 0
        else:
            copy(clustering.best_centres[0], size, clustering.centres[0])
            failures, batch = failures + 1, (batch + 1) // 2
    if failures:
        label_points(sample, team, tile, clustering)
