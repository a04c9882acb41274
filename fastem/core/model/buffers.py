"""A model, and the scratch that one thread needs to update it."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ...compiler.blocks import LANES
from ...compiler.buffers import Buffer, Fixed, Plan, aligned
from ...compiler.jit import helper, inlined, portable
from ...compiler.memory import Doubles, Indices, Matrix
from ...kernels.conditional import Precisions
from ...kernels.linalg import triangle
from ..team import Team, share_each
from .constraint import Constraint, constraint_plan
from .shape import Shape


class Parameters(Buffer):
    """A point in parameter space: also one vector of `size` values, starting at `weights`."""

    size: Fixed[int]
    count: Fixed[int]  # of covariances
    each: Fixed[int]  # values in one of them
    weights: Doubles
    means: Matrix
    covariances: Matrix  # one flattened covariance a row
    noise_box: Matrix  # its lower and upper corner. It is not estimated, and not part of the vector


class Factored(Buffer):
    """Parameters as the kernels read them, in float64 or float32."""

    normalisers: Doubles  # log2 of each weighted density at its mean, less the highest
    means: Matrix  # whitened, if the model is
    scales: Matrix  # and then, for missing cells without matrices, K more rows of costs
    radii: Doubles  # the one scale of each isotropic or whitened component
    origin: Doubles  # of the whitened coordinates, and of pooled moments
    lowers: Matrix


class Conjugate(Buffer):
    """A stated prior, for `conjugate` and `variational`. Its arrays are empty in other models."""

    has_mean: bool  # or else it is taken from the data, at the first pass of each run
    has_scale: bool
    is_held: bool  # a new run keeps what the last one took
    stick_breaking: bool
    is_scikit_learns: bool
    mean_rows: float
    dof: float
    concentration: float
    side: int  # of each Wishart: D, or 1 for a variance
    row_dof: int  # the degrees of freedom that one row gives it
    sharers: int  # the components that it serves
    is_pooled: bool  # all components have one covariance
    covariance_rows: float  # that each stored covariance gets
    scale_share: float  # how many times each counts the scale
    strength: float  # multiplies all its rows, beside statistics that have been scaled
    log_correlation: float  # the log determinant of the scale, as a correlation matrix
    term: float  # of the objective, for the means and the weights
    posterior_rows: float  # that a variational model has seen; while it is 0, the model is a point
    divergence: float
    weights_partition: float  # the log partition of the weights' posterior, less their prior's
    mean: Doubles
    scale: Matrix  # one row, without matrices
    root: Matrix  # the Cholesky factor of a covariance's mode
    traces: Doubles  # of that mode over each covariance
    distances: Doubles  # squared, of each mean from the prior's
    log_weights: Doubles  # that a variational pass gives the components
    names: Doubles  # by which `pruning` knows the components after a sort


class Model(Buffer):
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
    isotropic: Fixed[bool]
    n_weights: Fixed[int]
    row_work: Fixed[int]
    n_parameters: Fixed[int]  # that are free
    fixed: Fixed[int]
    step_work: float
    has_ridge: bool
    has_prior: bool
    row_weight: float  # what counts as one row, for the prior
    coverage: float  # the share of its rows that a covariance can count on, given the holes
    has_noise_box: bool  # or else a fit takes it from the data
    noise_density: float  # that a fit must give the box; or 0
    prepared: bool
    unfactored: int  # the covariance that was not positive definite
    single: bool  # float32 arithmetic is accurate enough, for all components but those `in_double`
    n_in_double: int
    whitened: bool  # a shared covariance is applied once a tile, not once a component
    pooled: bool  # moments are taken about one origin
    log_normaliser: float  # the highest; the others are relative to it
    single_shift: float  # those of `single_form` are relative to a value this much lower
    in_double: Indices  # in rising order
    classes: Doubles  # the label of each component, if the model is `labelled`
    noise_costs: Doubles  # of a missing cell in each column; NaN if there may be none
    reg_covar: Doubles  # one a column
    prior_variances: Doubles
    prior_switches: Doubles  # how often each covariance's prior was turned on or off
    floor: Doubles  # the least variance of each column that keeps the arithmetic sound
    resolution: Doubles  # the variance of its rounding errors, which is a floor too
    column_variances: Doubles  # of the observed values, if there may be holes; 0 until known
    precision_floor: Matrix  # a higher one for each matrix that float64 could not hold otherwise
    collapsed: Doubles  # each component's directions below the floor in the last M-step
    precisions: Matrix  # the diagonal of each inverse covariance, when `prior` is asked for it
    constraint: Constraint
    parameters: Parameters
    double_form: Factored
    single_form: Factored
    lane_precisions: Precisions
    prior: Conjugate  # it is last, so that all else is in the same place with or without it

    @property
    def shape(self) -> Shape:
        K, D, kind, *flags = self.array[_SHAPE_SLOTS].tolist()
        return Shape(int(K), int(D), int(kind), *map(bool, flags))

    @property
    def least_variances(self) -> np.ndarray:
        return np.maximum(self.floor, self.resolution)


_SHAPE_SLOTS = np.array([*map(Model.slot, Shape._fields)])


class Scratch(Buffer):
    """For work on one covariance. Only this package's modules use it."""

    move: Doubles  # of a mean, from the centre of its statistics
    floor: Doubles
    numerical_floor: Doubles
    square: Matrix  # to be factored or decomposed
    scales: Doubles  # its factor
    lower: Doubles
    eigenvalues: Doubles
    direction: Doubles
    pooled: Doubles  # variances


class Workers(NamedTuple):
    """A team with a scratch for each of its threads, for work on all the covariances."""

    team: Team
    scratches: list[Scratch]


@functools.lru_cache
def parameters_plan(shape: Shape) -> Plan:
    K, D, *_ = shape
    count, rows, columns = shape.covariances
    return Parameters.plan(
        size=sum(map(aligned, (shape.n_weights, K * D, count * rows * columns))),
        count=count,
        each=rows * columns,
        weights=shape.n_weights,
        means=(K, D),
        covariances=(count, rows * columns),
        noise_box=(2, D * shape.noise),
    )


def _precisions_plan(shape: Shape) -> Plan:
    groups, D = -(-shape.K // LANES), shape.matrix_side * shape.missing
    return Precisions.plan(
        **dict.fromkeys(("means", "variances", "costs"), (groups, D * LANES)),
        matrices=(1 if shape.storage.shared else groups, D * D * LANES),
        inverse=(D, D),
    )


@functools.lru_cache
def conjugate_plan(shape: Shape) -> Plan:
    K, D, side = (size * shape.conjugate for size in (shape.K, shape.D, shape.matrix_side))
    return Conjugate.plan(
        mean=D,
        scale=(side or 1, D),
        root=(side, side),
        traces=K,
        distances=K,
        **dict.fromkeys(("log_weights", "names"), shape.n_weights * shape.variational),
    )


@functools.lru_cache
def model_plan(shape: Shape, fixed: int = 0) -> Plan:
    K, D, *_ = shape
    lowers = shape.covariances[0], triangle(shape.matrix_side)
    scales = 2 * K if shape.missing and not shape.storage.matrices else K, D
    form = Factored.plan(
        normalisers=shape.n_weights, means=(K, D), scales=scales, radii=K, origin=D, lowers=lowers
    )
    return Model.plan(
        **shape._asdict(),
        **shape.storage._asdict(),
        n_weights=shape.n_weights,
        noise_costs=D * shape.noise,
        row_work=shape.row_work,
        n_parameters=shape.free_parameters(fixed),
        fixed=fixed,
        step_work=shape.step_work,
        row_weight=1,
        coverage=1,
        classes=K * shape.labelled,
        reg_covar=D,
        prior_variances=D,
        prior_switches=K,
        in_double=K,
        floor=D,
        resolution=D,
        column_variances=D * shape.missing,
        precision_floor=(shape.covariances[0], D),
        collapsed=K,
        precisions=(shape.covariances[0], D),
        constraint=constraint_plan(shape),
        parameters=parameters_plan(shape),
        double_form=form,
        single_form=form,
        lane_precisions=_precisions_plan(shape),
        prior=conjugate_plan(shape),
    )


def allocate_model(shape: Shape, reg_covar: np.ndarray, fixed: int = 0) -> np.ndarray:
    """`reg_covar` is as `settings.new_ridge` returns it."""
    model = model_plan(shape, fixed).allocate()
    if reg_covar.shape not in ((), (shape.D,)):
        raise ValueError(f"reg_covar has {len(reg_covar)} values, but there are {shape.D} columns")
    if reg_covar.any():
        Model(model).reg_covar[:], Model(model).has_ridge = reg_covar, True
    if shape.labelled:
        Model(model).classes[:] = range(shape.K)
    return model


def copy_all_but_prior(source: np.ndarray, target: np.ndarray) -> None:
    """Between models whose shapes differ only in their room for a prior."""
    alike = slice(Model._sealed, int(source[Model.slot("prior")]))
    target[alike] = source[alike]


@functools.lru_cache
def scratch_plan(shape: Shape) -> Plan:
    side = shape.matrix_side
    return Scratch.plan(
        **dict.fromkeys(
            (
                "move",
                "floor",
                "numerical_floor",
                "scales",
                "eigenvalues",
                "direction",
                "pooled",
            ),
            shape.D,
        ),
        square=(side, side),
        lower=triangle(side),
    )


@portable
def most_in_double(K: int, shared: bool) -> int:
    """With more components than this in float64, float32 would save the others too little."""
    return 0 if shared else K // 3


@inlined
def is_posterior(model: Model) -> bool:
    return model.variational and model.prior.posterior_rows > 0


@inlined
def shifted_normaliser(model: Model, k: int) -> float:
    """Component k's, relative to what those of `single_form` are."""
    return model.double_form.normalisers[k] + model.single_shift / math.log(2)


@helper
def is_in_double(model: Model, k: int) -> bool:
    low, high = 0, model.n_in_double
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if model.in_double[middle] < k else (low, middle)
    return low < model.n_in_double and model.in_double[low] == k


@inlined
def for_each_covariance(team: Team, model: Model, task: Any, arguments: Any) -> int:
    """Call `task(worker, c, *arguments)` for each, on threads if they are wide matrices."""
    work = model.step_work / 4 if model.matrices else 0.0
    return share_each(team, model.parameters.count, work, task, arguments)


@inlined
def owner(buffer: Any, k: int) -> int:
    """The index of component k's covariance."""
    return 0 if buffer.shared else k


@inlined
def sharers(buffer: Any, c: int) -> range:
    """The components that have covariance `c`."""
    return range(c, buffer.K if buffer.shared else c + 1)


@inlined
def variance(model: Model, covariance: Doubles, j: int) -> float:
    """Column j's entry on the diagonal of one of the model's covariances."""
    if model.matrices:
        return covariance[j * model.D + j]
    return covariance[0 if model.isotropic else j]
