"""What a fit returns, and what its callback is shown."""

import functools
import itertools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.hyperparameters import Prior
from ..core.model.shape import Shape
from ..core.model.variational import is_used
from ..core.settings import Settings
from ..mixture import Mixture
from ..mixture.formatting import HTML_COLUMNS, Summary, as_html, as_text, components, headline
from ..mixture.tabulation import Record, frame_of, records
from ..sources.wording import counted
from .explanations import explanations

_NOTES = "degenerate", "regularised", "unused"


class ConvergenceWarning(UserWarning):
    """A fit ran out of iterations."""


def warn_unconverged(what: str, settings: Settings) -> None:
    if settings.tol > 0:  # at tol=0, running out of iterations is what was asked for
        message = (
            f"{what} did not converge in {settings.max_iter} iterations; raise max_iter or tol"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def used_parameters(shape: Shape, mixture: Mixture, total_weight: float) -> int:
    """A variational fit leaves those of its unused components to the prior."""
    if shape.variational:
        shape = shape._replace(K=max(int(is_used(mixture.weights, total_weight).sum()), 1))
    return shape.free_parameters()


@dataclass(frozen=True)
class Step:
    """An accepted iteration. It is safe to keep."""

    iteration: int
    log_likelihood: float
    gain: float
    """How much the log-likelihood rose in this step."""
    _build: Callable[[], Mixture] = field(repr=False)
    _midway_bound: float = field(default=math.nan, repr=False)  # as the solver has it

    @functools.cached_property
    def mixture(self) -> Mixture:
        return self._build()


@dataclass(frozen=True, repr=False, eq=False)
class FitResult:
    mixture: Mixture
    history: np.ndarray
    """The log-likelihood at the start and after each iteration.

    In a variational fit, all but the last are the rows' part of the bound.
    """
    n_passes: int
    """How many times the data were read."""
    converged: bool
    degenerate: np.ndarray
    """For each component, whether it is empty or held at the variance floor."""
    total_weight: float
    """The number of rows, or the sum of their weights."""
    n_parameters: int
    """Those that were free; in a variational fit, those of the components in use."""
    objective: np.ndarray
    """Like `history`, but of what was maximised: the log-likelihood plus the prior's term, or
    the variational bound on the log evidence."""
    regularised: np.ndarray
    """For each component, whether it had so few rows that the automatic prior acted on it."""
    covariance_type: str
    """As it was asked for. The mixture has the narrowest of its four types that holds it."""
    n_missing: int = 0
    """The cells that were missing."""
    prior: Prior | None = None
    """The one that was stated, or that a variational fit took, with its defaults filled in."""
    variational: bool = False
    _rank: float = math.nan  # among fits of the same rows, as `core.start.ranking` has it
    _floor: np.ndarray | None = None  # each column's least variance, to explain a collapse

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.1.0 had no prior, and no type but the mixture's."""
        vars(self)["covariance_type"] = state["mixture"].covariance_type
        unregularised = np.zeros_like(state["degenerate"])
        vars(self).update({"objective": state["history"], "regularised": unregularised} | state)

    @property
    def log_likelihood(self) -> float:
        """The total over the rows, of `mixture`."""
        return float(self.history[-1])

    @property
    def n_iter(self) -> int:
        return len(self.history) - 1

    @property
    def used(self) -> np.ndarray:
        """For each component, whether it is in use. A variational fit leaves the spare ones out."""
        weights = self.mixture.weights
        return is_used(weights, self.total_weight) if self.variational else weights > 0

    @property
    def bic(self) -> float:
        """The Bayesian information criterion; lower is better."""
        return self.n_parameters * math.log(self.total_weight) - 2 * self.log_likelihood

    @property
    def aic(self) -> float:
        """Akaike's information criterion; lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    def to_frame(self, library: str | None = None) -> Any:
        """As `Mixture.to_frame`, with each component's size in rows and its flags."""
        return frame_of(self._records(), library)

    def _records(self) -> list[Record]:
        rows = records(self.mixture, self.total_weight)
        for name in ("degenerate", "regularised"):
            for row, flag in zip(rows, [*getattr(self, name).tolist(), False], strict=False):
                row[name] = flag
        return rows

    def __repr__(self) -> str:
        return as_text(self._summary())

    def _repr_html_(self) -> str:
        return as_html(self._summary(HTML_COLUMNS))

    def _summary(self, most_columns: int = 4) -> Summary:
        state = "converged" if self.converged else "not converged"
        flags = np.transpose([self.degenerate, self.regularised, ~self.used & self.variational])
        notes = [", ".join(itertools.compress(_NOTES, row)) for row in flags]
        criteria = f"BIC {self.bic:.8g}, AIC {self.aic:.8g}"
        holes = f", {counted(self.n_missing, 'missing cell')}" * (self.n_missing > 0)
        model = headline(self.mixture, self.covariance_type)
        return [
            f"{model}, {state} after {counted(self.n_iter, 'iteration')}",
            f"log-likelihood {self.log_likelihood:.10g}, {criteria}{holes}",
            *self._prior_lines(),
            *components(self.mixture, notes, self.total_weight, most_columns=most_columns),
            *explanations(self),
        ]

    def _prior_lines(self) -> list[str]:
        if self.variational:
            return [f"variational bound {self.objective[-1]:.10g}, {self.used.sum()} in use"]
        return [f"posterior mode, objective {self.objective[-1]:.10g}"] if self.prior else []
