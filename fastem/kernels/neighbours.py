"""The few least distances of each row of a tile."""

from ..compiler.machine import WIDE
from ..compiler.memory import Reals
from ..compiler.simd import chunk, line, load, store, where_above
from ..compiler.table import kernel

NEIGHBOURS = 12
"""More give a smoother estimate of the density, and blur small clusters."""


@kernel
def keep_nearest(distances: Reals, n: int, count: int, rank: int, nearest: Reals) -> None:
    """Insert `count` lines of distances into `rank` lines that are in rising order."""
    for row in range(0, n, chunk(distances)):
        for i in range(count):
            new = load(line(distances, i) + row, WIDE)
            for place in range(rank):
                old = load(line(nearest, place) + row, WIDE)
                store(line(nearest, place) + row, where_above(old, new, new, old))
                new = where_above(old, new, old, new)
