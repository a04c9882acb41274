"""The solver's buffers."""

import functools

from ..compiler.buffers import Buffer, Fixed, Plan
from ..compiler.memory import Doubles, Matrix
from .acceleration import Accelerator, accelerator_plan
from .model.buffers import Model, Parameters, model_plan, parameters_plan
from .model.shape import Shape
from .model.statistics import Statistics, statistics_plan
from .settings import Settings

RECENT = 5
"""Steps whose gains must be small at the end. Each costs a pass of a slow fit."""


class Pruner(Buffer):
    """The best model that `pruning` has found so far."""

    n_passes: int  # over the sample
    names: Doubles
    failures: Matrix  # of each pair of names; on the diagonal, of each name with any other
    hopes: Matrix  # what the merge of each pair may gain
    merged: Doubles  # the names of the pairs on trial
    evidence: Doubles  # of each component's rows
    parameters: Parameters
    statistics: Statistics


class Solver(Buffer):
    textbook: Fixed[bool]  # these five are the fit's settings
    has_prior: Fixed[bool]
    max_iter: Fixed[int]
    tol: float
    tol_is_given: bool
    goal_tol: float  # of the run in progress
    has_offset: bool
    accelerated: bool
    iteration: int  # of `accepted`; -1 before the first pass
    n_passes: int
    objective: float  # of `accepted`
    log_likelihood: float
    weight: float
    n_missing: int
    notes_midway: bool
    entropy: float  # of the last pass's responsibilities
    midway_bound: float  # of `accepted` with the responsibilities that gave it, up to a constant
    rank: float  # of the finished fit, among others of the same rows
    luck: float  # the part of it that a search for the best optimum could owe to chance
    stepped: bool  # the last pass was accepted
    done: bool
    converged: bool
    is_unsafe: bool  # the extrapolation in hand
    to_come: float  # the last estimate of the gain
    precise: bool  # float32 is too noisy from here on
    was_single: bool  # the pass that measured `accepted`
    extrapolated: bool  # the model is no plain EM step
    fraction: float  # of the proposed direction that led to it
    reach: float  # the most of a proposed direction to take
    reseedings: int
    history: Doubles  # the log-likelihood of each iteration, up to `max_iter`
    objectives: Doubles
    recent_gains: Doubles
    statistics: Statistics
    offset: Statistics  # for a surrogate's solver
    accepted: Parameters
    plain: Parameters  # the EM step from there
    accelerator: Accelerator
    pruner: Pruner


@functools.lru_cache
def solver_plan(shape: Shape, settings: Settings, for_surrogate: bool = False) -> Plan:
    tiny = shape._replace(K=1, D=1)
    spare = tiny if settings.textbook else shape
    pruned = spare if shape.variational else tiny
    pruner = Pruner.plan(
        names=pruned.K,
        failures=(pruned.K, pruned.K),
        hopes=(pruned.K, pruned.K),
        merged=pruned.K,
        evidence=pruned.K,
        parameters=parameters_plan(pruned),
        statistics=statistics_plan(pruned),
    )
    return Solver.plan(
        **settings._asdict(),
        history=settings.max_iter + 1,
        objectives=settings.max_iter + 1,
        recent_gains=RECENT,
        statistics=statistics_plan(shape),
        offset=statistics_plan(shape if for_surrogate else tiny),
        accepted=parameters_plan(shape),
        plain=parameters_plan(spare),
        accelerator=accelerator_plan(spare),
        pruner=pruner,
    )


class Surrogate(Buffer):
    """EM on a large sample, with an offset that corrects its bias. It finds long steps cheaply."""

    columns: (
        int  # the addresses of the sample's values, weights and labels, for the fit in progress
    )
    weights: int
    labels: int
    column_step: int
    n_rows: int
    damping: float  # the share of the complete-data curvature that is added to the sample's
    least_damping: float
    n_passes: int  # over the sample
    model: Model
    solver: Solver


@functools.lru_cache
def surrogate_plan(shape: Shape, settings: Settings) -> Plan:
    solver = solver_plan(shape, settings._replace(max_iter=0), for_surrogate=True)
    return Surrogate.plan(model=model_plan(shape), solver=solver)
