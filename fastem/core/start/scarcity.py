"""Make sure that a sample holds each label, and values of each column, however few rows have them.

A draw sums the weight that each has in all the data. If the sample can have caught only a few rows
of one, it is drawn again, with more importance for those.
"""

import math

from ...compiler.machine import WIDE
from ...compiler.simd import chunk, filled, line, load, store, total, where_known
from ...compiler.table import routine
from ..data import Data, transfer
from ..estep.tiles import Tile
from ..status import OK
from .sample import Sample

_FEW_ROWS, _AMPLE_ROWS = 8, 64  # that a sample is expected to hold


@routine
def rate_scarcity(data: Data, tile: Tile, sample: Sample) -> int:
    """Add the tile on offer to `presence`, and its `favour` to the importance of its rows."""
    D, importance, weights = sample.D, sample.tile_importance, tile.weights
    for row in range(0 if sample.has_landmarks else tile.n):
        importance[row] = 1.0
    if sample.missing:
        transfer(data.X, tile.first, tile.n, False, tile.x)
    for j in range(D if sample.missing else 0):
        present, favour = filled(weights, 0, WIDE), sample.favour[j]
        for row in range(0, tile.n, chunk(weights)):
            values = load(line(tile.x, j) + row, WIDE)
            present += where_known(values, load(weights + row, WIDE), 0)
            store(importance + row, load(importance + row, WIDE) + where_known(values, favour, 0))
        sample.presence[j] += total(present) * tile.unit
    for row in range(tile.n if tile.has_labels else 0):
        if tile.labels[row] > 0:
            place = D + int(tile.labels[row]) - 1
            sample.presence[place] += weights[row] * tile.unit
            importance[row] += sample.favour[place]
    return OK


@routine
def find_scarce(sample: Sample) -> int:
    """Set `favour` from a closed, uniform sample, and return how many features are scarce."""
    count, limit = 0, _FEW_ROWS * sample.threshold
    for i in range(sample.n_features):
        count += 0 < sample.presence[i] < limit
    for i in range(sample.n_features):
        if 0 < sample.presence[i] < limit:
            rows = min(_AMPLE_ROWS, sample.keep / (4 * count))
            # A power of two does not depend on the order in which threads added up the presence.
            power = math.ceil(math.log2(rows * sample.threshold / sample.presence[i]))
            sample.favour[i] = math.exp(min(power, 300) * math.log(2))
    return count
