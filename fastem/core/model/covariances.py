"""The M-step of each covariance type: the only code that knows a type's constraint."""

from typing import Any

from ...compiler.jit import helper, inlined, vectorised
from ...compiler.memory import Doubles, matrix, zero
from ...compiler.table import alternatives
from ...kernels.linalg import mirror_lower
from ..status import OK
from .buffers import Model, Parameters, Workers, for_each_covariance, sharers
from .floor import hold_at_floor
from .prior import prior_weight
from .shape import COVARIANCE_TYPES
from .statistics import Statistics, is_measured, moment_index, recentring


@vectorised
def _free_matrix(stats: Statistics, model: Model, c: int, move: Doubles, out: Parameters) -> None:
    """The scatter about the new means of the components that have covariance `c`."""
    D, second, covariance, mass = model.D, stats.second[c], out.covariances[c], 0.0
    zero(covariance, out.each)
    for k in sharers(model, c):
        share, first = stats.mass[k], stats.first[k]
        mass += share
        for i in range(D):
            move[i] = out.means[k, i] - stats.centres[k, i]
            row, first_i, move_i = covariance + i * D, first[i], move[i]
            for j in range(i + 1):
                row[j] += recentring(share, first_i, first[j], move_i, move[j])
    prior = prior_weight(model, c)
    for i in range(D):
        row = covariance + i * D
        row[i] += prior * model.prior_variances[i]
        for j in range(i + 1):
            row[j] = (row[j] + second[moment_index(stats, i, j)]) / (mass + prior)
        row[i] += model.reg_covar[i]
    mirror_lower(matrix(covariance, D), D)


@helper
def _free_axes(stats: Statistics, model: Model, k: int, axes: Doubles, out: Parameters) -> None:
    mass, first, second, prior = (
        stats.mass[k],
        stats.first[k],
        stats.second[k],
        prior_weight(model, k),
    )
    for j in range(model.D):
        move = out.means[k, j] - stats.centres[k, j]
        scatter = recentring(mass, first[j], first[j], move, move) + second[j]
        axes[j] = (scatter + prior * model.prior_variances[j]) / (mass + prior) + model.reg_covar[j]


@helper
def _diagonal(stats: Statistics, model: Model, k: int, _: Doubles, out: Parameters) -> None:
    _free_axes(stats, model, k, out.covariances[k], out)


@helper
def _sphere(stats: Statistics, model: Model, k: int, axes: Doubles, out: Parameters) -> None:
    _free_axes(stats, model, k, axes, out)
    out.covariances[k, 0] = 0.0
    for j in range(model.D):
        out.covariances[k, 0] += axes[j] / model.D


@helper
def _on_its_own(
    worker: int,
    c: int,
    estimate: Any,
    stats: Statistics,
    model: Model,
    workers: Workers,
    out: Parameters,
) -> int:
    if model.shared or is_measured(stats, c):
        scratch = workers.scratches[worker]
        estimate(stats, model, c, scratch.move, out)
        collapsed = hold_at_floor(model, out, c, scratch)
        for k in sharers(model, c):
            model.collapsed[k] = collapsed
    return OK


@inlined
def _one_by_one(
    estimate: Any, stats: Statistics, model: Model, workers: Workers, out: Parameters
) -> int:
    """The M-step for covariances that do not constrain each other."""
    return for_each_covariance(
        workers.team, model, _on_its_own, (estimate, stats, model, workers, out)
    )


def _matrices(stats: Statistics, model: Model, workers: Workers, out: Parameters) -> int:
    return _one_by_one(_free_matrix, stats, model, workers, out)


def _diagonals(stats: Statistics, model: Model, workers: Workers, out: Parameters) -> int:
    return _one_by_one(_diagonal, stats, model, workers, out)


def _spheres(stats: Statistics, model: Model, workers: Workers, out: Parameters) -> int:
    return _one_by_one(_sphere, stats, model, workers, out)


_M_STEPS = {"full": _matrices, "tied": _matrices, "diag": _diagonals, "spherical": _spheres}

estimate_covariances = alternatives(
    "estimate_covariances", *(_M_STEPS[name] for name in COVARIANCE_TYPES)
)
"""Write the covariances of `out`, whose means are new, and the model's `collapsed`."""
