"""Passes that write one result for each row."""

import math

from ...compiler.jit import helper, inlined
from ...compiler.machine import TILE
from ...compiler.memory import zero
from ...compiler.simd import line
from ...compiler.table import routine
from ...compiler.views import Rows
from ...kernels.posterior import finish_components, finish_densities, mark_noise
from ..data import Data, transfer
from ..model.buffers import Model
from ..status import OK, OVERFLOW
from ..team import Team
from .incomplete import is_empty_row, measure_incomplete
from .tiles import (
    COST,
    Tile,
    check_range,
    find_nearest,
    find_responsibilities,
    for_each_tile,
    log_normaliser_of,
    may_be_single,
    measure,
)

LOG_DENSITY, LABELS, RESPONSIBILITIES, DISTANCES, LOG_COMPONENTS = range(5)

_LEAST_SINGLE_SHARE, _LEAST_SHARE = -110.0, -1000.0  # as low as leaves a responsibility normal
_PULL, _MOST_PULLS = 2.0**-200, 8  # together they cover all of float64


@inlined
def _needs_softmax(result: int) -> bool:
    return (result == LOG_DENSITY) | (result == RESPONSIBILITIES)


@helper
def _evaluate(result: int, model: Model, tile: Tile) -> int:
    if model.missing:
        status = measure_incomplete(result != DISTANCES, model, tile)
    else:
        status = measure(model, tile)
    if status != OK:
        return status
    if _needs_softmax(result):
        find_responsibilities(model, _LEAST_SINGLE_SHARE if tile.single else _LEAST_SHARE, tile)
    else:
        find_nearest(model, tile)
    return check_range(tile)


@helper
def _evaluate_remote(result: int, model: Model, tile: Tile) -> int:
    """Score a tile with rows whose distances overflow.

    Such a row has no density. Its responsibilities depend on its direction alone, so it is pulled
    in until they can be computed.
    """
    extremes = tile.log_density if _needs_softmax(result) else line(tile.nearest, COST)
    zero(tile.remote, TILE)
    for _ in range(_MOST_PULLS):
        for row in range(TILE):
            if not math.isfinite(extremes[row]):
                tile.remote[row] = 1
                for j in range(model.D):
                    line(tile.x, j)[row] *= _PULL
        if _evaluate(result, model, tile) == OK:
            for row in range(tile.n):
                if tile.remote[row]:
                    tile.log_density[row] = -math.inf
                    for k in range(model.K if result >= DISTANCES else 0):
                        line(tile.r, k)[row] = math.inf
            return OK
    return OVERFLOW


@inlined
def evaluate_tile(result: int, model: Model, tile: Tile) -> int:
    """Unless the result needs the softmax, the tile's `r` is left holding distances."""
    status = _evaluate(result, model, tile)
    return _evaluate_remote(result, model, tile) if status == OVERFLOW else status


@helper
def _score_tile(tile: Tile, result: int, model: Model, out: Rows) -> int:
    status = evaluate_tile(result, model, tile)
    if status == OK and result == LOG_DENSITY:
        log_normaliser = log_normaliser_of(model, tile)
        finish_densities(tile.single, tile.log_density, tile.n, log_normaliser, tile.scores)
        for row in range(tile.n if model.missing else 0):
            if is_empty_row(tile, row):  # it would be 0 only to rounding
                tile.scores[row] = 0.0
        transfer(out, tile.first, tile.n, False, tile.scores)
    elif status == OK:
        if result == LOG_COMPONENTS:
            normalisers = model.double_form.normalisers
            finish_components(False, tile.r, tile.n, model.K, normalisers, model.log_normaliser)
        if result == LABELS and model.noise:
            mark_noise(tile.single, tile.nearest, tile.n, model.K)
        transfer(out, tile.first, tile.n, tile.single, tile.nearest if result == LABELS else tile.r)
    return status


@routine
def score_rows(result: int, data: Data, model: Model, team: Team, tile: Tile, out: Rows) -> int:
    """Score rows without weights, on one thread."""
    single = result < DISTANCES and may_be_single(data, model, tile)
    return for_each_tile(data, single, team, tile, _score_tile, (result, model, out))
