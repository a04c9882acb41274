"""Draw the samples that a fit needs, in one pass over the data or two.

The first is uniform. If it is not all the rows, a second pass favours rare and remote rows, so that
no small cluster is missed. Of huge data, that pass also keeps a large sample for the solver.
"""

from ...compiler.buffers import Plan
from ...compiler.callbacks import call_back
from ...compiler.jit import helper, portable
from ...compiler.memory import copy
from ...compiler.table import routine
from ..data import DRAW, DRAW_LARGE, Data
from ..estep.tiles import Tile
from ..model.shape import Shape
from ..settings import Settings
from ..status import NO_WEIGHT, OK
from ..team import Team
from .sampling import Sample, close_sample, draw_rows, merge_samples, sample_capacity, sample_plan
from .survey import survey

COSTLY_PASS = 5e8
"""The work, of some ten milliseconds, from which a fit spares passes at some cost in precision."""

# A large sample is this share of the rows, within these bounds. A larger one would save passes
# over all the rows, and cost more time and memory itself.
_SHARE, _MOST_VALUES, _LEAST_MULTIPLE = 1 / 32, 1_500_000, 3
_LEAST_SAVING = 8  # times fewer rows than the data


@portable
def large_sample_rows(n_rows: float, row_work: int, D: int, small: int) -> int:
    """How many to aim for, given the size of the start's sample; 0 if it would not pay."""
    rows = max(min(n_rows * _SHARE, _MOST_VALUES / (D + 3)), _LEAST_MULTIPLE * small)
    pays = n_rows * row_work >= COSTLY_PASS and n_rows >= _LEAST_SAVING * rows
    return int(rows) if pays else 0


def _aim(shape: Shape, n_rows: int | None) -> int:
    small = sample_capacity(shape, True) // 2
    return large_sample_rows(1e18 if n_rows is None else n_rows, shape.row_work, shape.D, small)


def has_large_sample(shape: Shape, settings: Settings, n_rows: int | None) -> bool:
    return not settings.textbook and _aim(shape, n_rows) > 0


def large_sample_plan(shape: Shape, settings: Settings, n_rows: int | None) -> Plan:
    """Chance cannot fill three times the aim, and pages that stay empty take no memory."""
    if not has_large_sample(shape, settings, n_rows):
        return sample_plan(shape, 0)
    return sample_plan(shape, 3 * _aim(shape, None), 3 * _aim(shape, n_rows))


@helper
def _draw(data: Data, request: int, seed: int, team: Team, tile: Tile, sample: Sample) -> int:
    sample.count, sample.n_rows = 0, 0
    sample.n_passes += 1
    if data.host:
        status = call_back(data.host, (request, seed))
    else:
        status = draw_rows(data, 0, seed, team, tile, sample)
    return status or (OK if sample.count else NO_WEIGHT)


@helper
def take_sample(data: Data, seed: int, team: Team, tile: Tile, sample: Sample) -> int:
    """Make one pass to draw a sample, and describe its columns."""
    sample.threshold = 0.0
    return _draw(data, DRAW, seed, team, tile, sample) or survey(sample, tile)


@routine
def take_large_sample(
    data: Data, seed: int, rows: int, team: Team, tile: Tile, sample: Sample, large: Sample
) -> int:
    """Draw about so many rows. If `sample` has landmarks, it is drawn again from among them."""
    large.has_landmarks, large.frontier = sample.has_landmarks, sample.frontier
    large.frontier_importance = sample.frontier_importance
    copy(sample.landmarks[0], sample.K * sample.D, large.landmarks[0])
    copy(sample.landmark_unit, sample.D, large.landmark_unit)
    copy(sample.rarity, sample.K, large.rarity)
    importance = sample.mean_importance if sample.has_landmarks else 1.0
    large.threshold = sample.threshold * importance * sample.count / rows
    status = _draw(data, DRAW_LARGE, seed, team, tile, large)
    if status == OK and sample.has_landmarks:
        sample.count, sample.n_rows, sample.threshold = 0, 0, 0.0
        merge_samples(large, sample)
        status = survey(sample, tile)
    close_sample(large)
    return status
