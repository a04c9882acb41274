"""`select`: fit a range of models and rank them by an information criterion."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from ..core.model.kinds import KINDS, MODELS, code_of
from ..core.model.noise import has_noise
from ..core.model.shape import Shape, new_shape
from ..core.settings import Seed, draw_seed, new_ridge, new_settings, whole_number
from ..mixture.formatting import HTML_COLUMNS, Rows, Summary, as_html, as_text
from ..sources import open_source
from ..sources.chunk import with_holes_if_any
from ..sources.threads import thread_count
from .criteria import CRITERIA
from .progress import Progress
from .race import LEFT_OUT, Finish, Race
from .result import FitResult, warn_unconverged

_SHOWN = 10  # rows that a selection prints


class Candidate(NamedTuple):
    """A row of the table. One that failed has NaN for figures, and says why in `error`."""

    n_components: int
    covariance_type: str
    score: float
    """The criterion by which it was ranked; lower is better."""
    log_likelihood: float
    n_parameters: int
    converged: bool
    degenerate: bool
    error: str | None
    result: FitResult | None

    @property
    def label(self) -> str:
        """The covariance type, with mclust's code beside a name."""
        name, code = self.covariance_type, code_of(self.covariance_type)
        return f"{name} ({code})" if name.islower() else name


class Table(list[Candidate]):
    """Candidates, best first. `pandas.DataFrame(table)` makes a frame of it."""

    criterion = "bic"

    def __repr__(self) -> str:
        return as_text([self._rows()])

    def _repr_html_(self) -> str:
        return as_html([self._rows()])

    def _leaders(self) -> Summary:
        summary: Summary = [self._rows()[: 1 + _SHOWN]]
        if hidden := self[_SHOWN:]:
            unfitted = sum(row.result is None for row in hidden)
            note = f", {unfitted} of them not fitted" * (unfitted > 0)
            summary.append(f"and {len(hidden)} more in the table{note}")
        return summary

    def _rows(self) -> Rows:
        criterion = self.criterion.upper()
        rows = [["K", "covariance", criterion, "behind", "log-likelihood", "parameters", ""]]
        for row in self:
            figures = [
                f"{row.score:.1f}",
                f"{row.score - self[0].score:.1f}",
                f"{row.log_likelihood:.2f}",
                str(row.n_parameters),
            ]
            notes = ["degenerate"] * row.degenerate + ["stopped early"] * (not row.converged)
            if row.error:
                figures, notes = ["-"] * 4, ["failed: " * (LEFT_OUT not in row.error) + row.error]
            rows.append([str(row.n_components), row.label, *figures, ", ".join(notes)])
        return rows


@dataclass(frozen=True, repr=False)
class Selection:
    best: FitResult
    table: Table

    def __repr__(self) -> str:
        return as_text([*self.table._leaders(), "", *self.best._summary()])

    def _repr_html_(self) -> str:
        return as_html([*self.table._leaders(), *self.best._summary(HTML_COLUMNS)])


def _row(finish: Finish) -> Candidate:
    score, result, _ = finish
    figures = score, result.log_likelihood, result.n_parameters
    flags = result.converged, bool(result.degenerate.any())
    return Candidate(len(result.degenerate), result.covariance_type, *figures, *flags, None, result)


def _failed_row(shape: Shape, error: Exception) -> Candidate:
    kind = shape.covariance_type
    return Candidate(shape.K, kind, math.nan, math.nan, 0, False, False, str(error), None)


def _distinct(shapes: list[Shape]) -> list[Shape]:
    """The first of each set of shapes that are the same model, as many are with one column."""
    firsts: dict[Any, Shape] = {}
    for shape in shapes:
        code = KINDS[shape.kind].code[: 1 if shape.D == 1 else 3]
        firsts.setdefault((shape.K, code.replace("V", "E") if shape.K == 1 else code), shape)
    return list(firsts.values())


def select(
    X: Any,
    n_components: int | Iterable[int] = range(1, 10),
    *,
    covariance_type: str | Iterable[str] | None = None,
    criterion: str = "bic",
    columns: Any = None,
    sample_weight: Any = None,
    noise: bool | float = False,
    missing: str = "fit",
    prior: str | None = "auto",
    n_init: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    reg_covar: ArrayLike = 0.0,
    rng: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Selection:
    """Fit every combination of `n_components` and `covariance_type`, and rank by `criterion`.

    That is "bic", "aic" or "icl". By default it tries all 14 covariance models, but for those that
    have too few rows for their columns. The other arguments are those of `fit`.

    Candidates start from each other's fits, and are stopped early once they have no hope of being
    the best. With `n_init`, each makes its own search.
    """
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {CRITERIA}, not {criterion!r}")
    sizes = sorted(
        {
            whole_number(K, "n_components", 1)
            for K in (n_components if isinstance(n_components, Iterable) else [n_components])
        }
    )
    names = MODELS if covariance_type is None else covariance_type
    kinds = dict.fromkeys([names] if isinstance(names, str) else names)
    if not sizes or not kinds:
        raise ValueError("there is no candidate: n_components or covariance_type is empty")
    settings = new_settings("auto", n_init, tol, max_iter, prior)
    source = open_source(X, sample_weight, chosen=columns)
    if source.labelled:
        raise ValueError("select takes no labels, because those would fix the number of components")
    shapes = _distinct([new_shape(K, source.n_features, kind) for K in sizes for kind in kinds])
    shapes = [shape._replace(noise=has_noise(noise)) for shape in shapes]
    with Progress(progress) as bar:
        race = Race(
            source,
            criterion,
            settings,
            new_ridge(reg_covar),
            draw_seed(rng),
            thread_count(threads),
            noise,
            covariance_type is None,
        )
        finishes, failures = with_holes_if_any(
            shapes[0],
            missing,
            lambda like: race.run([shape._replace(missing=like.missing) for shape in shapes], bar),
        )
    table = Table([*map(_row, finishes), *map(_failed_row, failures, failures.values())])
    table.criterion, best = criterion, table[0].result
    assert best is not None
    if not best.converged:
        warn_unconverged("the best candidate", settings)
    return Selection(replace(best, n_passes=1 + sum(finish.n_passes for finish in finishes)), table)
