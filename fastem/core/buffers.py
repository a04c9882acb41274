"""The buffers of an EM pass: a model, its statistics and a workspace."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..compiler import machine
from ..compiler.buffers import Buffer, Plan, valid
from ..compiler.jit import helper, inlined
from ..compiler.machine import LINE_DOUBLES, STRIP
from ..compiler.memory import Doubles, Indices, Matrix
from ..compiler.table import PROCESS_TOKEN, process_token
from ..kernels import distances, moments, pack, posterior
from .status import BAD_BUFFER, MISMATCH, OK

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
FULL, TIED, DIAG, SPHERICAL = range(4)

PARAMETER_NAMES = ("weights", "means", "covariances")
FIXED_WEIGHTS, FIXED_MEANS, FIXED_COVARIANCES = 1, 2, 4

SEEDING_TRIALS = 8
"""The most candidates that k-means++ measures at once."""


class Shape(NamedTuple):
    """What decides the size of every buffer."""

    K: int
    D: int
    kind: int

    @property
    def covariances(self) -> tuple[int, int, int]:
        K, D, kind = self
        return [(K, D, D), (1, D, D), (K, 1, D), (K, 1, 1)][kind]

    @property
    def matrix_side(self) -> int:
        """D if the covariances are matrices, else 0."""
        return self.D if self.kind in (FULL, TIED) else 0


class Parameters(Buffer):
    """A point in parameter space: also one vector of `size` values, starting at `weights`."""

    size: int
    count: int  # of covariances
    each: int  # values in one of them
    weights: Doubles
    means: Matrix
    covariances: Matrix  # one flattened covariance a row


class Factored(Buffer):
    """Parameters as the kernels read them, in float64 or float32."""

    peaks: Doubles  # log2 of each weighted density at its mean, less the highest
    means: Matrix  # whitened, if the model is
    scales: Matrix
    radii: Doubles  # the one scale of each spherical or whitened component
    origin: Doubles  # of the whitened coordinates
    lowers: Matrix


class Model(Buffer):
    K: int
    D: int
    kind: int
    fixed: int
    reg_covar: float
    prepared: bool
    unfactored: int  # the covariance that was not positive definite
    single: bool  # float32 arithmetic is accurate enough
    whitened: bool  # a tied covariance is applied once a tile, not once a component
    pooled: bool  # and moments are taken about one origin
    highest_peak: float
    parameters: Parameters
    floor: Doubles  # the least variance of each column
    resolution: Matrix  # a higher one for each covariance that float64 could not hold otherwise
    collapsed: Doubles  # how many directions of each component the last M-step held at the floor
    double_form: Factored
    single_form: Factored


class Statistics(Buffer):
    """Weighted sums over rows, about `centres`. The `size` values from `mass` on simply add."""

    K: int
    D: int
    kind: int
    size: int
    allow_single: bool
    pooled: bool  # all centres are equal, so second moments need no responsibilities
    likelihood_only: bool
    classified: bool  # the likelihood counts each row under its likeliest component alone
    used_single: bool
    rows: int
    weight: float
    log_likelihood: float
    centres: Matrix
    mass: Doubles
    first: Matrix
    second: Matrix


class Workspace(Buffer):
    K: int
    D: int
    kind: int
    token: int
    single: bool  # the float32 kernels are loaded
    cancelled: bool  # another thread sets this to end a long operation
    unit: float  # of the tile's weights
    summary: Doubles
    given_weights: Doubles
    weights: Doubles
    log_density: Doubles
    short_tile: Doubles  # STRIP lines
    selected_r: Doubles
    selected: Indices
    dense: Indices  # the components that need every row of the tile
    x: Doubles
    r: Doubles
    other_x: Doubles
    substituted: Doubles
    vectors: Matrix  # from here on, scratch for the M-step
    square: Matrix
    lower: Doubles


def _triangle(side: int) -> int:
    return side * (side + 1) // 2


def _span(*sizes: int) -> int:
    """The values that consecutive array fields of these sizes cover, padding included."""
    return sum(-(-size // 8) * 8 for size in sizes)


@functools.lru_cache
def parameters_plan(shape: Shape) -> Plan:
    K, D, _ = shape
    count, rows, columns = shape.covariances
    return Parameters.plan(
        size=_span(K, K * D, count * rows * columns),
        count=count,
        each=rows * columns,
        weights=K,
        means=(K, D),
        covariances=(count, rows * columns),
    )


@functools.lru_cache
def model_plan(shape: Shape, reg_covar: float = 0.0, fixed: int = 0) -> Plan:
    K, D, _ = shape
    lowers = shape.covariances[0], _triangle(shape.matrix_side)
    form = Factored.plan(peaks=K, means=(K, D), scales=(K, D), radii=K, origin=D, lowers=lowers)
    return Model.plan(
        **shape._asdict(),
        fixed=fixed,
        reg_covar=reg_covar,
        parameters=parameters_plan(shape),
        floor=D,
        resolution=(shape.covariances[0], D),
        collapsed=K,
        double_form=form,
        single_form=form,
    )


@functools.lru_cache
def statistics_plan(shape: Shape) -> Plan:
    K, D, _ = shape
    count, each = shape.covariances[0], moments.blocked_size(D) if shape.matrix_side else D
    return Statistics.plan(
        **shape._asdict(),
        size=_span(K, K * D, count * each),
        centres=(K, D),
        mass=K,
        first=(K, D),
        second=(count, each),
    )


def _load_kernels(shape: Shape, single: bool) -> None:
    for kernel in (pack.pad, pack.lay_weights, moments.select_rows, moments.compact):
        kernel.load(single)
    for kernel in (
        posterior.softmax,
        posterior.summarise,
        posterior.nearest,
        posterior.finish_densities,
    ):
        kernel.load(single)
    if shape.kind != FULL:
        distances.axis_distances.load(single, shape.kind == DIAG)
        moments.axis_moments.load(single, shape.kind != TIED)
    if shape.matrix_side:
        distances.full_distances.load(single)
        moments.full_moments.load(single, moments.last_strip(shape.D))
    if shape.kind == TIED:
        distances.whiten.load(single)


@functools.lru_cache
def workspace_plan(shape: Shape, single: bool) -> Plan:
    """Also compiles, or loads from the cache, the kernels that this shape needs."""
    _load_kernels(shape, False)
    if single:
        _load_kernels(shape, True)
    K, D, _ = shape
    side = shape.matrix_side
    return Workspace.plan(
        **shape._asdict(),
        token=PROCESS_TOKEN,
        single=single,
        summary=3,
        given_weights=2 * LINE_DOUBLES,
        weights=LINE_DOUBLES,
        log_density=LINE_DOUBLES,
        short_tile=STRIP * LINE_DOUBLES,
        selected_r=LINE_DOUBLES,
        selected=LINE_DOUBLES,
        dense=K,
        x=D * LINE_DOUBLES,
        r=max(K, SEEDING_TRIALS) * LINE_DOUBLES,
        other_x=D * LINE_DOUBLES,
        substituted=side * machine.CHUNK_BYTES // 8,
        vectors=(4, max(K, D)),
        square=(side, side),
        lower=_triangle(side),
    )


def new_shape(n_components: int, n_features: int, covariance_type: str) -> Shape:
    if covariance_type not in COVARIANCE_TYPES:
        raise ValueError(
            f"covariance_type must be one of {COVARIANCE_TYPES}, not {covariance_type!r}"
        )
    if n_components < 1 or n_features < 1:
        raise ValueError("a model needs at least one component and one column")
    return Shape(int(n_components), int(n_features), COVARIANCE_TYPES.index(covariance_type))


@register_jitable
def free_parameters(K: int, D: int, kind: int, fixed: int) -> int:
    each = D * (D + 1) // 2 if kind <= TIED else D if kind == DIAG else 1
    count = 0 if fixed & FIXED_COVARIANCES else each if kind == TIED else K * each
    return count + (0 if fixed & FIXED_MEANS else K * D) + (0 if fixed & FIXED_WEIGHTS else K - 1)


def shape_of(model: np.ndarray) -> Shape:
    view = Model(model)
    return Shape(view.K, view.D, view.kind)


def fixed_bits(fixed: Iterable[str]) -> int:
    names = {fixed} if isinstance(fixed, str) else set(fixed)
    if unknown := names.difference(PARAMETER_NAMES):
        raise ValueError(f"fixed may name {PARAMETER_NAMES}, not {unknown.pop()!r}")
    return sum(1 << PARAMETER_NAMES.index(name) for name in names)


@inlined
def has_matrices(buffer: Any) -> bool:
    return buffer.kind <= TIED


@inlined
def owner(buffer: Any, k: int) -> int:
    """The index of component k's covariance."""
    return 0 if buffer.kind == TIED else k


@helper
def check_pair(first: Any, second: Any) -> int:
    if not (valid(first) and valid(second)):
        return BAD_BUFFER
    is_alike = first.K == second.K and first.D == second.D and first.kind == second.kind
    return OK if is_alike else MISMATCH


@helper
def check_workspace(model: Model, workspace: Workspace) -> int:
    if valid(workspace) and workspace.token != process_token():
        return BAD_BUFFER
    return check_pair(model, workspace)
