"""Give a component to rows that a model explains badly.

k-means would rather halve a large cluster than spend a centre on a small, distant one. The
likelihood says otherwise.
"""

import math

from ...compiler.jit import helper
from ...compiler.machine import TILE
from ...compiler.memory import copy, zero
from ...compiler.simd import line
from ...kernels.posterior import nearest
from ..buffers import Model, Workspace, owner
from ..estep.tiles import load_rows, measure
from ..model.maximization import normalise
from ..model.preparation import prepare_model
from ..status import OK
from .kmeans import Clustering, index_of_least
from .sampling import Sample, rows_of

_WORTHWHILE = 2e-3  # excess squared distance per unit of weight


@helper
def find_stray(model: Model, sample: Sample, workspace: Workspace, clustering: Clustering) -> int:
    """The row that is furthest beyond its component's reach, or -1 if too few are.

    Also labels the rows, and notes in `loss` what each component's removal would cost.
    """
    if prepare_model(model) != OK:
        return -1
    X, _ = rows_of(sample)
    found, loss, weights = workspace.short_tile, clustering.loss, sample.weights
    reach = model.D + 7 * math.sqrt(model.D) + 18  # one normal row in a million lies further out
    stray, furthest, excess = -1, 0.0, 0.0
    zero(loss, model.K)
    for first in range(0, X.n, TILE):
        n = min(TILE, X.n - first)
        load_rows(X, first, n, False, workspace)
        measure(model, n, False, workspace)
        nearest(False, workspace.r, n, model.K, model.double_form.peaks, found)
        copy(found, n, clustering.label + first)
        for row in range(n):
            k, weight = int(found[row]), weights[first + row]
            beyond = line(workspace.r, k)[row] - reach
            loss[k] += weight * (line(found, 2)[row] - line(found, 1)[row])
            excess += weight * (max(beyond, 0.0) - _WORTHWHILE)
            if weight * beyond > furthest:
                stray, furthest = first + row, weight * beyond
    return stray if excess > 0 else -1


@helper
def move_to_stray(stray: int, sample: Sample, clustering: Clustering, model: Model) -> None:
    """Move the component that is cheapest to lose onto the row that `find_stray` found."""
    parameters, host = model.parameters, int(clustering.label[stray])
    k = index_of_least(clustering.loss, model.K)
    for j in range(model.D):
        parameters.means[k, j] = sample.columns[j, stray]
    source = parameters.covariances[owner(model, host)]
    target = parameters.covariances[owner(model, k)]
    copy(source, parameters.each, target)
    parameters.weights[k] = parameters.weights[host] / 100
    normalise(parameters.weights, model.K)
