"""The best axes for covariance matrices under a constraint: each one's own, or common ones.

Own axes are the eigenvectors of the unconstrained estimates. Common ones are improved by plane
rotations, as in the algorithm of Flury and Gautschi (1986), from those of the previous covariances.
A variance's floor is that of the columns along its axis. It turns with the axes, so new axes are
kept only if they cost less than the previous ones.
"""

import math

from ...compiler.blocks import LANES
from ...compiler.jit import helper, inlined
from ...compiler.memory import Matrix, copy, matrix
from ...compiler.simd import filled, load, store, total
from ...kernels import jacobi
from ...kernels.linalg import mirror_lower, triangle
from .constraint import Constraint
from .variances import cost, fit_variances, is_held, start_volumes, total_weight

# Sweeps end with one that gains this share of what all have gained: the next M-step goes on from
# there. A start may get no second step, so it sweeps until the gain in the cost is slight.
_SHARE_OF_GAIN, _SLIGHT_GAIN, _ROUNDING = 0.03, 1e-7, 1e-13
_MOST_SWEEPS, _MOST_FIRST_SWEEPS = 6, 200


@inlined
def _group(values: Matrix, group: int, problem: Constraint) -> Matrix:
    """The columns of its components."""
    return matrix(values[0] + group * LANES, problem.groups * LANES)


@helper
def _pack(covariances: Matrix, is_scaled: bool, problem: Constraint, out: Matrix) -> None:
    """Put each in its lane: as it is, or with a trace of 1."""
    D = problem.n_axes
    for k in range(problem.groups * LANES):
        source, lane, trace = covariances[min(k, problem.K - 1)], out[k // LANES] + k % LANES, 0.0
        for j in range(D):
            trace += abs(source[j * D + j])
        factor = 1.0 if not is_scaled else 1 / trace if trace > 1e-300 else 0.0
        for i in range(D):
            for j in range(i + 1):
                lane[(triangle(i) + j) * LANES] = factor * source[i * D + j]


@helper
def _pool(problem: Constraint) -> None:
    """Fill the first group with a mean of all the matrices. It has the axes that they share."""
    weight, shares = total_weight(problem), problem.work[0]
    for k in range(problem.groups * LANES):
        uneven = 0.01 * math.sqrt(k + 2)  # or mirror images could average to a sphere
        shares[k] = (problem.weights[k] / weight + uneven / problem.K) / 2 if k < problem.K else 0.0
    for i in range(triangle(problem.n_axes)):
        mean = filled(shares, 0, 1)
        for group in range(problem.groups):
            mean += load(shares + group * LANES, 1) * load(problem.turned[group] + i * LANES, 1)
        store(problem.turned[0] + i * LANES, filled(shares, total(mean), 1))


@helper
def turn_floors(problem: Constraint, out: Matrix) -> None:
    """Write the columns' floors along the axes."""
    for group in range(problem.groups):
        floors = _group(problem.column_floors, group, problem)
        jacobi.turn_diagonal(
            floors, problem.axes[group], problem.n_axes, _group(out, group, problem)
        )


@helper
def _refit(problem: Constraint) -> float:
    """Fit the variances to the axes, and return the cost."""
    for group in range(problem.groups):
        for j in range(problem.n_axes):
            spread = load(jacobi.cell(problem.turned[group], j, j), 1)
            store(problem.spreads[j] + group * LANES, spread)
    turn_floors(problem, problem.floors)
    fit_variances(problem)
    return cost(problem)


@helper
def _turn_scatters(problem: Constraint) -> None:
    for group in range(problem.groups):
        scatters, axes = problem.scatters[group], problem.axes[group]
        jacobi.turn(scatters, axes, problem.n_axes, problem.work[0], problem.turned[group])


@helper
def _take_axes(covariances: Matrix, problem: Constraint) -> float:
    """Fit the variances along the axes of these, and return the cost."""
    D = problem.n_axes
    _pack(covariances, True, problem, problem.turned)
    if problem.equal_orientation:
        _pool(problem)
    for group in range(problem.groups):
        if problem.equal_orientation and group > 0:
            copy(problem.axes[0], D * D * LANES, problem.axes[group])
        else:
            jacobi.diagonalise(problem.turned[group], D, problem.axes[group])
        if problem.equal_shape and not problem.equal_orientation:
            jacobi.sort_axes(problem.turned[group], D, problem.axes[group])
    _turn_scatters(problem)
    start_volumes(problem, D + 1)
    return _refit(problem)


@helper
def _sweep(problem: Constraint) -> None:
    """Turn each pair of common axes by the angle that costs least with these variances."""
    D, precisions, weight = problem.n_axes, problem.work, total_weight(problem)
    for j in range(D):
        for k in range(problem.groups * LANES):
            share = problem.weights[k] / weight / problem.variances[j, k] if k < problem.K else 0.0
            precisions[j, k] = share
    for distance in range(1, D):
        for i in range(D - distance):
            j = i + distance
            gaps = betweens = filled(precisions[0], 0, 1)
            for group in range(problem.groups):
                first, second, between = jacobi.plane(problem.turned[group], i, j)
                at = group * LANES
                contrast = load(precisions[i] + at, 1) - load(precisions[j] + at, 1)
                gaps, betweens = gaps + contrast * (second - first), betweens + contrast * between
            cosine, sine = total(gaps) / 2, total(betweens)  # of twice the angle, times a radius
            radius = math.sqrt(cosine * cosine + sine * sine)
            tangent = sine / (cosine + radius) if cosine > 0 else (radius - cosine) / sine
            for group in range(problem.groups if 0 < abs(tangent) < 1e100 else 0):
                turned, axes = problem.turned[group], problem.axes[group]
                jacobi.rotate(turned, axes, D, i, j, filled(axes, tangent, 1))


@helper
def _keep(problem: Constraint) -> None:
    size = problem.groups * LANES * problem.n_axes
    copy(problem.axes[0], size * problem.n_axes, problem.kept_axes[0])
    copy(problem.variances[0], size, problem.kept_variances[0])


@helper
def _go_back(problem: Constraint) -> None:
    size = problem.groups * LANES * problem.n_axes
    copy(problem.kept_axes[0], size * problem.n_axes, problem.axes[0])
    _turn_scatters(problem)
    _refit(problem)
    copy(problem.kept_variances[0], size, problem.variances[0])


@helper
def _fit_common_axes(problem: Constraint) -> None:
    first = last = _take_axes(problem.previous, problem)
    for _ in range(_MOST_FIRST_SWEEPS if problem.is_start else _MOST_SWEEPS):
        _keep(problem)
        _sweep(problem)
        gain = last - _refit(problem)
        if not gain > -_ROUNDING:
            _go_back(problem)
        last -= gain
        enough = _SLIGHT_GAIN if problem.is_start else _SHARE_OF_GAIN * (first - last)
        if not gain > max(enough, _ROUNDING):
            break


@helper
def _fit_own_axes(estimates: Matrix, problem: Constraint) -> None:
    least, is_any_held = _take_axes(estimates, problem), False
    for k in range(problem.K):
        is_any_held |= is_held(problem, k)
    if is_any_held:
        _keep(problem)
        if not _take_axes(problem.previous, problem) < least:
            _go_back(problem)


@helper
def fit_axes(estimates: Matrix, problem: Constraint) -> None:
    """Find the axes, and the variances along them."""
    _pack(estimates, False, problem, problem.scatters)
    if problem.equal_orientation:
        _fit_common_axes(problem)
    else:
        _fit_own_axes(estimates, problem)
    for group in range(problem.groups):
        variances = _group(problem.variances, group, problem)
        jacobi.compose(variances, problem.axes[group], problem.n_axes, problem.turned[group])


@inlined
def fitted_entry(problem: Constraint, k: int, i: int, j: int) -> float:
    """Of covariance k, after `fit_axes`."""
    return jacobi.cell(problem.turned[k // LANES], i, j)[k % LANES]


@helper
def write_matrices(problem: Constraint, out: Matrix) -> None:
    D = problem.n_axes
    for k in range(problem.K):
        for i in range(D):
            for j in range(i + 1):
                out[k, i * D + j] = fitted_entry(problem, k, i, j)
        mirror_lower(matrix(out[k], D), D)
