"""The E-step for a tile of complete rows."""

from ...compiler.jit import inlined
from ...compiler.table import routine
from ..model.buffers import Model
from ..model.statistics import LEAST_SHARE, LEAST_SINGLE_SHARE, Statistics
from ..status import OK
from .labelled import hold_labels
from .mixed import add_in_double
from .moments import add_moments, negligible_share
from .pairs import CROWDED, add_pairs, find_pairs
from .tiles import (
    WEIGHT,
    WEIGHTED_SUM,
    Tile,
    check_range,
    find_nearest,
    find_responsibilities,
    log_normaliser_of,
    may_list_pairs,
    measure,
)


@inlined
def least_share_of(tile: Tile) -> float:
    return LEAST_SINGLE_SHARE if tile.single else LEAST_SHARE


@inlined
def weigh(model: Model, stats: Statistics, tile: Tile) -> None:
    """From distances to what the statistics ask for: responsibilities, or the likeliest alone."""
    if stats.classified:
        find_nearest(model, tile)
    else:
        find_responsibilities(model, least_share_of(tile), tile)


@inlined
def tally(tile: Tile, model: Model, stats: Statistics) -> None:
    """Add a summarised tile's rows, weight and log-likelihood."""
    summary = tile.summary
    stats.rows += tile.n
    stats.weight += summary[WEIGHT] * tile.unit
    log_likelihood = summary[WEIGHTED_SUM] + summary[WEIGHT] * log_normaliser_of(model, tile)
    stats.log_likelihood += log_likelihood * tile.unit
    stats.used_single |= tile.single


@routine
def add_complete_rows(tile: Tile, n_rows: int, model: Model, stats: Statistics) -> int:
    """Add a tile, which is part of a block of `n_rows`, to the statistics."""
    status, has_pairs = measure(model, tile), False
    if status == OK and tile.has_labels:
        status = hold_labels(model, tile)
    may_list = may_list_pairs(model.K, model.D, model.matrices) and not model.noise
    if status == OK and may_list and not stats.classified:
        status = find_pairs(n_rows, least_share_of(tile), model, stats, tile)
        status, has_pairs = OK if status == CROWDED else status, status == OK
    if not has_pairs:
        weigh(model, stats, tile)
    status = status or check_range(tile)
    if status != OK:
        return status
    tally(tile, model, stats)
    if stats.likelihood_only:
        return OK
    if has_pairs:
        status = add_pairs(tile, model, stats)
    if status == OK and tile.single and model.n_in_double:
        status = add_in_double(negligible_share(False, n_rows, model, tile), tile, model, stats)
    if status == OK and not has_pairs:
        status = add_moments(negligible_share(tile.single, n_rows, model, tile), tile, stats)
    return status
