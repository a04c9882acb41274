"""What downstream models take from a mixture: sums over the rows, and each row's top components."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import core
from ..core.estep.scoring import RESPONSIBILITIES
from ..core.model.buffers import Model
from ..core.settings import whole_number
from ..sources.chunk import Chunk, raise_for
from ..sources.source import Scoring, Source
from ..sources.team import Team
from .evaluation import evaluate, gather, result_type
from .parameters import public_shape


class Statistics(NamedTuple):
    """Sums over the rows, each weighted by its weight and by a component's responsibility."""

    mass: np.ndarray
    """(K,), of 1."""
    sum: np.ndarray
    """(K, D), of the rows."""
    scatter: np.ndarray
    """Of the products of the rows' offsets from the mixture's means, shaped like `covariances`."""
    log_likelihood: float


def statistics_of(source: Source, model: np.ndarray, threads: int | None) -> Statistics:
    shape, (_, sums) = Model(model).shape, gather(source, model, threads)
    mass, total = np.empty(shape.K), np.empty((shape.K, shape.D))
    scatter = np.empty(shape.covariances)
    raise_for(core.moments(sums.array, model, mass, total, scatter))
    return Statistics(mass, total, scatter.reshape(public_shape(shape)), sums.log_likelihood)


@dataclass(frozen=True)
class _Ranking(Scoring):
    """Each row of its output has the indices and then the probabilities."""

    def run(self, team: Team, chunk: Chunk, model: np.ndarray, out: np.ndarray) -> None:
        n = out.shape[1] // 2
        team.rank(chunk, model, out[:, :n], out[:, n:])


def top_of(source: Source, n: int, model: np.ndarray, threads: int | None) -> tuple[Any, Any]:
    shape = Model(model).shape
    if whole_number(n, "n", 1) > shape.K:
        raise ValueError(f"n is {n}, but the mixture has only {shape.K} components")
    dtype = result_type(RESPONSIBILITIES, source.single)
    both = evaluate(
        source, _Ranking(RESPONSIBILITIES, (2 * n,), dtype, None), shape, model, None, threads
    )
    return both[:, :n].astype(np.intp), both[:, n:].copy()
