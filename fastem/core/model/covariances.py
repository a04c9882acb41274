"""The M-step of each covariance type: the unconstrained estimates, and then the constraint."""

from typing import Any

from ...compiler.jit import helper, inlined
from ...compiler.memory import Doubles, copy
from ...compiler.table import alternatives
from ..status import OK
from .buffers import Model, Parameters, Workers, for_each_covariance, sharers
from .floor import hold_at_floor, raise_to_floor
from .kinds import KINDS
from .projection import impose_constraint, load_projection
from .scatter import covariance_weight, free_axes, free_matrix
from .shape import Shape
from .statistics import LEAST_MASS, Statistics, is_measured


@helper
def _diagonal(stats: Statistics, model: Model, k: int, _: Doubles, out: Parameters) -> None:
    free_axes(stats, model, k, out.covariances[k], out)


@helper
def _sphere(stats: Statistics, model: Model, k: int, axes: Doubles, out: Parameters) -> None:
    free_axes(stats, model, k, axes, out)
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
    return _one_by_one(free_matrix, stats, model, workers, out)


def _diagonals(stats: Statistics, model: Model, workers: Workers, out: Parameters) -> int:
    return _one_by_one(_diagonal, stats, model, workers, out)


def _spheres(stats: Statistics, model: Model, workers: Workers, out: Parameters) -> int:
    return _one_by_one(_sphere, stats, model, workers, out)


def _constrained(stats: Statistics, model: Model, workers: Workers, out: Parameters) -> int:
    """The M-step for covariances that share a volume, a shape or an orientation."""
    problem, move = model.constraint, workers.scratches[0].move
    problem.is_start = out.covariances[0, 0] == 0
    for k in range(model.K):
        weight = covariance_weight(stats, model, k)
        problem.weights[k] = weight if weight > LEAST_MASS * stats.weight else 0.0
        copy(out.covariances[k], out.each, problem.previous[k])
        if problem.weights[k] > 0:
            if model.matrices:
                free_matrix(stats, model, k, move, out)
            elif model.isotropic:
                _sphere(stats, model, k, move, out)
            else:
                _diagonal(stats, model, k, move, out)
        if problem.is_start:
            copy(out.covariances[k], out.each, problem.previous[k])
    return impose_constraint(True, model, out)


_M_STEPS = {"VVV": _matrices, "EEE": _matrices, "VVI": _diagonals, "VII": _spheres}

estimate_covariances = alternatives(
    "estimate_covariances", *(_M_STEPS.get(kind.code, _constrained) for kind in KINDS)
)
"""Write the covariances of `out`, whose means are new, and the model's `collapsed`."""


def load_m_step(shape: Shape) -> None:
    estimate_covariances.load(shape.kind)
    if KINDS[shape.kind].is_constrained:
        load_projection(shape)
    else:
        raise_to_floor.load(int(shape.storage.matrices))
