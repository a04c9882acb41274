"""Sketch where a uniform sample's rows lie, so that a second draw favours rows elsewhere."""

import math

from ...compiler.simd import line
from ...compiler.table import routine
from ..estep.tiles import Tile
from ..status import CANCELLED, OK
from ..team import Team, is_cancelled
from .clustering import Clustering, point
from .kmeans import forget_labels, lloyd, seed_centres
from .metrics import BY_DEVIATION, place_points
from .sample import Sample, total_weight
from .sampling import OUTERMOST_ROWS, remoteness


@routine
def place_landmarks(
    seed: int, team: Team, tile: Tile, clustering: Clustering, sample: Sample, out: Sample
) -> int:
    """Distances from them are in units of each column's deviation within the clusters.

    They are written to `out`, which is the sample or the one that it completes.
    """
    clustering.may_be_single = False
    place_points(BY_DEVIATION, sample, tile, clustering)
    seed_centres(seed, 2, sample, team, tile, clustering)
    forget_labels(sample, clustering)
    lloyd(1, sample, team, tile, clustering)
    if is_cancelled(team):  # the labels are unfinished
        return CANCELLED
    n, weight = sample.count, total_weight(sample)
    label, distance = clustering.label, clustering.distance
    for i in range(n):
        distance[i] = 0.0
    for j in range(sample.D):
        offsets, within = clustering.runner_up, 0.0
        for i in range(n):
            offsets[i] = (
                line(point(clustering, i), j)[0] - clustering.centres[int(label[i]), j]
            ) ** 2
            within += sample.weights[i] / weight * offsets[i]
        within = within if within > 1e-24 else 1.0
        for i in range(n):
            distance[i] += offsets[i] / within
        out.landmark_unit[j] = unit = sample.deviation[j] * math.sqrt(within)
        for k in range(sample.K):
            centre = clustering.centres[k, j] * sample.deviation[j] + sample.location[j]
            out.landmarks[k, j] = centre / unit
    for k in range(sample.K):
        mass = clustering.mass[k]
        out.rarity[k] = weight / (sample.K * mass) if mass > 0 else 1.0
    mean = 0.0
    for i in range(n):
        mean += min(remoteness(distance[i] / sample.D), n / 16) / n
    out.remoteness_share = min(1.0, 1 / mean)  # so that a heavy tail does not fill the sample
    out.mean_importance = 2.5 + min(mean, 1.0)  # with 1, the rarity, and the frontier's half
    for _ in range(OUTERMOST_ROWS):
        outermost = 0
        for i in range(n):
            outermost = i if distance[i] > distance[outermost] else outermost
        out.frontier, distance[outermost] = distance[outermost] + 1e-6, 0.0
    out.frontier_importance, out.has_landmarks = n / (2 * OUTERMOST_ROWS), True
    return OK
