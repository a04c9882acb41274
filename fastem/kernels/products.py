"""Moments about an origin that all components share, as a product of matrices.

Such moments lose digits as a mean lies further from the origin: the caller must have checked.
"""

from ..compiler.jit import Constant, inlined
from ..compiler.machine import PRODUCT_LINES, STRIP, WIDE
from ..compiler.memory import Doubles, Indices, Reals
from ..compiler.simd import add_totals, chunk, filled, lanes, line, load, load_lines, store
from ..compiler.table import kernel

DIFFERENCES, SQUARES, NORMS = range(3)

# Components whose lines stay in the second-level cache while all columns pass. More would read
# the columns fewer times.
_COMPONENTS = 64


@kernel
def powers(x: Reals, n: int, D: int, origin: Doubles, power: int, out: Reals) -> None:
    """Write D lines of DIFFERENCES from the origin or of their SQUARES, or one of squared NORMS."""
    for j in range(D):
        for row in range(0, n, chunk(x)):
            value = load(line(x, j) + row, WIDE) - origin[j]
            if power != DIFFERENCES:
                value *= value
            if power == NORMS and j > 0:
                value += load(out + row, WIDE)
            store(line(out, 0 if power == NORMS else j) + row, value)


@inlined
def _add_block(
    y: Reals, count: Constant, r: Reals, n: int, ks: Indices, unit: float, sums: Doubles, step: int
) -> None:
    r0, r1, r2, r3 = line(r, ks[0]), line(r, ks[1]), line(r, ks[2]), line(r, ks[3])
    s0 = s1 = s2 = s3 = filled(y, 0, count)
    for row in range(0, n, lanes(y)):
        values = load_lines(y + row, count)
        s0 += values * load(r0 + row, 1)
        s1 += values * load(r1 + row, 1)
        s2 += values * load(r2 + row, 1)
        s3 += values * load(r3 + row, 1)
    add_totals(sums + ks[0] * step, s0, unit)
    add_totals(sums + ks[1] * step, s1, unit)
    add_totals(sums + ks[2] * step, s2, unit)
    add_totals(sums + ks[3] * step, s3, unit)


@kernel
def add_products(
    y: Reals,
    lines: int,
    r: Reals,
    n: int,
    components: Indices,
    count: int,
    unit: float,
    sums: Doubles,
    step: int,
) -> None:
    """Add to `sums[k * step + j]` the dot product of line k of `r` and line j of `y`, times `unit`.

    `components` lists `count` values of k, a multiple of STRIP.
    """
    grouped = lines - lines % PRODUCT_LINES
    for start in range(0, count, _COMPONENTS):
        end = min(start + _COMPONENTS, count)
        for j in range(0, grouped, PRODUCT_LINES):
            for i in range(start, end, STRIP):
                _add_block(line(y, j), PRODUCT_LINES, r, n, components + i, unit, sums + j, step)
        for j in range(grouped, lines):
            for i in range(start, end, STRIP):
                _add_block(line(y, j), 1, r, n, components + i, unit, sums + j, step)
