"""A copy of a sample with its holes filled in, for the parts of the search that need whole rows.

Column means would put rows between the clusters. So at first a row borrows from the most similar
of a few hundred others (a hot deck), and once there is a model, its holes are drawn from that.
"""

import math

from ...compiler.jit import helper
from ...compiler.machine import TILE, WIDE
from ...compiler.memory import Doubles, copy
from ...compiler.simd import (
    bits_above,
    chunk,
    filled,
    largest,
    line,
    load,
    lowest_bit,
    store,
    where_above,
    where_known,
)
from ...compiler.table import routine
from ..data import data_of, doubles_out
from ..estep.imputation import impute_rows
from ..estep.tiles import LEAST_LINES, Tile
from ..estep.workspace import Workspace
from ..model.buffers import Model
from ..status import CANCELLED, OK
from ..team import Team, is_cancelled
from .sample import PADDING, Sample, rows_of

_LEAST_DONORS, _DONORS_PER_COMPONENT = 128, 8
_LENDERS_PER_COMPONENT = 3  # with fewer, all of a cluster may borrow one value
_UNKNOWN_GAP = 2.0  # the squared difference that two standardised values have on average


@routine
def copy_sample(sample: Sample, out: Sample) -> int:
    """All that the search reads of it."""
    n, D = sample.count, sample.D
    out.count, out.threshold, out.row_weight = n, sample.threshold, sample.row_weight
    for j in range(D):
        copy(sample.columns[j], n, out.columns[j])
    copy(sample.weights, n + PADDING, out.weights)
    copy(sample.labels, n * sample.labelled, out.labels)
    copy(sample.location, D, out.location)
    copy(sample.spread, D, out.spread)
    copy(sample.deviation, D, out.deviation)
    copy(sample.ones, max(out.K, LEAST_LINES), out.ones)
    return OK


@helper
def _rate_donors(i: int, sample: Sample, donors: Doubles, n: int, likeness: Doubles) -> None:
    """Minus the squared distance of each donor from row i, over the columns that the row has."""
    for first in range(0, n, chunk(donors)):
        sums = filled(donors, 0, WIDE)
        for j in range(sample.D):
            if not math.isnan(sample.columns[j, i]):
                values = load(line(donors, j) + first, WIDE)
                gap = (values - sample.columns[j, i]) * (1 / sample.deviation[j])
                sums -= where_known(values, gap * gap, _UNKNOWN_GAP)
        store(likeness + first, sums)


@helper
def _borrow(values: Doubles, n: int, likeness: Doubles, otherwise: float) -> float:
    """The value of the most similar donor that has one."""
    best, value = -math.inf, otherwise
    for first in range(0, n, chunk(values)):
        rating = where_known(load(values + first, WIDE), load(likeness + first, WIDE), -math.inf)
        if largest(rating) > best:
            best = largest(rating)
            value = values[first + lowest_bit(bits_above(where_above(best, rating, 0, 1), 0))]
    return value


@routine
def borrow_values(sample: Sample, team: Team, tile: Tile, out: Sample) -> int:
    """Into a copy of the sample."""
    n = min(max(_LEAST_DONORS, _DONORS_PER_COMPONENT * out.K), TILE, sample.count)
    for j in range(sample.D):
        n_lenders = 0
        for donor in range(n + PADDING):
            row = int(donor * (sample.count / n))
            line(tile.x, j)[donor] = sample.columns[j, row] if donor < n else math.nan
            n_lenders += not math.isnan(line(tile.x, j)[donor])
        is_scarce = n_lenders < min(_LENDERS_PER_COMPONENT * out.K, n / 2)
        out.doubt[j] = sample.deviation[j] ** 2 if is_scarce else 0.0
    for i in range(sample.count):
        is_rated = False
        for j in range(sample.D):
            if math.isnan(sample.columns[j, i]):
                if not is_rated:
                    _rate_donors(i, sample, tile.x, n, tile.r)
                out.columns[j, i] = _borrow(line(tile.x, j), n, tile.r, sample.location[j])
                is_rated = True
        if is_cancelled(team):
            return CANCELLED
    return OK


@routine
def draw_values(
    seed: int, sample: Sample, model: Model, team: Team, workspace: Workspace, out: Sample
) -> int:
    """From a prepared model, into a copy of the sample."""
    data = data_of(rows_of(sample).X, None, None)
    target = doubles_out(out.columns[0], out.count, out.D, out.capacity + PADDING)
    return impute_rows(data, 0, seed, model, team, workspace, target)
