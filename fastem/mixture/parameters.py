"""Check the parameters that a user gives a mixture."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.model.kinds import COVARIANCE_TYPES
from ..core.model.shape import Shape, new_shape
from ..sources.numbers import as_numbers


def public_shape(shape: Shape) -> tuple[int, ...]:
    """That of the covariances, as in scikit-learn."""
    (K, D, *_), (matrices, shared, isotropic) = shape, shape.storage
    return (K,) * (not shared) + (D,) * (2 if matrices else not isotropic)


def _finite(values: ArrayLike, name: str) -> np.ndarray:
    array = as_numbers(values, name).astype(np.float64, copy=False)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contain NaN or infinity")
    return array


def _symmetric(matrices: np.ndarray) -> np.ndarray:
    if (matrices == matrices.mT).all():
        return matrices
    deviations = np.sqrt(abs(matrices.diagonal(0, 1, 2)))
    is_skew = abs(matrices - matrices.mT) > 1e-5 * deviations[:, :, None] * deviations[:, None]
    if is_skew.any():
        raise ValueError(f"covariance {is_skew.any(axis=(1, 2)).argmax()} is not symmetric")
    return matrices / 2 + matrices.mT / 2


def _checked_box(noise_box: ArrayLike, D: int) -> np.ndarray:
    box = _finite(noise_box, "the corners of noise_box")
    if box.size != 2 * D or len(box) != 2 or not (box[0] < box[1]).all():
        raise ValueError(f"noise_box must be a lower and an upper corner, of shape (2, {D})")
    return box.reshape(2, D)


def checked_parameters(
    weights: ArrayLike,
    means: ArrayLike,
    covariances: ArrayLike,
    covariance_type: str,
    noise_weight: float,
    noise_box: ArrayLike | None,
) -> tuple[Shape, tuple[Any, ...]]:
    """Their shape, and the four arrays as `core` holds them. Only rounding errors are put right."""
    if covariance_type not in COVARIANCE_TYPES:
        raise ValueError(
            f"a mixture's covariance_type must be one of {COVARIANCE_TYPES}, "
            f"not {covariance_type!r}"
        )
    weights, means = _finite(weights, "weights"), _finite(means, "means")
    covariances = _finite(covariances, "covariances")
    if weights.ndim != 1:
        raise ValueError(f"weights must have shape (components,), not {weights.shape}")
    if means.ndim not in (1, 2) or len(means) != len(weights):
        raise ValueError(f"means must have shape ({len(weights)}, columns), not {means.shape}")
    shape = new_shape(len(weights), means.shape[1] if means.ndim == 2 else 1, covariance_type)
    wanted = public_shape(shape)
    is_vector = shape.D == 1 and covariances.ndim <= 1 and covariances.size == math.prod(wanted)
    if covariances.shape != wanted and not is_vector:
        raise ValueError(
            f"{covariance_type} covariances must have shape {wanted}, not {covariances.shape}"
        )
    if noise_box is not None:
        shape, noise_box = shape._replace(noise=True), _checked_box(noise_box, shape.D)
        weights = np.append(weights, _finite(noise_weight, "noise_weight"))
    elif noise_weight:
        raise ValueError("noise_weight needs a noise_box, which gives the noise its density")
    if (weights < 0).any():
        raise ValueError(f"weights must not be negative, but one is {weights.min()}")
    if abs(weights.sum() - 1) > 1e-6:
        raise ValueError(f"weights must sum to 1, not {weights.sum():.8g}")
    if abs(weights.sum() - 1) > 1e-12:
        weights = weights / weights.sum()
    covariances = covariances.reshape(shape.covariances)
    if shape.matrix_side:
        covariances = _symmetric(covariances)
    return shape, (weights, means.reshape(shape.K, shape.D), covariances, noise_box)


def checked_names(given: Sequence[str] | None, count: int, what: str) -> tuple[str, ...] | None:
    if given is None:
        return None
    names = (given,) if isinstance(given, str) else tuple(map(str, given))
    if len(names) != count or len(set(names)) != count:
        raise ValueError(f"{what} must be {count} different names, not {list(names)}")
    return names
