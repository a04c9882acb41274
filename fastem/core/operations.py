"""The public operations. Each checks its arguments before it writes anything."""

import math
from typing import Any

import numpy as np

from ..compiler.buffers import extent, valid
from ..compiler.jit import entry, helper, inlined
from ..compiler.memory import address_of, dense_doubles
from ..compiler.table import process_token
from ..compiler.views import ABSENT, REAL, Rows
from .data import Data, data_of, has_shape, overlap, touches, writing
from .estep.blocks import add_rows
from .estep.scoring import (
    DISTANCES,
    LABELS,
    LOG_COMPONENTS,
    LOG_DENSITY,
    RESPONSIBILITIES,
    score_rows,
)
from .estep.top import rank_rows
from .estep.workspace import Workspace, workers_of
from .model.buffers import Model
from .model.maximization import maximize_model
from .model.preparation import prepare_model
from .model.shape import are_alike
from .model.statistics import Statistics, clear_for, merge_statistics, write_moments
from .status import (
    BAD_ARGUMENT,
    BAD_BUFFER,
    BAD_OUTPUT,
    BAD_SHAPE,
    MISMATCH,
    NOT_PREPARED,
    OK,
    RECENTRED,
)
from .team import no_team
from .whole import Fitter, fit_alone


@helper
def _check_pair(first: Any, second: Any) -> int:
    if not (valid(first) and valid(second)):
        return BAD_BUFFER
    return OK if are_alike(first, second) else MISMATCH


@helper
def _check_workspace(model: Model, workspace: Workspace) -> int:
    status = _check_pair(model, workspace)
    return BAD_BUFFER if status != BAD_BUFFER and workspace.token != process_token() else status


@helper
def _check_pass(data: Data, model: Model, workspace: Workspace, needs_parameters: bool) -> int:
    status = _check_workspace(model, workspace)
    if status != OK or not has_shape(data, model.D):
        return status or BAD_SHAPE
    if data.labels.n != ABSENT and not model.labelled:
        return BAD_ARGUMENT
    return OK if model.prepared or not needs_parameters else NOT_PREPARED


@entry
def prepare(model: np.ndarray) -> int:
    """Check and factor a model's parameters. Call it after writing to them."""
    view = Model(model)
    return prepare_model(no_team(), view) if valid(view) else BAD_BUFFER


@entry
def clear(model: np.ndarray, statistics: np.ndarray) -> int:
    """Empty the statistics, ready for a pass under this model."""
    view, stats = Model(model), Statistics(statistics)
    status = _check_pair(view, stats) or (OK if view.prepared else NOT_PREPARED)
    if status == OK:
        clear_for(view, stats)
    return status


@helper
def _check_sums(data: Data, model: Model, workspace: Workspace, stats: Statistics) -> int:
    return _check_pair(model, stats) or _check_pass(data, model, workspace, True)


@helper
def _accumulate(data: Data, model: Model, workspace: Workspace, stats: Statistics) -> int:
    status = _check_sums(data, model, workspace, stats)
    return status or add_rows(data, model, no_team(), workspace.tiles[0], stats)


@entry
def accumulate(
    X: Any, weights: Any, model: np.ndarray, workspace: np.ndarray, statistics: np.ndarray
) -> int:
    """Add the rows of `X` to the statistics. `weights` may be None."""
    data = data_of(X, weights, None)
    return _accumulate(data, Model(model), Workspace(workspace), Statistics(statistics))


@entry
def accumulate_labelled(
    X: Any,
    weights: Any,
    labels: Any,
    model: np.ndarray,
    workspace: np.ndarray,
    statistics: np.ndarray,
) -> int:
    """As `accumulate`, for a `labelled` model. A label of -1 leaves its row free."""
    data = data_of(X, weights, labels)
    return _accumulate(data, Model(model), Workspace(workspace), Statistics(statistics))


@entry
def merge(part: np.ndarray, whole: np.ndarray) -> int:
    """Add the statistics `part` to `whole`."""
    source, target = Statistics(part), Statistics(whole)
    status = _check_pair(source, target)
    if status == OK:
        merge_statistics(source, target)
    return status


@entry
def log_likelihood(statistics: np.ndarray) -> float:
    """The total over the rows accumulated, or NaN if this is no statistics buffer."""
    stats = Statistics(statistics)
    return stats.log_likelihood if valid(stats) else math.nan


@entry
def maximize(statistics: np.ndarray, workspace: np.ndarray, model: np.ndarray) -> int:
    """Replace the model by the one that fits the statistics best, prepared.

    RECENTRED means that the model is unchanged, and the same rows must be accumulated again.
    """
    view, scratch, stats = Model(model), Workspace(workspace), Statistics(statistics)
    status = _check_pair(view, stats) or _check_workspace(view, scratch)
    status = status or (OK if view.prepared else NOT_PREPARED)
    return status or maximize_model(stats, workers_of(no_team(), scratch), view)


@entry
def step(
    X: Any, weights: Any, workspace: np.ndarray, statistics: np.ndarray, model: np.ndarray
) -> int:
    """One EM iteration on `X`. The statistics are left holding the pass under the old model."""
    data, view = data_of(X, weights, None), Model(model)
    scratch, stats = Workspace(workspace), Statistics(statistics)
    status = _check_sums(data, view, scratch, stats)
    if status == OK:
        clear_for(view, stats)
        status = RECENTRED
    while status == RECENTRED:
        status = add_rows(data, view, no_team(), scratch.tiles[0], stats)
        status = status or maximize_model(stats, workers_of(no_team(), scratch), view)
    return status


@inlined
def _is_signed(rows: Rows) -> bool:
    return rows.largest == REAL or (rows.largest > 1 and rows.largest >> (8 * rows.width - 2) == 1)


@helper
def _check_output(
    out: Rows, columns: int, are_labels: bool, data: Data, model: Model, workspace: Workspace
) -> int:
    if out.n != data.X.n or out.columns != columns:
        return BAD_SHAPE
    holds_result = out.largest >= (model.K - 1 if are_labels else REAL)
    holds_result &= not model.noise or _is_signed(out)
    is_in_buffer = touches(out, *extent(model)) or touches(out, *extent(workspace))
    return BAD_OUTPUT if not holds_result or is_in_buffer or overlap(data.X, out) else OK


@helper
def _score(result: int, data: Data, model: Model, workspace: Workspace, out: Rows) -> int:
    status = _check_pass(data, model, workspace, True) or _check_output(
        out, 1 if result <= LABELS else model.K, result == LABELS, data, model, workspace
    )
    return status or score_rows(result, data, model, no_team(), workspace.tiles[0], out)


@entry
def score(X: Any, model: np.ndarray, workspace: np.ndarray, out: Any) -> int:
    """Write each row's log density to `out`, of length N."""
    return _score(
        LOG_DENSITY, data_of(X, None, None), Model(model), Workspace(workspace), writing(out)
    )


@entry
def labels(X: Any, model: np.ndarray, workspace: np.ndarray, out: Any) -> int:
    """Write the index of each row's likeliest component to `out`, of length N."""
    return _score(LABELS, data_of(X, None, None), Model(model), Workspace(workspace), writing(out))


@entry
def responsibilities(X: Any, model: np.ndarray, workspace: np.ndarray, out: Any) -> int:
    """Write the probability that each row came from each component to `out`, N by K."""
    data = data_of(X, None, None)
    return _score(RESPONSIBILITIES, data, Model(model), Workspace(workspace), writing(out))


@entry
def distances(X: Any, model: np.ndarray, workspace: np.ndarray, out: Any) -> int:
    """Write the squared Mahalanobis distance of each row to each component to `out`, N by K."""
    return _score(
        DISTANCES, data_of(X, None, None), Model(model), Workspace(workspace), writing(out)
    )


@entry
def log_components(X: Any, model: np.ndarray, workspace: np.ndarray, out: Any) -> int:
    """Write the log density of each row under each component, weight included, to `out`, N by K."""
    data = data_of(X, None, None)
    return _score(LOG_COMPONENTS, data, Model(model), Workspace(workspace), writing(out))


@helper
def _top(data: Data, model: Model, workspace: Workspace, indices: Rows, shares: Rows) -> int:
    status = _check_pass(data, model, workspace, True)
    if status != OK or not 1 <= indices.columns <= model.K:
        return status or BAD_SHAPE
    status = _check_output(indices, indices.columns, True, data, model, workspace)
    status = status or _check_output(shares, indices.columns, False, data, model, workspace)
    status = status or (BAD_OUTPUT if overlap(indices, shares) else OK)
    return status or rank_rows(data, model, no_team(), workspace, indices, shares)


@entry
def top(X: Any, model: np.ndarray, workspace: np.ndarray, indices: Any, probabilities: Any) -> int:
    """Write each row's n likeliest components and their probabilities. Both outputs are N by n."""
    outputs = writing(indices), writing(probabilities)
    return _top(data_of(X, None, None), Model(model), Workspace(workspace), *outputs)


@entry
def moments(statistics: np.ndarray, model: np.ndarray, mass: Any, total: Any, scatter: Any) -> int:
    """Write the statistics' mass (K), sum of the rows (K by D) and scatter about the model's means.

    `scatter` is shaped like `covariances(model)`. All three are float64, in C order.
    """
    stats, view = Statistics(statistics), Model(model)
    if not (valid(stats) and valid(view)):
        return BAD_BUFFER
    if not (stats.K == view.K and stats.D == view.D and stats.kind == view.kind):
        return MISMATCH
    sizes = view.K, view.K * view.D, view.parameters.count * view.parameters.each
    if mass.size != sizes[0] or total.size != sizes[1] or scatter.size != sizes[2]:
        return BAD_SHAPE
    outputs = dense_doubles(mass), dense_doubles(total), dense_doubles(scatter)
    if not (address_of(outputs[0]) and address_of(outputs[1]) and address_of(outputs[2])):
        return BAD_OUTPUT
    write_moments(stats, view, *outputs)
    return OK


@helper
def _fit(data: Data, seed: int, has_start: bool, fitter: Fitter, model: Model) -> int:
    if not valid(fitter):
        return BAD_BUFFER
    solver = fitter.solver
    solver.log_likelihood, solver.iteration, solver.converged = math.nan, 0, False
    status = _check_pass(data, model, fitter.workspace, has_start)
    if status == OK and model.fixed and not has_start:
        return BAD_ARGUMENT
    return status or fit_alone(data, seed, has_start, no_team(), fitter, model)


@entry
def fit(X: Any, weights: Any, seed: int, fitter: np.ndarray, model: np.ndarray) -> int:
    """Find a start and fit the model to `X`. `weights` may be None."""
    return _fit(data_of(X, weights, None), seed, False, Fitter(fitter), Model(model))


@entry
def fit_labelled(
    X: Any, weights: Any, labels: Any, seed: int, fitter: np.ndarray, model: np.ndarray
) -> int:
    """As `fit`, for a `labelled` model. A label of -1 leaves its row free."""
    return _fit(data_of(X, weights, labels), seed, False, Fitter(fitter), Model(model))


@entry
def refit(X: Any, weights: Any, fitter: np.ndarray, model: np.ndarray) -> int:
    """Fit a prepared model to `X`, starting from where it is."""
    return _fit(data_of(X, weights, None), 0, True, Fitter(fitter), Model(model))


@entry
def outcome(fitter: np.ndarray) -> tuple[float, int, bool]:
    """The last fit's log-likelihood, its iterations, and whether it converged."""
    state = Fitter(fitter)
    if not valid(state):
        return math.nan, 0, False
    return state.solver.log_likelihood, state.solver.iteration, state.solver.converged


@entry
def is_degenerate(model: np.ndarray, k: int) -> bool:
    """Whether the last M-step found component k empty, or held it at the variance floor."""
    view = Model(model)
    return valid(view) and 0 <= k < view.K and view.collapsed[k] > 0
