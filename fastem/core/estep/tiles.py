"""The steps that every pass takes with a tile: pack it, weigh it and measure its distances."""

import math

from ...compiler.jit import helper, inlined
from ...compiler.machine import TILE
from ...compiler.simd import line
from ...kernels.distances import axis_distances, full_distances, whiten
from ...kernels.linalg import triangle
from ...kernels.pack import lay_weights, pad
from ..buffers import DIAG, FULL, SPHERICAL, Factored, Model, Workspace
from ..rows import ABSENT, Rows, transfer
from ..status import BAD_WEIGHT, NOT_FINITE, OK, OVERFLOW

WEIGHTED_SUM, WEIGHT, EXTREME = range(3)
"""What `summarise` leaves in a workspace's `summary`."""

LARGEST_WEIGHT = 1e100
_SINGLE_EXTREME = 1e4


@inlined
def tile_rows(single: bool) -> int:
    return 2 * TILE if single else TILE


@inlined
def may_be_single(X: Rows, model: Model, workspace: Workspace) -> bool:
    return X.copy_single != 0 and model.single and workspace.single


@inlined
def form_of(model: Model, single: bool) -> Factored:
    return model.single_form if single else model.double_form


@helper
def load_rows(X: Rows, first: int, n: int, single: bool, workspace: Workspace) -> None:
    transfer(X, first, n, single, workspace.x)
    pad(single, workspace.x, n, X.columns)


@helper
def load_weights(weights: Rows, first: int, n: int, single: bool, workspace: Workspace) -> int:
    """Lay out the tile's weights in units of the largest, which float32 can always hold."""
    given, unit = workspace.given_weights, 0.0
    if weights.n == ABSENT:
        given[0] = 1.0
    else:
        transfer(weights, first, n, False, given)
        for row in range(n):
            if not 0 <= given[row] <= LARGEST_WEIGHT:
                return BAD_WEIGHT
            unit = max(unit, given[row])
    workspace.unit = unit if unit > 0 else 1.0
    lay_weights(single, given, weights.n != ABSENT, n, workspace.unit, workspace.weights)
    return OK


@helper
def measure(model: Model, n: int, single: bool, workspace: Workspace) -> None:
    """Fill the workspace's `r` with the squared distance of each row to each component."""
    form, K, D = form_of(model, single), model.K, model.D
    x, means, scales, out = workspace.x, form.means[0], form.scales[0], workspace.r
    lowers, scratch = form.lowers[0], workspace.substituted
    if model.kind == DIAG:
        axis_distances(single, x, n, K, D, means, scales, True, out)
    elif model.kind == SPHERICAL:
        axis_distances(single, x, n, K, D, means, form.radii, False, out)
    elif model.whitened:
        whiten(single, x, n, D, form.origin, scales, lowers, scratch, workspace.other_x)
        axis_distances(single, workspace.other_x, n, K, D, means, form.radii, False, out)
    else:
        lower_step = triangle(D) if model.kind == FULL else 0
        full_distances(single, x, n, K, D, means, scales, lowers, lower_step, scratch, out)


@inlined
def is_in_range(single: bool, workspace: Workspace) -> bool:
    """Whether no row of the summarised tile is too far out for this precision."""
    return workspace.summary[EXTREME] < (_SINGLE_EXTREME if single else math.inf)


@helper
def diagnose(n: int, workspace: Workspace) -> int:
    """Why a float64 tile is out of range."""
    for j in range(workspace.D):
        for row in range(n):
            if not math.isfinite(line(workspace.x, j)[row]):
                return NOT_FINITE
    return OVERFLOW
