"""The E-step for a tile of complete rows."""

from ...compiler.table import routine
from ..model.buffers import Model
from ..model.statistics import LEAST_SHARE, LEAST_SINGLE_SHARE, Statistics
from ..status import OK
from .mixed import add_in_double
from .moments import add_moments, negligible_share
from .pairs import add_pairs, find_pairs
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


@routine
def add_complete_rows(tile: Tile, n_rows: int, model: Model, stats: Statistics) -> int:
    """Add a tile, which is part of a block of `n_rows`, to the statistics."""
    summary, has_pairs = tile.summary, False
    may_have_pairs = may_list_pairs(model.K, model.D, model.matrices)
    least_share = LEAST_SINGLE_SHARE if tile.single else LEAST_SHARE
    measure(model, tile)
    if stats.classified:
        find_nearest(model, tile)
    elif may_have_pairs and find_pairs(n_rows, least_share, model, stats, tile):
        has_pairs = True
    else:
        find_responsibilities(model, least_share, tile)
    status = check_range(tile)
    if status != OK:
        return status
    stats.rows += tile.n
    stats.weight += summary[WEIGHT] * tile.unit
    log_likelihood = summary[WEIGHTED_SUM] + summary[WEIGHT] * log_normaliser_of(model, tile)
    stats.log_likelihood += log_likelihood * tile.unit
    stats.used_single |= tile.single
    if not stats.likelihood_only:
        if has_pairs:
            add_pairs(tile, model, stats)
        if tile.single and model.n_in_double:
            add_in_double(negligible_share(False, n_rows, model, tile), tile, model, stats)
        if not has_pairs:
            add_moments(negligible_share(tile.single, n_rows, model, tile), tile, stats)
    return OK
