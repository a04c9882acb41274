"""Rows in a Dask array. Each block is summed where it lives, and only the sums travel.

Tasks are plain functions: a compiled one would be pickled, and miss the workers' disk cache.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np

from ..core import entries, merge, needs
from ..core.model.shape import Shape
from ..core.start.sample import Sample, resized
from . import frames
from .chunk import BESIDE, Chunk, raise_for
from .numbers import as_numbers, check_matrix_shape, check_vector_shape, working_dtype
from .source import Scoring, Source
from .team import Team

_FAN_IN = 8


class _Place(NamedTuple):
    """Where a block belongs, and the shape that the array declares for it."""

    index: Any
    first_row: int
    shape: tuple[int, ...]


def _checked(block: Any, name: str, index: Any, shape: tuple[int, ...]) -> Any:
    if np.shape(block) != shape:
        raise ValueError(
            f"block {index} of {name} has shape {np.shape(block)}, but its Dask array declares "
            f"{shape}; where a function changes a block's shape, give map_blocks the new chunks"
        )
    return block


def _check_block(block: Any, label: str, block_info: Any) -> Any:
    place = block_info[None]
    return _checked(block, label, place["chunk-location"], place["chunk-shape"])


def _rechunked(array: Any, name: str, chunks: Any) -> Any:
    """Blocks are checked first, because cutting and joining them could hide a wrong shape."""
    if array.rechunk(chunks).chunks == array.chunks:
        return array
    return array.map_blocks(_check_block, label=name, meta=array._meta).rechunk(chunks)


def _open(X: Any, beside: Any, place: _Place, shape: Shape, work: int) -> tuple[Team, Chunk]:
    weights, labels = (
        None if block is None else _checked(block, name, place.index, place.shape[:1])
        for name, block in zip(BESIDE, beside, strict=True)
    )
    chunk = Chunk(_checked(X, "X", place.index, place.shape), weights, labels, place.first_row)
    return Team(shape, chunk.X.dtype == np.float32, 1, work, len(chunk.X)), chunk


def _accumulate(
    X: Any, beside: Any, place: _Place, shape: Shape, model: np.ndarray, empty: np.ndarray
) -> np.ndarray:
    (team, chunk), statistics = _open(X, beside, place, shape, needs.E_STEP), empty.copy()
    team.accumulate(chunk, model.copy(), statistics)
    return statistics


def _merge_statistics(*parts: np.ndarray) -> np.ndarray:
    whole = parts[0].copy()  # a task may be run again, so it must not change its inputs
    for part in parts[1:]:
        raise_for(merge(part.copy(), whole))
    return whole


def _draw(
    X: Any, beside: Any, place: _Place, shape: Shape, seed: int, empty: np.ndarray
) -> np.ndarray:
    team, chunk = _open(X, beside, place, shape, needs.SAMPLING)
    sample = resized(empty, shape, len(X))
    team.draw(chunk, seed, sample)
    return resized(sample, shape, Sample(sample).count)


def _merge_samples(shape: Shape, *parts: np.ndarray) -> np.ndarray:
    whole = resized(parts[0], shape, sum(Sample(part).count for part in parts))
    for part in parts[1:]:
        entries.merge_draws(part.copy(), whole)
    return whole


def _score(
    X: Any, scoring: Scoring, shape: Shape, model: np.ndarray, places: list[_Place], block_id: Any
) -> np.ndarray:
    place = places[block_id[0]]
    team, chunk = _open(X, (None, None), place, shape, needs.SCORING)
    out = np.empty((len(X), *scoring.row_shape), scoring.dtype)
    scoring.run(team, chunk, model.copy(), out)
    return out if scoring.row_shape else out[:, None]  # dropping an axis would hide a bad block


def _with_known_sizes(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _vector_blocks(values: Any, name: str, sizes: tuple[int, ...]) -> Any:
    if values is None:
        return [None] * len(sizes)
    values = frames.to_array(frames.wrap(values, name=name), None)
    values = _with_known_sizes(dask.array.asarray(values))
    check_vector_shape(values.shape, sum(sizes), name)
    return _rechunked(values, name, (sizes,)).to_delayed()


class Distributed(Source):
    def __init__(self, X: Any, beside: tuple[Any, Any], columns: tuple[str, ...] | None) -> None:
        check_matrix_shape(X.shape)
        as_numbers(np.empty(0, X.dtype), "X")
        X = _with_known_sizes(X if X.ndim == 2 else X[:, None])
        self._X = _rechunked(X, "X", {1: -1})
        self.n_rows, self.n_features = X.shape
        self.single = working_dtype(X.dtype) == np.float32
        sizes = self._X.chunks[0]
        self.labelled, self.columns = beside[1] is not None, columns
        vectors = zip(*map(_vector_blocks, beside, BESIDE, [sizes] * 2), strict=True)
        firsts = itertools.accumulate(sizes, initial=0)
        places = map(_Place, itertools.count(), firsts, [(n, self.n_features) for n in sizes])
        self._blocks = list(zip(self._X.to_delayed().ravel(), vectors, places, strict=True))

    def _reduce(
        self, task: Callable[..., np.ndarray], merger: Callable[..., np.ndarray], *arguments: Any
    ) -> np.ndarray:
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
        empty = resized(sample, team.shape, 0)
        merger = functools.partial(_merge_samples, team.shape)
        entries.merge_draws(self._reduce(_draw, merger, team.shape, seed, empty).copy(), sample)

    def score(self, team: Team, scoring: Scoring, model: np.ndarray, out: Any) -> Any:
        results = self._X.map_blocks(
            _score,
            scoring=scoring,
            shape=team.shape,
            model=model,
            places=[place for _, _, place in self._blocks],
            chunks=(self._X.chunks[0], scoring.row_shape or (1,)),
            meta=np.empty((0, 0), scoring.dtype),
        )
        results = results if scoring.row_shape else results[:, 0]
        if out is None:
            return results
        for first, block in zip(
            itertools.accumulate(results.chunks[0], initial=0), results.blocks, strict=False
        ):
            out[first : first + len(block)] = block.compute()  # a worker would write to a copy
        return out
