"""The score by which `select` ranks a fitted model."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.model.buffers import Model
from ..core.model.prior import ROWS_PER_DIMENSION
from ..mixture.evaluation import total_log_likelihood
from ..sources.source import Source

CRITERIA = ("bic", "aic", "icl")

_FEW_ROWS = 10  # even for a component without a matrix


@dataclass(frozen=True)
class Criterion:
    name: str
    source: Source
    row_weight: float  # what counts as one row
    threads: int
    is_sample: bool = False  # the source stands for more rows than it has
    scale: float = 1.0  # the weight of all the data, for each unit of the source's

    def penalty(self, n_parameters: int, weight: float) -> float:
        """What a fit gains by chance on a sample is not scaled up with the rest."""
        cost = 2 if self.name == "aic" else math.log(weight * self.scale)
        return n_parameters * (cost + (self.scale - self.row_weight) * self.is_sample)

    def score(self, model: np.ndarray, rank: float, log_likelihood: float, weight: float) -> float:
        """For a prepared model, and what its fit found. Lower is better."""
        view = Model(model)
        if self.name == "icl":  # each row counts under its likeliest component alone
            classified, _ = total_log_likelihood(self.source, model, self.threads, True)
            rank += classified - log_likelihood
        cost = self._small_sample_cost(view, weight * self.scale) - rank * self.scale
        return self.penalty(view.n_parameters, weight) + 2 * cost

    def _small_sample_cost(self, model: Model, weight: float) -> float:
        """The criteria assume many rows in each component. If not, this is what AICc adds."""
        rows, D, n_parameters = weight / self.row_weight, model.D, model.n_parameters
        least = max(ROWS_PER_DIMENSION * (D * model.matrices + 1), _FEW_ROWS)
        if rows * min(model.parameters.weights[: model.K].tolist()) >= least:
            return 0.0
        leverage = min((n_parameters + 1) / (rows * D), 0.99)
        return self.row_weight * n_parameters * leverage / (1 - leverage)
