"""Tell a header of numbers, such as years or wavelengths, from a first row of data."""

import numpy as np

from .cells import is_number

_FAR = 10  # times the range of the column below
_SELDOM_SORTED, _SELDOM_EVEN = 8, 4  # so many numbers, by chance


def _count_up(numbers: list[str], below: list[str]) -> bool:
    """Whether these look like years, or pandas' names for columns that have none."""
    if not all(map(str.isdecimal, numbers)):
        return False
    first = int(numbers[0])
    is_unlike_the_rest = not all(cell.lstrip("-").isdecimal() for cell in below)
    is_run = list(map(int, numbers)) == list(range(first, first + len(numbers)))
    return is_run and (first == 0) + (len(numbers) > 1) + is_unlike_the_rest >= 2


def _are_a_scale(rows: np.ndarray) -> bool:
    """Whether the first row is in order, and either far from the rest or more regular than any."""
    top, below, steps = rows[0], rows[1:], np.diff(rows)
    is_sorted = abs(np.sign(steps).sum(axis=1)) == steps.shape[1]
    is_even = np.ptp(steps, axis=1) <= 1e-6 * abs(steps[:, 0])
    is_far = abs(top - below.mean(axis=0)) > _FAR * np.ptp(below, axis=0)
    return is_sorted[0] and (
        (len(below) > 1 and is_far.all())
        or (len(top) >= _SELDOM_SORTED and not is_sorted[1:].any())
        or (len(top) >= _SELDOM_EVEN and is_even[0] and not is_even[1:].any())
    )


def could_be_names(top: list[str], rows: list[list[str]]) -> bool:
    """Both have only the cells in the table's columns of numbers."""
    places = [j for j, cell in enumerate(top) if is_number(cell)]
    if not places:
        return False
    below = [cell for row in rows for cell in row if is_number(cell)]
    if below and _count_up([top[j] for j in places], below):
        return True
    picked = ([row[j] for j in places] for row in [top, *rows] if len(row) == len(top))
    whole = [
        [float(c.replace(",", ".")) for c in row] for row in picked if all(map(is_number, row))
    ]
    with np.errstate(all="ignore"):  # an infinite cell gets its own error
        return len(places) > 2 and len(whole) > 1 and _are_a_scale(np.array(whole))
