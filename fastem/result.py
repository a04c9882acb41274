"""What a fit returns, and what its callback is shown."""

import math
from dataclasses import dataclass

import numpy as np

from .mixture import Mixture


class ConvergenceWarning(UserWarning):
    """A fit ran out of iterations."""


@dataclass(frozen=True)
class Step:
    iteration: int
    mixture: Mixture
    log_likelihood: float


@dataclass(frozen=True, repr=False, eq=False)
class FitResult:
    mixture: Mixture
    log_likelihood: float
    """The total over the rows, of `mixture`."""
    history: np.ndarray
    """The same at the start and after each iteration."""
    n_passes: int
    """How many times the data were read."""
    converged: bool
    degenerate: np.ndarray
    """For each component, whether it is empty or held at the variance floor."""
    total_weight: float
    """The number of rows, or the sum of their weights."""
    n_parameters: int
    """Those that were free."""

    @property
    def n_iter(self) -> int:
        return len(self.history) - 1

    @property
    def bic(self) -> float:
        """The Bayesian information criterion; lower is better."""
        return self.n_parameters * math.log(self.total_weight) - 2 * self.log_likelihood

    @property
    def aic(self) -> float:
        """Akaike's information criterion; lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    def __repr__(self) -> str:
        mixture = self.mixture
        lines = [
            f"{_count(mixture.n_components, 'component')} ({mixture.covariance_type}) in {_count(mixture.n_features, 'column')}, "
            f"{'converged' if self.converged else 'not converged'} after {_count(self.n_iter, 'iteration')}",
            f"log-likelihood {self.log_likelihood:.10g}, BIC {self.bic:.8g}, AIC {self.aic:.8g}",
            describe_components(mixture, self.degenerate),
        ]
        return "\n".join(lines)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def describe_components(
    mixture: Mixture,
    degenerate: np.ndarray | None = None,
    most_rows: int = 20,
    most_columns: int = 4,
) -> str:
    """A table of each component's weight, and its mean ± standard deviation in each column."""
    K, D = mixture.n_components, mixture.n_features
    names = mixture.columns or [f"x{j}" for j in range(D)]
    deviations = np.sqrt(mixture.variances)
    rows = [["", "weight", *names[:most_columns], *["..."] * (most_columns < D), ""]]
    for k in range(min(K, most_rows)):
        cells = [
            f"{m:.6g} +- {s:.3g}"
            for m, s in zip(mixture.means[k, :most_columns], deviations[k], strict=False)
        ]
        flag = "degenerate" if degenerate is not None and degenerate[k] else ""
        rows.append(
            [str(k), f"{mixture.weights[k]:.4g}", *cells, *["..."] * (most_columns < D), flag]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.rjust, row, widths)).rstrip() for row in rows]
    return "\n".join(lines + [f"... and {K - most_rows} more"] * (most_rows < K))
