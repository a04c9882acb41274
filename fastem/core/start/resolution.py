"""How finely a column's values were recorded, judged from its sorted distinct values."""

import math

from ...compiler.jit import helper
from ...compiler.memory import Doubles

_OFF_GRID = 1e-4  # steps; a looser bound would find grids by chance in very few rows


@helper
def grid_step(values: Doubles, counts: Doubles, n: int) -> float:
    """The least gap, if values repeat or all gaps are multiples of it; else 0.

    Repeats alone are evidence enough, because a transformed grid, such as log counts, is uneven.
    """
    least, repeats = math.inf, False
    for i in range(n):
        repeats |= counts[i] >= 2
        if i > 0:
            least = min(least, values[i] - values[i - 1])
    for i in range(0 if repeats else n - 1):
        steps = (values[i + 1] - values[i]) / least
        if n < 4 or steps * _OFF_GRID > 1 or abs(steps - int(steps + 0.5)) > _OFF_GRID:
            return 0.0
    return least


@helper
def _close_pairs(values: Doubles, counts: Doubles, n: int, width: float) -> float:
    """The pairs of rows whose values differ, by at most `width`."""
    pairs, below, low = 0.0, 0.0, 0
    for i in range(n):
        while values[i] - values[low] > width:
            below, low = below - counts[low], low + 1
        pairs, below = pairs + counts[i] * below, below + counts[i]
    return pairs


@helper
def cell_width(values: Doubles, counts: Doubles, n: int, step: float, widest: float) -> float:
    """The width over which rows of equal value are in truth spread, from `step` to `widest`.

    Values may heap on whole numbers, or pile up at a limit, and be on no grid. Rounding to cells of
    width w makes as many tied pairs as there would otherwise be pairs within w / 2 of each other.
    """
    ties = 0.0
    for i in range(n):
        ties += counts[i] * max(counts[i] - 1, 0.0) / 2
    low, high = step * (1 + 1e-3), widest
    if not low < high or ties == 0 or _close_pairs(values, counts, n, low) >= ties:
        return step
    while high > 1.05 * low:
        middle = math.sqrt(low) * math.sqrt(high)
        is_enough = _close_pairs(values, counts, n, middle) >= ties
        low, high = (low, middle) if is_enough else (middle, high)
    return high
