"""A bounded, weighted sample of the rows, and what is known of its columns."""

import functools

import numpy as np

from ...compiler.buffers import Buffer, Fixed, Plan
from ...compiler.jit import helper, inlined
from ...compiler.machine import TILE
from ...compiler.memory import Doubles, Indices, Matrix
from ...compiler.views import ABSENT
from ..data import Data, doubles_at
from ..estep.tiles import LEAST_LINES
from ..model.shape import Shape
from .resolution import PILE_SIZE, PILES

SORTED_ROWS = TILE
"""How many rows the survey of a column sorts."""

PADDING = 32
"""Vectors may run this far past the last row."""


class Sample(Buffer):
    K: Fixed[int]
    D: Fixed[int]
    for_matrices: Fixed[bool]
    missing: Fixed[bool]
    labelled: Fixed[bool]
    noise: Fixed[bool]
    n_features: Fixed[int]  # the columns and then the labels, if there may be holes or labels
    keep: int  # rows left by a pruning
    usual_keep: Fixed[int]
    capacity: Fixed[int]
    start_rows: Fixed[int]  # that a sample for this shape's start keeps
    count: int
    n_waiting: int  # the last rows, whose values are still to be copied in
    threshold: float  # the highest priority dropped; 0 while every row is here
    n_passes: int  # that were made to draw it; 0 until it is drawn
    n_rows: int  # in all the data
    has_landmarks: bool  # importance grows with the distance from them
    frontier: float  # the squared distance from them that only a few rows in a sample exceed
    frontier_importance: float
    remoteness_share: float
    mean_importance: float
    has_holes: bool
    coverage: float  # as a model has it
    are_counts: bool  # the weights; others say nothing of ties
    row_weight: float  # what counts as one row
    landmarks: Matrix
    landmark_unit: Doubles
    rarity: Doubles  # how many times lighter than average each landmark's neighbourhood is
    presence: Doubles  # the weight of the rows that have each feature, in all the data
    favour: Doubles  # what each feature adds to the importance of its rows
    reach: Matrix  # minus the least value of each column in all the data, and the greatest
    zeros: Doubles
    ones: Doubles
    location: Doubles  # `survey` describes each column by these
    observed: Doubles  # the weight of the rows that have it
    spread: Doubles
    deviation: Doubles
    doubt: Doubles  # a variance that its borrowed values lack, in a copy without holes
    floor: Doubles  # the variance that keeps the arithmetic sound
    step: Doubles  # of its grid; 0 for none, and infinite for a constant column
    cell: Doubles  # see `resolution` for this and the piles
    piles: Matrix
    waiting: Indices  # the places of the `n_waiting` among the rows on offer
    columns: Matrix
    weights: Doubles
    labels: Doubles  # -1 where unknown
    importance: Doubles
    priority: Doubles
    tile_importance: Doubles  # the same for the tile on offer, with each row's uniform number
    tile_draws: Doubles
    tile_odds: Doubles


@functools.lru_cache
def sample_capacity(shape: Shape, for_start: bool) -> int:
    """Enough rows to place every component or, given a start, only to survey the columns."""
    if not for_start:
        return 2 * SORTED_ROWS
    K, D, *_ = shape
    ample = max(8192, 3 * shape.covariances[0] * shape.matrix_side**2)  # six rows a parameter
    affordable = max(2048, (2**20 if shape.matrix_side else 2**18) // D)
    each = min(max(32, 2**20 // (K * D)), 96)  # rows for a component, at the least
    return 2 * max(min(ample, affordable), K * max(each, 3 * shape.matrix_side))


def search_rows(shape: Shape, n_rows: int | None) -> int:
    """The most rows that the search of a fit can meet."""
    capacity = sample_capacity(shape, True)
    return capacity if n_rows is None else capacity // 2 if n_rows > capacity else n_rows


@functools.lru_cache
def sample_plan(shape: Shape, capacity: int, n_rows: int | None = None) -> Plan:
    """Knowing `n_rows` saves memory and changes nothing else."""
    K, D, *_ = shape
    held = capacity if n_rows is None else min(capacity, n_rows)
    length, n_features = held + PADDING, (D + K) * (shape.missing or shape.labelled)
    return Sample.plan(
        K=K,
        D=D,
        for_matrices=shape.storage.matrices,
        missing=shape.missing,
        labelled=shape.labelled,
        noise=shape.noise,
        reach=(2, D * shape.noise),
        **dict.fromkeys(("n_features", "presence", "favour"), n_features),
        labels=length * shape.labelled,
        usual_keep=capacity // 2,
        capacity=held,
        start_rows=sample_capacity(shape, True) // 2,
        landmarks=(K, D),
        rarity=K,
        **dict.fromkeys(("zeros", "ones"), max(K, LEAST_LINES)),
        **dict.fromkeys(
            (
                "observed",
                "location",
                "spread",
                "deviation",
                "floor",
                "doubt",
                "step",
                "cell",
                "landmark_unit",
            ),
            D,
        ),
        piles=(D, PILES * PILE_SIZE),
        waiting=TILE,
        columns=(D, length),
        **dict.fromkeys(("weights", "importance", "priority"), length),
        **dict.fromkeys(("tile_importance", "tile_draws", "tile_odds"), TILE + PADDING),
    )


@inlined
def rows_of(sample: Sample) -> Data:
    n, length = sample.count, sample.capacity + PADDING
    X = doubles_at(sample.columns[0], n, sample.D, length)
    labels = doubles_at(sample.labels, n if sample.labelled else ABSENT, 1, 0)
    return Data(X, doubles_at(sample.weights, n, 1, 0), labels, 0)


@helper
def total_weight(sample: Sample) -> float:
    weight = 0.0
    for i in range(sample.count):
        weight += sample.weights[i]
    return weight


def resized(sample: np.ndarray, shape: Shape, rows: int, with_rows: bool = True) -> np.ndarray:
    """A copy of an open sample with room for so many rows at most, so little is held or sent."""
    old = Sample(sample)
    rows = min(rows, 2 * old.keep)
    new = Sample(sample_plan(shape._replace(K=old.K), rows).allocate())
    for name in (
        "keep",
        "threshold",
        "has_landmarks",
        "frontier",
        "frontier_importance",
        "remoteness_share",
    ):
        setattr(new, name, getattr(old, name))
    for name in ("landmarks", "landmark_unit", "rarity", "ones", "favour"):
        getattr(new, name)[:] = getattr(old, name)
    new.reach[:] = old.reach
    if with_rows:
        new.count, new.n_rows = old.count, old.n_rows
        new.presence[:] = old.presence
        for name in ("columns", "weights", "importance", "priority", *["labels"] * old.labelled):
            getattr(new, name)[..., : old.count] = getattr(old, name)[..., : old.count]
    return new.array
