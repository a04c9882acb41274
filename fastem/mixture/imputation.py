"""Fill in the missing cells of a user's table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.estep.imputation import NO_SEED
from ..core.estep.scoring import RESPONSIBILITIES
from ..core.model.shape import Shape
from ..core.settings import Seed, draw_seed
from ..sources import frames
from ..sources.chunk import Chunk
from ..sources.files.paths import is_path
from ..sources.numbers import is_masked
from ..sources.source import Scoring
from ..sources.team import Team
from .evaluation import evaluate
from .inputs import open_for_scoring


@dataclass(frozen=True, kw_only=True)
class _Imputation(Scoring):
    seed: int

    def run(self, team: Team, chunk: Chunk, model: np.ndarray, out: np.ndarray) -> None:
        team.impute(chunk, self.seed, model, out)


def impute(
    X: Any,
    shape: Shape,
    model: np.ndarray,
    columns: tuple[str, ...] | None,
    rng: Seed,
    out: Any,
    threads: int | None,
) -> Any:
    table = frames.wrap(X, columns)
    lazy = table.data.implementation if isinstance(table, frames.Query) and out is None else None
    if lazy:  # the result needs its other columns too
        table = frames.Frame(frames.collected(X, None).data, columns)
    source = open_for_scoring(table, shape.D, columns)
    dtype = np.float32 if source.single else np.float64
    seed = NO_SEED if rng is None else draw_seed(rng)
    scoring = _Imputation(RESPONSIBILITIES, (shape.D,), dtype, None, seed=seed)
    values = evaluate(source, scoring, shape, model, out, threads)
    if out is not None or callable(X) or is_path(X):
        return values
    if frames.is_dask(X):
        return frames.with_dask_values(X, values, columns)
    if isinstance(table, frames.Column) and shape.D > 1:
        return frames.with_row(table, values[0], columns)
    if isinstance(table, frames.Column | frames.Frame):
        return frames.with_values(table, values, lazy)
    if (n_axes := len(X.shape) if hasattr(X, "shape") else np.ndim(X)) < 2:
        values = values.reshape((-1,) * n_axes)
    return np.ma.masked_array(values) if is_masked(X) else values
