"""Draw a sample of the rows, and choose a start from it."""

from collections.abc import Callable

import numpy as np

from .core import start
from .core.buffers import Model, Shape
from .core.sampling import Sample, sample_plan, sample_room
from .core.start import Search, search_plan
from .core.status import CANCELLED
from .core.survey import survey
from .settings import Settings
from .sources.blocks import row_work
from .sources.chunk import raise_for
from .sources.source import Source
from .sources.team import Team
from .sources.threads import hands_for, run_together

_PASSES_IN_A_TRIAL = 50


def set_floor(source: Source, team: Team, shape: Shape, model: np.ndarray) -> None:
    """For a fit that is given its start. It takes no seed, so that the start decides the result."""
    sample = sample_plan(shape, sample_room(shape, False), source.n_rows).allocate()
    source.draw(team, 0, sample)
    raise_for(survey(sample, model))


def draw_sample(
    source: Source, team: Team, shape: Shape, seed: int, model: np.ndarray
) -> np.ndarray:
    """A sample to search for starts in. Also sets the model's floor."""
    sample = sample_plan(shape, sample_room(shape, True), source.n_rows).allocate()
    source.draw(team, seed, sample)
    raise_for(survey(sample, model))
    if Sample(sample).threshold > 0:  # a small, distant cluster may have been missed
        search = search_plan(shape, Sample(sample).room).allocate()
        _run_searches(
            lambda _: start.sketch(seed, search, sample),
            [search],
            row_work(shape) * Sample(sample).count,
        )
        source.draw(team, seed + 1, sample)
        raise_for(survey(sample, model))
    return sample


def _run_searches(task: Callable[[int], None], searches: list[np.ndarray], work: float) -> None:
    def cancel() -> None:
        for search in searches:
            Search(search).workspace.cancelled = True

    run_together(task, len(searches), work, cancel)


def choose_start(
    sample: np.ndarray,
    n_rows: int,
    shape: Shape,
    settings: Settings,
    seed: int,
    threads: int,
    model: np.ndarray,
) -> None:
    """Try starts on the sample of `n_rows` rows, side by side, and write the best to the model."""
    rows, accelerated = Sample(sample).count, settings.accelerated
    if rows < shape.K:
        raise ValueError(
            f"X has only {rows} rows of positive weight, fewer than the {shape.K} components"
        )
    n_starts = settings.n_init or start.default_starts(*shape, accelerated, n_rows, rows)
    work = _PASSES_IN_A_TRIAL * rows * row_work(shape)
    hands = hands_for(work, min(threads, n_starts))
    searches = [search_plan(shape, rows).allocate() for _ in range(hands)]
    indices, trials = iter(range(n_starts)), {}

    def task(hand: int) -> None:
        search = Search(searches[hand])
        for index in indices:
            status = start.run_trial(
                index, n_starts, accelerated, seed, sample, model, search.array
            )
            if status == CANCELLED:
                return
            raise_for(status)
            trials[index] = search.rank, search.margin, search.best.array.copy()

    _run_searches(task, searches, work)
    best = 0
    for index in range(1, n_starts):
        if trials[index][0] > trials[best][0] + trials[index][1]:
            best = index
    Model(model).parameters.array[:] = trials[best][2]
