"""The façade's ways into compiled code. They trust their arguments.

`rows` holds the views of the values, the weights and the labels, and
`team` is a `Team` as a plain tuple.
"""

from typing import Any

import numpy as np

from ..compiler.buffers import assign
from ..compiler.jit import entry, inlined
from ..compiler.views import Rows
from .data import data_of, hosted, writing
from .estep.blocks import add_blocks, score_blocks
from .estep.imputation import impute_rows
from .estep.scoring import score_rows
from .estep.top import rank_rows
from .estep.workspace import Workspace, workers_of
from .model.adaptation import adapt_model
from .model.buffers import Conjugate, Model, Parameters, owner
from .model.prior import prior_weight
from .model.statistics import Statistics
from .start.candidates import Search
from .start.drawing import take_sample
from .start.sample import Sample
from .start.sampling import draw_rows, merge_samples
from .state import Solver, Surrogate
from .status import OK
from .team import Team, no_team
from .whole import Fit, Fitter, fit_alone, fit_data

STATUS, N_ITER, N_PASSES, CONVERGED, WEIGHT, N_MISSING, N_OUTCOMES = range(7)


@entry
def accumulate(
    team: Any, workspace: np.ndarray, rows: Any, model: np.ndarray, statistics: np.ndarray
) -> int:
    data, stats = data_of(*rows), Statistics(statistics)
    return add_blocks(data, Model(model), Team(*team), Workspace(workspace), stats)


@entry
def adapt(
    team: Any,
    workspace: np.ndarray,
    relevance: float,
    fixed: int,
    statistics: np.ndarray,
    model: np.ndarray,
) -> int:
    workers, view = workers_of(Team(*team), Workspace(workspace)), Model(model)
    return adapt_model(relevance, fixed, Statistics(statistics), workers, view)


@entry
def score(
    team: Any, workspace: np.ndarray, result: int, rows: Any, model: np.ndarray, out: Any
) -> int:
    data, target = data_of(*rows), writing(out)
    return score_blocks(result, data, Model(model), Team(*team), Workspace(workspace), target)


@entry
def impute(
    team: Any, workspace: np.ndarray, rows: Any, index: int, seed: int, model: np.ndarray, out: Any
) -> int:
    data, target = data_of(*rows), writing(out)
    return impute_rows(data, index, seed, Model(model), Team(*team), Workspace(workspace), target)


@entry
def rank(
    team: Any, workspace: np.ndarray, rows: Any, model: np.ndarray, indices: Any, shares: Any
) -> int:
    outputs = writing(indices), writing(shares)
    return rank_rows(data_of(*rows), Model(model), Team(*team), Workspace(workspace), *outputs)


@entry
def score_few(result: int, X: Any, model: np.ndarray, workspace: np.ndarray, out: Any) -> int:
    tile = Workspace(workspace).tiles[0]
    return score_rows(result, data_of(X, None, None), Model(model), no_team(), tile, writing(out))


@entry
def draw(
    team: Any,
    workspace: np.ndarray,
    worker: int,
    rows: Any,
    index: int,
    seed: int,
    sample: np.ndarray,
) -> int:
    tile = Workspace(workspace).tiles[worker]
    return draw_rows(data_of(*rows), index, seed, Team(*team), tile, Sample(sample))


@entry
def merge_draws(later: np.ndarray, earlier: np.ndarray) -> None:
    merge_samples(Sample(later), Sample(earlier))


@entry
def survey(
    team: Any, workspace: np.ndarray, rows: Any, host: int, seed: int, sample: np.ndarray
) -> int:
    data = hosted(rows, host)
    own, tile = workers_of(Team(*team), Workspace(workspace)).team, Workspace(workspace).tiles[0]
    return take_sample(data, seed, own, tile, Sample(sample))


@entry
def fit(
    team: Any,
    workspace: np.ndarray,
    rows: Any,
    host: int,
    seed: int,
    has_start: bool,
    sample: np.ndarray,
    search: np.ndarray,
    solver: np.ndarray,
    large: np.ndarray,
    surrogate: np.ndarray,
    model: np.ndarray,
) -> int:
    data = hosted(rows, host)
    buffers = Fit(
        Workspace(workspace),
        Sample(sample),
        Search(search),
        Solver(solver),
        Sample(large),
        Surrogate(surrogate),
    )
    return fit_data(data, seed, has_start, Team(*team), buffers, Model(model))


@inlined
def _tabulated(row: np.ndarray) -> Rows:
    return Rows(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8])


@entry
def fit_batch(
    team: Any,
    views: np.ndarray,
    seed: int,
    fitter: np.ndarray,
    model: np.ndarray,
    outcomes: np.ndarray,
    parameters: np.ndarray,
    flags: np.ndarray,
    histories: np.ndarray,
    priors: np.ndarray,
    floors: np.ndarray,
) -> int:
    """Fit each pair of views in turn, and write a row of each of the last six arguments."""
    state, fitted = Fitter(fitter), Model(model)
    solver = state.solver
    for i in range(len(views)):
        data = data_of(_tabulated(views[i, 0]), _tabulated(views[i, 1]), None)
        outcomes[i, STATUS] = status = fit_alone(data, seed, False, Team(*team), state, fitted)
        if status == OK:
            outcomes[i, N_ITER], outcomes[i, CONVERGED] = solver.iteration, solver.converged
            outcomes[i, N_PASSES] = state.sample.n_passes + state.large.n_passes + solver.n_passes
            outcomes[i, WEIGHT], outcomes[i, N_MISSING] = solver.weight, solver.n_missing
            assign(fitted.parameters, Parameters(parameters[i]))
            if fitted.conjugate:
                assign(fitted.prior, Conjugate(priors[i]))
            for k in range(fitted.K):
                flags[i, 0, k] = fitted.collapsed[k] > 0
                flags[i, 1, k] = fitted.has_prior and prior_weight(fitted, owner(fitted, k)) > 0
            for j in range(fitted.D):
                floors[i, j] = max(fitted.floor[j], fitted.resolution[j])
            for step in range(solver.iteration + 1):
                histories[i, step, 0] = solver.history[step]
                histories[i, step, 1] = solver.objectives[step]
    return OK
