"""The public way to make buffers, and to reach a model's parameters inside one."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..compiler.buffers import is_whole
from ..compiler.jit import jitable
from . import needs
from .estep.workspace import workspace_plan
from .hyperparameters import SPARSE_PRIOR, Prior
from .model.buffers import Model, Parameters, allocate_model, model_plan
from .model.conjugate import with_prior
from .model.noise import has_noise, set_noise
from .model.shape import PARAMETER_NAMES, fits_missing, fixed_bits, new_shape
from .model.statistics import statistics_plan
from .operations import prepare
from .settings import new_ridge, new_settings


def new_model(
    n_components: int,
    n_features: int,
    covariance_type: str = "full",
    *,
    reg_covar: Any = 0.0,
    fixed: Iterable[str] = (),
    missing: str = "raise",
    labelled: bool = False,
    noise: bool | float = False,
    prior: Prior | None = None,
    variational: bool = False,
) -> np.ndarray:
    """Allocate a model. Write its `weights`, `means` and `covariances`, then `prepare` it.

    With `missing="fit"`, a NaN is a missing cell. A `labelled` model takes rows with labels.
    Every M-step then uses the `prior`. A `variational` model has a default one.
    """
    shape = new_shape(n_components, n_features, covariance_type)
    shape = shape._replace(
        missing=fits_missing(missing), labelled=bool(labelled), noise=has_noise(noise)
    )
    if not isinstance(prior, Prior | None):
        raise ValueError(f"a model's prior must be None or a fastem.Prior, not {prior!r}")
    model = allocate_model(shape, new_ridge(reg_covar), fixed_bits(fixed))
    set_noise(noise, model)
    model = with_prior(model, prior or (SPARSE_PRIOR if variational else None), bool(variational))
    needs.load_preparation(Model(model).shape)
    return model


def allowing_holes(model: np.ndarray) -> np.ndarray:
    """A prepared copy of a prepared model, which takes rows with missing cells."""
    shape = Model(model).shape._replace(missing=True)
    needs.load_preparation(shape)
    copy = model_plan(shape).allocate()
    Model(copy).parameters.array[:] = Model(model).parameters.array
    prepare(copy)
    return copy


def new_statistics(model: np.ndarray) -> np.ndarray:
    """Allocate the sums of one pass."""
    return statistics_plan(Model.checked(model).shape).allocate()


def new_workspace(model: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
    """Allocate one thread's scratch. With `dtype` float32, float32 rows are twice as fast."""
    shape, single = Model.checked(model).shape, np.dtype(dtype) == np.float32
    needs.load(shape, single, needs.SCORING | needs.RANKING | needs.E_STEP | needs.M_STEP)
    return workspace_plan(shape, single, sums_blocks=False).allocate()


def new_fitter(
    model: np.ndarray,
    dtype: Any = np.float64,
    *,
    method: str = "auto",
    prior: str | None = "auto",
    n_init: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
) -> np.ndarray:
    """Allocate all that one thread needs for whole fits of any number of rows."""
    shape, single = Model.checked(model).shape, np.dtype(dtype) == np.float32
    settings = new_settings(method, n_init, tol, max_iter, prior)
    if settings.prior:
        raise ValueError("a Prior, or variational=True, belongs to the model: give it to new_model")
    if shape.conjugate:
        settings = settings._replace(has_prior=False)
    needs.load(shape, single, work := needs.for_fit(shape, settings, False, None))
    return needs.fitter_plan_for(shape, single, settings, work).allocate()


_TAG = Model.tag
_K, _D, _PARAMETERS, _MATRICES, _SHARED, _ISOTROPIC = map(
    Model.slot, ("K", "D", "parameters", "matrices", "shared", "isotropic")
)
_WEIGHTS, _MEANS, _COVARIANCES, _NOISE_BOX = map(Parameters.slot, (*PARAMETER_NAMES, "noise_box"))


@jitable
def _parameter(model: np.ndarray, slot: int) -> np.ndarray:
    if not is_whole(model, _TAG):
        raise ValueError("this is not a model as its allocator made it")
    parameters = model[int(model[_PARAMETERS]) :]
    start = int(parameters[slot])
    return parameters[start : start + int(parameters[slot + 1] * parameters[slot + 2])]


@jitable
def weights(model: np.ndarray) -> np.ndarray:
    """A writable view of the K weights, and then the noise's if there is one."""
    return _parameter(model, _WEIGHTS)


@jitable
def noise_box(model: np.ndarray) -> np.ndarray:
    """A writable view of the box's lower and upper corner, 2 by D. A fit sets it from the data."""
    values = _parameter(model, _NOISE_BOX)
    return values.reshape((2, len(values) // 2))


@jitable
def means(model: np.ndarray) -> np.ndarray:
    """A writable view of the means, K by D."""
    return _parameter(model, _MEANS).reshape((int(model[_K]), int(model[_D])))


@jitable
def covariances(model: np.ndarray) -> np.ndarray:
    """A writable view: (K, D, D) full, (1, D, D) tied, (K, 1, D) diag, (K, 1, 1) spherical."""
    values, K, D = _parameter(model, _COVARIANCES), int(model[_K]), int(model[_D])
    count, rows = 1 if model[_SHARED] else K, D if model[_MATRICES] else 1
    return values.reshape((count, rows, 1 if model[_ISOTROPIC] else D))
