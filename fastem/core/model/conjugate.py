"""A stated prior: what it adds to the automatic one of `prior`, which is its simplest case.

Both give a covariance some rows of a known scatter. A stated prior also has correlations, a pull
on the means and one on the weights, and takes from the data whatever the user has left out.
"""

import math

import numpy as np

from ...compiler.jit import helper, inlined
from ...compiler.memory import Doubles, copy, matrix, zero
from ...compiler.table import routine
from ...kernels.linalg import dot, factorise, mirror_lower, triangle, whiten_columns
from ..hyperparameters import Prior, check_method
from ..status import OK, OVERFLOW
from .buffers import (
    Conjugate,
    Model,
    Parameters,
    Scratch,
    Workers,
    copy_all_but_prior,
    for_each_covariance,
    model_plan,
    sharers,
)
from .kinds import KINDS
from .shape import Shape
from .statistics import Statistics, moment_index, recentring

# A scale that is singular, or a default one that nearly is, gets this much more on its diagonal.
# Without that, float64 could not hold the covariances that it leads to.
_JITTER, _JITTER_AS_STATED = 1e-9, 1e-14
_LEAST_SCALE = 1e-6  # of the numerical floor, for a constant column


def _set_layout(prior: Prior, shape: Shape, target: Conjugate) -> None:
    """Say which Wishart distributions there are, and what each stored covariance gets of them."""
    (K, D, *_), (matrices, shared, isotropic) = shape, shape.storage
    n_parameters, count = KINDS[shape.kind].n_parameters, shape.covariances[0]
    target.is_pooled = n_parameters(K, D) == n_parameters(1, D)
    target.is_scikit_learns = prior._is_scikit_learns
    if target.is_scikit_learns:
        target.side, target.row_dof, target.sharers = D, 1, 1
    else:
        target.side, target.row_dof = D if matrices else 1, D if isotropic else 1
        target.sharers = K if target.is_pooled else 1
    default = (target.side if shape.variational else D) + 2
    target.dof = dof = default if prior.dof is None else prior.dof
    if dof <= target.side - 1:
        raise ValueError(f"the prior's dof must be above {D - 1} for {D} columns, not {dof:g}")
    target.scale_share = K / count / target.sharers / target.row_dof
    target.covariance_rows = target.scale_share * dof
    if not shape.variational:  # a density, of covariances and of means, has more powers of each
        means = (K if shared else 1) * (prior.mean_rows > 0)
        target.covariance_rows += target.scale_share * (target.side + 1) + means


def _fitted(values: np.ndarray, name: str, D: int) -> np.ndarray:
    if set(values.shape) - {D}:
        raise ValueError(f"the prior's {name} has shape {values.shape}, but there are {D} columns")
    return values


def with_prior(model: np.ndarray, prior: Prior | None, variational: bool) -> np.ndarray:
    """A copy of a model that also holds the prior, or if that is None, the model itself."""
    if prior is None:
        return model
    shape, fixed = Model(model).shape, Model(model).fixed
    if variational and fixed:
        raise ValueError("a variational fit has a posterior for every parameter, so none is fixed")
    check_method(prior, variational)
    wider = model_plan(shape._replace(conjugate=True, variational=variational), fixed).allocate()
    copy_all_but_prior(model, wider)
    _set_prior(prior, Model(wider).shape, Model(wider).prior)
    return wider


def _set_prior(prior: Prior, shape: Shape, target: Conjugate) -> None:
    _set_layout(prior, shape, target)
    D, target.mean_rows, target.strength = shape.D, prior.mean_rows, 1.0
    target.concentration, target.stick_breaking = prior.concentration, prior.stick_breaking
    target.has_mean, target.has_scale = prior.mean is not None, prior.scale is not None
    if target.has_mean:
        target.mean[:] = _fitted(prior.mean, "mean", D)
    if target.has_scale:
        scale = _fitted(prior.scale, "scale", D)
        variances = scale.diagonal() if scale.ndim == 2 else np.broadcast_to(scale, D)
        if shape.storage.matrices:
            target.scale[:] = (scale + scale.T) / 2 if scale.ndim == 2 else np.diag(variances)
        else:
            target.scale[:] = variances.mean() if shape.storage.isotropic else variances


def filled_in(prior: Prior, settled: Conjugate) -> Prior:
    """The prior with the defaults that a fit gave it."""
    scale = settled.scale if settled.root.size else settled.scale[0]
    return prior._with(mean=settled.mean.copy(), scale=scale.copy(), dof=settled.dof)


@inlined
def mean_rows(model: Model) -> float:
    return model.prior.strength * model.prior.mean_rows


@inlined
def weight_rows(model: Model) -> float:
    """What the Dirichlet adds to each mass. A variational model's weights are shares of rows."""
    return 0.0 if model.variational else model.prior.strength * (model.prior.concentration - 1)


@inlined
def _scale_at(model: Model, i: int, j: int) -> Doubles:
    return model.prior.scale[i if model.matrices else 0] + j


@helper
def _take_from_data(stats: Statistics, model: Model, centre: Doubles) -> None:
    """The statistics of any pass add up to the mean and the scatter of all the rows."""
    prior, K, D, weight = model.prior, model.K, model.D, 0.0
    copy(stats.centres[0], D, centre)
    for k in range(K):
        weight += stats.mass[k]
    for k in range(K if weight > 0 else 0):
        for j in range(D):
            offset = stats.centres[k, j] - stats.centres[0, j]
            centre[j] += (stats.first[k, j] + stats.mass[k] * offset) / weight
    if not prior.has_mean:
        copy(centre, D, prior.mean)
    if prior.has_scale:
        return
    unit = 1.0 if prior.is_scikit_learns else K ** (-2 / D)
    unit /= max(weight - model.row_weight, weight / 2, 1e-300)
    is_singular, mean = stats.rows <= D and not prior.is_scikit_learns, 0.0
    for i in range(D):
        for j in range(0 if model.matrices else i, i + 1):
            scatter = 0.0
            for c in range(model.parameters.count):
                scatter += stats.second[c, moment_index(stats, i, j)]
            for k in range(K):
                move_i, move_j = centre[i] - stats.centres[k, i], centre[j] - stats.centres[k, j]
                first = stats.first[k]
                scatter += recentring(stats.mass[k], first[i], first[j], move_i, move_j)
            _scale_at(model, i, j)[0] = 0.0 if is_singular and j < i else scatter * unit
        mean += _scale_at(model, i, i)[0] / D
    # Without matrices, mclust has one scale for all the columns.
    is_one_number = model.isotropic or not (model.matrices or model.variational)
    for j in range(D):
        diagonal = _scale_at(model, j, j)
        least = max(_LEAST_SCALE * model.floor[j], model.resolution[j], 1e-280)
        diagonal[0] = max(mean if is_one_number else diagonal[0], least)
    if model.matrices:
        mirror_lower(prior.scale, D)


@helper
def _factorise_scale(least_pivot: float, model: Model, scratch: Scratch) -> bool:
    is_sound = factorise(model.prior.scale, model.D, scratch.scales, scratch.lower)
    for j in range(model.D if is_sound else 0):
        is_sound &= least_pivot * model.prior.scale[j, j] * scratch.scales[j] ** 2 < 1
    return is_sound


@helper
def _find_root(model: Model, unit: float, scratch: Scratch) -> int:
    """Of `unit` times the scale."""
    prior, D = model.prior, model.D
    jitter = _JITTER_AS_STATED if prior.has_scale or prior.is_scikit_learns else _JITTER
    least_pivot = jitter / 2
    while not _factorise_scale(least_pivot, model, scratch):
        if jitter > 1:
            return OVERFLOW
        for j in range(D):
            prior.scale[j, j] *= 1 + jitter
        jitter *= 10
    zero(prior.root[0], D * D)
    for i in range(D):
        prior.log_correlation -= math.log(prior.scale[i, i] * scratch.scales[i] ** 2)
        for j in range(i + 1):
            prior.root[i, j] = scratch.lower[triangle(i) + j] / scratch.scales[i] * math.sqrt(unit)
    return OK


@routine
def settle_prior(stats: Statistics, scratch: Scratch, model: Model) -> int:
    """Fill in the defaults, and give the prior to every covariance."""
    prior = model.prior
    _take_from_data(stats, model, scratch.pooled)
    unit, prior.log_correlation = prior.scale_share / prior.covariance_rows, 0.0
    status = _find_root(model, unit, scratch) if model.matrices else OK
    for j in range(model.D):
        model.prior_variances[j] = unit * _scale_at(model, j, j)[0]
    for c in range(model.parameters.count):
        model.prior_switches[c] = 1
    return status


@routine
def add_prior_scatter(model: Model, c: int, point: Parameters, out: Doubles) -> int:
    """Add the correlations and the pull on the means, to a lower triangle or to axes."""
    prior, D, rows = model.prior, model.D, mean_rows(model)
    share, centre = prior.strength * prior.scale_share, prior.mean
    for i in range(D if model.matrices else 0):
        row, scale = out + i * D, prior.scale[i]
        for j in range(i):
            row[j] += share * scale[j]
    for k in sharers(model, c):
        mean = point.means[k]
        for i in range(D):
            pull, row = rows * (mean[i] - centre[i]), out + i * D * model.matrices
            for j in range(0 if model.matrices else i, i + 1):
                row[j] += pull * (mean[j] - centre[j])
    return OK


@helper
def _measure(worker: int, c: int, workers: Workers, model: Model) -> int:
    prior, D, scratch = model.prior, model.D, workers.scratches[worker]
    scales, lower, move = model.double_form.scales[c], model.double_form.lowers[c], scratch.move
    prior.traces[c] = 0.0
    if model.matrices:
        copy(prior.root[0], D * D, scratch.square[0])
        whiten_columns(scales, lower, D, D, scratch.square)
        prior.traces[c] = dot(scratch.square[0], scratch.square[0], D * D)
    for j in range(0 if model.matrices else D):
        prior.traces[c] += model.prior_variances[j] * scales[j] * scales[j]
    for k in sharers(model, c):
        for j in range(D):
            move[j] = model.parameters.means[k, j] - prior.mean[j]
            move[j] *= 1.0 if model.matrices else scales[j]
        if model.matrices:
            whiten_columns(scales, lower, D, 1, matrix(move, 1))
        prior.distances[k] = dot(move, move, D)
    return OK


@routine
def measure_prior(workers: Workers, model: Model) -> int:
    """Set the `traces` of a prepared model, and the `term` for its means and weights."""
    prior, rows, weights = model.prior, weight_rows(model), model.parameters.weights
    status = for_each_covariance(workers.team, model, _measure, (workers, model))
    prior.term = 0.0
    for k in range(model.K):
        prior.term -= mean_rows(model) * prior.distances[k] / 2
    for k in range(model.n_weights if rows > 0 else 0):
        prior.term += rows * math.log(max(model.n_weights * weights[k], 1e-300))
    return status
