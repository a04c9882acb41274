"""Say how far a running fit has come, from the buffers that it works on."""

import math
import time

import numpy as np

from ..core.data import ACCUMULATE, DRAW, DRAW_LARGE
from ..core.start.candidates import Search
from ..core.state import Solver
from ..sources.source import Source
from ..sources.team import Team
from .progress import Report

_PASSES_UNSEEN = 3  # assumed to be left, until the gains show a trend


class Watch:
    def __init__(self, source: Source, team: Team, search: np.ndarray, solver: Solver) -> None:
        self._source, self._team, self._search, self._solver = source, team, search, solver
        self._request: int | None = None
        self._first_pass = 0.0  # when it began

    def note(self, request: int | None) -> None:
        """What the fit has asked of its host; None once a sample is drawn."""
        if request == ACCUMULATE and not self._first_pass:
            self._first_pass = time.monotonic()
        self._request = request

    def report(self) -> Report:
        read = self._team.rows_done / (self._source.n_rows or math.inf)
        if self._request in (DRAW, DRAW_LARGE):
            return Report("sampling", read)
        if not self._first_pass:
            search = Search(self._search) if self._search.size else None
            spent = search.spent / search.budget if search and search.budget else 0.0
            return Report("finding a start", spent)
        number = self._solver.n_passes
        done, left = number - 1 + read, 1 - read + self._passes_left()
        seconds = (time.monotonic() - self._first_pass) * left / done if done > 0 else None
        return Report(f"pass {number}", read, seconds)

    def _passes_left(self) -> float:
        """After this one, if the gains go on shrinking at the rate of the last few."""
        solver, passes = self._solver, float(_PASSES_UNSEEN)
        gains = np.diff(solver.objectives[: solver.iteration + 1][-8:])
        if len(gains) > 1 and 0 < gains[-1] < gains[0]:
            rate = math.log(gains[0] / gains[-1]) / (len(gains) - 1)
            passes = math.log(gains[-1] / (solver.goal_tol * solver.weight + 1e-300)) / rate
        most = max(solver.max_iter - solver.iteration - 1, 0)
        return min(max(passes, 0), most) if solver.goal_tol else most
