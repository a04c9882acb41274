"""The algebra of some columns given others."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..core.estep.scoring import RESPONSIBILITIES
from ..sources.chunk import Chunk
from ..sources.source import Scoring
from ..sources.team import Team

Columns = int | str | Iterable[int | str]

_BLOCK_VALUES = 2**17


def positions(columns: Columns, names: tuple[str, ...] | None, D: int) -> list[int]:
    """Where the columns, given by name or by position, are."""
    found = []
    for column in (
        columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
    ):
        if isinstance(column, str):
            if column not in (names or ()):
                raise ValueError(
                    f"there is no column {column!r}; the mixture's names are {list(names or ())}"
                )
            found.append((names or ()).index(column))
        elif isinstance(column, bool) or not -D <= operator.index(column) < D:
            raise ValueError(f"there is no column {column}; the mixture has {D}")
        else:
            found.append(operator.index(column) % D)
    if not found or len(set(found)) < len(found):
        raise ValueError("columns must name at least one column, and none twice")
    return found


def others(given: list[int], D: int) -> list[int]:
    if len(given) == D:
        raise ValueError("every column is given, so none is left to describe")
    return sorted(set(range(D)).difference(given))


def split(
    covariances: np.ndarray, given: list[int], rest: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The slopes of the rest on the given columns, (..., given, rest), and the covariances left.

    Through the Cholesky factor, so that what is left is positive definite.
    """
    order, n = given + rest, len(given)
    factor = np.linalg.cholesky(covariances[..., order, :][..., order])
    slopes = np.linalg.solve(factor[..., :n, :n].mT, factor[..., n:, :n].mT)
    return slopes, factor[..., n:, n:] @ factor[..., n:, n:].mT


@dataclass(frozen=True, kw_only=True)
class Regression(Scoring):
    """Each component's straight line, averaged by the responsibilities of the given columns."""

    given_means: np.ndarray
    rest_means: np.ndarray
    slopes: np.ndarray | None  # None if the columns are independent within components

    def run(self, team: Team, chunk: Chunk, model: np.ndarray, out: np.ndarray) -> None:
        (K, width), origin = self.rest_means.shape, self.given_means.mean(axis=0)
        if self.slopes is not None:
            intercepts = self.rest_means + np.einsum(
                "kg,kgr->kr", origin - self.given_means, self.slopes
            )
            side_by_side = np.hstack(list(self.slopes))
        step = 1 + _BLOCK_VALUES // max(K * width, len(origin))
        for first in range(0, len(out), step):
            piece = chunk.part(first, min(first + step, len(out)))
            shares = np.empty((len(piece.X), K))
            team.score(piece, RESPONSIBILITIES, model, shares)
            shares /= (shares @ np.ones(K))[:, None]  # float32's error would scale with the means
            if self.slopes is None:
                out[first : first + step] = shares @ self.rest_means
            else:
                lines = ((piece.X - origin) @ side_by_side).reshape(-1, K, width)
                out[first : first + step] = (
                    np.einsum("nk,nkr->nr", shares, lines) + shares @ intercepts
                )
