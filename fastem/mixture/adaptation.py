"""Adapt a mixture to new rows, in one pass."""

import math
import numbers
from typing import Any

import numpy as np

from ..core import entries, needs
from ..core.model.buffers import Model, model_plan
from ..core.model.shape import FIXED_COVARIANCES, FIXED_MEANS, FIXED_WEIGHTS, fixed_bits
from ..sources.chunk import raise_for
from ..sources.source import Source
from .evaluation import gather

_EVERYTHING = FIXED_WEIGHTS | FIXED_MEANS | FIXED_COVARIANCES


def adapt(
    source: Source, relevance: float, update: Any, model: np.ndarray, threads: int | None
) -> np.ndarray:
    """A new model, prepared."""
    if not (isinstance(relevance, numbers.Real) and 0 < relevance < math.inf):
        raise ValueError(f"relevance must be a positive number of rows, not {relevance!r}")
    fixed, shape = _EVERYTHING & ~fixed_bits(update, "update"), Model(model).shape
    if fixed & FIXED_COVARIANCES:
        team, statistics = gather(source, model, threads, first_only=True)
        adapted = model.copy()  # with its factors
    else:
        needs.load(shape, False, needs.M_STEP)
        # Far from the old means, float32 would lose the variances.
        team, statistics = gather(source, model, threads, allow_single=False)
        adapted = model_plan(shape).allocate()  # without the floor and the ridge of a fit
        Model(adapted).parameters.array[:] = Model(model).parameters.array
    raise_for(team.call(entries.adapt, float(relevance), fixed, statistics.array, adapted))
    return adapted
