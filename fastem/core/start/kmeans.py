"""Weighted k-means on a sample: greedy k-means++, Lloyd's steps, and a repair of bad optima."""

import math

from ...compiler.jit import helper, inlined
from ...compiler.machine import TILE, WIDE
from ...compiler.memory import Doubles, copy, zero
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
from ...kernels.linalg import add_scaled, dot, scale
from ...kernels.posterior import nearest
from ...kernels.random import substream, uniform
from ..estep.tiles import COST, RUNNER_UP, Tile
from ..status import OK
from ..team import Team, is_cancelled, share_each
from .clustering import (
    SEEDING_TRIALS,
    Clustering,
    copy_point,
    narrow_points,
    point,
    single_point,
    sweep,
)
from .sample import PADDING, Sample

_SETTLED = 2e-3  # the relative gain at which Lloyd's steps stop; EM does the rest
_FEW_COLUMNS = 8
_BLOCK_COLUMNS = 32  # so few lines that the processor fetches them ahead
# Where a step is slow, several of many centres are seeded or moved at once. They seldom interfere.
_WORK_PER_CENTRE, _CLUSTERS_PER_CENTRE = 3e8, 48
_REPAIR_WORK = 3e10  # that is always allowed; beyond it, repairs take twice what came before them
# A repair's gain, as a share of a cluster's error, that is kept; and that shows a missed cluster.
_LEAST_GAIN, _CLEAR_GAIN = 0.02, 0.1
# Beyond that work, so many repairs without a clear gain end it.
_QUICK_WORK, _SLOW_FAILURES = 1e9, 2
_MOST_STEPS, _REPAIR_STEPS = 30, 4
_MOST_FAILURES, _MOST_REPAIRS = 4, 48  # more find a few more clusters among many, in more time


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
    sweep(_try_centres, centres, count, sample, team, tile, clustering)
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
            copy_point(clustering, picked, clustering.candidates[c])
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
def _move_points(_: int, block: int, sample: Sample, clustering: Clustering) -> int:
    """Move the points that change cluster, in a block of the sums' columns."""
    label, found, sums = clustering.label, clustering.new_label, clustering.sums
    is_single = clustering.is_single
    first, end = block * _BLOCK_COLUMNS, min((block + 1) * _BLOCK_COLUMNS, clustering.D)
    for start in range(0, sample.count, chunk(label)):
        change = load(found + start, WIDE) - load(label + start, WIDE)
        bits = bits_above(change * change, 0)
        while bits:
            i, bits = start + lowest_bit(bits), bits & (bits - 1)
            if i >= sample.count:
                break
            x, narrow_x = point(clustering, i), single_point(clustering, i)
            old, new, weight = int(label[i]), int(found[i]), sample.weights[i]
            for j in range(first, end):  # the copy that the sweep has read is in the cache
                value = weight * (line(narrow_x, j)[0] if is_single else line(x, j)[0])
                sums[old, j] -= value
                sums[new, j] += value
            if block == 0:
                clustering.mass[old] -= weight
                clustering.mass[new] += weight
                clustering.members[old] -= 1
                clustering.members[new] += 1
    return OK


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
    n, D = sample.count, clustering.D
    sweep(_find_nearest, clustering.centres[0], clustering.K, sample, team, tile, clustering)
    if is_cancelled(team):
        return 0.0
    share_each(team, -(-D // _BLOCK_COLUMNS), 8.0 * n * D, _move_points, (sample, clustering))
    copy(clustering.new_label, n, clustering.label)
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
    copy_point(clustering, int(clustering.outlier[worst]), new)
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
