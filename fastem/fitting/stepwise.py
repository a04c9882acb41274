"""A step of stepwise EM (Cappé and Moulines, 2009), and a test for rows that drift."""

from collections.abc import Callable

import numpy as np

from .. import core
from ..core import needs
from ..core.estep.workspace import Workspace
from ..core.hyperparameters import Prior
from ..core.model.buffers import Model
from ..core.model.conjugate import with_prior
from ..core.model.recall import recall, recall_under_prior
from ..core.model.statistics import Statistics, statistics_plan
from ..mixture import Mixture
from ..sources.chunk import Chunk, raise_for
from ..sources.team import Team

# Sampling noise may explain this many times the divergence that it gives normal clusters. Less
# would notice a fainter change, and refit rows that are in random order for nothing.
_NOISE_MARGIN = 1.5


def stepper(
    mixture: Mixture, seen: float, model: np.ndarray, prior: Prior | None, rows: Chunk, threads: int
) -> Callable[[float], Mixture]:
    """Make an E-step on the rows. Return the M-step, given the weight of `mixture` beside them.

    `model` brings the floor and the ridge. `mixture` comes from rows of the weight `seen`.
    """
    model = with_prior(model, prior, False)
    shape = Model(model).shape
    team = Team(shape, False, threads, needs.E_STEP | needs.M_STEP, len(rows.X))
    past, new = statistics_plan(shape).allocate_many(2)
    mixture._copy_to(model)
    raise_for(core.prepare(model) or core.clear(model, new))
    team.accumulate(rows, model, new)

    def maximize(past_weight: float) -> Mixture:
        moved, both = model.copy(), new.copy()
        if prior:  # where the past is discounted, the prior keeps its ratio to all the rows
            held, weight = Model(moved).prior, Statistics(new).weight
            held.strength = min(past_weight / seen, 1.0) if seen else 0.0
            scratch = Workspace(team.workspace).scratches[0].array
            raise_for(recall_under_prior(moved, past_weight, scratch, past))
            held.strength = min((past_weight + weight) / (seen + weight), 1.0)
        else:
            recall(model, past_weight, past)
        while True:
            status = core.merge(past, both) or core.maximize(both, team.workspace, moved)
            if status != core.RECENTRED:
                raise_for(status)
                return Mixture._of(shape, Model(moved).parameters.array, rows.columns)
            team.accumulate(rows, moved, both)

    return maximize


def drift_of(halfway: Mixture, past: Mixture, weights: np.ndarray, past_rows: int) -> float:
    """By how much more than sampling noise some rows differ from the past, in nats a row.

    Their own mixture may be singular, so this goes by the one `halfway` there, which diverges a
    quarter as much. The weights are judged apart, or the noise of a large model would hide them.
    """
    shape, shares = past._shape, weights / weights.sum()
    noise = _NOISE_MARGIN * (float(np.einsum("i,i", shares, shares)) + 1 / past_rows) / 2
    counts = shape.K - 1, shape.free_parameters() - (shape.K - 1)
    parts = zip(_divergences(halfway, past), counts, strict=True)
    return sum(max(4 * divergence - noise * count, 0.0) for divergence, count in parts)


def _divergences(new: Mixture, old: Mixture) -> tuple[float, float]:
    """The Kullback-Leibler divergence of the weights, and on average that of the components."""
    weights, shift, D = new.weights, new.means - old.means, new.n_features
    if new._shape.matrix_side > 1:
        whiten = np.linalg.inv(np.linalg.cholesky(old._stored))
        shift, ratio = (whiten @ shift[..., None])[..., 0], whiten @ new._stored @ whiten.mT
        spread = ratio.trace(0, 1, 2) - np.linalg.slogdet(ratio)[1]
    else:
        variances = old.variances
        shift, ratio = shift / np.sqrt(variances), new.variances / variances
        spread = (ratio - np.log(ratio)).sum(axis=1)
    of_weights = weights @ np.log((weights + 1e-300) / (old.weights + 1e-300))
    return float(of_weights), float(weights @ (spread - D + (shift * shift).sum(axis=1))) / 2
