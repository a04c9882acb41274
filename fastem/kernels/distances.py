"""Squared Mahalanobis distances from a tile's `n` rows to K components, one line of `out` each.

`means` and `scales` are K by D. A scale is one over the standard deviation of a column, given the
columns before it.
"""

from ..compiler.jit import Constant, inlined
from ..compiler.machine import STRIP, WIDE
from ..compiler.memory import Doubles, Reals
from ..compiler.simd import Vectors, chunk, filled, line, load, store, where_known
from ..compiler.table import kernel
from .ahead import Ahead, fetch, take_on

SPHERICAL, SCALED, OBSERVED_SPHERICAL, OBSERVED, MARGINAL = range(5)
"""The modes of `axis_distances`. The spherical ones have K `scales` in all. The last three skip a
cell that is NaN, and MARGINAL adds a cost for it. K by D costs follow the scales."""


@inlined
def _is_scaled(mode: Constant) -> bool:
    return (mode != SPHERICAL) & (mode != OBSERVED_SPHERICAL)


@inlined
def _add_term(
    q: Vectors, x: Vectors, means: Reals, scales: Reals, costs: Reals, at: int, mode: Constant
) -> Vectors:
    difference = x - means[at]
    if _is_scaled(mode):
        difference *= scales[at]
    if mode == MARGINAL:
        return q + where_known(x, difference * difference, costs[at])
    if mode >= OBSERVED_SPHERICAL:
        return where_known(x, q + difference * difference, q)
    return q + difference * difference


@inlined
def _finish(q: Vectors, scale: float, mode: Constant) -> Vectors:
    return q if _is_scaled(mode) else q * (scale * scale)


@kernel
def axis_distances(
    x: Reals,
    n: int,
    K: int,
    D: int,
    means: Reals,
    scales: Reals,
    mode: Constant,
    out: Reals,
    ahead: Ahead,
) -> None:
    """For diagonal and spherical covariances."""
    costs = scales + K * D
    grouped = K - K % 4
    fetcher = take_on(ahead, (K // 4 + K % 4) * n // chunk(x))
    for row in range(0, n, chunk(x)):
        for k in range(0, grouped, 4):  # four components share each load of x
            fetcher = fetch(fetcher)
            q0 = q1 = q2 = q3 = filled(x, 0, WIDE)
            for j in range(D):
                values, at = load(line(x, j) + row, WIDE), k * D + j
                q0 = _add_term(q0, values, means, scales, costs, at, mode)
                q1 = _add_term(q1, values, means, scales, costs, at + D, mode)
                q2 = _add_term(q2, values, means, scales, costs, at + 2 * D, mode)
                q3 = _add_term(q3, values, means, scales, costs, at + 3 * D, mode)
            store(line(out, k) + row, _finish(q0, scales[k], mode))
            store(line(out, k + 1) + row, _finish(q1, scales[k + 1], mode))
            store(line(out, k + 2) + row, _finish(q2, scales[k + 2], mode))
            store(line(out, k + 3) + row, _finish(q3, scales[k + 3], mode))
        for k in range(grouped, K):
            fetcher = fetch(fetcher)
            q = filled(x, 0, WIDE)
            for j in range(D):
                q = _add_term(
                    q, load(line(x, j) + row, WIDE), means, scales, costs, k * D + j, mode
                )
            store(line(out, k) + row, _finish(q, scales[k], mode))


@inlined
def _standardised(x: Reals, mean: Reals, scale: Reals, j: int) -> Vectors:
    return (load(line(x, j), WIDE) - mean[j]) * scale[j]


@inlined
def _substitute(x: Reals, D: int, mean: Reals, scale: Reals, lower: Reals, z: Reals) -> Vectors:
    """Whiten one chunk of rows into `z` by forward substitution, and return their squared norms.

    z[j] = (x[j] - mean[j]) * scale[j] - sum(lower[j, i] * z[i] for i < j), where `lower` is the
    Cholesky factor with each row divided by its diagonal, packed row after row.
    """
    q, width = filled(x, 0, WIDE), chunk(x)
    for j in range(D % STRIP):
        z0 = _standardised(x, mean, scale, j)
        for i in range(j):
            z0 -= load(z + i * width, WIDE) * lower[i]
        store(z + j * width, z0)
        q += z0 * z0
        lower = lower + (j + 1)
    for j in range(D % STRIP, D, STRIP):
        row0 = lower
        row1 = lower + (j + 1)
        row2 = lower + (2 * j + 3)
        row3 = lower + (3 * j + 6)
        z0, z1 = _standardised(x, mean, scale, j), _standardised(x, mean, scale, j + 1)
        z2, z3 = _standardised(x, mean, scale, j + 2), _standardised(x, mean, scale, j + 3)
        for i in range(j):
            known = load(z + i * width, WIDE)
            z0 -= known * row0[i]
            z1 -= known * row1[i]
            z2 -= known * row2[i]
            z3 -= known * row3[i]
        z1 = z1 - z0 * row1[j]
        z2 = z2 - z0 * row2[j] - z1 * row2[j + 1]
        z3 = z3 - z0 * row3[j] - z1 * row3[j + 1] - z2 * row3[j + 2]
        store(z + j * width, z0)
        store(z + (j + 1) * width, z1)
        store(z + (j + 2) * width, z2)
        store(z + (j + 3) * width, z3)
        q = q + z0 * z0 + z1 * z1 + z2 * z2 + z3 * z3
        lower = row3 + (j + 4)
    return q


@kernel
def full_distances(
    x: Reals,
    n: int,
    K: int,
    D: int,
    means: Reals,
    scales: Reals,
    lowers: Reals,
    lower_step: int,
    scratch: Reals,
    out: Reals,
    ahead: Ahead,
) -> None:
    """For full covariances, whose factors are `lower_step` apart. `scratch` holds D chunks."""
    fetcher = take_on(ahead, K * n // chunk(x))
    for k in range(K):
        mean, scale, lower = means + k * D, scales + k * D, lowers + k * lower_step
        for row in range(0, n, chunk(x)):
            fetcher = fetch(fetcher)
            store(line(out, k) + row, _substitute(x + row, D, mean, scale, lower, scratch))


@kernel
def whiten(
    x: Reals, n: int, D: int, mean: Reals, scale: Reals, lower: Reals, scratch: Reals, out: Reals
) -> None:
    """Write the tile to `out` in the coordinates that make one component a unit sphere."""
    for row in range(0, n, chunk(x)):
        _substitute(x + row, D, mean, scale, lower, scratch)
        for j in range(D):
            store(line(out, j) + row, load(scratch + j * chunk(x), WIDE))


@kernel
def noise_distances(x: Reals, n: int, D: int, costs: Doubles, out: Reals) -> None:
    """The line of a constant density: 0, plus the cost of each cell that is NaN.

    An infinite cell makes it NaN, as it does the other lines, so that the pass notices.
    """
    for row in range(0, n, chunk(x)):
        q = filled(x, 0, WIDE)
        for j in range(D):
            values = load(line(x, j) + row, WIDE)
            q += where_known(values, values * 0, costs[j])
        store(out + row, q)
