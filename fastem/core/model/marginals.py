"""Prepare a model for rows with missing cells.

A row's density is the marginal one of its observed cells. Passes get it from the whole density's
normaliser, by adding to the distance a *cost* that takes the missing columns out again.
"""

import math

from ...compiler.blocks import LANES
from ...compiler.jit import helper
from ...compiler.memory import zero
from ...compiler.table import routine
from ...kernels.linalg import solve_columns
from ..status import OK
from .buffers import Model, owner, variance


@helper
def _set_precision(c: int, model: Model) -> None:
    """In the lane of component `c`, or in every lane if all share it."""
    D, form, precisions = model.D, model.double_form, model.lane_precisions
    inverse = precisions.inverse
    zero(inverse[0], D * D)
    for j in range(D):
        inverse[j, j] = 1.0
    solve_columns(form.scales[c], form.lowers[c], D, D, inverse)
    is_last = c == model.parameters.count - 1
    for lane in range(c % LANES, LANES if is_last else c % LANES + 1):
        out = precisions.matrices[c // LANES] + lane
        for i in range(D):
            for j in range(i + 1):
                out[(i * D + j) * LANES] = out[(j * D + i) * LANES] = inverse[i, j]


@routine
def prepare_marginals(model: Model) -> int:
    """For a model whose covariances have been factored."""
    K, D, parameters, precisions = model.K, model.D, model.parameters, model.lane_precisions
    for place in range(K + -K % LANES if model.matrices else K):
        k, group = min(place, K - 1), place // LANES  # spare lanes repeat the last component
        for j in range(D):
            spread = variance(model, parameters.covariances[owner(model, k)], j)
            cost, at = -math.log(2 * math.pi * spread), j * LANES + place % LANES
            if model.matrices:
                precisions.means[group, at] = parameters.means[k, j]
                precisions.variances[group, at] = spread
                precisions.costs[group, at] = cost
            else:
                model.double_form.scales[K + k, j] = cost
    for c in range(parameters.count if model.matrices else 0):
        _set_precision(c, model)
    return OK
