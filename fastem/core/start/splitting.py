"""Divide one component's rows in two, in one of several ways, since none suits all data."""

import functools
import math

import numpy as np

from ...compiler.buffers import Buffer, Fixed, Plan
from ...compiler.jit import helper, inlined, vectorised
from ...compiler.memory import Doubles, Matrix, matrix, pointer_to, zero
from ...compiler.simd import line
from ...kernels.linalg import add_scaled, dot, scale, whiten_columns
from ...kernels.random import uniform
from ..estep.tiles import Tile, find_responsibilities, for_each_tile, measure
from ..model.buffers import Model, owner, variance
from ..model.statistics import LEAST_SINGLE_SHARE
from ..status import OK
from ..team import Team
from .sample import Sample, rows_of

BY_GAP, BY_AXIS, BY_RADIUS, BY_SKEW, AT_STRAY = range(5)
"""Across the direction of least kurtosis, where a gap would show; across a long axis; into a core
and a halo; across the direction of most skew; or between a remote row and the rest."""

_LEAST_SHARE = 0.1  # of a row that the component must hold for the row to be considered
_PURSUIT_STEPS, _MEANS_STEPS = 24, 6  # EM finishes the job, at several times the cost of a step


class Splitter(Buffer):
    n: int  # points
    capacity: Fixed[int]
    memory: int  # the address of room for them, which the caller lends
    weights: Doubles  # they sum to 1
    origin: Doubles  # the row of the sample that each point is
    radii: Doubles  # squared
    positions: Doubles  # along the direction
    pulls: Doubles  # what each point counts for in the next direction
    direction: Doubles
    leaves: Doubles  # the result: for each row of the sample, 1 if it goes to the new component


@functools.lru_cache
def splitter_plan(D: int, rows: int) -> Plan:
    by_row = ("weights", "origin", "radii", "positions", "pulls", "leaves")
    return Splitter.plan(capacity=rows, **dict.fromkeys(by_row, rows), direction=D)


@inlined
def _points(splitter: Splitter) -> Matrix:
    """One a column, about the component's mean."""
    return matrix(pointer_to(splitter.memory, np.float64), splitter.capacity)


@helper
def _gather(tile: Tile, k: int, model: Model, splitter: Splitter) -> int:
    measure(model, tile)
    find_responsibilities(model, LEAST_SINGLE_SHARE, tile)
    r, mean, points, n = line(tile.r, k), model.parameters.means[k], _points(splitter), splitter.n
    for row in range(tile.n):
        if r[row] > _LEAST_SHARE * tile.weights[row]:
            for j in range(model.D):
                points[j, n] = line(tile.x, j)[row] - mean[j]
            splitter.weights[n], splitter.origin[n] = r[row] * tile.unit, tile.first + row
            n += 1
    splitter.n = n
    return OK


@vectorised
def _standardise(decorrelate: bool, k: int, model: Model, splitter: Splitter) -> None:
    points, n, D = _points(splitter), splitter.n, model.D
    form, radii = model.double_form, splitter.radii
    covariance, mass = model.parameters.covariances[owner(model, k)], 0.0
    if decorrelate and model.matrices:
        whiten_columns(form.scales[k], form.lowers[owner(model, k)], D, n, points)
    else:
        for j in range(D):
            scale(1 / math.sqrt(variance(model, covariance, j)), points[j], n, points[j])
    zero(radii, n)
    for j in range(D):
        column = points[j]
        for i in range(n):
            radii[i] += column[i] * column[i]
    for i in range(n):
        mass += splitter.weights[i]
    scale(1 / mass, splitter.weights, n, splitter.weights)


@helper
def _project(D: int, splitter: Splitter) -> None:
    direction = splitter.direction
    scale(1 / math.sqrt(dot(direction, direction, D) + 1e-300), direction, D, direction)
    zero(splitter.positions, splitter.n)
    for j in range(D):
        add_scaled(direction[j], _points(splitter)[j], splitter.n, splitter.positions)


@helper
def _follow_pulls(D: int, splitter: Splitter) -> None:
    """Turn the direction to the sum of the points, each times its pull."""
    for j in range(D):
        splitter.direction[j] = dot(_points(splitter)[j], splitter.pulls, splitter.n)
    _project(D, splitter)


@vectorised
def _pursue_gap(D: int, splitter: Splitter) -> None:
    """Power iteration for the direction in which the outer points lie least (Cardoso's FOBI)."""
    n, weights, radii, positions = splitter.n, splitter.weights, splitter.radii, splitter.positions
    pulls, width = splitter.pulls, math.sqrt(2.0 * D)
    bound = dot(weights, radii, n) + 2 + width * math.sqrt(D * dot(weights, weights, n)) * 2
    for _ in range(_PURSUIT_STEPS):
        for i in range(n):
            pulls[i] = weights[i] * positions[i] * max(bound - radii[i], -3 * width)
        _follow_pulls(D, splitter)


@vectorised
def _two_means(threshold: float, steps: int, D: int, splitter: Splitter) -> float:
    """Lloyd's steps from a threshold on the positions. Returns the new threshold."""
    n, weights, positions, pulls = splitter.n, splitter.weights, splitter.positions, splitter.pulls
    for _ in range(steps):
        above = 0.0
        for i in range(n):
            above += weights[i] if positions[i] > threshold else 0.0
        if not 1e-9 < above < 1 - 1e-9:
            break
        for i in range(n):
            pulls[i] = weights[i] * (1 / above if positions[i] > threshold else -1 / (1 - above))
        _follow_pulls(D, splitter)
        threshold = 0.0
        for i in range(n):
            threshold += abs(pulls[i]) * positions[i] / 2
    return threshold


@helper
def _aim_at(i: int, D: int, splitter: Splitter) -> None:
    for j in range(D):
        splitter.direction[j] = _points(splitter)[j, i]
    _project(D, splitter)


@helper
def _divide(way: int, stray: int, seed: int, D: int, splitter: Splitter) -> float:
    """Set the positions, and return the threshold above which a point leaves."""
    n, weights, radii = splitter.n, splitter.weights, splitter.radii
    chosen = int(uniform(seed, 0) * n) % n
    if way == BY_RADIUS:
        scale(-1.0, radii, n, splitter.positions)
        return -dot(weights, radii, n) * (1 - 0.8 * uniform(seed, 1) / math.sqrt(D))
    if way == AT_STRAY:
        for i in range(n):
            chosen = i if splitter.origin[i] == stray else chosen
        _aim_at(chosen, D, splitter)
        return 0.7 * splitter.positions[chosen]
    if way == BY_SKEW:
        for i in range(n):
            splitter.pulls[i] = weights[i] * (radii[i] - D)
        _follow_pulls(D, splitter)
        return _two_means(uniform(seed, 1) - 0.5, int(D > 1), D, splitter)
    _aim_at(chosen, D, splitter)
    if way == BY_GAP and D > 1:
        _pursue_gap(D, splitter)
    return _two_means(0.0, _MEANS_STEPS, D, splitter)


@helper
def split_rows(
    k: int,
    way: int,
    stray: int,
    seed: int,
    model: Model,
    sample: Sample,
    team: Team,
    tile: Tile,
    splitter: Splitter,
) -> int:
    """Set the splitter's `leaves` for component k of a prepared model."""
    splitter.n = 0
    zero(splitter.leaves, sample.count)
    status = for_each_tile(rows_of(sample), False, team, tile, _gather, (k, model, splitter))
    if status == OK and splitter.n > 0:
        _standardise(way != BY_AXIS, k, model, splitter)
        threshold = _divide(way, stray, seed, model.D, splitter)
        above = 0.0
        for i in range(splitter.n):
            above += splitter.weights[i] * (splitter.positions[i] > threshold)
        is_flipped = way != AT_STRAY and above > 0.5  # the smaller part leaves
        for i in range(splitter.n):
            is_above = splitter.positions[i] > threshold
            splitter.leaves[int(splitter.origin[i])] = is_above != is_flipped
    return status
