"""Variational Bayes: a model whose parameters describe a posterior, and not a point.

The weights are then the components' shares of `posterior_rows`, and those counts fix every
concentration and degree of freedom. The means are the posterior's, and the covariances are the
inverses of its expected precisions. So the M-step is that of a prior, and a pass differs only in
each component's normaliser. The bound is the pass's total less the divergence from the prior.
"""

import math
from typing import Any

from ...compiler.jit import helper, portable
from ...compiler.table import routine
from ...kernels.special import digamma, wishart_sums
from ..status import OK
from .buffers import Model


@portable
def is_used(weight: Any, rows: float) -> Any:
    """Whether a component of this weight holds half a row."""
    return weight * rows >= 0.5


@helper
def _expect_dirichlet(model: Model) -> float:
    """Write the expected log weights. Returns the log of the prior's normaliser over its own."""
    prior, n = model.prior, model.n_weights
    alpha, rows = prior.concentration, prior.posterior_rows
    whole = digamma(n * alpha + rows)
    ratio = math.lgamma(n * alpha + rows) - math.lgamma(n * alpha) + n * math.lgamma(alpha)
    for k in range(n):
        own = alpha + rows * model.parameters.weights[k]
        prior.log_weights[k] = digamma(own) - whole
        ratio -= math.lgamma(own)
    return ratio


@helper
def _expect_sticks(model: Model) -> float:
    """The same where each component breaks its weight off what the earlier ones have left."""
    prior, n, ratio = model.prior, model.n_weights, 0.0
    rest = prior.concentration
    for k in range(n - 1, -1, -1):
        count = prior.posterior_rows * model.parameters.weights[k]
        whole = digamma(1 + count + rest)
        prior.log_weights[k], left = digamma(1 + count) - whole, digamma(rest) - whole
        for later in range(k + 1, n):
            prior.log_weights[later] += left
        ratio += math.lgamma(1 + count + rest) - math.lgamma(1 + count) - math.lgamma(rest)
        rest += count
    return ratio - n * math.log(prior.concentration)


@helper
def _gained_dof(model: Model, k: int) -> float:
    """What the rows add to the degrees of freedom of component k's Wishart."""
    prior, weights = model.prior, model.parameters.weights
    share = weights[k]
    if prior.is_pooled:
        share = (1 - (weights[model.K] if model.noise else 0.0)) * prior.sharers / model.K
    return prior.row_dof * prior.posterior_rows * share


@routine
def weigh_posterior(model: Model) -> int:
    """Set the `log_weights` for a pass, and the part of the `divergence` that the counts decide."""
    prior, K, D, weights = model.prior, model.K, model.D, model.parameters.weights
    divergence = _expect_sticks(model) if prior.stick_breaking else _expect_dirichlet(model)
    prior.weights_partition = -divergence
    for k in range(model.n_weights):
        divergence += prior.posterior_rows * weights[k] * prior.log_weights[k]
    side, prior_gammas = prior.side, wishart_sums(prior.dof, prior.side)[0]
    wisharts = D / (side * prior.row_dof * prior.sharers)  # for each component
    for k in range(K):
        count = prior.posterior_rows * weights[k]
        gained = _gained_dof(model, k)
        dof, rows = prior.dof + gained, prior.mean_rows + count
        log_gammas, digammas = wishart_sums(dof, side)
        prior.log_weights[k] += D / 2 * (digammas / side - math.log(dof / 2) - 1 / rows)
        divergence += D / 2 * (math.log(rows / prior.mean_rows) - count / rows)
        own = side / 2 * (prior.dof * math.log(dof / prior.dof) - gained)
        divergence += wisharts * (own + prior_gammas - log_gammas + gained / 2 * digammas)
    prior.divergence = divergence
    return OK


@helper
def log_partition(model: Model) -> float:
    """Of a prepared posterior with a whole Wishart for each component, as scikit-learn has it.

    It is relative to the prior's, but for the determinant of the prior's scale.
    """
    prior, D = model.prior, model.D
    total = prior.weights_partition - model.K * wishart_sums(prior.dof, D)[0]
    for k in range(model.K):
        dof = prior.dof + _gained_dof(model, k)
        count = prior.posterior_rows * model.parameters.weights[k]
        total += wishart_sums(dof, D)[0] - D / 2 * math.log1p(count / prior.mean_rows)
        for j in range(D):
            total += dof * math.log(model.double_form.scales[k, j] / math.sqrt(dof / 2))
    return total


@helper
def count_information(model: Model, k: int) -> float:
    """Roughly the posterior's information about weight k. For many rows it is 1 over the weight."""
    rows = model.prior.posterior_rows
    return rows / (1 + rows * model.parameters.weights[k])
