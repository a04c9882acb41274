"""The one measure by which fits of the same rows are compared: what each would earn on new rows.

That is its objective, less what it gains from repeated values and from components with few rows.
For an ordinary fit of values that never repeat, it is the log-likelihood.
"""

import math

from ...compiler.jit import helper, inlined
from ...kernels.linalg import dot
from ..model.buffers import Model, Workers, sharers, variance
from ..model.prior import (
    ROWS_PER_DIMENSION,
    find_precisions,
    has_few_rows,
    prior_weight,
)
from ..state import Solver
from .luck import as_whole_rows, luck, pooled_variance
from .resolution import OWN_WIDTH, PILE_SIZE, PILES, SHARE, VALUE, WIDTH
from .sample import Sample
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
def _column_cost(model: Model, c: int, j: int, precision: float, sample: Sample) -> float:
    """Rows on and beside a pile have its cell, and the others have the column's."""
    cell, own = sample.cell[j] ** 2 / 12, variance(model, model.parameters.covariances[c], j)
    if 0 < model.collapsed[c] < model.D and own < 1.01 * max(model.floor[j], model.resolution[j]):
        cell = max(cell, pooled_variance(model, j))  # rows that share one value show no width
    usual, cost = _cell_cost(cell * precision), 0.0
    for k in sharers(model, c):
        share, extra = model.parameters.weights[k], 0.0
        for index in range(PILES):
            pile = sample.piles[j] + index * PILE_SIZE
            gap = abs(model.parameters.means[k, j] - pile[VALUE])
            if gap < 2 * pile[WIDTH]:
                width = pile[OWN_WIDTH] if gap < pile[OWN_WIDTH] else pile[WIDTH]
                more = _cell_cost(width * width / 12 * precision) - usual
                extra = max(extra, min(share, 2 * pile[SHARE]) * more)
        cost += share * usual + extra
    return cost


@helper
def _overfit(model: Model, c: int, mass: float) -> float:
    """What a covariance with few rows gains on them, beyond the usual for its parameters.

    That is about its parameters over one less the rows' leverage, in the dimensions that the rows,
    and not the prior, have decided.
    """
    rows, D = as_whole_rows(model, mass) - (model.K - 1 if model.shared else 0), model.D
    if prior_weight(model, c) == 0:
        return mass * model.collapsed[c] * _COLLAPSE_GAIN
    decided = D - dot(model.precisions[c], model.prior_variances, D) / (rows + 1)
    problem = model.constraint
    has_own_axes = model.matrices and not (problem.is_active and problem.equal_orientation)
    decided = min(max(decided, 0.0), D * max(rows - 1, 0.0) / (D if has_own_axes else 1))
    side = decided if has_own_axes else decided / D
    leverage = min((side + 1) / (rows + 1), 0.99)
    n_parameters = decided * (side + 3) / 2
    return model.row_weight * n_parameters * max(1 / (1 - leverage) - _USUAL_OPTIMISM, 0.0)


@inlined
def is_stated(model: Model) -> bool:
    """A stated prior's term is highest for an empty component, so ranks leave it out."""
    return model.conjugate and not model.variational


@helper
def rank(model: Model, solver: Solver, sample: Sample, workers: Workers) -> float:
    """For a model that the solver has finished with. It is a total over the rows.

    It also sets the solver's `luck`, which is taken off to compare the optima of one model.
    """
    cost = overfit = sound_overfit = 0.0
    has_cells = dot(sample.cell, sample.cell, model.D) > 0
    if has_cells or model.has_prior:
        find_precisions(has_cells, workers, model)
    for c in range(model.parameters.count):
        share = 1.0 if model.shared else model.parameters.weights[c]
        if has_cells:
            precision = model.precisions[c]
            for j in range(model.D):
                cost += _column_cost(model, c, j, precision[j], sample)
        if has_few_rows(model, share * solver.weight):
            excess = _overfit(model, c, share * solver.weight)
            overfit += excess
            sound_overfit += excess if model.matrices and model.collapsed[c] == 0 else 0.0
    height = solver.log_likelihood if is_stated(model) else solver.objective
    total = height - solver.weight * cost - overfit
    solver.luck = luck(total, overfit, sound_overfit, solver.weight, model, workers.scratches[0])
    return total
