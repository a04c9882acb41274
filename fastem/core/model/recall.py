"""The M-step in reverse: the statistics that a model stands for."""

import numpy as np

from ...compiler.jit import entry, helper
from ...compiler.memory import copy
from .buffers import Model, Scratch, sharers, variance
from .conjugate import mean_rows, settle_prior, weight_rows
from .prior import prior_weight
from .statistics import Statistics, moment_index, zero_sums


@helper
def _recall(model: Model, weight: float, stats: Statistics) -> None:
    parameters, D = model.parameters, model.D
    copy(parameters.means[0], model.K * D, stats.centres[0])
    zero_sums(stats)
    stats.weight = weight
    for k in range(model.n_weights):
        stats.mass[k] = weight * parameters.weights[k]
    for c in range(parameters.count):
        covariance, mass = parameters.covariances[c], weight if model.shared else stats.mass[c]
        for i in range(D):
            for j in range(i if model.matrices else 0):
                stats.second[c, moment_index(stats, i, j)] = mass * covariance[i * D + j]
            spread = max(variance(model, covariance, i) - model.reg_covar[i], 0.0)
            stats.second[c, moment_index(stats, i, i)] = mass * spread


@entry
def recall(model: np.ndarray, weight: float, statistics: np.ndarray) -> None:
    """Write the statistics, of rows of this total weight, whose M-step would give the model."""
    _recall(Model(model), weight, Statistics(statistics))


@entry
def recall_under_prior(
    model: np.ndarray, weight: float, scratch: np.ndarray, statistics: np.ndarray
) -> int:
    """The same for an M-step with the model's stated prior, whose defaults the model gives."""
    view, stats = Model(model), Statistics(statistics)
    parameters, prior, D = view.parameters, view.prior, view.D
    _recall(view, 2.0**53, stats)
    stats.rows = 2**53
    status = settle_prior(stats, Scratch(scratch), view)
    _recall(view, weight, stats)
    for k in range(view.n_weights):
        stats.mass[k] += weight_rows(view) * (view.n_weights * parameters.weights[k] - 1)
    for c in range(parameters.count):
        rows, covariance = prior_weight(view, c), parameters.covariances[c]
        rows += 0.0 if view.shared else stats.mass[c] - weight * parameters.weights[c]
        for i in range(D):
            scale = prior.scale[i if view.matrices else 0]
            for j in range(0 if view.matrices else i, i + 1):
                own = covariance[i * D + j] if j < i else variance(view, covariance, i)
                scatter = rows * (own - view.reg_covar[i] * (i == j))
                scatter -= prior.strength * prior.scale_share * scale[j]
                for k in sharers(view, c):
                    mean = parameters.means[k]
                    stats.first[k, i] = mean_rows(view) * (mean[i] - prior.mean[i])
                    scatter -= stats.first[k, i] * (mean[j] - prior.mean[j])
                stats.second[c, moment_index(stats, i, j)] += scatter
    return status
