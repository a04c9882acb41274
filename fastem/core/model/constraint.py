"""What the M-step of a constrained covariance type works on. None of it lasts to the next step."""

import functools

from ...compiler.blocks import LANES
from ...compiler.buffers import Buffer, Fixed, Plan
from ...compiler.memory import Doubles, Matrix
from ...kernels.linalg import triangle
from .kinds import KINDS, kind_of
from .shape import Shape


class Constraint(Buffer):
    is_active: Fixed[bool]  # the type asks for more than its storage does
    equal_volume: Fixed[bool]
    equal_shape: Fixed[bool]
    equal_orientation: Fixed[bool]
    K: Fixed[int]
    n_axes: Fixed[int]
    groups: Fixed[int]  # of LANES components
    is_start: bool  # there are no earlier covariances
    weights: Doubles  # of each covariance in the M-step
    previous: Matrix  # the covariances that the inner iterations start from
    volumes: Doubles  # up to a common factor
    # These have a row for each axis, and a column for each component.
    spreads: Matrix  # the variances of the unconstrained estimates
    floors: Matrix
    variances: Matrix
    kept_variances: Matrix
    column_floors: Matrix  # a row for each column
    work: Matrix
    # These have a row for each group, as `kernels.jacobi` takes it.
    scatters: Matrix  # the unconstrained estimates
    turned: Matrix
    axes: Matrix
    kept_axes: Matrix


@functools.lru_cache
def constraint_plan(shape: Shape) -> Plan:
    kind_of(shape.covariance_type, shape.D)  # a stream names its type before it has any columns
    kind, side, (_, rows, n_axes) = KINDS[shape.kind], shape.matrix_side, shape.covariances
    K = shape.K * kind.is_constrained
    groups = -(-K // LANES)
    by_axis = "spreads", "floors", "variances", "kept_variances", "column_floors", "work"
    return Constraint.plan(
        is_active=kind.is_constrained,
        equal_volume=kind.code[0] != "V",
        equal_shape=kind.code[1] != "V",
        equal_orientation=kind.code[2] != "V",
        K=K,
        n_axes=n_axes,
        groups=groups,
        weights=K,
        previous=(K, rows * n_axes),
        volumes=K,
        **dict.fromkeys(by_axis, (n_axes, groups * LANES)),
        **dict.fromkeys(("scatters", "turned"), (groups, triangle(side) * LANES)),
        **dict.fromkeys(("axes", "kept_axes"), (groups, side * side * LANES)),
    )
