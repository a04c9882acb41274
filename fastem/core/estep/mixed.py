"""On a float32 tile, do in float64 the work of the components that the model marks `in_double`.

A float32 tile has twice the rows of a float64 one, so its float64 copy comes in two halves.
"""

from ...compiler.machine import TILE
from ...compiler.simd import line
from ...compiler.table import routine
from ...kernels.mixed import widen_responsibilities
from ..model.buffers import Model, shifted_normaliser
from ..model.statistics import LEAST_SHARE, Statistics
from ..status import OK
from .moments import add_double_component, forget_panels
from .tiles import Tile, half_of, widened_line


@routine
def add_in_double(negligible: float, tile: Tile, model: Model, stats: Statistics) -> int:
    """Add those components to the statistics, and leave zeros in their lines of the tile's `r`."""
    for half in range(-(-tile.n // TILE)):
        x, n, at = half_of(tile, half)
        forget_panels(tile)
        for i in range(model.n_in_double):
            k = model.in_double[i]
            r, normaliser = widened_line(tile, i, half), shifted_normaliser(model, k)
            narrow, log_density = line(tile.r, k) + at, tile.log_density + at
            widen_responsibilities(
                True, narrow, log_density, tile.weights + at, n, normaliser, LEAST_SHARE, r
            )
            status = add_double_component(x, r, n, k, negligible, tile, stats)
            if status != OK:
                return status
    return OK
