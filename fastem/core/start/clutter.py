"""Tell clusters from noise before there is a model, so that k-means sees the clusters alone.

As in Byers and Raftery (1998), a row's density is judged by the distance to a near neighbour.
"""

import math

from ...compiler.jit import helper
from ...compiler.machine import TILE
from ...compiler.memory import Doubles, copy
from ...compiler.simd import line
from ...compiler.table import routine
from ...kernels.distances import SPHERICAL, axis_distances
from ...kernels.neighbours import NEIGHBOURS, keep_nearest
from ..estep.tiles import LEAST_LINES, Tile
from ..model.buffers import Model
from ..status import CANCELLED, OK
from ..team import Team, is_cancelled
from .clustering import Clustering, point
from .sample import PADDING, Sample, total_weight

_MOST_REFERENCES = 2048  # rows among which neighbours are sought
_LEAST_NOISE = 0.02  # the share that a start gives it; EM could not raise a weight of 0
_EXTREME = 1e6  # bounds the logarithm of a density, which ties and lone rows make infinite

LEVELS = 3
"""Of trimming, that starts take in turn."""


@helper
def _place_in_box(sample: Sample, model: Model, clustering: Clustering) -> None:
    for j in range(sample.D):
        low = model.parameters.noise_box[0, j]
        width = model.parameters.noise_box[1, j] - model.parameters.noise_box[0, j]
        for i in range(sample.count + -sample.count % PADDING):
            value = sample.columns[j, min(i, sample.count - 1)]
            line(point(clustering, i), j)[0] = (value - low) / width


@routine
def rate_density(
    sample: Sample, model: Model, team: Team, tile: Tile, clustering: Clustering, out: Doubles
) -> int:
    """Write the logarithm of each row's density over the uniform one."""
    D, count, nearest = sample.D, min(sample.count, _MOST_REFERENCES), clustering.neighbours
    rank = max(min(NEIGHBOURS, count // (2 * model.K)), 2)  # the nearest may be the row itself
    log_ball = D / 2 * math.log(math.pi) - math.lgamma(D / 2 + 1)
    _place_in_box(sample, model, clustering)
    for first in range(0, sample.count, TILE):
        x, n = point(clustering, first), min(TILE, sample.count - first)
        for place in range(rank):
            for row in range(n + PADDING):
                line(nearest, place)[row] = math.inf
        for start in range(0, count, LEAST_LINES):
            size, references = min(LEAST_LINES, count - start), clustering.candidates
            for i in range(size):
                reference = point(clustering, int((start + i) * (sample.count / count)))
                for j in range(D):
                    references[i, j] = line(reference, j)[0]
            axis_distances(
                False, x, n, size, D, references[0], sample.ones, SPHERICAL, tile.r, tile.ahead
            )
            keep_nearest(False, tile.r, n, size, rank, nearest)
        for row in range(n):
            log_volume = log_ball + D / 2 * math.log(line(nearest, rank - 1)[row] + 1e-300)
            density = math.log((rank - 1) / count) - log_volume
            out[first + row] = min(max(density, -_EXTREME / 2), _EXTREME / 2)
        if is_cancelled(team):
            return CANCELLED
    return OK


@helper
def _count_above(densities: Doubles, n: int, bar: float) -> int:
    count = 0
    for i in range(n):
        count += densities[i] > bar
    return count


@routine
def trim(level: int, densities: Doubles, sample: Sample, model: Model, out: Sample) -> int:
    """Give weight in `out` only to the denser rows: those above uniform, then half, or a quarter.

    Light noise is gone at level 0. Heavy noise also has rows that are dense by chance.
    """
    n, low, high = sample.count, -_EXTREME, _EXTREME
    wanted = max(_count_above(densities, n, 0.0) >> level, min(n, 3 * model.K))
    for _ in range(50):
        middle = (low + high) / 2
        is_enough = _count_above(densities, n, middle) >= wanted
        low, high = (middle, high) if is_enough else (low, middle)
    copy(sample.weights, n, out.weights)
    for i in range(n):
        out.weights[i] *= densities[i] > low
    return OK


@helper
def give_rest_to_noise(sample: Sample, trimmed: Sample, model: Model) -> None:
    """For a model that was fitted to the trimmed rows."""
    weights, share = model.parameters.weights, total_weight(trimmed) / total_weight(sample)
    share = min(share, 1 - _LEAST_NOISE)
    for k in range(model.K):
        weights[k] *= share
    weights[model.K] = 1 - share
