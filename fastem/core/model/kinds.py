"""The covariance types: how each is stored and constrained, and how many parameters it has.

mclust's three letters say whether the components' volume, shape and orientation are Equal, Variable
or those of the Identity matrix.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from ...kernels.linalg import triangle


class Storage(NamedTuple):
    """How covariances are held. It is all that a pass knows of them."""

    matrices: bool  # or else only their diagonals, the axes
    shared: bool = False  # one serves every component
    isotropic: bool = False  # one variance serves every axis


@dataclass(frozen=True)
class CovarianceType:
    name: str
    code: str

    @functools.cached_property
    def storage(self) -> Storage:
        return Storage(self.code[2] != "I", self.code == "EEE", self.code[1] == "I")

    @property
    def is_constrained(self) -> bool:
        """Whether it asks for more than its storage does."""
        return self.code not in _NAMES

    def fewest_rows(self, K: int, D: int) -> int:
        """With fewer, the scatter from which some matrix is estimated is singular."""
        if not self.storage.matrices:
            return 0
        return K + D if self.code[1:] == "EE" else K * (D + 1)

    def n_parameters(self, K: int, D: int) -> int:
        counts = 1, D - 1, triangle(D - 1)
        copies = ({"I": 0, "E": 1, "V": K}[letter] for letter in self.code)
        return sum(count * n for count, n in zip(counts, copies, strict=True))


CODES = tuple("EII VII EEI VEI EVI VVI EEE VEE EVE VVE EEV VEV EVV VVV".split())  # noqa: SIM905
_NAMES = {"VVV": "full", "EEE": "tied", "VVI": "diag", "VII": "spherical"}
_FOR_ONE_COLUMN = {"E": "EEE", "V": "VVV"}

KINDS = (
    *(CovarianceType(name, code) for code, name in _NAMES.items()),
    *(CovarianceType(code, code) for code in CODES),
    *(CovarianceType(name, code) for name, code in _FOR_ONE_COLUMN.items()),
)
"""Pickles hold indices into this, so new types go at the end."""

COVARIANCE_TYPES = tuple(_NAMES.values())
"""Those that a `Mixture` can have."""

MODELS = (*COVARIANCE_TYPES, *(code for code in CODES if code not in _NAMES))
"""Each of the 14 once, by its name if it has one."""

_STORAGES = tuple(kind.storage for kind in KINDS)
_INDICES = {kind.name: index for index, kind in enumerate(KINDS)}


def kind_of(covariance_type: str, D: int) -> int:
    """The index in KINDS of the type that a user names."""
    if not isinstance(covariance_type, str) or covariance_type not in _INDICES:
        raise ValueError(
            f"covariance_type must be one of {COVARIANCE_TYPES} or a code of mclust's "
            f"({', '.join(CODES)}; in one column E or V), not {covariance_type!r}"
        )
    if D > 1 and covariance_type in _FOR_ONE_COLUMN:
        raise ValueError(
            f"covariance_type {covariance_type!r} is for one column; for {D}, "
            f"use a code of three letters, such as {_FOR_ONE_COLUMN[covariance_type]!r}"
        )
    return _INDICES[covariance_type]


def code_of(covariance_type: str) -> str:
    return KINDS[_INDICES[covariance_type]].code


def unconstrained(kind: int) -> int:
    """The type that has the same storage, and no other constraint. A `Mixture` has that one."""
    return _STORAGES.index(_STORAGES[kind])
