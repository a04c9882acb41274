"""The tile loop, and what every pass does with a tile: pack it, weigh it, measure its distances."""

import functools
import math
from typing import Any

import numpy as np

from ...compiler.buffers import Buffer, Fixed, Plan
from ...compiler.jit import helper, inlined, portable
from ...compiler.machine import CHUNK_BYTES, LINE_BYTES, LINE_DOUBLES, REGISTER_BYTES, STRIP, TILE
from ...compiler.memory import Doubles, Indices, address_of, pointer_to
from ...compiler.simd import line
from ...compiler.table import routine
from ...compiler.views import ABSENT, Rows
from ...kernels.ahead import Ahead, aim
from ...kernels.distances import (
    SCALED,
    SPHERICAL,
    axis_distances,
    full_distances,
    noise_distances,
    whiten,
)
from ...kernels.holes import Holes, holes_plan
from ...kernels.linalg import triangle
from ...kernels.mixed import narrow_costs, widen
from ...kernels.pack import lay_weights, pad
from ...kernels.posterior import nearest, softmax, summarise
from ...kernels.sparse import lane_count
from ..data import Data, transfer
from ..model.buffers import Factored, Model, most_in_double, owner, shifted_normaliser
from ..model.shape import Shape
from ..status import BAD_LABEL, BAD_WEIGHT, CANCELLED, NOT_FINITE, OK, OVERFLOW
from ..team import Team, is_cancelled

WEIGHTED_SUM, WEIGHT, EXTREME = range(3)
"""What a tile's `summary` holds."""

LABEL, COST, RUNNER_UP = range(3)
"""The lines of a tile's `nearest`."""

LEAST_LINES = 8
"""A tile has room for the distances to this many points, whatever K is."""

NEEDS_DOUBLE = 2
"""What a visitor returns to be given the same rows again in float64."""

LARGEST_WEIGHT = 1e100
_SINGLE_EXTREME = 1e4  # of a log density; beyond it, float32 leaves the responsibilities too coarse


class Selection(Buffer):
    """Scratch for `moments`, which copies out the rows that matter to a component."""

    has_panels: bool  # in `x`
    saving: float  # the cycles a register that listing rows has saved, or would have
    rows: Indices  # how many, and then which
    x: Doubles  # those rows, or all rows in panels, or their powers
    r: Doubles
    dense: Indices  # the components that need every row of the tile
    weighted: Doubles  # STRIP lines of the kernel's own
    pooled_first: Doubles  # first moments about the shared origin, which nothing reads


class Pairs(Buffer):
    """The pairs of a row and a component that matter, for `pairs`."""

    starts: Indices  # of each component's, and the end
    rows: Indices
    shares: Doubles


class Sorting(Buffer):
    """Scratch for `survey`, which sorts a line of each column's values."""

    picks: Indices
    unsorted: Doubles
    weights: Doubles
    values: Doubles
    counts: Doubles


class Tile(Buffer):
    """A few hundred rows, transposed into lines, and all that a pass computes for them."""

    K: Fixed[int]
    D: Fixed[int]
    missing: Fixed[bool]  # a NaN is a hole, and no error
    lines: Fixed[int]  # of `x`: D, and then zeros up to whole registers if rows may be listed
    may_be_single: Fixed[bool]  # the float32 kernels are loaded
    first: int  # the index of its first row
    n: int
    single: bool
    has_labels: bool
    unit: float  # of `weights`
    x: Doubles
    given_weights: Doubles  # in float64
    weights: Doubles
    labels: Doubles  # in float64, and counted from 1, so that 0 is unknown
    whitened: Doubles  # `x` under a shared covariance
    substituted: Doubles  # one chunk of rows under the covariance in hand
    r: Doubles  # a line for each component: squared distances, and then responsibilities
    log_density: Doubles  # less `log_normaliser_of` the model
    nearest: Doubles
    summary: Doubles
    scores: Doubles  # whole log densities in float64, for `scoring`
    remote: Indices  # flags of the rows whose distances overflow, for `scoring`
    widened_x: Doubles  # a float32 tile's `x` in float64, for the components that need it
    widened_r: Doubles  # their lines of `r`
    selection: Selection
    pairs: Pairs
    ahead: Ahead
    holes: Holes
    sorting: Sorting


@portable
def may_list_rows(K: int, D: int) -> bool:
    """Whether `listed_moments` can repay the copy of a tile that it needs."""
    return K >= 12 and D >= 8


@portable
def may_list_pairs(K: int, D: int, matrices: bool) -> bool:
    """Whether each row can matter to so few of the components that listing those pays."""
    return K >= 64 and may_list_rows(K, D) and not matrices


@portable
def pair_capacity(K: int) -> int:
    """Two for each register of `r`: the dense kernels are faster well before that."""
    return 2 * K * (LINE_BYTES // REGISTER_BYTES)


@functools.lru_cache
def tile_plan(shape: Shape, single: bool) -> Plan:
    K, D, *_ = shape
    lines = D + -D % lane_count(single) if may_list_rows(K, D) else D
    in_double = most_in_double(K, shape.storage.shared) if single else 0
    pairs = (
        pair_capacity(K) + 2 * LINE_DOUBLES if may_list_pairs(K, D, shape.storage.matrices) else 0
    )
    return Tile.plan(
        K=K,
        D=D,
        missing=shape.missing,
        labels=2 * LINE_DOUBLES * shape.labelled,
        lines=lines,
        may_be_single=single,
        x=lines * LINE_DOUBLES,
        **dict.fromkeys(("given_weights", "scores"), 2 * LINE_DOUBLES),
        **dict.fromkeys(("weights", "log_density", "remote"), LINE_DOUBLES),
        whitened=shape.matrix_side * shape.storage.shared * LINE_DOUBLES,
        substituted=shape.matrix_side * CHUNK_BYTES // 8,
        r=max(shape.n_weights, LEAST_LINES) * LINE_DOUBLES,
        nearest=3 * LINE_DOUBLES,
        summary=3,
        widened_x=2 * lines * LINE_DOUBLES * (in_double > 0),
        widened_r=2 * in_double * LINE_DOUBLES,
        selection=Selection.plan(
            rows=LINE_DOUBLES,
            x=lines * LINE_DOUBLES,
            r=LINE_DOUBLES,
            dense=K,
            weighted=STRIP * LINE_DOUBLES,
            pooled_first=D,
        ),
        pairs=Pairs.plan(starts=K + 1, rows=pairs, shares=pairs),
        sorting=Sorting.plan(
            **dict.fromkeys(("picks", "unsorted", "weights", "values", "counts"), LINE_DOUBLES)
        ),
        ahead=Ahead.plan(),
        holes=holes_plan(K, D * shape.missing, shape.storage.matrices),
    )


@inlined
def may_be_single(data: Data, model: Model, tile: Tile) -> bool:
    return data.X.copy_single != 0 and model.single and tile.may_be_single


@inlined
def form_of(model: Model, tile: Tile) -> Factored:
    return model.single_form if tile.single else model.double_form


@inlined
def log_normaliser_of(model: Model, tile: Tile) -> float:
    """What the tile's log densities are relative to."""
    return model.log_normaliser - (model.single_shift if tile.single else 0.0)


@inlined
def half_of(tile: Tile, half: int) -> tuple[Doubles, int, int]:
    """Half a float32 tile: its `widened_x`, its rows, and its offset in a line of float64."""
    first = half * TILE
    return line(tile.widened_x, half * tile.lines), min(tile.n - first, TILE), first // 2


@inlined
def widened_line(tile: Tile, i: int, half: int) -> Doubles:
    """Half the line of component `model.in_double[i]`."""
    return line(tile.widened_r, 2 * i + half)


@helper
def load_rows(X: Rows, tile: Tile) -> None:
    transfer(X, tile.first, tile.n, tile.single, tile.x)
    pad(tile.single, tile.x, tile.n, X.columns)
    aim(tile.ahead, X, tile.first + tile.n, tile.n)


@helper
def _load_weights(weights: Rows, tile: Tile) -> int:
    """Lay out the tile's weights in units of the largest, which float32 can always hold."""
    given, n, unit = tile.given_weights, tile.n, 0.0
    if weights.n == ABSENT:
        given[0] = 1.0
    else:
        transfer(weights, tile.first, n, False, given)
        for row in range(n):
            if not 0 <= given[row] <= LARGEST_WEIGHT:
                return BAD_WEIGHT
            unit = max(unit, given[row])
    tile.unit = unit if unit > 0 else 1.0
    lay_weights(tile.single, given, weights.n != ABSENT, n, tile.unit, tile.weights)
    return OK


@routine
def load_labels(labels: Rows, is_weighted: bool, tile: Tile) -> int:
    """Unknown ones may be -1 or NaN."""
    transfer(labels, tile.first, tile.n, False, tile.labels)
    for row in range(tile.n):
        label = tile.labels[row]
        if not (math.isnan(label) or (-1 <= label < tile.K and label == int(label))):
            return BAD_LABEL
        is_counted = not is_weighted or tile.given_weights[row] > 0  # or its class may be empty
        tile.labels[row] = label + 1 if label >= 0 and is_counted else 0.0
    return OK


@helper
def for_each_tile(
    data: Data, prefer_single: bool, team: Team, tile: Tile, visit: Any, arguments: Any
) -> int:
    """Load the rows a tile at a time, and call `visit(tile, *arguments)` until a status is bad.

    A visitor may lower the tile's `n`, and leave the other rows for the next tile.
    """
    first, single, tile.has_labels = 0, prefer_single, data.labels.n != ABSENT
    while first < data.X.n:
        n = min(2 * TILE if single else TILE, data.X.n - first)
        tile.first, tile.n, tile.single = first, n, single
        load_rows(data.X, tile)
        status = CANCELLED if is_cancelled(team) else _load_weights(data.weights, tile)
        if tile.has_labels:
            status = status or load_labels(data.labels, data.weights.n != ABSENT, tile)
        status = status or visit(tile, *arguments)
        if status == NEEDS_DOUBLE:
            single = False
        elif status == OK:
            first, single = first + tile.n, prefer_single
        else:
            return status
    return OK


@inlined
def skip(values: Doubles, count: int, single: bool) -> Doubles:
    """The place `count` values further on, in either precision."""
    return pointer_to(address_of(values) + count * (4 if single else 8), np.float64)


@helper
def measure_some(
    single: bool, x: Doubles, n: int, first: int, count: int, model: Model, tile: Tile, out: Doubles
) -> None:
    """The distances to `count` components from `first` on."""
    form, D, scratch = model.single_form if single else model.double_form, model.D, tile.substituted
    means, ahead = skip(form.means[0], first * D, single), tile.ahead
    scales = skip(form.scales[0], first * D, single)
    lowers = skip(form.lowers[0], owner(model, first) * triangle(D) * model.matrices, single)
    if model.isotropic:
        radii = skip(form.radii, first, single)
        axis_distances(single, x, n, count, D, means, radii, SPHERICAL, out, ahead)
    elif not model.matrices:
        axis_distances(single, x, n, count, D, means, scales, SCALED, out, ahead)
    elif model.shared and model.whitened:
        whiten(single, x, n, D, form.origin, scales, lowers, scratch, tile.whitened)
        axis_distances(single, tile.whitened, n, count, D, means, form.radii, SPHERICAL, out, ahead)
    else:
        lower_step = 0 if model.shared else triangle(D)
        full_distances(
            single, x, n, count, D, means, scales, lowers, lower_step, scratch, out, ahead
        )


@routine
def measure_mixed(model: Model, tile: Tile) -> int:
    """As `measure`, for a float32 tile and a model with some components `in_double`."""
    for half in range(-(-tile.n // TILE)):
        x, n, at = half_of(tile, half)
        widen(True, tile.x + at, n, model.D, x)
    first = 0
    for i in range(model.n_in_double + 1):
        k = model.in_double[i] if i < model.n_in_double else model.K
        measure_some(True, tile.x, tile.n, first, k - first, model, tile, line(tile.r, first))
        first = k + 1
    for i in range(model.n_in_double):
        k = model.in_double[i]
        for half in range(-(-tile.n // TILE)):
            x, n, at = half_of(tile, half)
            distances = widened_line(tile, i, half)
            measure_some(False, x, n, k, 1, model, tile, distances)
            narrow_costs(True, distances, n, shifted_normaliser(model, k), line(tile.r, k) + at)
        pad(True, line(tile.r, k), tile.n, 1)
    return OK


@inlined
def measure_noise(model: Model, tile: Tile) -> None:
    if model.noise:
        out = line(tile.r, model.K)
        noise_distances(tile.single, tile.x, tile.n, model.D, model.noise_costs, out)


@helper
def measure(model: Model, tile: Tile) -> int:
    """Fill the tile's `r` with the squared distance of each row to each component.

    On a float32 tile, those of a component `in_double` have its normaliser taken off. On a
    float64 tile the status is always OK.
    """
    measure_noise(model, tile)
    if tile.single and model.n_in_double:
        return measure_mixed(model, tile)
    measure_some(tile.single, tile.x, tile.n, 0, model.K, model, tile, tile.r)
    return OK


@helper
def find_responsibilities(model: Model, least_share: float, tile: Tile) -> None:
    """From distances to responsibilities and log densities, and a summary of those."""
    normalisers, n, single = form_of(model, tile).normalisers, tile.n, tile.single
    softmax(
        single, tile.r, n, model.n_weights, normalisers, least_share, tile.weights, tile.log_density
    )
    summarise(single, tile.log_density, tile.weights, n, tile.summary)


@helper
def find_nearest(model: Model, tile: Tile) -> None:
    """From distances to each row's likeliest component, and a summary of its log densities."""
    nearest(
        tile.single, tile.r, tile.n, model.n_weights, form_of(model, tile).normalisers, tile.nearest
    )
    summarise(tile.single, line(tile.nearest, COST), tile.weights, tile.n, tile.summary)
    tile.summary[WEIGHTED_SUM] *= -0.5


@inlined
def is_in_range(tile: Tile) -> bool:
    return tile.summary[EXTREME] < (_SINGLE_EXTREME if tile.single else math.inf)


@helper
def check_range(tile: Tile) -> int:
    """Whether a row of the summarised tile is too far out for its precision, and if so, why."""
    if is_in_range(tile):
        return OK
    if tile.single:
        return NEEDS_DOUBLE
    for j in range(tile.D):
        for row in range(tile.n):
            value = line(tile.x, j)[row]
            if math.isinf(value) or (math.isnan(value) and not tile.missing):
                return NOT_FINITE
    return OVERFLOW
