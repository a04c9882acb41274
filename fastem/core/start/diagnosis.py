"""What is wrong with a model of a sample: which components are spare, and which hide structure."""

import functools
import math

from ...compiler.buffers import Buffer, Plan
from ...compiler.elementary import log
from ...compiler.jit import helper, inlined
from ...compiler.machine import LINE_DOUBLES
from ...compiler.memory import Doubles, copy, zero
from ...compiler.simd import filled, lanes, line, load, store, total, where_above
from ..estep.tiles import EXTREME, Tile, find_nearest, find_responsibilities, for_each_tile, measure
from ..model.buffers import Model
from ..model.prior import dimensions
from ..model.statistics import LEAST_SINGLE_SHARE
from ..status import OK
from ..team import Team
from .sample import PADDING, Sample, rows_of

# A model is left alone if every component has this many rows for each dimension, shares little of
# them, and has a kurtosis within so many standard errors of a normal one. Stricter bounds would
# spend searches on data that one start gets right.
_ROWS_PER_DIMENSION, _LEAST_PURITY, _MOST_ERRORS = 10.0, 0.95, 3.5

_LOOK_CLOSER = 4  # a status
_DEPTH = 1e12  # of a posterior below 1, that float64 can still tell
_DEEPEST = math.log(_DEPTH)


class Diagnosis(Buffer):
    stray: int  # the row furthest beyond the reach of its component; or -1
    host: int  # that component
    furthest: float
    excess: float  # the weighted squared distance of all rows beyond reach
    is_sound: bool
    is_overfitted: bool  # some component has so few rows that it holds on to whichever it has
    loss: Doubles  # of each component: roughly what dropping it would cost
    misfit: Doubles  # how far it is from normal, as a squared z-score
    mass: Doubles  # these are sums over the rows
    own_mass: Doubles
    squared_mass: Doubles
    second: Doubles
    fourth: Doubles
    distances: Doubles  # of one tile
    per_weight: Doubles


@functools.lru_cache
def diagnosis_plan(K: int) -> Plan:
    sums = ("loss", "misfit", "mass", "own_mass", "squared_mass", "second", "fourth")
    return Diagnosis.plan(
        **dict.fromkeys(sums, K), distances=K * LINE_DOUBLES, per_weight=LINE_DOUBLES
    )


@inlined
def _reach(model: Model) -> float:
    """One normal row in a million lies at a greater squared distance."""
    return model.D + 7 * math.sqrt(model.D) + 18


@helper
def _note_strays(tile: Tile, k: int, model: Model, diagnosis: Diagnosis) -> None:
    r, distances, reach = line(tile.r, k), line(diagnosis.distances, k), _reach(model)
    for row in range(tile.n):
        beyond = r[row] * tile.unit * (distances[row] - reach)
        if beyond > 0:
            diagnosis.excess += beyond
            if beyond > diagnosis.furthest:
                diagnosis.stray, diagnosis.host, diagnosis.furthest = tile.first + row, k, beyond


@helper
def _inspect(tile: Tile, is_thorough: bool, model: Model, diagnosis: Diagnosis) -> int:
    measure(model, tile)
    if not is_thorough:
        find_nearest(model, tile)  # a row's cost is no less than its distance
        return OK if tile.summary[EXTREME] < _reach(model) else _LOOK_CLOSER
    for k in range(model.K):
        copy(line(tile.r, k), tile.n + PADDING, line(diagnosis.distances, k))
    find_responsibilities(model, LEAST_SINGLE_SHARE, tile)
    weights, unit, reach = tile.weights, tile.unit, _reach(model)
    for row in range(0, tile.n, lanes(weights)):
        weight = load(weights + row, 1)
        store(diagnosis.per_weight + row, where_above(weight, 1e-300, 1 / weight, 0))
    for k in range(model.K):
        r, distances = line(tile.r, k), line(diagnosis.distances, k)
        mass = own = squared = second = fourth = loss = outside = filled(r, 0, 1)
        for row in range(0, tile.n, lanes(r)):
            share, distance = load(r + row, 1), load(distances + row, 1)
            posterior = share * load(diagnosis.per_weight + row, 1)
            distance = where_above(share, 0, distance, 0)
            mass, own, squared = mass + share, own + share * posterior, squared + share * share
            second, fourth = second + share * distance, fourth + share * distance * distance
            loss += share * (_DEEPEST - log(1 + (1 + 1e-12 - posterior) * _DEPTH))
            outside += where_above(distance, reach, share, 0)
        diagnosis.mass[k] += total(mass) * unit
        diagnosis.own_mass[k] += total(own) * unit
        diagnosis.squared_mass[k] += total(squared) * unit * unit
        diagnosis.second[k] += total(second) * unit
        diagnosis.fourth[k] += total(fourth) * unit
        diagnosis.loss[k] += total(loss) * unit
        if total(outside) > 0:
            _note_strays(tile, k, model, diagnosis)
    return OK


@helper
def diagnose(
    is_thorough: bool, model: Model, sample: Sample, team: Team, tile: Tile, diagnosis: Diagnosis
) -> int:
    """For a prepared model. Unless `is_thorough`, it may stop on finding that no row strays."""
    K, D = model.K, model.D
    diagnosis.furthest = diagnosis.excess = 0.0
    for sums in (diagnosis.loss, diagnosis.mass, diagnosis.own_mass):
        zero(sums, K)
    for sums in (diagnosis.squared_mass, diagnosis.second, diagnosis.fourth):
        zero(sums, K)
    for is_close in (is_thorough, True):
        arguments = is_close, model, diagnosis
        status = for_each_tile(rows_of(sample), False, team, tile, _inspect, arguments)
        if status != _LOOK_CLOSER:
            break
    if diagnosis.excess <= sample.row_weight * model.n_parameters / K:  # less than chance can bring
        diagnosis.stray = -1
    diagnosis.is_sound, diagnosis.is_overfitted = diagnosis.stray < 0, False
    for k in range(K):
        mass = diagnosis.mass[k]
        rows = mass * mass / diagnosis.squared_mass[k]
        kurtosis = diagnosis.fourth[k] / diagnosis.second[k] * (mass / diagnosis.second[k]) * D * D
        # A covariance that was fitted to these very rows evens out their distances.
        bias = 2 * D * (dimensions(model) + 2) / ((sample.count if model.shared else rows) + 1)
        misfit = (kurtosis + bias - D * (D + 2)) ** 2 * rows / (8 * D * (D + 2))
        diagnosis.misfit[k] = misfit if misfit > 0 else 0.0
        is_ample = rows > _ROWS_PER_DIMENSION * (dimensions(model) + 1)
        diagnosis.is_overfitted |= sample.threshold == 0 and not is_ample
        is_pure = diagnosis.own_mass[k] > _LEAST_PURITY * mass
        diagnosis.is_sound &= is_ample and is_pure and misfit < _MOST_ERRORS**2
    return status
