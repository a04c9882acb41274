"""The one measure by which fits of the same rows are compared."""

import math

from ...compiler.jit import helper
from ...kernels.linalg import dot
from ..model.buffers import Model
from ..solver import Solver
from .survey import FLOOR

COLLAPSE_GAIN = -math.log(FLOOR) / 2


@helper
def rank(model: Model, solver: Solver) -> float:
    held = dot(model.parameters.weights, model.collapsed, model.K)
    return solver.log_likelihood / solver.weight - held * COLLAPSE_GAIN
