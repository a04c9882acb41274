"""Between float32 tiles and the lines of a component that needs float64. Load these for float32."""

import math

import numpy as np

from ..compiler.elementary import exp2
from ..compiler.jit import inlined, vectorised
from ..compiler.memory import Doubles, Reals, address_of, pointer_to, zero
from ..compiler.simd import Vectors, chunk, lanes, line, load, load_transposed, store, where_above
from ..compiler.table import kernel
from .posterior import LOG2_PER_DISTANCE, log2_densities


@inlined
def _converted(like: Reals, source: Reals) -> Vectors:
    return load_transposed(like, source, 1, 1)


@vectorised
def narrow(source: Doubles, n: int, target: Doubles) -> None:
    singles = pointer_to(address_of(target), np.float32)
    for i in range(n):
        singles[i] = source[i] if abs(source[i]) > 1e-25 else 0.0  # no subnormal products


@kernel
def widen(x: Reals, n: int, D: int, out: Doubles) -> None:
    """Copy D lines to float64. `n` is at most TILE, and is rounded up to whole chunks."""
    for j in range(D):
        for row in range(0, n + (-n) % chunk(out), lanes(out)):
            store(line(out, j) + row, _converted(out, line(x, j) + row))


@kernel
def narrow_costs(distances: Doubles, n: int, normaliser: float, out: Reals) -> None:
    """Write the distances that give the same densities under a normaliser of 0.

    The two may be large and nearly cancel, so they are subtracted before they are rounded.
    """
    for row in range(n):
        out[row] = distances[row] - normaliser / LOG2_PER_DISTANCE


@kernel
def widen_responsibilities(
    r: Reals,
    log_density: Reals,
    weights: Reals,
    n: int,
    normaliser: float,
    cutoff: float,
    distances: Doubles,
) -> None:
    """Replace a component's distances by its line `r` from `softmax`, and clear that line.

    Shares that were too small for float32 are computed anew, down to 2**cutoff.
    """
    for row in range(0, n + (-n) % chunk(distances), lanes(distances)):
        at = distances + row
        term = log2_densities(load(at, 1), normaliser)
        below = term - _converted(at, log_density + row) * (1 / math.log(2))
        small = where_above(below, cutoff, exp2(below), 0) * _converted(at, weights + row)
        share = _converted(at, r + row)
        store(at, where_above(share, 0, share, small))
    zero(r, n)
