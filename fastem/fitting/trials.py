"""Fits of many models to one sample in memory, at little cost for each beyond its arithmetic."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..compiler.buffers import Plan
from ..core import entries, needs
from ..core.estep.workspace import workspace_plan
from ..core.hyperparameters import Prior
from ..core.model.buffers import Model, allocate_model
from ..core.model.conjugate import filled_in, with_prior
from ..core.model.conversion import convert, put_in_order
from ..core.model.covariances import load_m_step
from ..core.model.kinds import unconstrained
from ..core.model.noise import set_noise
from ..core.model.shape import Shape
from ..core.settings import Settings
from ..core.start.candidates import Search, search_plan
from ..core.start.sample import Sample
from ..core.state import Solver, solver_plan
from ..mixture import Mixture
from ..sources.chunk import Chunk, raise_for
from .criteria import Criterion
from .result import FitResult

_UNUSED = np.empty(0)
_MOST_HELD = 2**21  # values in the buffers that a thread keeps for later trials


class Trial(NamedTuple):
    shape: Shape
    score: float
    merit: float  # the score without its luck, for comparing fits of one shape
    model: np.ndarray
    history: np.ndarray
    objective: np.ndarray
    is_final: bool  # it was given the `tol` that the user asked for
    converged: bool
    rank: float
    weight: float
    n_parameters: int
    n_missing: int

    def result(self, columns: tuple[str, ...] | None, prior: Prior | None) -> FitResult:
        return FitResult(
            **components_in_order(self.model, columns),
            history=self.history,
            n_passes=0,
            converged=self.converged,
            total_weight=self.weight,
            n_parameters=self.n_parameters,
            objective=self.objective,
            covariance_type=self.shape.covariance_type,
            n_missing=self.n_missing,
            prior=prior and filled_in(prior, Model(self.model).prior),
            _rank=self.rank,
        )


def components_in_order(model: np.ndarray, columns: tuple[str, ...] | None) -> dict[str, Any]:
    """Sort a model that began in another's order. Returns the fields of a result that follow it."""
    put_in_order(model)
    view = Model(model)
    shape, is_regularised = view.shape, view.has_prior & (view.prior_switches % 2 == 1)
    return {
        "mixture": Mixture._of(shape, view.parameters.array, columns),
        "degenerate": view.collapsed > 0,
        "_floor": view.least_variances,
        "regularised": is_regularised[:1].repeat(shape.K) if view.shared else is_regularised,
    }


def joined(earlier: Trial | FitResult, later: Trial | FitResult) -> dict[str, Any]:
    """The `history` and `objective` of a fit that was resumed, unless it has started afresh."""
    if not later.history[0] >= earlier.history[-2:][0]:
        return {}
    before = earlier.objective[:-1] - earlier.objective[-1] + later.objective[0]
    return {
        "history": np.concatenate([earlier.history[:-1], later.history]),
        "objective": np.concatenate([before, later.objective]),
    }


class Trials:
    """One thread's. Models that are stored alike share their buffers."""

    def __init__(
        self,
        rows: Chunk,
        sample: Sample,
        criterion: Criterion,
        settings: Settings,
        reg_covar: np.ndarray,
        noise: bool | float,
        cancelled: np.ndarray,
    ) -> None:
        self._rows, self._sample, self.n_rows, self.criterion = rows, sample, len(rows.X), criterion
        self._settings, self._reg_covar, self._noise = settings, reg_covar, noise
        self._team = 1, 0, cancelled.ctypes.data
        self._buffers: dict[Any, np.ndarray] = {}
        self._blanks: dict[Shape, tuple[Plan, Shape]] = {}
        self._plain, self._held = settings._replace(textbook=True), 0

    def search(self, shape: Shape, seed: int, tol: float) -> Trial:
        """Take the best of the k-means starts, and plain steps until one gains less than `tol`."""
        return self._fit(shape, None, 0, seed, tol, True)

    def step(self, shape: Shape, start: Trial, tol: float, changed: int = 0) -> Trial:
        """Take plain steps from another candidate, as `convert` adapts it."""
        return self._fit(shape, start, changed, None, tol, True)

    def converge(self, start: Trial, tol: float) -> Trial:
        """Go on to within `tol` of the top, or the settings' own if that is looser."""
        trial = self._fit(start.shape, start, 0, None, tol, False)
        return trial._replace(**joined(start, trial))

    def move(self, start: Trial, seed: int, tol: float) -> Trial:
        """Make the moves of a search from here, and then converge."""
        return self._fit(start.shape, start, 0, seed, tol, False)

    def _buffer(self, plan: Any, *arguments: Any) -> np.ndarray:
        key = plan, *arguments
        if (buffer := self._buffers.get(key)) is None:
            if self._held > _MOST_HELD:
                self._buffers, self._held = {}, 0
            buffer = self._buffers[key] = plan(*arguments).allocate()
            self._held += buffer.size
        return buffer

    def _fit(
        self,
        shape: Shape,
        start: Trial | None,
        changed: int,
        seed: int | None,
        tol: float,
        is_plain: bool,
    ) -> Trial:
        if shape not in self._blanks:
            self._blanks[shape] = self._prepare(shape)
        (blank, stored), search = self._blanks[shape], _UNUSED
        model = blank.allocate()
        if start:
            convert(start.model, changed, model)
        if seed is not None:
            search = self._buffer(search_plan, stored, self._settings, self.n_rows, 1)
            Search(search).has_guess, Search(search).skips_moves = bool(start), not start
        solver = Solver(
            self._buffer(solver_plan, stored, self._plain if is_plain else self._settings)
        )
        solver.tol = max(tol, self._settings.tol)
        rows = self._team, self._buffer(workspace_plan, stored, False), self._rows.views, 0
        buffers = self._sample.array, search, solver.array, _UNUSED, _UNUSED, model
        raise_for(entries.fit(*rows, seed or 0, seed is None, *buffers))
        n, rank, weight = solver.iteration + 1, solver.rank, solver.weight
        score = self.criterion.score(model, rank, solver.log_likelihood, weight)
        is_final = not is_plain and tol <= self._settings.tol
        score = math.inf if math.isnan(score) else score
        return Trial(
            shape,
            score,
            score + 2 * self.criterion.scale * solver.luck,
            model,
            solver.history[:n].copy(),
            solver.objectives[:n].copy(),
            is_final,
            is_final and solver.converged,
            rank,
            weight,
            Model(model).n_parameters,
            solver.n_missing,
        )

    def _prepare(self, shape: Shape) -> tuple[Plan, Shape]:
        """Load a model's code. Returns how to make one, and the shape of its other buffers."""
        model = allocate_model(shape, self._reg_covar)
        set_noise(self._noise, model)
        model = with_prior(model, self._settings.prior, False)
        stored = shape._replace(kind=unconstrained(shape.kind), conjugate=Model(model).conjugate)
        needs.load(stored, False, needs.FITTING)
        load_m_step(shape)
        places = np.flatnonzero(model)
        return Plan(model.size, places, model[places]), stored
