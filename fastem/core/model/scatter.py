"""The best covariance under no constraint: the scatter about the new mean, and the prior's."""

from ...compiler.jit import helper, inlined, vectorised
from ...compiler.memory import Doubles, matrix, zero
from ...kernels.linalg import mirror_lower
from .buffers import Model, Parameters, sharers
from .conjugate import add_prior_scatter
from .prior import prior_weight
from .statistics import Statistics, moment_index, recentring


@inlined
def covariance_weight(stats: Statistics, model: Model, c: int) -> float:
    """The n for which the M-step maximises -n/2 (log det C + trace(S / C)), S being free."""
    mass = 0.0
    for k in sharers(model, c):
        mass += stats.mass[k]
    return mass + prior_weight(model, c)


@inlined
def _ridge_share(model: Model, c: int, weight: float) -> float:
    """As in scikit-learn, a variational fit adds the ridge to the covariance of the rows alone."""
    return 1 - prior_weight(model, c) / weight if model.variational else 1.0


@vectorised
def free_matrix(stats: Statistics, model: Model, c: int, move: Doubles, out: Parameters) -> None:
    """The scatter about the new means of the components that have covariance `c`."""
    D, second, covariance = model.D, stats.second[c], out.covariances[c]
    zero(covariance, out.each)
    for k in sharers(model, c):
        share, first = stats.mass[k], stats.first[k]
        for i in range(D):
            move[i] = out.means[k, i] - stats.centres[k, i]
            row, first_i, move_i = covariance + i * D, first[i], move[i]
            for j in range(i + 1):
                row[j] += recentring(share, first_i, first[j], move_i, move[j])
    prior, weight = prior_weight(model, c), covariance_weight(stats, model, c)
    if model.conjugate:
        add_prior_scatter(model, c, out, covariance)
    for i in range(D):
        row = covariance + i * D
        row[i] += prior * model.prior_variances[i]
        for j in range(i + 1):
            row[j] = (row[j] + second[moment_index(stats, i, j)]) / weight
        row[i] += _ridge_share(model, c, weight) * model.reg_covar[i]
    mirror_lower(matrix(covariance, D), D)


@helper
def free_axes(stats: Statistics, model: Model, k: int, axes: Doubles, out: Parameters) -> None:
    mass, first, second = stats.mass[k], stats.first[k], stats.second[k]
    prior = prior_weight(model, k)
    ridge_share = _ridge_share(model, k, mass + prior)
    zero(axes, model.D)
    if model.conjugate:
        add_prior_scatter(model, k, out, axes)
    for j in range(model.D):
        move = out.means[k, j] - stats.centres[k, j]
        scatter = recentring(mass, first[j], first[j], move, move) + second[j] + axes[j]
        axes[j] = (scatter + prior * model.prior_variances[j]) / (mass + prior)
        axes[j] += ridge_share * model.reg_covar[j]
