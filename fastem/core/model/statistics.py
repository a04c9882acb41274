"""The sufficient statistics of a pass: how they are reset, added and moved to other centres."""

import functools

import numpy as np

from ...compiler.buffers import Buffer, Fixed, Plan, aligned
from ...compiler.jit import helper, inlined, vectorised
from ...compiler.memory import Doubles, Matrix, copy, zero
from ...kernels.linalg import add_scaled
from ...kernels.moments import blocked_index, blocked_size
from .buffers import Model, is_in_double, owner
from .shape import Shape

LEAST_SINGLE_SHARE, LEAST_SHARE = -64.0, -800.0
"""A pass drops responsibilities below these powers of 2, whose moments could be subnormal."""

LEAST_SINGLE_MASS = 2.0 ** (LEAST_SINGLE_SHARE + 24)
LEAST_MASS = 2.0 ** (LEAST_SHARE + 53)
"""The least share of the total weight that is then still right to rounding."""

_EMPTY_ROWS = 1e-6


class Statistics(Buffer):
    """Weighted sums over rows, about `centres`. The `size` values from `mass` on simply add."""

    K: Fixed[int]
    D: Fixed[int]
    kind: Fixed[int]
    missing: Fixed[bool]
    labelled: Fixed[bool]
    noise: Fixed[bool]
    conjugate: Fixed[bool]
    variational: Fixed[bool]
    matrices: Fixed[bool]
    shared: Fixed[bool]
    isotropic: Fixed[bool]  # only the sum of a component's second moments has a meaning
    size: Fixed[int]
    allow_single: bool
    pooled: bool  # all centres are equal, so components share the work on the rows
    likelihood_only: bool
    first_only: bool  # nothing will read the second moments
    classified: bool  # the likelihood counts each row under its likeliest component alone
    used_single: bool
    rows: int
    n_missing: int  # cells
    weight: float
    log_likelihood: float
    centres: Matrix
    mass: Doubles
    first: Matrix
    second: Matrix


@functools.lru_cache
def statistics_plan(shape: Shape) -> Plan:
    K, D, *_ = shape
    count, each = shape.covariances[0], blocked_size(D) if shape.matrix_side else D
    return Statistics.plan(
        **shape._asdict(),
        **shape.storage._asdict(),
        size=sum(map(aligned, (shape.n_weights, K * D, count * each))),
        centres=(K, D),
        mass=shape.n_weights,
        first=(K, D),
        second=(count, each),
    )


@inlined
def is_empty(stats: Statistics, k: int) -> bool:
    """Whether a component holds next to nothing of even one average row."""
    return stats.mass[k] < _EMPTY_ROWS * stats.weight / stats.rows


@inlined
def is_measured(stats: Statistics, k: int) -> bool:
    """Whether an M-step can place a component. With a stated prior, it needs no rows for that."""
    return stats.conjugate or stats.mass[k] > LEAST_MASS * stats.weight


@helper
def zero_sums(stats: Statistics) -> None:
    stats.rows = stats.n_missing = 0
    stats.weight = 0.0
    stats.log_likelihood = 0.0
    stats.used_single = False
    zero(stats.mass, stats.size)


@helper
def clear_for(model: Model, stats: Statistics) -> None:
    """Empty the statistics and centre them where the model's next pass is most accurate."""
    stats.allow_single, stats.pooled = model.single, model.pooled
    stats.likelihood_only = stats.first_only = stats.classified = False
    for k in range(model.K):
        source = model.double_form.origin if model.pooled else model.parameters.means[k]
        centre, rounded = stats.centres[k], model.single and not is_in_double(model, k)
        for j in range(model.D):
            centre[j] = np.float32(source[j]) if rounded else source[j]
    zero_sums(stats)


@helper
def clear_like(source: Statistics, target: Statistics) -> None:
    target.allow_single, target.pooled = source.allow_single, source.pooled
    target.likelihood_only, target.classified = source.likelihood_only, source.classified
    target.first_only = source.first_only
    copy(source.centres[0], source.K * source.D, target.centres[0])
    zero_sums(target)


@inlined
def moment_index(stats: Statistics, i: int, j: int) -> int:
    """Where the second moment of columns i >= j is; without matrices, i must equal j."""
    return blocked_index(i, j) if stats.matrices else i


@inlined
def recentring(mass: float, first_i: float, first_j: float, move_i: float, move_j: float) -> float:
    """What a second moment gains when its centre moves."""
    return move_i * (mass * move_j - first_j) - move_j * first_i


@helper
def add_statistics(source: Statistics, target: Statistics) -> None:
    target.rows += source.rows
    target.n_missing += source.n_missing
    target.weight += source.weight
    target.log_likelihood += source.log_likelihood
    target.used_single |= source.used_single
    add_scaled(1.0, source.mass, source.size, target.mass)


@helper
def merge_statistics(source: Statistics, target: Statistics) -> None:
    """As `add_statistics`, where the centres may differ."""
    add_statistics(source, target)
    for k in range(source.K):
        old = source.centres[k]
        new = target.centres[k]
        mass = source.mass[k]
        first = source.first[k]
        second = target.second[owner(target, k)]
        for i in range(source.D):
            move = new[i] - old[i]
            target.first[k, i] -= mass * move
            for j in range(0 if source.matrices else i, i + 1):
                gain = recentring(mass, first[i], first[j], move, new[j] - old[j])
                second[moment_index(source, i, j)] += gain


@vectorised
def write_moments(
    stats: Statistics, model: Model, mass: Doubles, total: Doubles, scatter: Doubles
) -> None:
    """The sums about 0, and the scatter about the model's means, laid out as its covariances."""
    D, each = model.D, model.parameters.each
    copy(stats.mass, model.K, mass)
    zero(scatter, model.parameters.count * each)
    for k in range(model.K):
        mean, centre = model.parameters.means[k], stats.centres[k]
        first, share = stats.first[k], mass[k]
        second, out = stats.second[owner(model, k)], scatter + owner(model, k) * each
        is_first = k == owner(model, k)  # of those that share these second moments
        for i in range(D):
            total[k * D + i] = first[i] + share * centre[i]
        if model.matrices:
            for i in range(D):
                for j in range(i + 1):
                    gain = recentring(
                        share, first[i], first[j], mean[i] - centre[i], mean[j] - centre[j]
                    )
                    out[i * D + j] += gain + second[blocked_index(i, j)] * is_first
                    out[j * D + i] = out[i * D + j]
        else:
            step = 0 if model.isotropic else 1
            for i in range(D):
                move = mean[i] - centre[i]
                out[i * step] += second[i] + recentring(share, first[i], first[i], move, move)
