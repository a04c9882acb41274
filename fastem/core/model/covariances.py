"""The M-step of each covariance type: the only code that knows a type's constraint."""

from typing import Any

from ...compiler.jit import helper, inlined
from ...compiler.memory import Doubles
from ...compiler.table import alternatives
from ..status import OK
from .buffers import Model, Parameters, Workers, for_each_covariance, sharers
from .floor import hold_at_floor, raise_to_floor
from .kinds import COVARIANCE_TYPES
from .scatter import free_axes, free_matrix
from .shape import Shape
from .statistics import Statistics, is_measured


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


_M_STEPS = {"full": _matrices, "tied": _matrices, "diag": _diagonals, "spherical": _spheres}

estimate_covariances = alternatives(
    "estimate_covariances", *(_M_STEPS[name] for name in COVARIANCE_TYPES)
)
"""Write the covariances of `out`, whose means are new, and the model's `collapsed`."""


def load_m_step(shape: Shape) -> None:
    estimate_covariances.load(shape.kind)
    raise_to_floor.load(int(shape.storage.matrices))
