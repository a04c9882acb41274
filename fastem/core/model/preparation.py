"""Turn a model's parameters into what the kernels read, and choose how they may run."""

import math

import numpy as np

from ...compiler.jit import helper, inlined, portable
from ...compiler.memory import Doubles, address_of, copy, matrix, pointer_to
from ...kernels.linalg import dot, factorise, triangle, whiten_columns
from ...kernels.mixed import narrow
from ..status import BAD_COVARIANCE, BAD_PARAMETERS, OK
from ..team import Team
from .buffers import (
    Model,
    for_each_covariance,
    is_posterior,
    most_in_double,
    owner,
    shifted_normaliser,
    variance,
)
from .marginals import prepare_marginals
from .noise import prepare_noise
from .shape import FIXED_COVARIANCES, FIXED_WEIGHTS
from .variational import weigh_posterior

# What float32 can be trusted with, so that results stay within about 1e-4 and no number is
# subnormal. Deviations are those of a column given the columns before it.
_SINGLE_NARROWEST, _SINGLE_WIDEST = 1e-7, 1e12
_SINGLE_MEAN_IN_DEVIATIONS = 1e3
_SINGLE_CORRELATION = 1e4  # a column's variance over its squared deviation
_SINGLE_WEIGHT = 1e-10

_LEAST_SHIFT = 16.0  # a smaller one would gain float32 no digit, and round the highest normaliser

# A shared covariance's shortcuts measure from one origin, and lose digits as its means spread out.
# These bound their squared distance from it, in standard deviations.
_WHITENED_SPREAD = 1e12
_POOLED_SPREAD = 1e5
_SINGLE_SPREAD = 64.0
_AXIS_SPREAD = 32.0  # the same for each variance of a diagonal or spherical model


@helper
def _are_sound(model: Model) -> bool:
    weights, means = model.parameters.weights, model.parameters.means[0]
    whole, n = 0.0, model.K * model.D
    for k in range(model.n_weights):
        whole += weights[k] if weights[k] >= 0 else math.nan
    for i in range(0 if dot(means, means, n) < math.inf else n):  # the quick test can overflow
        whole += 0 * means[i]
    return abs(whole - 1) < 1e-6


@helper
def _factor(_: int, c: int, model: Model) -> int:
    """Where covariance `c` is not positive definite, its first scale becomes NaN."""
    form, D, count = model.double_form, model.D, model.parameters.each
    covariance, scales, is_positive = model.parameters.covariances[c], form.scales[c], True
    if model.matrices:
        is_positive = factorise(matrix(covariance, D), D, scales, form.lowers[c])
    else:
        for j in range(count):
            scales[j] = 1 / math.sqrt(covariance[j])
            is_positive &= (covariance[j] > 0) & (covariance[j] < math.inf)
        scale = scales[0]
        for j in range(count, D):
            scales[j] = scale
    if not is_positive:
        scales[0] = math.nan
    return OK


@helper
def _log2_product(values: Doubles, n: int) -> float:
    logarithm, product = 0.0, 1.0
    for j in range(n):  # one logarithm serves as many values as cannot overflow
        product *= values[j]
        if not 1e-100 < product < 1e100:
            logarithm, product = logarithm + math.log2(product), 1.0
    return logarithm + math.log2(product)


@helper
def _set_normalisers(model: Model) -> None:
    form, highest = model.double_form, -math.inf
    for k in range(model.n_weights):
        normaliser = _log2_product(form.scales[k], model.D) if k < model.K else form.normalisers[k]
        if is_posterior(model):
            normaliser += model.prior.log_weights[k] / math.log(2)
        else:
            normaliser += math.log2(model.parameters.weights[k])
        form.normalisers[k], highest = normaliser, max(highest, normaliser)
    for k in range(model.n_weights):
        form.normalisers[k] -= highest
    model.log_normaliser = highest * math.log(2) - model.D / 2 * math.log(2 * math.pi)


@helper
def _suits_single(model: Model, k: int) -> bool:
    parameters, scales = model.parameters, model.double_form.scales[k]
    mean, covariance = parameters.means[k], parameters.covariances[owner(model, k)]
    suits = model.variational or not 0 < parameters.weights[k] < _SINGLE_WEIGHT
    for j in range(model.D):
        suits &= (scales[j] * _SINGLE_NARROWEST < 1) & (scales[j] * _SINGLE_WIDEST > 1)
        suits &= abs(mean[j]) * scales[j] < _SINGLE_MEAN_IN_DEVIATIONS
    for j in range(model.D if model.matrices else 0):
        suits &= variance(model, covariance, j) * scales[j] * scales[j] < _SINGLE_CORRELATION
    return suits


@portable
def may_pool_axes(K: int, D: int) -> bool:
    """Whether a matrix product can repay the copies of a tile that it needs."""
    return K >= 64 and D >= 4


@helper
def _set_origin(model: Model) -> None:
    """The mixture's mean, summed so that a column in which all means agree is exact."""
    weights, means = model.parameters.weights, model.parameters.means
    origin = model.double_form.origin
    copy(means[0], model.D, origin)
    for k in range(model.K):
        weight, mean, first = weights[k], means[k], means[0]
        for j in range(model.D):
            origin[j] += weight * (mean[j] - first[j])


@helper
def _are_near_origin(model: Model) -> bool:
    """Whether every variance along the axes survives being taken about the origin, in float32."""
    form, D = model.double_form, model.D
    for k in range(model.K):
        mean, scales, origin, whole, most = form.means[k], form.scales[k], form.origin, 0.0, 0.0
        for j in range(D):
            square = ((mean[j] - origin[j]) * scales[j]) ** 2
            whole, most = whole + square, max(most, square)
        if not (whole / D if model.isotropic else most) < _AXIS_SPREAD:
            return False
    return True


@helper
def _choose_shared_shortcuts(model: Model) -> None:
    parameters, form, K, D = model.parameters, model.double_form, model.K, model.D
    farthest = typical = 0.0
    _set_origin(model)
    for j in range(D):
        origin, spread = form.origin[j], 0.0
        for k in range(K):
            square = (parameters.means[k, j] - origin) ** 2 / parameters.covariances[0, j * D + j]
            spread += parameters.weights[k] * square
            farthest = max(farthest, square)
        typical = max(typical, spread)
    model.whitened = farthest < _WHITENED_SPREAD
    model.pooled = model.whitened and not model.noise and typical < _POOLED_SPREAD
    model.single = model.single and typical < _SINGLE_SPREAD
    if model.single:
        for j in range(D):
            form.origin[j] = np.float32(form.origin[j])
    if model.whitened:
        for k in range(K):
            form.radii[k] = 1.0
            for j in range(D):
                form.means[k, j] -= form.origin[j]
            whiten_columns(form.scales[0], form.lowers[0], D, 1, matrix(form.means[k], 1))


@helper
def _set_single_normalisers(model: Model) -> None:
    """Make them relative to their mean, so that float32 holds the log density of most rows finely.

    The highest may be that of a collapsed component, and far above the others.
    """
    weights, normalisers = model.parameters.weights, model.double_form.normalisers
    model.single_shift = 0.0
    for k in range(model.n_weights):
        if weights[k] > 0:
            model.single_shift -= weights[k] * normalisers[k] * math.log(2)
    if model.single_shift < _LEAST_SHIFT:
        model.single_shift = 0.0
    singles = pointer_to(address_of(model.single_form.normalisers), np.float32)
    for k in range(model.n_weights):
        singles[k] = shifted_normaliser(model, k)
    for i in range(model.n_in_double):
        singles[model.in_double[i]] = 0.0  # it is taken off the distances instead


@inlined
def prepare_model(team: Team, model: Model) -> int:
    return prepare_again(0, team, model)


@helper
def prepare_again(unchanged: int, team: Team, model: Model) -> int:
    """`unchanged` has the bits of the parameters that are as they were when last prepared."""
    is_factored = unchanged & FIXED_COVARIANCES != 0
    is_normalised = is_factored and unchanged & FIXED_WEIGHTS != 0
    double, single, K, D = model.double_form, model.single_form, model.K, model.D
    model.prepared = False
    if not _are_sound(model) or (model.noise and not is_normalised and prepare_noise(model) != OK):
        return BAD_PARAMETERS
    model.n_in_double = 0
    status = OK if is_factored else for_each_covariance(team, model, _factor, (model,))
    for k in range(K):
        if status or math.isnan(double.scales[owner(model, k), 0]):
            model.unfactored = k
            return status or BAD_COVARIANCE
        if model.shared:
            copy(double.scales[0], D, double.scales[k])
        double.radii[k] = double.scales[k, 0]
        if not _suits_single(model, k):
            model.in_double[model.n_in_double] = k
            model.n_in_double += 1
    model.single = model.n_in_double <= most_in_double(K, model.shared)
    if is_posterior(model):
        weigh_posterior(model)
    if not is_normalised:
        _set_normalisers(model)
    copy(model.parameters.means[0], K * D, double.means[0])
    if model.shared:
        _choose_shared_shortcuts(model)
    elif not model.matrices and may_pool_axes(K, D):
        _set_origin(model)
        model.pooled = model.n_in_double == 0 and _are_near_origin(model)
    status = prepare_marginals(model) if model.missing else OK
    if model.single:
        rows = 2 * K if model.missing and not model.matrices else K
        factors = model.parameters.count if model.matrices else 0
        _set_single_normalisers(model)
        narrow(double.means[0], K * D, single.means[0])
        narrow(double.scales[0], rows * D, single.scales[0])
        narrow(double.radii, K, single.radii)
        narrow(double.origin, D, single.origin)
        narrow(double.lowers[0], factors * triangle(D), single.lowers[0])
    model.prepared = status == OK
    return status
