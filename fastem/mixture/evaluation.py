"""Give each of the user's rows a result under a model."""

import threading
from typing import Any

import numpy as np

from ..core import clear, entries, needs
from ..core.allocators import allowing_holes
from ..core.estep.scoring import LABELS, RESPONSIBILITIES
from ..core.estep.workspace import workspace_plan
from ..core.model.buffers import Model
from ..core.model.shape import Shape
from ..core.model.statistics import Statistics, statistics_plan
from ..core.status import NO_WEIGHT, OK
from ..sources.chunk import raise_for, with_holes_if_any
from ..sources.numbers import as_numbers
from ..sources.source import Scoring, Source
from ..sources.team import Team
from ..sources.threads import thread_count

_FEW_VALUES = 2048
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)


class _LastWorkspace(threading.local):
    shape: Shape | None = None
    array: np.ndarray


_last = _LastWorkspace()


def result_type(result: int, single: bool) -> Any:
    return np.intp if result == LABELS else _FLOATS[single and result == RESPONSIBILITIES]


def evaluate_few(result: int, X: Any, shape: Shape, model: np.ndarray) -> np.ndarray | None:
    """A short cut for a few good rows, whose time would all go to set-up. Else None."""
    if isinstance(X, float) or (type(X) in (list, tuple) and len(X) * shape.D <= _FEW_VALUES):
        X = np.atleast_1d(as_numbers(X, "X"))
    if type(X) is not np.ndarray or X.size > _FEW_VALUES or X.dtype.kind not in "biuf":
        return None
    if X.ndim != 2:
        if X.ndim != 1:
            return None
        X = X[:, None] if shape.D == 1 else X[None]
    if X.shape[1] != shape.D:
        return None
    dtype = result_type(result, X.dtype.char in "ef")
    if X.dtype is not _FLOATS[0] or not X.flags.carray:
        X = X.astype(np.float64, order="C")
    if _last.shape != shape:
        needs.load(shape, False, needs.SCORING)
        _last.array, _last.shape = workspace_plan(shape, False, 1, False).allocate(), shape
    out = np.empty(len(X) if result <= LABELS else (len(X), shape.K), dtype)
    return out if entries.score_few(result, X, model, _last.array, out) == OK else None


def evaluate(
    source: Source, scoring: Scoring, shape: Shape, model: np.ndarray, out: Any, threads: int | None
) -> Any:
    if out is not None:
        scoring.check_output(out, source.n_rows)
    team = Team(shape, source.single, thread_count(threads), needs.SCORING, source.n_rows)
    return source.score(team, scoring, model, out)


def gather(
    source: Source, model: np.ndarray, threads: int | None, **flags: bool
) -> tuple[Team, Statistics]:
    """The statistics of one pass, with these of their flags set, and the team that made it."""

    def attempt(shape: Shape) -> tuple[Team, Statistics]:
        statistics = Statistics(statistics_plan(shape).allocate())
        suitable = allowing_holes(model) if shape.missing else model
        clear(suitable, statistics.array)
        for name, value in flags.items():
            setattr(statistics, name, value)
        team = Team(shape, source.single, thread_count(threads), needs.E_STEP, source.n_rows)
        source.accumulate(team, suitable, statistics.array)
        return team, statistics

    team, statistics = with_holes_if_any(Model(model).shape, "fit", attempt)
    raise_for(OK if statistics.weight > 0 else NO_WEIGHT)
    return team, statistics


def total_log_likelihood(
    source: Source, model: np.ndarray, threads: int | None, classified: bool = False
) -> tuple[float, float]:
    """And the total weight. If `classified`, a row counts under its likeliest component alone."""
    _, statistics = gather(source, model, threads, likelihood_only=True, classified=classified)
    return statistics.log_likelihood, statistics.weight
