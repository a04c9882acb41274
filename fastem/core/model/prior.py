"""The conjugate prior on covariances: some more rows, whose covariance is the prior's mode.

The automatic prior is one row of the variances within components, for each covariance that has too
few. The others get none, and stay exact maximum likelihood. A stated prior gives its rows to all.
"""

import math

from ...compiler.jit import helper, inlined
from ...compiler.memory import Doubles, copy, zero
from ...compiler.table import routine
from ...kernels.linalg import dot, precision_diagonal
from ..status import OK
from .buffers import Model, Scratch, Workers, for_each_covariance, variance
from .conjugate import measure_prior, settle_prior
from .statistics import Statistics, is_measured, moment_index

ROWS_PER_DIMENSION = 3.0
"""With fewer, an estimate loses half as much again on new rows as its parameters account for.

A higher bound would help held-out densities a little, and leave fewer fits exact.
"""

# Each revision of the prior interrupts the acceleration. These keep revisions few.
_STALE = 1.25  # the factor by which a pooled variance must have moved
_MOST_SWITCHES = 3  # after which a covariance keeps its prior

_ADRIFT = 100.0  # a component's variance over its column's, that no observed values could call for


@inlined
def dimensions(model: Model) -> int:
    """Those of the pieces of a covariance that are estimated together."""
    return model.D if model.matrices else 1


@inlined
def rows_for(model: Model, mass: float) -> float:
    """The rows that a covariance of this mass rests on, counting the mean of one component."""
    return mass * model.coverage / model.row_weight - (model.K - 1 if model.shared else 0)


@inlined
def has_few_rows(model: Model, mass: float) -> bool:
    return rows_for(model, mass) < ROWS_PER_DIMENSION * (dimensions(model) + 1) - 0.5


@inlined
def _may_drift(model: Model) -> bool:
    """A constraint can be met by any variance in a column that a component's rows lack."""
    is_possible = model.missing and model.constraint.is_active and not model.isotropic
    return is_possible and model.column_variances[0] > 0


@helper
def _is_adrift(model: Model, c: int) -> bool:
    is_adrift = False
    for j in range(model.D if _may_drift(model) else 0):
        own = variance(model, model.parameters.covariances[c], j)
        is_adrift |= own > _ADRIFT * model.column_variances[j]
    return is_adrift


@inlined
def prior_weight(model: Model, c: int) -> float:
    """An odd count of switches means that the prior is on."""
    rows = (
        model.prior.strength * model.prior.covariance_rows if model.conjugate else model.row_weight
    )
    return rows if int(model.prior_switches[c]) & 1 else 0.0


@helper
def forget_prior(model: Model) -> None:
    if not model.prior.is_held:
        zero(model.prior_switches, model.parameters.count)
        zero(model.prior_variances, model.D)


@helper
def _find_pooled_variances(stats: Statistics, model: Model, out: Doubles) -> None:
    D, mean = model.D, 0.0
    mass = stats.weight - (stats.mass[model.K] if model.noise else 0.0)
    zero(out, D)
    for c in range(model.parameters.count):
        for j in range(D):
            out[j] += stats.second[c, moment_index(stats, j, j)]
    for k in range(model.K):
        for j in range(D if is_measured(stats, k) else 0):
            out[j] -= stats.first[k, j] / stats.mass[k] * stats.first[k, j]
    for j in range(D):
        mean += out[j] / D
    for j in range(D):
        pooled = (mean if model.isotropic else out[j]) / max(mass, 1e-9 * stats.weight)
        if _may_drift(model):  # or the prior would drift with the covariances
            pooled = min(pooled, model.column_variances[j])
        out[j] = max(pooled, model.floor[j], model.resolution[j])


@helper
def revise_prior(stats: Statistics, scratch: Scratch, model: Model) -> bool:
    """Decide which covariances get the prior, and its variances. Says whether that changed."""
    if model.conjugate:
        return model.prior_switches[0] == 0 and settle_prior(stats, scratch, model) == OK
    is_needed = is_changed = False
    for c in range(model.parameters.count if model.has_prior else 0):
        is_wanted = has_few_rows(model, stats.weight if model.shared else stats.mass[c])
        is_wanted |= _is_adrift(model, c)
        if is_wanted != (prior_weight(model, c) > 0) and model.prior_switches[c] < _MOST_SWITCHES:
            model.prior_switches[c] += 1
            is_changed = True
        is_needed |= prior_weight(model, c) > 0
    is_stale, pooled = False, scratch.pooled
    if is_needed:
        _find_pooled_variances(stats, model, pooled)
        for j in range(model.D):
            is_stale |= not 1 / _STALE < model.prior_variances[j] / pooled[j] < _STALE
    if is_stale:
        copy(pooled, model.D, model.prior_variances)
    return is_changed or is_stale


@helper
def _find_precision(worker: int, c: int, every: bool, workers: Workers, model: Model) -> int:
    form, out = model.double_form, model.precisions[c]
    if not model.matrices:
        for j in range(model.D):
            out[j] = form.scales[c, j] * form.scales[c, j]
    elif every or prior_weight(model, c) > 0:
        square = workers.scratches[worker].square
        precision_diagonal(form.scales[c], form.lowers[c], model.D, square, out)
    return OK


@routine
def find_precisions(every: bool, workers: Workers, model: Model) -> int:
    """Set a prepared model's `precisions`: for `every` covariance, or for those with a prior."""
    return for_each_covariance(workers.team, model, _find_precision, (every, workers, model))


@helper
def log_prior(model: Model, workers: Workers) -> float:
    """Relative to its mode, so it is never positive."""
    term, variances, are_found = 0.0, model.prior_variances, False
    if model.conjugate and model.prior_switches[0] > 0:
        measure_prior(workers, model)
        term = model.prior.term
    for c in range(model.parameters.count):
        if prior_weight(model, c) > 0:
            scales = model.double_form.scales[c]
            if model.conjugate:
                divergence = model.prior.traces[c] - model.prior.log_correlation - model.D
            else:
                are_found = are_found or find_precisions(False, workers, model) == OK
                divergence = dot(model.precisions[c], variances, model.D) - model.D
            for j in range(model.D):
                divergence -= math.log(variances[j] * scales[j] * scales[j])
            term -= prior_weight(model, c) * divergence / 2
    return term
