"""The covariance types: how each is stored, and how many parameters it has."""

from collections.abc import Callable
from typing import NamedTuple

from ...kernels.linalg import triangle


class Storage(NamedTuple):
    """How covariances are held. It is all that a pass knows of them."""

    matrices: bool  # or else only their diagonals, the axes
    shared: bool = False  # one serves every component
    isotropic: bool = False  # one variance serves every axis


class CovarianceType(NamedTuple):
    """A storage and a constraint. Only the M-step, in `covariances`, knows the constraint."""

    name: str
    storage: Storage
    n_parameters: Callable[[int, int], int]  # given K and D


KINDS = (
    CovarianceType("full", Storage(matrices=True), lambda K, D: K * triangle(D)),
    CovarianceType("tied", Storage(matrices=True, shared=True), lambda K, D: triangle(D)),
    CovarianceType("diag", Storage(matrices=False), lambda K, D: K * D),
    CovarianceType("spherical", Storage(matrices=False, isotropic=True), lambda K, D: K),
)
COVARIANCE_TYPES = tuple(kind.name for kind in KINDS)


def kind_of(covariance_type: str, D: int) -> int:
    """The index in KINDS of the type that a user names."""
    if covariance_type not in COVARIANCE_TYPES:
        raise ValueError(
            f"covariance_type must be one of {COVARIANCE_TYPES}, not {covariance_type!r}"
        )
    return COVARIANCE_TYPES.index(covariance_type)


def unconstrained(kind: int) -> int:
    """The type that has the same storage, and no other constraint. A `Mixture` has that one."""
    return next(i for i, each in enumerate(KINDS) if each.storage == KINDS[kind].storage)
