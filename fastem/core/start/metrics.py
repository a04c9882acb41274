"""The metrics in which k-means looks at a sample. None suits all data, so starts take turns."""

from ...compiler.jit import helper, vectorised
from ...compiler.machine import TILE
from ...compiler.memory import zero
from ...compiler.simd import line
from ...kernels.distances import whiten
from ...kernels.linalg import add_scaled, dot, factorise
from ..estep.tiles import Tile
from ..model.shape import Shape
from .clustering import Clustering, point
from .sample import PADDING, Sample, total_weight
from .survey import FLOOR

BY_DEVIATION, AS_GIVEN, BY_SPREAD, WHITENED = range(4)


def metric_count(shape: Shape) -> int:
    """How many of them make a difference to a model."""
    return 1 if shape.D == 1 or shape.storage.isotropic else 4 if shape.storage.matrices else 3


@vectorised
def _scale_points(metric: int, sample: Sample, clustering: Clustering) -> None:
    units = sample.spread if metric == BY_SPREAD else sample.deviation
    for j in range(sample.D):
        location, factor = sample.location[j], 1.0 if metric == AS_GIVEN else 1 / units[j]
        for first in range(0, sample.count, TILE):
            n = min(TILE, sample.count - first)
            column = sample.columns[j] + first
            out = line(point(clustering, first), j)
            for row in range(n):
                out[row] = (column[row] - location) * factor
            zero(out + n, PADDING)


@helper
def _whiten_points(sample: Sample, tile: Tile, clustering: Clustering) -> None:
    """Remove the correlations of points that have unit variances."""
    D, square, weighted = sample.D, clustering.covariance, tile.weights
    mean, scales, weight = clustering.mean, clustering.scales, total_weight(sample)
    zero(mean, D)
    zero(square[0], D * D)
    for first in range(0, sample.count, TILE):
        n = min(TILE, sample.count - first)
        x = point(clustering, first)
        weights = sample.weights + first
        for i in range(D):
            mean[i] += dot(line(x, i), weights, n) / weight
            for row in range(n):
                weighted[row] = line(x, i)[row] * weights[row]
            for j in range(i + 1):
                square[i, j] += dot(weighted, line(x, j), n) / weight
    for i in range(D):
        add_scaled(-mean[i], mean, i + 1, square[i])
        square[i, i] += FLOOR
    if factorise(square, D, scales, clustering.lower):
        for first in range(0, sample.count, TILE):
            n, x = min(TILE, sample.count - first), point(clustering, first)
            whiten(False, x, n, D, mean, scales, clustering.lower, tile.substituted, x)


@helper
def place_points(metric: int, sample: Sample, tile: Tile, clustering: Clustering) -> None:
    _scale_points(metric, sample, clustering)
    if metric == WHITENED:
        _whiten_points(sample, tile, clustering)
