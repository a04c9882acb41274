"""`select`: fit a range of models and rank them by an information criterion."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .checks import Seed, draw_seed
from .core.buffers import (
    COVARIANCE_TYPES,
    Model,
    Shape,
    model_plan,
    new_shape,
)
from .core.sampling import Sample
from .core.settings import Settings, new_settings, non_negative, whole_number
from .core.survey import COLLAPSE_GAIN
from .evaluation import total_log_likelihood
from .fitting import check_size, converge
from .formatting import align
from .progress import Progress
from .result import FitResult, Step, warn_unconverged
from .sources import open_source
from .sources.source import Source
from .sources.team import Team
from .sources.threads import thread_count
from .starting import choose_start, draw_sample

CRITERIA = ("bic", "aic", "icl")

_FIRST_STEPS = 1
_CLOSE = 10.0  # a candidate this near the best is converged whatever its pace
_STEPS_TO_COME = 20  # at its recent pace, which a candidate is allowed before it is given up


class Candidate(NamedTuple):
    """A row of the table. One that failed has NaN for figures, and says why in `error`."""

    n_components: int
    covariance_type: str
    score: float
    """The criterion; lower is better."""
    log_likelihood: float
    n_parameters: int
    converged: bool
    degenerate: bool
    error: str | None
    result: FitResult | None


class Table(list[Candidate]):
    """Candidates, best first. `pandas.DataFrame(table)` makes a frame of it."""

    criterion = "bic"

    def __repr__(self) -> str:
        rows = [
            [
                "K",
                "covariance",
                self.criterion.upper(),
                "behind",
                "log-likelihood",
                "parameters",
                "",
            ]
        ]
        for row in self:
            figures = [
                f"{row.score:.1f}",
                f"{row.score - self[0].score:.1f}",
                f"{row.log_likelihood:.2f}",
                str(row.n_parameters),
            ]
            notes = ["degenerate"] * row.degenerate + ["stopped early"] * (not row.converged)
            if row.error:
                figures, notes = ["-"] * 4, [f"failed: {row.error}"]
            rows.append([str(row.n_components), row.covariance_type, *figures, ", ".join(notes)])
        return align(rows)


@dataclass(frozen=True, repr=False)
class Selection:
    best: FitResult
    table: Table

    def __repr__(self) -> str:
        return f"{self.table!r}\n\n{self.best!r}"


class _Entrant:
    """A candidate on its way to convergence."""

    def __init__(
        self, source: Source, criterion: str, threads: int, model: np.ndarray, shape: Shape
    ) -> None:
        self._source, self._criterion, self._threads = source, criterion, threads
        self.model, self.shape = model, shape
        self.result: Any = None
        self.score = math.inf
        self.flat_directions = 0.0

    def run(self, settings: Settings, to_beat: float = math.inf) -> None:
        """Iterate on all the rows, until it converges or has no hope of a score `to_beat`."""
        team, earlier = Team(self.shape, self._source.single, self._threads), self.result
        history = list(earlier.history) if earlier else []

        def is_hopeless(step: Step) -> bool:
            history.append(step.log_likelihood)
            return self.best_hope(history) > to_beat

        self.result = converge(
            self._source, team, settings, self.model, is_hopeless if earlier else None
        )
        self.result.mixture._copy_to(self.model)
        if earlier and self.result.history[0] >= earlier.history[0]:  # else it was reseeded
            self.result = replace(
                self.result, history=np.r_[earlier.history[:-1], self.result.history]
            )
        self.score = (
            self._icl() if self._criterion == "icl" else getattr(self.result, self._criterion)
        )

    def _icl(self) -> float:
        """BIC, with each row counted under its likeliest component alone."""
        model = self.result.mixture._model
        classified, _ = total_log_likelihood(self._source, self.shape, model, self._threads, True)
        return self.result.bic + 2 * (self.result.log_likelihood - classified)

    @property
    def collapse(self) -> np.ndarray:
        """Each component's directions at the floor, but for those in which all the rows are flat."""
        return np.maximum(Model(self.model).collapsed - self.flat_directions, 0)

    @property
    def standing(self) -> tuple[bool, float]:
        """Collapsed candidates come last, and among them the collapse earns nothing."""
        inflation = (
            COLLAPSE_GAIN * self.result.total_weight * (self.result.mixture.weights @ self.collapse)
        )
        return bool(self.collapse.any()), self.score + 2 * inflation

    def best_hope(self, history: Any) -> float:
        """The lowest score that further steps might plausibly bring."""
        result = self.result
        penalty = (
            result.aic if self._criterion == "aic" else result.bic
        ) + 2 * result.log_likelihood
        pace = np.diff(history[-4:]).max(initial=0)
        return penalty - 2 * (history[-1] + _STEPS_TO_COME * pace) - _CLOSE

    def row(self) -> Candidate:
        result = self.result
        return Candidate(
            self.shape.K,
            COVARIANCE_TYPES[self.shape.kind],
            self.score,
            result.log_likelihood,
            result.n_parameters,
            result.converged,
            bool(result.degenerate.any()),
            None,
            result,
        )


def select(
    X: Any,
    n_components: int | Iterable[int] = range(1, 10),
    *,
    covariance_type: str | Iterable[str] = COVARIANCE_TYPES,
    criterion: str = "bic",
    sample_weight: Any = None,
    n_init: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    reg_covar: float = 0.0,
    rng: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Selection:
    """Fit every combination of `n_components` and `covariance_type`, and rank by `criterion`.

    That is "bic", "aic" or "icl". The other arguments are those of `fit`. On large data, a
    candidate is stopped early once it has no hope of being the best.
    """
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {CRITERIA}, not {criterion!r}")
    sizes = sorted(
        {
            whole_number(K, "n_components", 1)
            for K in (n_components if isinstance(n_components, Iterable) else [n_components])
        }
    )
    kinds = dict.fromkeys(
        [covariance_type] if isinstance(covariance_type, str) else covariance_type
    )
    if not sizes or not kinds:
        raise ValueError("there is no candidate: n_components or covariance_type is empty")
    settings, source = new_settings("auto", n_init, tol, max_iter), open_source(X, sample_weight)
    shapes = [new_shape(K, source.n_features, kind) for K in sizes for kind in kinds]
    with Progress(progress, len(shapes), "model") as bar:
        race = _Race(
            source,
            criterion,
            settings,
            non_negative(reg_covar, "reg_covar"),
            draw_seed(rng),
            thread_count(threads),
        )
        table = race.run(shapes, bar)
    table.criterion, best = criterion, table[0].result
    assert best is not None
    if not best.converged:
        warn_unconverged("the best candidate", settings)
    return Selection(replace(best, n_passes=source.n_passes), table)


@dataclass
class _Race:
    source: Source
    criterion: str
    settings: Settings
    reg_covar: float
    seed: int
    threads: int

    def run(self, shapes: list[Shape], bar: Progress) -> Table:
        entrants: dict[Shape, _Entrant] = {}
        failures: dict[Shape, Exception] = {}
        for shape in shapes:
            try:
                check_size(self.source, shape, self.settings, self.threads)
            except (ValueError, MemoryError) as error:
                failures[shape] = error
        if viable := [shape for shape in shapes if shape not in failures]:
            self._draw(max(viable, key=lambda shape: (shape.K, -shape.kind)))
        for shape in viable:
            try:
                entrants[shape] = self._enter(shape)
            except ValueError as error:
                failures[shape] = error
            bar.tick()
        if not entrants:
            raise failures[shapes[0]]
        for kind in {shape.kind for shape in entrants}:
            single = shapes[0]._replace(K=1, kind=kind)
            flat = Model((entrants.get(single) or self._enter(single)).model).collapsed[0]
            for entrant in entrants.values():
                entrant.flat_directions += flat * (entrant.shape.kind == kind)
        self._settle(list(entrants.values()))
        failed = (
            Candidate(
                shape.K,
                COVARIANCE_TYPES[shape.kind],
                math.nan,
                math.nan,
                0,
                False,
                False,
                str(error),
                None,
            )
            for shape, error in failures.items()
        )
        return Table(
            [*(e.row() for e in sorted(entrants.values(), key=lambda e: e.standing)), *failed]
        )

    def _draw(self, largest: Shape) -> None:
        model = model_plan(largest).allocate()
        self._sample = draw_sample(
            self.source, Team(largest, False, self.threads), self.seed, model
        )
        self._floor = Model(model).floor.copy()

    def _enter(self, shape: Shape) -> _Entrant:
        """Start a candidate. Small data are cheap enough to converge at once."""
        model, settings = model_plan(shape, self.reg_covar).allocate(), self.settings
        Model(model).floor[:] = self._floor
        choose_start(self._sample, 0, settings, self.seed, self.threads, model)
        if Sample(self._sample).threshold > 0:
            settings = settings._replace(max_iter=min(_FIRST_STEPS, settings.max_iter))
        entrant = _Entrant(self.source, self.criterion, self.threads, model, shape)
        entrant.run(settings)
        return entrant

    def _settle(self, entrants: list[_Entrant]) -> None:
        """Converge the leader, and the others for as long as they might overtake it."""
        to_beat = math.inf
        for entrant in sorted(entrants, key=lambda entrant: entrant.standing):
            left = self.settings.max_iter - entrant.result.n_iter
            if (
                left
                and not entrant.result.converged
                and entrant.best_hope(entrant.result.history) < to_beat
            ):
                entrant.run(self.settings._replace(max_iter=left), to_beat)
            if not entrant.collapse.any():
                to_beat = min(to_beat, entrant.score)
