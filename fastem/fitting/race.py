"""Converge many candidate models, each only as far as it takes to settle which is best."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.model.buffers import allocate_model
from ..core.model.noise import set_noise
from ..core.model.prior import ROWS_PER_DIMENSION
from ..core.model.shape import Shape
from ..core.settings import Settings
from ..core.start.drawing import large_sample_plan
from ..core.start.sample import Sample, sample_capacity
from ..mixture.evaluation import total_log_likelihood
from ..sources.chunk import MissingCell
from ..sources.sampling import draw_sample
from ..sources.source import Source
from .checks import check_counts, check_size
from .progress import Progress
from .result import Step
from .running import run_fit

_FIRST_STEPS = 1
_FEW_ROWS = 10  # even for a component without a matrix
_CLOSE = 10.0  # a candidate this near the best is converged whatever its pace
_STEPS_TO_COME = 20  # at its recent pace, which a candidate is allowed before it is given up


class Entrant:
    """A candidate on its way to convergence."""

    def __init__(
        self,
        source: Source,
        criterion: str,
        threads: int,
        samples: tuple[Sample, Sample],
        model: np.ndarray,
        shape: Shape,
    ) -> None:
        self._source, self._criterion, self._threads = source, criterion, threads
        self._samples, self.model, self.shape, self.n_passes = samples, model, shape, 0
        self.result: Any = None  # a FitResult, once it has run
        self.score = math.inf

    def run(self, settings: Settings, seed: int | None, to_beat: float = math.inf) -> None:
        """Iterate on all the rows, until it converges or has no hope of a score `to_beat`."""
        earlier, self.model = (
            self.result,
            self.model.copy(),
        )  # the earlier mixture holds the old one
        history = list(earlier.history) if earlier else []

        def is_hopeless(step: Step) -> bool:
            history.append(step.log_likelihood)
            return self.best_hope(history) > to_beat

        self.result = run_fit(
            self._source,
            settings,
            self._threads,
            seed,
            self.model,
            *self._samples,
            is_hopeless if earlier else None,
        )
        self.n_passes += self.result.n_passes + (self._criterion == "icl")
        if earlier and self.result.history[0] >= earlier.history[0]:  # else it was reseeded
            before = earlier.objective[:-1] - earlier.objective[-1] + self.result.objective[0]
            self.result = replace(
                self.result,
                history=np.r_[earlier.history[:-1], self.result.history],
                objective=np.r_[before, self.result.objective],
            )
        self.score = self._penalty - 2 * self.result._rank
        self.score += 2 * self._small_sample_cost
        if self._criterion == "icl":  # each row counts under its likeliest component alone
            model = self.result.mixture._model
            classified, _ = total_log_likelihood(self._source, model, self._threads, True)
            self.score += 2 * (self.result.log_likelihood - classified)

    @property
    def _penalty(self) -> float:
        cost = 2 if self._criterion == "aic" else math.log(self.result.total_weight)
        return cost * self.result.n_parameters

    @property
    def _small_sample_cost(self) -> float:
        """The criteria assume many rows in each component. If not, this is what AICc adds."""
        result, weight = self.result, self._samples[0].row_weight
        rows, least = (
            result.total_weight / weight,
            ROWS_PER_DIMENSION * (self.shape.matrix_side + 1),
        )
        if rows * result.mixture.weights.min() >= max(least, _FEW_ROWS):
            return 0.0
        leverage = min((result.n_parameters + 1) / (rows * self.shape.D), 0.99)
        return weight * result.n_parameters * leverage / (1 - leverage)

    def best_hope(self, history: Any) -> float:
        """The lowest score that further steps might plausibly bring."""
        pace = np.diff(history[-4:]).max(initial=0)
        return self._penalty - 2 * (history[-1] + _STEPS_TO_COME * pace) - _CLOSE


@dataclass
class Race:
    source: Source
    criterion: str
    settings: Settings
    reg_covar: np.ndarray
    seed: int
    threads: int
    noise: bool | float

    def run(
        self, shapes: list[Shape], bar: Progress
    ) -> tuple[list[Entrant], dict[Shape, Exception]]:
        """The candidates, best first, and why each of the others failed."""
        entrants: dict[Shape, Entrant] = {}
        failures: dict[Shape, Exception] = {}
        for shape in shapes:
            try:
                check_size(self.source.n_rows, shape, self.settings, self.threads)
            except (ValueError, MemoryError) as error:
                failures[shape] = error
        viable = [shape for shape in shapes if shape not in failures]
        viable.sort(key=lambda shape: (-shape.K, shape.kind))  # the sample must suit the largest
        if viable:
            self._sample = draw_sample(
                self.source, viable[0], sample_capacity(viable[0], True), self.seed, self.threads
            )
            self._large = Sample(large_sample_plan(viable[0], self._sample.n_rows).allocate())
            if self._sample.n_rows > 1:
                check_counts(self._sample.weights.sum())
        for done, shape in enumerate(viable):
            bar.follow(bar.counting("model", done, len(viable)))
            try:
                entrants[shape] = self._enter(shape)
            except MissingCell:
                raise
            except ValueError as error:
                failures[shape] = error
        if not entrants:
            raise failures[shapes[0]]
        self._settle(list(entrants.values()))
        return sorted(entrants.values(), key=lambda entrant: entrant.score), failures

    def _enter(self, shape: Shape) -> Entrant:
        """Start a candidate. Small data are cheap enough to converge at once."""
        model, settings = allocate_model(shape, self.reg_covar), self.settings
        set_noise(self.noise, model)
        if self._sample.threshold > 0:
            settings = settings._replace(max_iter=min(_FIRST_STEPS, settings.max_iter))
        entrant = Entrant(
            self.source, self.criterion, self.threads, (self._sample, self._large), model, shape
        )
        entrant.run(settings, self.seed)
        return entrant

    def _settle(self, entrants: list[Entrant]) -> None:
        """Converge the leader, and the others for as long as they might overtake it."""
        to_beat = math.inf
        for entrant in sorted(entrants, key=lambda entrant: entrant.score):
            left = self.settings.max_iter - entrant.result.n_iter
            has_hope = entrant.best_hope(entrant.result.history) < to_beat
            if left and has_hope and not entrant.result.converged:
                entrant.run(self.settings._replace(max_iter=left), None, to_beat)
            to_beat = min(to_beat, entrant.score)
