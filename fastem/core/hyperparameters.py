"""`Prior`: the hyperparameters that a user states."""

import copy
import math
import numbers
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import numpy as np

_LARGEST = 1e100  # as for a sample weight, so that sums with them cannot overflow


def _number(value: Any, name: str, may_be_zero: bool = False) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and (1 / _LARGEST <= value <= _LARGEST or (may_be_zero and value == 0))):
        kind = "0 or a positive" if may_be_zero else "a positive"
        raise ValueError(f"the prior's {name} must be {kind} number, not {value!r}")
    return float(value)


def _array(values: Any, name: str, most_dimensions: int) -> np.ndarray:
    try:
        array = np.array(values, float)
    except (TypeError, ValueError):
        array = np.array(math.nan)
    if not (array.size and array.ndim <= most_dimensions and np.isfinite(array).all()):
        kinds = "a number or a vector" if most_dimensions == 1 else "a number, vector or matrix"
        raise ValueError(f"the prior's {name} must be {kinds} of finite values")
    array.flags.writeable = False
    return array


def _is_positive_definite(scale: np.ndarray) -> bool:
    if scale.ndim < 2:
        return bool((scale > 0).all())
    if scale.shape != scale.T.shape or not (scale.diagonal() > 0).all():
        return False
    deviations = np.sqrt(scale.diagonal())
    correlations = scale / deviations / deviations[:, None]
    is_symmetric = np.allclose(correlations, correlations.T, rtol=0, atol=1e-6)
    return is_symmetric and np.linalg.eigvalsh(correlations)[0] > 0


@dataclass(frozen=True, eq=False)
class Prior:
    """The conjugate prior of Fraley and Raftery (2007), with a Dirichlet prior on the weights.

    Args:
        mean: where the means are expected; by default, at the data's mean.
        mean_rows: how many rows that belief is worth. A mean's prior covariance is its
            component's covariance over this.
        scale: of the inverse Wishart prior on each covariance: a matrix, its diagonal, or one
            number. By default it is the data's covariance over K ** (2 / D).
        dof: its degrees of freedom; by default D + 2, or 3 for the variances of a variational fit.
        concentration: of the Dirichlet. Above 1 it evens out the weights.
        stick_breaking: for a variational fit, a Dirichlet process takes the Dirichlet's place.
    """

    mean: Any = None
    mean_rows: float = 0.01
    scale: Any = None
    dof: float | None = None
    concentration: float = 1
    _: KW_ONLY
    stick_breaking: bool = False

    # scikit-learn gives every component a whole Wishart, and lets the covariance type restrict only
    # the posterior. Its bound then charges a diagonal or shared covariance as much as a full one.
    # Its default scale is the data's whole covariance.
    _is_scikit_learns = False

    def __post_init__(self) -> None:
        vars(self).update(
            mean=None if self.mean is None else _array(self.mean, "mean", 1),
            mean_rows=_number(self.mean_rows, "mean_rows", may_be_zero=True),
            scale=None if self.scale is None else _array(self.scale, "scale", 2),
            dof=None if self.dof is None else _number(self.dof, "dof"),
            concentration=_number(self.concentration, "concentration"),
            stick_breaking=bool(self.stick_breaking),
        )
        if self.scale is not None and not _is_positive_definite(self.scale):
            raise ValueError("the prior's scale must be symmetric and positive definite")

    def _with(self, **values: Any) -> "Prior":
        """A copy with values that need no checks."""
        other = copy.copy(self)
        vars(other).update(values)
        return other

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Prior) or vars(self).keys() != vars(other).keys():
            return False
        return all(np.array_equal(value, vars(other)[name]) for name, value in vars(self).items())

    def __hash__(self) -> int:
        return hash((self.mean_rows, self.dof, self.concentration))

    def __repr__(self) -> str:
        values = ((field, getattr(self, field.name)) for field in fields(self))
        stated = (
            f"{field.name}={value.tolist() if isinstance(value, np.ndarray) else value!r}"
            for field, value in values
            if isinstance(value, np.ndarray) or value != field.default
        )
        return f"Prior({', '.join(stated)})"


SPARSE_PRIOR = Prior(concentration=0.01)
"""A variational fit's default. Under a flat Dirichlet, a spare component costs too little."""


def check_method(prior: Prior, variational: bool) -> None:
    """Refuse a prior that has no mode, or that gives no bound."""
    if variational and prior.mean_rows == 0:
        raise ValueError("a variational fit needs a prior whose mean_rows is above 0")
    if not variational and prior.stick_breaking:
        raise ValueError("a stick-breaking prior needs method='variational'")
    if not variational and prior.concentration < 1:
        raise ValueError("a concentration below 1 has no mode, so it needs method='variational'")
