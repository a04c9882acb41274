"""The noise component: a constant density, that of the uniform distribution over a box."""

import math
from numbers import Real
from typing import Any

import numpy as np

from ...compiler.memory import Matrix
from ...compiler.table import routine
from ..status import BAD_PARAMETERS, OK
from .buffers import Model


@routine
def prepare_noise(model: Model) -> int:
    """Set `noise_costs`, and the noise's normaliser, less its weight, in a component's units."""
    low, high, log_volume = model.parameters.noise_box[0], model.parameters.noise_box[1], 0.0
    for j in range(model.D):
        if not 0 < high[j] - low[j] < math.inf:
            return BAD_PARAMETERS
        log_volume += math.log(high[j] - low[j])
        model.noise_costs[j] = -2 * math.log(high[j] - low[j]) if model.missing else math.nan
    constant = model.D / 2 * math.log(2 * math.pi)
    model.double_form.normalisers[model.K] = (constant - log_volume) / math.log(2)
    return OK


@routine
def enclose(reach: Matrix, model: Model) -> int:
    """Set the box from a sample's `reach`, unless it is given.

    Where only the density is given, the box is scaled about its centre to have that density.
    """
    box, log_volume = model.parameters.noise_box, 0.0
    for j in range(0 if model.has_noise_box else model.D):
        low, high = -reach[0, j], reach[1, j]
        # A constant column then gives the noise the density that it gives a component.
        least = math.sqrt(2 * math.pi * max(model.floor[j], model.resolution[j]))
        margin = max(least - (high - low), 0.0) / 2
        margin = max(margin, abs(low) * 2.0**-50) if margin else 0.0
        box[0, j], box[1, j] = low - margin, high + margin
        log_volume += math.log(box[1, j] - box[0, j])
    for j in range(model.D if model.noise_density > 0 and not model.has_noise_box else 0):
        growth = math.expm1((-math.log(model.noise_density) - log_volume) / model.D)
        margin = (box[1, j] - box[0, j]) * growth / 2
        box[0, j], box[1, j] = box[0, j] - margin, box[1, j] + margin
    return OK


def has_noise(noise: Any) -> bool:
    """Whether this value of the option asks for a noise component."""
    if noise is False:
        return False
    if not isinstance(noise, bool | np.bool_) and not (
        isinstance(noise, Real) and 0 < float(noise) < math.inf
    ):
        raise ValueError(f"noise must be True, False or a positive density, not {noise!r}")
    return bool(noise)


def set_noise(noise: Any, model: np.ndarray) -> None:
    """Give a new model the density that the option names, if it does."""
    if not isinstance(noise, (bool, np.bool_)):
        Model(model).noise_density = float(noise)
