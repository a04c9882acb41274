"""Rows whose class is known. Such a row can belong only to the components of its class."""

from ...compiler.simd import line
from ...compiler.table import routine
from ...kernels.pack import lay_weights
from ...kernels.posterior import exclude_others
from ..model.buffers import Model
from ..status import OK
from .tiles import NEEDS_DOUBLE, Tile


@routine
def hold_labels(model: Model, tile: Tile) -> int:
    """Put each labelled row of a measured tile infinitely far from the other classes."""
    if tile.single and model.n_in_double:
        return NEEDS_DOUBLE
    lay_weights(tile.single, tile.labels, 1, tile.n, 1.0, tile.nearest)
    for k in range(model.n_weights):
        own = model.classes[k] + 1 if k < model.K else 0.0
        exclude_others(tile.single, tile.nearest, tile.n, own, line(tile.r, k))
    return OK
