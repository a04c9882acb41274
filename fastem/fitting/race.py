"""Converge many candidate models, each only as far as it takes to settle which is best."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..core.model.buffers import allocate_model
from ..core.model.conversion import convert
from ..core.model.kinds import KINDS, unconstrained
from ..core.model.noise import set_noise
from ..core.model.shape import Shape
from ..core.settings import Settings
from ..core.start.drawing import large_sample_plan
from ..core.start.sample import Sample, sample_capacity
from ..sources.chunk import Chunk, MissingCell
from ..sources.sampling import draw_sample
from ..sources.source import InMemory, Source
from .checks import check_counts, check_rows, check_size, check_usable_rows, empty_column
from .criteria import Criterion
from .progress import Progress
from .result import FitResult, Step
from .running import run_fit
from .screening import CLOSE, Screening
from .trials import Trial, Trials, components_in_order, joined

LEFT_OUT = "left out"

_FIRST_STEPS = 1
_STEPS_TO_COME = 20  # at its recent pace, which a candidate is allowed before it is given up


class Finish(NamedTuple):
    score: float
    result: FitResult
    n_passes: int


class Entrant:
    """A candidate on its way to convergence on all the rows."""

    def __init__(
        self, criterion: Criterion, samples: tuple[Sample, Sample], model: np.ndarray
    ) -> None:
        self._criterion, self._samples, self._model = criterion, samples, model
        self.result: Any = None  # a FitResult, once it has run
        self.score, self.n_passes = math.inf, 0

    def run(self, settings: Settings, seed: int | None, to_beat: float = math.inf) -> None:
        """Iterate until it converges, or has no hope of a score `to_beat`."""
        earlier, criterion = self.result, self._criterion
        self._model = self._model.copy()  # the earlier mixture holds the old one
        history = list(earlier.history) if earlier else []

        def is_hopeless(step: Step) -> bool:
            history.append(step.log_likelihood)
            return self.best_hope(history) > to_beat

        callback = is_hopeless if earlier else None
        result = run_fit(
            criterion.source,
            settings,
            criterion.threads,
            seed,
            self._model,
            *self._samples,
            callback,
        )
        self.n_passes += result.n_passes + (criterion.name == "icl")
        figures = result._rank, result.log_likelihood, result.total_weight
        self.score = criterion.score(self._model, *figures)
        self.result = replace(result, **joined(earlier, result)) if earlier else result

    def finish(self) -> Finish:
        components = components_in_order(self._model, self._criterion.source.columns)
        return Finish(self.score, replace(self.result, **components), self.n_passes)

    def best_hope(self, history: Any) -> float:
        """The lowest score that further steps might plausibly bring.

        The first step mends the error of the sample, so later ones show the pace better.
        """
        pace = np.diff(history[len(history) > 2 :][-4:]).max(initial=0)
        penalty = self._criterion.penalty(self.result.n_parameters, self.result.total_weight)
        return penalty - 2 * (history[-1] + _STEPS_TO_COME * pace) - CLOSE


@dataclass
class Race:
    source: Source
    criterion: str
    settings: Settings
    reg_covar: np.ndarray
    seed: int
    threads: int
    noise: bool | float
    leaves_out: bool  # the candidates that have too few rows for their matrices

    def run(
        self, shapes: list[Shape], bar: Progress
    ) -> tuple[list[Finish], dict[Shape, Exception]]:
        """The candidates, best first, and why each of the others failed."""
        self._failures: dict[Shape, Exception] = {}
        viable, finishes = self._viable(shapes, self._check_size), []
        if viable:
            self._draw(viable[0])
            viable = self._viable(viable, self._check_rows)
        if viable and self._sample.threshold == 0 and self._shares_starts(viable):
            trials = self._screen(viable).run(viable, bar)
            columns, prior = self.source.columns, self.settings.prior
            finishes = [Finish(trial.score, trial.result(columns, prior), 0) for trial in trials]
        elif viable:
            entrants = self._enter_all(viable, bar)
            self._settle(entrants)
            finishes = [entrant.finish() for entrant in entrants]
        failures = {shape: self._failures[shape] for shape in shapes if shape in self._failures}
        if not finishes:
            raise min(failures.values(), key=lambda error: LEFT_OUT in str(error))
        return sorted(finishes, key=lambda finish: finish.score), failures

    def _shares_starts(self, shapes: list[Shape]) -> bool:
        return len(shapes) > 1 and not self.settings.n_init

    def _viable(self, shapes: list[Shape], check: Callable[[Shape], None]) -> list[Shape]:
        """Those that pass the check. The sample must suit the first, the largest."""
        for shape in shapes:
            try:
                check(shape)
            except (ValueError, MemoryError) as error:
                self._failures[shape] = error
        viable = [shape for shape in shapes if shape not in self._failures]
        return sorted(viable, key=lambda shape: (-shape.K, unconstrained(shape.kind)))

    def _check_size(self, shape: Shape) -> None:
        self._check_estimable(shape, self.source.n_rows)
        check_size(self.source.n_rows, shape.plain, self.settings, self.threads)

    def _check_rows(self, shape: Shape) -> None:
        """A stream's rows are not counted until the sample is drawn."""
        sample = self._sample
        check_rows(sample.n_rows, shape.K)
        check_usable_rows(sample.count, shape.K)
        self._check_estimable(shape, sample.n_rows if sample.threshold > 0 else sample.count)

    def _check_estimable(self, shape: Shape, n_rows: int | None) -> None:
        fewest = KINDS[shape.kind].fewest_rows(shape.K, shape.D)
        if self.leaves_out and shape.D > 1 and n_rows is not None and shape.K <= n_rows < fewest:
            raise ValueError(f"{LEFT_OUT}: it needs {fewest} rows for {shape.D} columns")

    def _draw(self, shape: Shape) -> None:
        capacity = sample_capacity(shape, True)
        self._sample = sample = draw_sample(self.source, shape, capacity, self.seed, self.threads)
        self._large = Sample(large_sample_plan(shape, sample.n_rows).allocate())
        self._criterion = Criterion(self.criterion, self.source, sample.row_weight, self.threads)
        if not sample.observed.all():
            raise empty_column(int(sample.observed.argmin()), self.source.columns)
        if sample.count > 1:
            check_counts(sample.weights[: sample.count].sum())

    def _screen(self, shapes: list[Shape]) -> Screening:
        """On the sample. One that is not all the rows stands alone, with weights that average 1."""
        sample, n, cancelled = self._sample, self._sample.count, np.zeros(1, np.int64)
        is_sample, row_weight = sample.threshold > 0, sample.row_weight
        scale = sample.weights[:n].mean() if is_sample else 1.0
        rows = Chunk(sample.columns[:, :n].T, sample.weights[:n] / scale)
        if is_sample:
            sample = draw_sample(InMemory(rows), shapes[0], 2 * n)
        criterion = Criterion(self.criterion, InMemory(rows), row_weight, 1, is_sample, scale)
        options = criterion, self.settings, self.reg_covar, self.noise, cancelled
        workers = [Trials(rows, sample, *options) for _ in range(self.threads)]
        return Screening(workers, self.seed, cancelled, self._failures)

    def _enter_all(self, shapes: list[Shape], bar: Progress) -> list[Entrant]:
        """The first always makes its own search, which draws the samples that favour rare rows."""
        entrants: dict[Shape, Entrant] = {}
        steps = _FIRST_STEPS if self._sample.threshold > 0 else self.settings.max_iter

        def enter(shape: Shape, start: Trial | None, steps: int) -> None:
            bar.follow(bar.counting("model", min(len(entrants), len(shapes) - 1), len(shapes)))
            try:
                entrant = self._enter(shape, start, min(steps, self.settings.max_iter))
            except MissingCell:
                raise
            except ValueError as error:
                self._failures[shape] = error
                return
            if (rival := entrants.setdefault(shape, entrant)) is not entrant:
                entrant.n_passes = rival.n_passes = entrant.n_passes + rival.n_passes
                entrants[shape] = min(rival, entrant, key=lambda each: each.score)

        for shape in shapes[:1] if self._shares_starts(shapes) else shapes:
            enter(shape, None, steps)
        if self._shares_starts(shapes):
            screening = self._screen(shapes)
            for trial in screening.run(shapes, bar):
                enter(trial.shape, trial, steps if screening.could_win(trial) else 0)
        for shape in entrants:
            self._failures.pop(shape, None)
        return [*entrants.values()]

    def _enter(self, shape: Shape, start: Trial | None, steps: int) -> Entrant:
        model = allocate_model(shape, self.reg_covar)
        set_noise(self.noise, model)
        if start:
            convert(start.model, 0, model)
        entrant = Entrant(self._criterion, (self._sample, self._large), model)
        entrant.run(self.settings._replace(max_iter=steps), None if start else self.seed)
        return entrant

    def _settle(self, entrants: list[Entrant]) -> None:
        """Converge the leader, and the others for as long as they might overtake it."""
        to_beat = math.inf
        for entrant in sorted(entrants, key=lambda entrant: entrant.score):
            left = self.settings.max_iter - entrant.result.n_iter
            has_hope = entrant.best_hope(entrant.result.history) < to_beat
            if left > 0 and has_hope and not entrant.result.converged:
                entrant.run(self.settings._replace(max_iter=left), None, to_beat)
            to_beat = min(to_beat, entrant.score)
