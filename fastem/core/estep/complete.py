"""The E-step for a tile of complete rows."""

from ...compiler.table import routine
from ..model.buffers import Model
from ..model.statistics import LEAST_SHARE, LEAST_SINGLE_SHARE, Statistics
from ..status import OK
from .moments import add_moments
from .tiles import (
    EXTREME,
    WEIGHT,
    WEIGHTED_SUM,
    Tile,
    check_range,
    find_nearest,
    find_responsibilities,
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
    log_likelihood = summary[WEIGHTED_SUM] + summary[WEIGHT] * model.log_normaliser
    stats.log_likelihood += log_likelihood * tile.unit
    stats.used_single |= tile.single
    if not stats.likelihood_only:
        # Even if every row were left out at this share, and each lay as far out as one with such a
        # share can, no moment would change by more than its rounding error.
        farthest = 2 * (summary[EXTREME] + 50)
        add_moments((2.0**-23 if tile.single else 2.0**-52) / (n_rows * farthest), tile, stats)
    return OK
