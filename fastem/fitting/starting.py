"""Draw a sample of the rows, and choose a start from it."""

from collections.abc import Callable

import numpy as np

from ..core.buffers import SPHERICAL, Model, Shape, model_plan, shape_of
from ..core.settings import Settings
from ..core.start import search as start
from ..core.start.sampling import Sample, sample_plan, sample_room
from ..core.start.search import Search, search_plan
from ..core.start.survey import survey
from ..core.status import CANCELLED
from ..sources.blocks import row_work
from ..sources.chunk import raise_for
from ..sources.source import Source
from ..sources.team import Team
from ..sources.threads import hands_for, run_together

_PASSES_IN_A_TRIAL = 50


def _draw(
    source: Source,
    team: Team,
    seed: int,
    sample: np.ndarray,
    model: np.ndarray,
    has_start: bool = False,
) -> None:
    source.draw(team, seed, sample)
    raise_for(survey(sample, team.workspace, has_start, model))


def set_floor(source: Source, team: Team, model: np.ndarray) -> None:
    """For a fit that is given its start. It takes no seed, so that the start decides the result."""
    room = sample_room(team.shape, False)
    _draw(source, team, 0, sample_plan(team.shape, room, source.n_rows).allocate(), model, True)


def draw_sample(source: Source, team: Team, seed: int, model: np.ndarray) -> np.ndarray:
    """A sample to search for starts in. Also sets the model's floor."""
    sample = sample_plan(team.shape, sample_room(team.shape, True), source.n_rows).allocate()
    _draw(source, team, seed, sample, model)
    if Sample(sample).threshold > 0:  # a small, distant cluster may have been missed
        rows = Sample(sample).count
        search = search_plan(team.shape, rows).allocate()
        _run_searches(
            lambda _: start.sketch(seed, search, sample), [search], rows * row_work(team.shape)
        )
        _draw(source, team, seed + 1, sample, model)
    return sample


def random_rows(source: Source, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` rows, the same each time, and the weight that each stands for."""
    shape = Shape(1, source.n_features, SPHERICAL)
    sample = Sample(sample_plan(shape, most, source.n_rows).allocate())
    _draw(source, Team(shape, False, 1), 0, sample.array, model_plan(shape).allocate())
    return sample.columns[:, : sample.count].T, sample.weights[: sample.count]


def _run_searches(task: Callable[[int], None], searches: list[np.ndarray], work: float) -> None:
    def cancel() -> None:
        for search in searches:
            Search(search).workspace.cancelled = True

    run_together(task, len(searches), work, cancel)


def check_rows(n_rows: int | None, K: int, which: str = "") -> None:
    if n_rows is not None and n_rows < K:
        raise ValueError(f"X has only {n_rows} rows{which}, fewer than the {K} components")


def choose_start(
    sample: np.ndarray, n_rows: int, settings: Settings, seed: int, threads: int, model: np.ndarray
) -> None:
    """Try starts on the sample of `n_rows` rows, side by side, and write the best to the model."""
    shape, rows, accelerated = shape_of(model), Sample(sample).count, settings.accelerated
    check_rows(rows, shape.K, " of positive weight")
    n_starts = start.starts_to_try(*shape, accelerated, settings.n_init, n_rows, rows)
    work = n_starts * _PASSES_IN_A_TRIAL * rows * row_work(shape)
    searches = [
        search_plan(shape, rows).allocate() for _ in range(hands_for(work, min(threads, n_starts)))
    ]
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
    best, _, parameters = trials[0]
    for index in range(1, n_starts):
        if start.outranks(*trials[index][:2], best):
            best, _, parameters = trials[index]
    Model(model).parameters.array[:] = parameters
