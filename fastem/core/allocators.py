"""The public way to make buffers, and to reach a model's parameters inside one."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from .buffers import (
    PARAMETER_NAMES,
    SPHERICAL,
    TIED,
    Model,
    Parameters,
    fixed_bits,
    model_plan,
    new_shape,
    shape_of,
    statistics_plan,
    workspace_plan,
)
from .settings import non_negative


def new_model(
    n_components: int,
    n_features: int,
    covariance_type: str = "full",
    *,
    reg_covar: float = 0.0,
    fixed: Iterable[str] = (),
) -> np.ndarray:
    """Allocate a model. Write its `weights`, `means` and `covariances`, then `prepare` it."""
    shape = new_shape(n_components, n_features, covariance_type)
    return model_plan(shape, non_negative(reg_covar, "reg_covar"), fixed_bits(fixed)).allocate()


def new_statistics(model: np.ndarray) -> np.ndarray:
    """Allocate the sums of one pass."""
    return statistics_plan(shape_of(model)).allocate()


def new_workspace(model: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
    """Allocate one thread's scratch. With `dtype` float32, float32 rows are twice as fast."""
    return workspace_plan(shape_of(model), np.dtype(dtype) == np.float32).allocate()


# The accessors return views of the caller's array, so they are compiled with the caller's flags.
_K, _D, _KIND, _PARAMETERS = (Model._fields[name][0] for name in ("K", "D", "kind", "parameters"))
_WEIGHTS, _MEANS, _COVARIANCES = (Parameters._fields[name][0] for name in PARAMETER_NAMES)


@register_jitable
def _parameter(model: np.ndarray, slot: int) -> np.ndarray:
    parameters = model[int(model[_PARAMETERS]) :]
    start = int(parameters[slot])
    return parameters[start : start + int(parameters[slot + 1] * parameters[slot + 2])]


@register_jitable
def weights(model: np.ndarray) -> np.ndarray:
    """A writable view of the K weights."""
    return _parameter(model, _WEIGHTS)


@register_jitable
def means(model: np.ndarray) -> np.ndarray:
    """A writable view of the means, K by D."""
    return _parameter(model, _MEANS).reshape((int(model[_K]), int(model[_D])))


@register_jitable
def covariances(model: np.ndarray) -> np.ndarray:
    """A writable view: (K, D, D) full, (1, D, D) tied, (K, 1, D) diag, (K, 1, 1) spherical."""
    K, D, kind = int(model[_K]), int(model[_D]), int(model[_KIND])
    shape = (1 if kind == TIED else K), (D if kind <= TIED else 1), (1 if kind == SPHERICAL else D)
    return _parameter(model, _COVARIANCES).reshape(shape)
