"""A few of a source's rows, for those who need no more."""

import numpy as np

from ..core import entries, needs
from ..core.model.shape import Shape, new_shape
from ..core.start.sample import Sample, sample_plan
from ..core.status import OK
from .chunk import with_holes_if_any
from .source import Source
from .team import Team


def draw_sample(
    source: Source, shape: Shape, capacity: int, seed: int = 0, threads: int = 1
) -> Sample:
    """A sample whose columns have been surveyed."""
    sample = sample_plan(shape, capacity, source.n_rows).allocate()
    team = Team(shape, False, threads, needs.SAMPLING, source.n_rows)

    def serve(*_: int) -> int:
        source.draw(team, seed, sample)
        return OK

    source.raise_for(source.call(team, entries.survey, serve, False, seed, sample), shape)
    return Sample(sample)


def random_sample(source: Source, most: int, n_labels: int) -> tuple[np.ndarray, ...]:
    """Up to `most` rows, the weight that each stands for, and its label or -1.

    They may have holes.
    """
    shape = new_shape(n_labels if source.labelled else 1, source.n_features, "spherical")
    shape = shape._replace(labelled=source.labelled)
    sample = with_holes_if_any(shape, "fit", lambda shape: draw_sample(source, shape, most))
    n = sample.count
    labels = sample.labels[:n].astype(int) if source.labelled else np.full(n, -1)
    return sample.columns[:, :n].T, sample.weights[:n], labels


def random_rows(source: Source, most: int) -> tuple[np.ndarray, ...]:
    """The same without labels."""
    return random_sample(source, most, 1)[:2]
