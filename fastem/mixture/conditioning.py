"""The algebra of some columns given others."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.estep.scoring import RESPONSIBILITIES
from ..sources.chunk import Chunk
from ..sources.source import Scoring
from ..sources.team import Team

Columns = int | str | Iterable[int | str]

_BLOCK_VALUES = 2**17  # more call NumPy less often, but leave the cache
_LEAST_BLOCK = 64  # rows: fewer take less memory, but read the whole model for little work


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


def submatrices(covariances: np.ndarray, kept: list[int]) -> np.ndarray:
    return covariances.take(kept, 1).take(kept, 2)


def slopes_of(covariances: np.ndarray, given: list[int], rest: list[int]) -> np.ndarray:
    """Those of the rest on the given columns: (given, rest) for each covariance."""
    factor, n = np.linalg.cholesky(submatrices(covariances, given + rest)), len(given)
    return np.linalg.solve(factor[:, :n, :n].mT, factor[:, n:, :n].mT)


def condition(
    covariances: np.ndarray, given: list[int], rest: list[int], offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How the means move, for `offsets` from them in the given columns, and the covariances left.

    Through the Cholesky factor, so that what is left is positive definite.
    """
    factor, n = np.linalg.cholesky(submatrices(covariances, given + rest)), len(given)
    columns = offsets.reshape(len(factor), -1, n).mT  # those that share a covariance, side by side
    moves = factor[:, n:, :n] @ np.linalg.solve(factor[:, :n, :n], columns)
    half = factor[:, n:, n:] @ factor[:, n:, n:].mT / 2
    return moves.mT.reshape(len(offsets), -1), half + half.mT


@dataclass(frozen=True, kw_only=True)
class Regression(Scoring):
    """Each component's straight line, averaged by the responsibilities of the given columns."""

    given_means: np.ndarray
    rest_means: np.ndarray
    slopes: np.ndarray | None  # of each covariance; None if they are diagonal
    joint: Any  # the mixture, in which `given` and `rest` are positions
    given: list[int]
    rest: list[int]

    def _impute(self, X: np.ndarray) -> np.ndarray:
        """The general way, for holes in `X` and for noise."""
        rows = np.full((len(X), self.joint.n_features), np.nan)
        rows[:, self.given] = X
        return self.joint.impute(rows, threads=1)[:, self.rest]

    def run(self, team: Team, chunk: Chunk, model: np.ndarray, out: np.ndarray) -> None:
        if team.shape.noise:
            step = 1 + _BLOCK_VALUES // self.joint.n_features
            for first in range(0, len(out), step):
                out[first : first + step] = self._impute(chunk.X[first : first + step])
            return
        (K, width), origin = self.rest_means.shape, self.given_means.mean(axis=0)[:, None]
        intercepts, stacked = self.rest_means, np.empty((0, len(origin)))
        if self.slopes is not None:
            intercepts = intercepts + ((origin.T - self.given_means)[:, None] @ self.slopes)[:, 0]
            stacked = self.slopes.mT.reshape(-1, len(origin))
        step = max(_LEAST_BLOCK, _BLOCK_VALUES // max(K, width, *stacked.shape))
        for first in range(0, len(out), step):
            piece = chunk.part(first, min(first + step, len(out)))
            # The rows run along the last axis, because NumPy is slow where that is short.
            shares = np.empty((K, len(piece.X)))
            team.score(piece, RESPONSIBILITIES, model, shares.T)
            shares /= shares.sum(axis=0)  # float32's error would scale with the means
            expected = intercepts.T @ shares
            if self.slopes is not None:
                lines = stacked @ np.subtract(piece.X.T, origin, order="C")
                if len(self.slopes) > 1:
                    lines = np.einsum("kn,krn->rn", shares, lines.reshape(K, width, -1))
                expected += lines
                if team.shape.missing and (has_holes := np.isnan(piece.X).any(axis=1)).any():
                    expected[:, has_holes] = self._impute(piece.X[has_holes]).T
            out[first : first + step] = expected.T
