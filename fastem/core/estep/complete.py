"""The E-step: one pass over rows that adds to the sufficient statistics."""

from typing import Any

import numpy as np

from ...compiler.jit import entry, helper, inlined
from ...compiler.machine import REGISTER_BYTES, STRIP
from ...compiler.memory import Doubles
from ...compiler.simd import line
from ...kernels.moments import axis_moments, compact, full_moments, last_strip, select_rows
from ...kernels.posterior import nearest, softmax, summarise
from ..buffers import Model, Statistics, Workspace, check_pair, check_workspace, has_matrices, owner
from ..rows import Rows, are_data, reading
from ..status import BAD_SHAPE, CANCELLED, NOT_PREPARED, OK
from .tiles import (
    EXTREME,
    WEIGHT,
    WEIGHTED_SUM,
    diagnose,
    form_of,
    is_in_range,
    load_rows,
    load_weights,
    may_be_single,
    measure,
    tile_rows,
)

# Responsibilities below 2**cutoff are dropped: their moments could be subnormal, which is slow.
_SINGLE_CUTOFF, _DOUBLE_CUTOFF = -64.0, -800.0

LEAST_SINGLE_MASS = 2.0 ** (_SINGLE_CUTOFF + 24)
LEAST_MASS = 2.0 ** (_DOUBLE_CUTOFF + 53)
"""The least share of the total weight that the cutoff leaves right to rounding."""


@inlined
def _most_to_select(stats: Statistics, n: int, single: bool) -> int:
    """Below how many of a tile's rows it pays to copy those and leave out the rest."""
    lanes = REGISTER_BYTES // (4 if single else 8)
    cycles = 1 + stats.D / 4 if has_matrices(stats) and not stats.pooled else 1.0  # a vector
    if cycles * stats.D < 8:
        return 0
    return int(n * cycles / (cycles + lanes))


@inlined
def _add_full(
    x: Doubles,
    r: Doubles,
    n: int,
    single: bool,
    centre: Doubles,
    workspace: Workspace,
    first: Doubles,
    second: Doubles,
) -> None:
    D, unit, strip = workspace.D, workspace.unit, workspace.short_tile
    full_moments(single, x, r, n, D, last_strip(D), centre, unit, strip, first, second)


@helper
def _add_columns(
    x: Doubles,
    r: Doubles,
    n: int,
    single: bool,
    k: int,
    start: int,
    end: int,
    workspace: Workspace,
    stats: Statistics,
) -> None:
    """Component k's moments in some columns, without products of different columns."""
    centre = stats.centres[k] + start
    first = stats.first[k] + start
    second = stats.second[k] + start
    axis_moments(
        single,
        line(x, start),
        r,
        n,
        end - start,
        centre,
        workspace.unit,
        not stats.pooled,
        first,
        second,
    )


@helper
def add_moments(
    n: int, single: bool, negligible: float, workspace: Workspace, stats: Statistics
) -> None:
    """Add the tile, under the responsibilities in the workspace's `r`, to the statistics."""
    D, selected, dense, n_dense = stats.D, workspace.selected + 1, workspace.dense, 0
    most, by_columns = _most_to_select(stats, n, single), stats.pooled or not has_matrices(stats)
    for k in range(stats.K):
        x, r = workspace.x, line(workspace.r, k)
        select_rows(single, r, n, workspace.unit, negligible, most, stats.mass + k, selected)
        count = selected[-1] if selected[-1] < most else n
        if 0 < count < n:
            compact(single, x, r, D, selected, workspace.other_x, workspace.selected_r)
            x, r = workspace.other_x, workspace.selected_r
        if count == n and by_columns:
            dense[n_dense], n_dense = k, n_dense + 1
        elif count > 0 and by_columns:
            _add_columns(x, r, count, single, k, 0, D, workspace, stats)
        elif count > 0:
            second = stats.second[owner(stats, k)]
            _add_full(x, r, count, single, stats.centres[k], workspace, stats.first[k], second)
    x = workspace.x
    for start in range(0, D, STRIP):  # these columns stay in the cache while all components pass
        for i in range(n_dense):
            r, end = line(workspace.r, dense[i]), min(start + STRIP, D)
            _add_columns(x, r, n, single, dense[i], start, end, workspace, stats)
    if stats.pooled:
        unused = workspace.vectors[0]
        _add_full(
            x, workspace.weights, n, single, stats.centres[0], workspace, unused, stats.second[0]
        )


@inlined
def _weigh_components(
    model: Model, n: int, single: bool, classified: bool, workspace: Workspace
) -> None:
    """From distances to responsibilities, and to a summary of the log densities."""
    peaks, weights, summary = form_of(model, single).peaks, workspace.weights, workspace.summary
    if classified:
        nearest(single, workspace.r, n, model.K, peaks, workspace.short_tile)
        summarise(single, line(workspace.short_tile, 1), weights, n, summary)
        summary[WEIGHTED_SUM] *= -0.5
    else:
        cutoff = _SINGLE_CUTOFF if single else _DOUBLE_CUTOFF
        softmax(single, workspace.r, n, model.K, peaks, cutoff, weights, workspace.log_density)
        summarise(single, workspace.log_density, weights, n, summary)


@helper
def accumulate_rows(
    X: Rows, weights: Rows, model: Model, workspace: Workspace, stats: Statistics
) -> int:
    prefer_single = stats.allow_single and may_be_single(X, model, workspace)
    summary = workspace.summary
    first, single = 0, prefer_single
    while first < X.n:
        n = min(tile_rows(single), X.n - first)
        status = (
            CANCELLED if workspace.cancelled else load_weights(weights, first, n, single, workspace)
        )
        if status != OK:
            return status
        load_rows(X, first, n, single, workspace)
        measure(model, n, single, workspace)
        _weigh_components(model, n, single, stats.classified, workspace)
        if not is_in_range(single, workspace):
            if not single:
                return diagnose(n, workspace)
            single = False
            continue
        stats.rows += n
        stats.weight += summary[WEIGHT] * workspace.unit
        log_likelihood = summary[WEIGHTED_SUM] + summary[WEIGHT] * model.highest_peak
        stats.log_likelihood += log_likelihood * workspace.unit
        stats.used_single |= single
        if not stats.likelihood_only:
            # Even if every row were left out at this share, and each lay as far out as one with
            # such a share can, no moment would change by more than its rounding error.
            farthest = 2 * (summary[EXTREME] + 50)
            negligible = (2.0**-23 if single else 2.0**-52) / (X.n * farthest)
            add_moments(n, single, negligible, workspace, stats)
        first, single = first + n, prefer_single
    return OK


@helper
def check_pass(X: Rows, weights: Rows, model: Model, workspace: Workspace) -> int:
    status = check_workspace(model, workspace)
    if status != OK:
        return status
    if not are_data(X, weights, model.D):
        return BAD_SHAPE
    return OK if model.prepared else NOT_PREPARED


@entry
def accumulate(
    X: Any, weights: Any, model: np.ndarray, workspace: np.ndarray, statistics: np.ndarray
) -> int:
    """Add the rows of `X` to the statistics. `weights` may be None."""
    rows, row_weights = reading(X), reading(weights)
    view, scratch, stats = Model(model), Workspace(workspace), Statistics(statistics)
    status = check_pair(view, stats) or check_pass(rows, row_weights, view, scratch)
    return status or accumulate_rows(rows, row_weights, view, scratch, stats)
