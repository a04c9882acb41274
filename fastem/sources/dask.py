"""Rows in a Dask array. Each block is summed where it lives, and only the sums travel.

Tasks are plain functions: a compiled one would be pickled, and miss the workers' disk cache.
"""

import itertools
from collections.abc import Callable
from typing import Any

import dask
import dask.array
import numpy as np

from ..core.buffers import Shape
from ..core.model.statistics import merge
from ..core.start.sampling import merge_samples
from .chunk import Chunk
from .numbers import as_numbers, check_matrix_shape, check_weights_shape, working_dtype
from .source import Scoring, Source
from .team import Team

_FAN_IN = 8


def _accumulate(
    X: Any, weights: Any, first_row: int, shape: Shape, model: np.ndarray, empty: np.ndarray
) -> np.ndarray:
    chunk, statistics = Chunk(X, weights, first_row), empty.copy()
    Team(shape, chunk.X.dtype == np.float32, 1).accumulate(chunk, model.copy(), statistics)
    return statistics


def _merge_statistics(*parts: np.ndarray) -> np.ndarray:
    whole = parts[0].copy()  # a task may be run again, so it must not change its inputs
    for part in parts[1:]:
        merge(part.copy(), whole)
    return whole


def _draw(
    X: Any, weights: Any, first_row: int, shape: Shape, seed: int, empty: np.ndarray
) -> np.ndarray:
    sample = empty.copy()
    Team(shape, False, 1).draw(Chunk(X, weights, first_row), seed, sample)
    return sample


def _merge_samples(*parts: np.ndarray) -> np.ndarray:
    whole = parts[0].copy()
    for part in parts[1:]:
        merge_samples(part.copy(), whole)
    return whole


def _score(
    X: Any, scoring: Scoring, shape: Shape, model: np.ndarray, block_info: Any
) -> np.ndarray:
    chunk = Chunk(X, None, block_info[0]["array-location"][0][0])
    out = np.empty((len(X), *scoring.row_shape), scoring.dtype)
    scoring.run(Team(shape, chunk.X.dtype == np.float32, 1), chunk, model.copy(), out)
    return out


def _with_known_sizes(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


class Distributed(Source):
    def __init__(self, X: Any, weights: Any) -> None:
        check_matrix_shape(X.shape)
        as_numbers(np.empty(0, X.dtype), "X")
        X = _with_known_sizes(X if X.ndim == 2 else X[:, None])
        self._X = X.rechunk({1: -1})
        self.n_rows, self.n_features = X.shape
        self.single = working_dtype(X.dtype) == np.float32
        sizes = self._X.chunks[0]
        weight_blocks = [None] * len(sizes)
        if weights is not None:
            weights = _with_known_sizes(dask.array.asarray(weights))
            check_weights_shape(weights.shape, X.shape[0])
            weight_blocks = weights.rechunk((sizes,)).to_delayed()
        firsts = itertools.accumulate(sizes, initial=0)
        self._blocks = list(zip(self._X.to_delayed().ravel(), weight_blocks, firsts, strict=False))

    def _reduce(
        self, task: Callable[..., np.ndarray], merger: Callable[..., np.ndarray], *arguments: Any
    ) -> np.ndarray:
        self.n_passes += 1
        shared = [dask.delayed(argument, traverse=False) for argument in arguments]  # sent once
        parts = [dask.delayed(task)(*block, *shared) for block in self._blocks]
        while len(parts) > 1:
            parts = [
                dask.delayed(merger)(*parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)
            ]
        return parts[0].compute()

    def accumulate(self, team: Team, model: np.ndarray, statistics: np.ndarray) -> None:
        statistics[:] = self._reduce(_accumulate, _merge_statistics, team.shape, model, statistics)

    def draw(self, team: Team, seed: int, sample: np.ndarray) -> None:
        sample[:] = self._reduce(_draw, _merge_samples, team.shape, seed, sample)

    def score(self, team: Team, scoring: Scoring, model: np.ndarray, out: Any) -> Any:
        results = self._X.map_blocks(
            _score,
            scoring=scoring,
            shape=team.shape,
            model=model,
            chunks=(self._X.chunks[0], *[(size,) for size in scoring.row_shape]),
            drop_axis=[] if scoring.row_shape else 1,
            meta=np.empty((0, *scoring.row_shape), scoring.dtype),
        )
        if out is None:
            return results
        for first, block in zip(
            itertools.accumulate(results.chunks[0], initial=0), results.blocks, strict=False
        ):
            out[first : first + len(block)] = block.compute()  # a worker would write to a copy
        return out
