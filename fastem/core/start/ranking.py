"""The one measure by which fits of the same rows are compared: what each would earn on new rows.

That is its objective, less what it gains from repeated values and from components with few rows.
For an ordinary fit of values that never repeat, it is the log-likelihood.
"""

import math

from ...compiler.jit import helper, inlined
from ...kernels.linalg import dot
from ..model.buffers import Model, Scratch
from ..model.prior import (
    ROWS_PER_DIMENSION,
    dimensions,
    has_few_rows,
    precisions,
    prior_weight,
    rows_for,
)
from ..solver import Solver
from .sampling import Sample
from .survey import FLOOR

_COLLAPSE_GAIN = -math.log(FLOOR) / 2  # a row's, from a direction at the floor and not its spread
_USUAL_OPTIMISM = ROWS_PER_DIMENSION / (ROWS_PER_DIMENSION - 1)  # at the least rows that are enough


@inlined
def _cell_cost(ratio: float) -> float:
    """What a row loses by being spread over a cell of `ratio` times its component's variance.

    A component narrower than the cell is first widened to it.
    """
    return ratio / 2 if ratio < 1 else (1 + math.log(ratio)) / 2


@helper
def _overfit(model: Model, c: int, mass: float, scratch: Scratch) -> float:
    """What a covariance with few rows gains on them, beyond the usual for its parameters.

    That is about its parameters over one less the rows' leverage, in the dimensions that the rows,
    and not the prior, have decided.
    """
    rows, D = rows_for(model, mass), model.D
    if prior_weight(model, c) == 0:
        return mass * model.collapsed[c] * _COLLAPSE_GAIN
    decided = D - dot(precisions(model, c, scratch), model.prior_variances, D) / (rows + 1)
    decided = min(max(decided, 0.0), D * max(rows - 1, 0.0) / dimensions(model))
    side = decided if model.matrices else decided / D
    leverage = min((side + 1) / (rows + 1), 0.99)
    n_parameters = decided * (side + 3) / 2
    return model.row_weight * n_parameters * max(1 / (1 - leverage) - _USUAL_OPTIMISM, 0.0)


@helper
def rank(model: Model, solver: Solver, sample: Sample, scratch: Scratch) -> float:
    """For a model that the solver has finished with. It is per unit of weight."""
    cost, has_cells = 0.0, dot(sample.cell, sample.cell, model.D) > 0
    for c in range(model.parameters.count):
        share = 1.0 if model.shared else model.parameters.weights[c]
        if has_cells:
            precision = precisions(model, c, scratch)
            for j in range(model.D):
                cost += share * _cell_cost((sample.cell[j] ** 2 / 12) * precision[j])
        if has_few_rows(model, share * solver.weight):
            cost += _overfit(model, c, share * solver.weight, scratch) / solver.weight
    return solver.objective / solver.weight - cost
