"""A sample as the points of k-means, and sweeps that measure their distances to some centres."""

import functools
from typing import Any

import numpy as np

from ...compiler.buffers import Buffer, Fixed, Plan
from ...compiler.jit import helper, inlined
from ...compiler.machine import LINE_DOUBLES, TILE
from ...compiler.memory import Doubles, Matrix, address_of, copy, pointer_to
from ...compiler.simd import line
from ...compiler.table import routine
from ...kernels.distances import SPHERICAL, axis_distances
from ...kernels.linalg import dot, triangle
from ...kernels.mixed import narrow, widen
from ...kernels.neighbours import NEIGHBOURS
from ..estep.tiles import LEAST_LINES, Tile
from ..model.shape import Shape
from ..status import OK
from ..team import Team, share_each
from .sample import PADDING, Sample

SEEDING_TRIALS = LEAST_LINES
"""The most candidates that k-means++ measures at once."""

_SINGLE_RANGE = 1e4  # of a column over its narrowest cluster, that float32 can resolve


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
def copy_point(clustering: Clustering, i: int, out: Doubles) -> None:
    for j in range(clustering.D):
        out[j] = line(point(clustering, i), j)[0]


@inlined
def _single_tile(clustering: Clustering, first: int) -> Doubles:
    lines = line(clustering.single_points, first // (2 * TILE) * clustering.D)
    return lines + first % (2 * TILE) // 2


@inlined
def single_point(clustering: Clustering, i: int) -> Any:
    return pointer_to(address_of(_single_tile(clustering, i - i % TILE)), np.float32) + i % TILE


@routine
def narrow_points(sample: Sample, clustering: Clustering) -> int:
    """Copy the points to float32, and return whether that holds them finely enough."""
    is_fine, widest = True, 0.0
    for j in range(clustering.D):
        is_fine &= sample.deviation[j] < _SINGLE_RANGE * sample.spread[j]
        for first in range(0, sample.count, TILE):
            x, n = line(point(clustering, first), j), min(TILE, sample.count - first)
            narrow(x, min(n + PADDING, TILE), line(_single_tile(clustering, first), j))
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
    axis_distances(
        True, x, tile.n, count, D, centres, centres + count * D, SPHERICAL, tile.r, tile.ahead
    )
    for k in range(count):
        copy(line(tile.r, k), TILE // 2, tile.scores)
        widen(True, tile.scores, tile.n, 1, line(tile.r, k))
    return OK


@inlined
def sweep(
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
            False,
            x,
            tile.n,
            count,
            clustering.D,
            centres,
            sample.ones,
            SPHERICAL,
            tile.r,
            tile.ahead,
        )
    task(tile, count, sample, clustering)
    return OK
