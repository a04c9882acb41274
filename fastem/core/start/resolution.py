"""How finely a column's values were recorded, judged from its sorted distinct values."""

import math

from ...compiler.jit import helper
from ...compiler.memory import Doubles

_OFF_GRID = 1e-4  # steps; a looser bound would find grids by chance in very few rows
_LEAST_PILE_STEPS = 8  # to find half as many rows; with fewer, it is the peak of a cluster
_LEAST_NEIGHBOURS = 4  # with fewer, a pile stands apart, as a cluster of its own

PILES = 2
"""Those of a column that are described: it can be clipped at both ends."""

VALUE, SHARE, WIDTH, OWN_WIDTH, ADJOINS, PILE_SIZE = range(6)
"""The description of a pile. Its width is how far it distorts the density, and 0 if there is no
pile. Its own rows' cell is narrower where it is a small part of the column."""


@helper
def is_on_grid(values: Doubles, n: int, step: float) -> bool:
    for i in range(n - 1):
        steps = (values[i + 1] - values[i]) / step
        if steps * _OFF_GRID > 1 or abs(steps - int(steps + 0.5)) > _OFF_GRID:
            return False
    return True


@helper
def grid_step(values: Doubles, counts: Doubles, n: int) -> float:
    """The least gap, if values repeat or all gaps are multiples of it; else 0.

    Repeats alone are evidence enough, because a transformed grid, such as log counts, is uneven.
    """
    least, repeats = math.inf, n < 2
    for i in range(n):
        repeats |= counts[i] >= 2
        if i > 0:
            least = min(least, values[i] - values[i - 1])
    return least if repeats or (n > 3 and is_on_grid(values, n, least)) else 0.0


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

    Values may heap on whole numbers and yet be on no grid. Rounding to cells of width w ties half
    as many pairs as lie within w of each other.
    """
    ties = 0.0
    for i in range(n):
        ties += counts[i] * max(counts[i] - 1, 0.0) / 2
    low, high = step * (1 + 1e-3), widest
    if not 0 < low < high or ties == 0 or _close_pairs(values, counts, n, low) >= ties:
        return step
    while high > 1.05 * low:
        middle = math.sqrt(low) * math.sqrt(high)
        is_enough = _close_pairs(values, counts, n, middle) >= 2 * ties
        low, high = (low, middle) if is_enough else (middle, high)
    return high


@helper
def take_pile(
    values: Doubles, counts: Doubles, n: int, step: float, widest: float, pile: Doubles
) -> None:
    """Describe the most repeated value, if it is a pile, and then count it as a single row.

    Rows pile up where they are clipped, or where zero means none. They stand for values at least as
    far away as it takes to find as many other rows.
    """
    top, rows = 0, 0.0
    for i in range(n):
        top, rows = i if counts[i] > counts[top] else top, rows + counts[i]
    low, high, width, half_width, found = top - 1, top + 1, 0.0, 0.0, 0.0
    while counts[top] >= 2 and found < counts[top] and width < widest:
        below = values[top] - values[low] if low >= 0 else math.inf
        above = values[high] - values[top] if high < n else math.inf
        width = min(below, above, widest)
        half_width = width if found < counts[top] / 2 else half_width
        if min(below, above) > widest:
            break
        if below < above:
            found, low = found + counts[low], low - 1
        else:
            found, high = found + counts[high], high + 1
    width, share = width * (half_width > _LEAST_PILE_STEPS * step), counts[top] / rows
    pile[VALUE], pile[SHARE], pile[WIDTH] = values[top], share, width
    pile[OWN_WIDTH] = min(width * share / (1 - share), widest) if width else 0.0
    pile[ADJOINS] = found >= _LEAST_NEIGHBOURS
    counts[top] = 1.0 if width else counts[top]
