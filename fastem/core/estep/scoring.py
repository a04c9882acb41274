"""Passes that write one result for each row."""

import math
from typing import Any

import numpy as np

from ...compiler.jit import entry, helper, inlined
from ...compiler.machine import TILE
from ...compiler.memory import Doubles, zero
from ...compiler.simd import line
from ...kernels.posterior import finish_densities, nearest, softmax, summarise
from ..buffers import Model, Workspace
from ..rows import Rows, reading, transfer, writing
from ..status import BAD_SHAPE, CANCELLED, NOT_FINITE, OK, OVERFLOW
from .complete import check_pass
from .tiles import (
    diagnose,
    form_of,
    is_in_range,
    load_rows,
    load_weights,
    may_be_single,
    measure,
    tile_rows,
)

LOG_DENSITY, LABELS, RESPONSIBILITIES, DISTANCES = range(4)

_SINGLE_CUTOFF, _DOUBLE_CUTOFF = -110.0, -1000.0  # as low as leaves a responsibility normal
_MOST_PULLS = 8


@inlined
def _needs_softmax(result: int) -> bool:
    return (result == LOG_DENSITY) | (result == RESPONSIBILITIES)


@inlined
def _extremes(result: int, workspace: Workspace) -> Doubles:
    """The line in which a row that is too far out shows."""
    return workspace.log_density if _needs_softmax(result) else line(workspace.short_tile, 1)


@helper
def _evaluate(result: int, model: Model, n: int, single: bool, workspace: Workspace) -> bool:
    measure(model, n, single, workspace)
    peaks, ones = form_of(model, single).peaks, workspace.weights
    if _needs_softmax(result):
        cutoff = _SINGLE_CUTOFF if single else _DOUBLE_CUTOFF
        softmax(single, workspace.r, n, model.K, peaks, cutoff, ones, workspace.log_density)
    else:
        nearest(single, workspace.r, n, model.K, peaks, workspace.short_tile)
    summarise(single, _extremes(result, workspace), ones, n, workspace.summary)
    return is_in_range(single, workspace)


@helper
def _evaluate_remote(result: int, model: Model, n: int, workspace: Workspace) -> bool:
    """Score a tile with rows whose distances overflow.

    Such a row has no density. Its responsibilities depend on its direction alone, so it is pulled
    in until they can be computed.
    """
    extremes, is_remote = _extremes(result, workspace), workspace.selected
    zero(is_remote, TILE)
    for _ in range(_MOST_PULLS):
        for row in range(TILE):
            if not math.isfinite(extremes[row]):
                is_remote[row] = 1
                for j in range(model.D):
                    line(workspace.x, j)[row] *= 2.0**-200
        if _evaluate(result, model, n, False, workspace):
            for row in range(n):
                if is_remote[row]:
                    workspace.log_density[row] = -math.inf
                    for k in range(model.K if result == DISTANCES else 0):
                        line(workspace.r, k)[row] = math.inf
            return True
    return False


@helper
def score_rows(result: int, X: Rows, model: Model, workspace: Workspace, out: Rows) -> int:
    absent = reading(None)
    status = check_pass(X, absent, model, workspace)
    if status != OK:
        return status
    if out.n != X.n or out.columns != (1 if result <= LABELS else model.K):
        return BAD_SHAPE
    prefer_single = result != DISTANCES and may_be_single(X, model, workspace)
    first, single = 0, prefer_single
    while first < X.n:
        if workspace.cancelled:
            return CANCELLED
        n = min(tile_rows(single), X.n - first)
        load_weights(absent, first, n, single, workspace)
        load_rows(X, first, n, single, workspace)
        if not _evaluate(result, model, n, single, workspace):
            if single:
                single = False
                continue
            if diagnose(n, workspace) == NOT_FINITE:
                return NOT_FINITE
            if not _evaluate_remote(result, model, n, workspace):
                return OVERFLOW
        tile = workspace.short_tile if result == LABELS else workspace.r
        if result == LOG_DENSITY:
            tile = workspace.given_weights
            finish_densities(single, workspace.log_density, n, model.highest_peak, tile)
        transfer(out, first, n, single and result != LOG_DENSITY, tile)
        first, single = first + n, prefer_single
    return OK


@entry
def score_array(result: int, X: Any, model: np.ndarray, workspace: np.ndarray, out: Any) -> int:
    return score_rows(result, reading(X), Model(model), Workspace(workspace), writing(out))


@entry
def score(X: Any, model: np.ndarray, workspace: np.ndarray, out: Any) -> int:
    """Write each row's log density to `out`, of length N."""
    return score_rows(LOG_DENSITY, reading(X), Model(model), Workspace(workspace), writing(out))


@entry
def labels(X: Any, model: np.ndarray, workspace: np.ndarray, out: Any) -> int:
    """Write the index of each row's likeliest component to `out`, of length N."""
    return score_rows(LABELS, reading(X), Model(model), Workspace(workspace), writing(out))


@entry
def responsibilities(X: Any, model: np.ndarray, workspace: np.ndarray, out: Any) -> int:
    """Write the probability that each row came from each component to `out`, N by K."""
    return score_rows(
        RESPONSIBILITIES, reading(X), Model(model), Workspace(workspace), writing(out)
    )


@entry
def distances(X: Any, model: np.ndarray, workspace: np.ndarray, out: Any) -> int:
    """Write the squared Mahalanobis distance of each row to each component to `out`, N by K."""
    return score_rows(DISTANCES, reading(X), Model(model), Workspace(workspace), writing(out))
