"""Statistics that are added to those of each pass, so that a sample stands in for all the rows.

The offset is the statistics of all the rows less the sample's, under one model. With it, EM on the
sample starts with the step that all the rows would give, and goes on as the sample's curvature
suggests. What it climbs is the sample's log-likelihood plus the offset's expected one.
"""

import math

from ...compiler.jit import helper
from ...kernels.linalg import mirror_lower, solve_columns
from .buffers import Model, Scratch, sharers
from .statistics import Statistics, merge_statistics, moment_index, recentring


@helper
def _total_distance(offset: Statistics, model: Model, c: int, scratch: Scratch) -> float:
    """The sum of the squared distances to the components that have covariance `c`."""
    D, form, move, scatter, whole = model.D, model.double_form, scratch.move, scratch.square, 0.0
    for k in sharers(model, c):
        mass, first = offset.mass[k], offset.first[k]
        for i in range(D):
            move[i] = model.parameters.means[k, i] - offset.centres[k, i]
            for j in range(0 if model.matrices else i, i + 1):
                gain = recentring(mass, first[i], first[j], move[i], move[j])
                if not model.matrices:
                    whole += (offset.second[c, i] + gain) * form.scales[c, i] ** 2
                elif k == c:
                    scatter[i, j] = offset.second[c, moment_index(offset, i, j)] + gain
                else:
                    scatter[i, j] += gain
    if model.matrices:
        mirror_lower(scatter, D)
        solve_columns(form.scales[c], form.lowers[c], D, D, scatter)
        for j in range(D):
            whole += scatter[j, j]
    return whole


@helper
def expected_log_density(sums: Statistics, model: Model, scratch: Scratch) -> float:
    """Of the rows together with their components: what an M-step maximises."""
    total = 0.0
    for k in range(model.n_weights):
        if sums.mass[k] != 0:
            normaliser = model.log_normaliser + model.double_form.normalisers[k] * math.log(2)
            total += sums.mass[k] * normaliser
    for c in range(model.parameters.count):
        total -= _total_distance(sums, model, c, scratch) / 2
    return total


@helper
def add_offset(offset: Statistics, model: Model, scratch: Scratch, stats: Statistics) -> None:
    """To the statistics of a pass under the model."""
    merge_statistics(offset, stats)
    stats.log_likelihood += expected_log_density(offset, model, scratch)
