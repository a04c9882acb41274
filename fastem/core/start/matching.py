"""Number the components of a start so that component k holds the rows that are labelled k."""

from ...compiler.jit import helper
from ...compiler.memory import Matrix, copy, zero
from ...compiler.simd import line
from ...compiler.table import routine
from ..estep.tiles import Tile, find_responsibilities, for_each_tile, measure
from ..model.buffers import Model, owner
from ..model.ordering import swap_components
from ..model.preparation import prepare_model
from ..model.statistics import LEAST_SINGLE_SHARE
from ..status import OK
from ..team import Team
from .sample import Sample, rows_of

_LEAST_WEIGHT = 1e-6  # of the heaviest's


@helper
def _add_agreement(tile: Tile, model: Model, agreement: Matrix) -> int:
    measure(model, tile)
    find_responsibilities(model, LEAST_SINGLE_SHARE, tile)
    for row in range(tile.n):
        for k in range(model.K if tile.labels[row] > 0 else 0):
            agreement[int(tile.labels[row]) - 1, k] += line(tile.r, k)[row] * tile.unit
    return OK


@routine
def make_room(model: Model) -> int:
    """Give a little weight to each component that has none, or it could not hold a labelled row."""
    parameters, heaviest = model.parameters, 0
    weights, covariances = parameters.weights, parameters.covariances
    for k in range(model.K):
        heaviest = k if weights[k] > weights[heaviest] else heaviest
    for k in range(model.K):
        if weights[k] == 0:
            weights[k] = _LEAST_WEIGHT * weights[heaviest]
            weights[heaviest] -= weights[k]
            if not covariances[owner(model, k), 0] > 0:  # that of an empty cluster
                copy(covariances[heaviest], parameters.each, covariances[k])
    return OK


@routine
def match_labels(sample: Sample, team: Team, tile: Tile, agreement: Matrix, model: Model) -> int:
    """The pairs that agree most go first. The sample has no holes, and `agreement` is K by K."""
    K = model.K
    zero(agreement[0], K * K)
    status = (
        make_room(model)
        or prepare_model(team, model)
        or for_each_tile(rows_of(sample), False, team, tile, _add_agreement, (model, agreement))
    )
    for _ in range(K if status == OK else 0):
        best = 0
        for i in range(K * K):
            best = i if agreement[0, i] > agreement[0, best] else best
        label, k = best // K, best % K
        swap_components(model, k, label)
        for other in range(K):
            agreement[other, k], agreement[other, label] = agreement[other, label], -1.0
        for other in range(K):
            agreement[label, other] = -1.0
    model.prepared = False
    return status


@helper
def fewest_labelled(sample: Sample, K: int, scratch: Matrix) -> float:
    """The sampled rows of the rarest label, or very many if every row has a label."""
    counts = scratch[0]
    zero(counts, K)
    unlabelled, fewest = 0, float(sample.count)
    for i in range(sample.count):
        if sample.labels[i] < 0:
            unlabelled += 1
        else:
            counts[int(sample.labels[i])] += 1
    for k in range(K):
        fewest = min(fewest, counts[k])
    return fewest if unlabelled else 1e300
