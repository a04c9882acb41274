"""What the M-step of a constrained covariance type keeps in its model."""

import functools

from ...compiler.buffers import Buffer, Fixed, Plan
from .kinds import unconstrained
from .shape import Shape


class Constraint(Buffer):
    is_active: Fixed[bool]  # the type asks for more than its storage does


@functools.lru_cache
def constraint_plan(shape: Shape) -> Plan:
    return Constraint.plan(is_active=unconstrained(shape.kind) != shape.kind)
