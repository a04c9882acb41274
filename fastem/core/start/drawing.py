"""Draw the samples that a fit needs, in one pass over the data or two.

The first is uniform. If it is not all the rows, a second pass favours rare and remote rows, so that
no small cluster is missed. That pass keeps a large sample, on which starts are compared and from
which the solver finds its steps on huge data, and a part of it, on which starts are tried.
"""

import math

from ...compiler.buffers import Plan
from ...compiler.callbacks import call_back
from ...compiler.jit import helper, portable
from ...compiler.memory import copy, zero
from ...compiler.table import routine
from ...compiler.views import ABSENT
from ..data import DRAW, DRAW_LARGE, Data
from ..estep.tiles import LEAST_LINES, Tile
from ..model.shape import Shape
from ..settings import Settings
from ..status import EMPTY_COLUMN, NO_WEIGHT, OK
from ..team import Team
from .sample import Sample, sample_capacity, sample_plan
from .sampling import close_sample, draw_rows, merge_samples
from .scarcity import find_scarce
from .survey import survey

COSTLY_PASS = 5e8
"""The work, of some ten milliseconds, from which a fit spares passes at some cost in precision."""

# A large sample is this share of the rows, within a bound on its memory. A larger one would save
# passes over all the rows, and cost more time itself.
_SHARE, _MOST_VALUES = 1 / 24, 1_400_000
# It is at least twice the start's. What a start overfits there, it then loses on the other rows.
_LEAST_MULTIPLE = 2
_LEAST_SAVING = 8  # times fewer rows than the data, for a surrogate to pay


@portable
def large_rows(n_rows: float, row_work: int, D: int, start_rows: int) -> int:
    """How many to aim for."""
    rows = min(n_rows * _SHARE, _MOST_VALUES / (D + 3)) if n_rows * row_work >= COSTLY_PASS else 0.0
    return int(max(rows, _LEAST_MULTIPLE * start_rows))


@portable
def surrogate_pays(n_rows: float, row_work: int, D: int, start_rows: int) -> bool:
    is_huge = n_rows >= _LEAST_SAVING * large_rows(n_rows, row_work, D, start_rows)
    return is_huge and n_rows * row_work >= COSTLY_PASS


def _sizes(shape: Shape, n_rows: int | None) -> tuple[float, int, int, int]:
    start_rows = sample_capacity(shape, True) // 2
    return 1e18 if n_rows is None else n_rows, shape.row_work, shape.D, start_rows


def may_use_surrogate(shape: Shape, settings: Settings, n_rows: int | None) -> bool:
    return not settings.textbook and surrogate_pays(*_sizes(shape, n_rows))


def large_sample_plan(shape: Shape, n_rows: int | None) -> Plan:
    """With room to prune, should chance bring more than the aim."""
    return sample_plan(shape, large_rows(*_sizes(shape, n_rows)) * 9 // 8, n_rows)


@helper
def _draw(data: Data, request: int, seed: int, team: Team, tile: Tile, sample: Sample) -> int:
    sample.count, sample.n_rows = 0, 0
    sample.n_passes += 1
    for j in range(2 * sample.D * sample.noise):
        sample.reach[0, j] = -math.inf
    zero(sample.presence, sample.n_features)
    for k in range(max(sample.K, LEAST_LINES)):
        sample.ones[k] = 1.0
    if data.host:
        status = call_back(data.host, (request, seed))
    else:
        status = draw_rows(data, 0, seed, team, tile, sample)
    is_all_holes = sample.missing and sample.n_rows > 0 and data.weights.n == ABSENT
    return status or (OK if sample.count else EMPTY_COLUMN if is_all_holes else NO_WEIGHT)


@helper
def take_sample(data: Data, seed: int, team: Team, tile: Tile, sample: Sample) -> int:
    """Draw a sample, usually in one pass, and describe its columns."""
    sample.threshold, sample.keep = 0.0, sample.usual_keep
    zero(sample.favour, sample.n_features)
    status = _draw(data, DRAW, seed, team, tile, sample) or survey(sample, team, tile)
    if status == OK and sample.n_features and find_scarce(sample):
        sample.threshold = 0.0
        status = _draw(data, DRAW, seed, team, tile, sample) or survey(sample, team, tile)
    return status


@routine
def take_large_sample(
    data: Data, seed: int, row_work: int, team: Team, tile: Tile, sample: Sample, large: Sample
) -> int:
    """If `sample` has landmarks, it is drawn again from among them."""
    rows = large_rows(sample.n_rows, row_work, sample.D, large.start_rows)
    large.has_landmarks, large.frontier = sample.has_landmarks, sample.frontier
    large.frontier_importance = sample.frontier_importance
    large.remoteness_share = sample.remoteness_share
    copy(sample.landmarks[0], sample.K * sample.D, large.landmarks[0])
    copy(sample.landmark_unit, sample.D, large.landmark_unit)
    copy(sample.rarity, sample.K, large.rarity)
    copy(sample.favour, sample.n_features, large.favour)
    importance = sample.mean_importance if sample.has_landmarks else 1.0
    large.keep = rows
    large.threshold = sample.threshold * importance * sample.count / rows
    status = _draw(data, DRAW_LARGE, seed, team, tile, large)
    if status == OK and sample.has_landmarks:
        sample.count, sample.n_rows, sample.threshold = 0, 0, 0.0
        merge_samples(large, sample)
        status = survey(sample, team, tile)
    close_sample(large)
    return status
