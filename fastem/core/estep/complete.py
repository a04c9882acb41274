"""The E-step for a tile of complete rows."""

from ...compiler.table import routine
from ..model.buffers import Model
from ..model.statistics import LEAST_SHARE, LEAST_SINGLE_SHARE, Statistics
from ..status import OK
from .mixed import add_in_double
from .moments import add_moments
from .tiles import (
    EXTREME,
    WEIGHT,
    WEIGHTED_SUM,
    Tile,
    check_range,
    find_nearest,
    find_responsibilities,
    log_normaliser_of,
    measure,
)


@routine
def add_complete_rows(tile: Tile, n_rows: int, model: Model, stats: Statistics) -> int:
    """Add a tile, which is part of a block of `n_rows`, to the statistics."""
    summary = tile.summary
    measure(model, tile)
    if stats.classified:
        find_nearest(model, tile)
    else:
        find_responsibilities(model, LEAST_SINGLE_SHARE if tile.single else LEAST_SHARE, tile)
    status = check_range(tile)
    if status != OK:
        return status
    stats.rows += tile.n
    stats.weight += summary[WEIGHT] * tile.unit
    log_likelihood = summary[WEIGHTED_SUM] + summary[WEIGHT] * log_normaliser_of(model, tile)
    stats.log_likelihood += log_likelihood * tile.unit
    stats.used_single |= tile.single
    if not stats.likelihood_only:
        # Even if every row were left out at this share, and each lay as far out as one with such a
        # share can, no moment would change by more than its rounding error.
        farthest = 2 * (summary[EXTREME] + model.single_shift * tile.single + 50)
        negligible = 2.0**-52 / (n_rows * farthest)
        if tile.single and model.n_in_double:
            add_in_double(negligible, tile, model, stats)
        add_moments(negligible * (2.0**29 if tile.single else 1.0), tile, stats)
    return OK
