"""Stepwise EM, for rows that are seen once (Cappé and Moulines, 2009)."""

from typing import Any

import numpy as np

from .. import core
from ..core import needs
from ..core.model.buffers import Model, allocate_model
from ..core.model.shape import new_shape
from ..core.model.statistics import recall, statistics_plan
from ..core.settings import Seed, new_settings, non_negative, whole_number
from ..core.start.sampling import sample_capacity
from ..mixture import Mixture
from ..sources import open_rows
from ..sources.chunk import Chunk, check_values, raise_for
from ..sources.sampling import draw_sample
from ..sources.source import InMemory
from ..sources.team import Team
from ..sources.threads import thread_count
from .checks import check_init
from .running import run_fit


class OnlineEM:
    """A mixture that follows a stream of batches, of any sizes, in fixed memory.

    The rows must come in random order. The first few thousand get a full `fit`, which decides
    what the components are; a cluster that first appears later gets none of its own. From then
    on, step t moves the parameters a share `t ** -forgetting` of the way to those of the newest
    rows: 1 weighs all rows alike, and 0.5 forgets fastest. With `init`, it starts from there.
    """

    def __init__(
        self,
        n_components: int,
        *,
        covariance_type: str = "full",
        init: Mixture | None = None,
        forgetting: float = 0.6,
        reg_covar: float = 0.0,
        rng: Seed = None,
        threads: int | None = None,
    ) -> None:
        self._shape = new_shape(whole_number(n_components, "n_components", 1), 1, covariance_type)
        if not 0.5 <= forgetting <= 1:
            raise ValueError(f"forgetting must be from 0.5 to 1, not {forgetting!r}")
        self._covariance_type, self._forgetting = covariance_type, forgetting
        self._reg_covar, self._threads = non_negative(reg_covar, "reg_covar"), thread_count(threads)
        self._seed = int(np.random.default_rng(rng).integers(2**63))
        self._current, self._columns = init, init.columns if isinstance(init, Mixture) else None
        self._floor: np.ndarray | None = None
        self._steps, self._weight_seen, self._rows_seen = int(init is not None), 0.0, 0
        self._X, self._weights, self._waiting = np.empty((0, 0)), np.empty(0), 0
        self._latest = init
        self.n_rows = 0
        """How many rows it has been given."""

    def update(self, batch: Any, sample_weight: Any = None) -> "OnlineEM":
        """Take in more rows. A batch that is refused leaves the estimate as it was."""
        source = open_rows(batch, sample_weight, self._columns)
        if source.n_rows == 0:
            return self
        for chunk in source.chunks():
            check_values(chunk)
        if self._X.size == 0:
            self._set_up(source.n_features, source.columns)
        if source.n_features != self._shape.D:
            raise ValueError(f"the batch has {source.n_features} columns, not {self._shape.D}")
        for chunk in source.chunks():
            self._take(chunk)
        return self

    @property
    def mixture(self) -> Mixture:
        """The estimate from every row so far."""
        if self._latest is None:
            if self._current is None and self._waiting < self._shape.K:
                raise ValueError(
                    f"{self._waiting} rows are fewer than the {self._shape.K} components"
                )
            self._latest = self._stepped()[0] if self._waiting else self._current
        assert self._latest is not None
        return self._latest

    def _set_up(self, D: int, columns: tuple[str, ...] | None) -> None:
        shape = self._shape._replace(D=D)
        if self._current is not None:
            check_init(self._current, shape)
        self._shape, self._columns = shape, self._columns or columns
        rows = sample_capacity(shape, True)
        self._X, self._weights = np.empty((rows, D)), np.empty(rows)

    def _take(self, chunk: Chunk) -> None:
        """Steps are taken on a fixed number of rows, so the batches' sizes do not matter."""
        first, n = 0, len(chunk.X)
        while first < n:
            end = min(n, first + len(self._X) - self._waiting)
            X, weights = chunk.X[first:end], np.ones(1)
            if chunk.weights is not None:
                counts = chunk.weights[first:end] > 0
                X, weights = X[counts], chunk.weights[first:end][counts]
            space = slice(self._waiting, self._waiting + len(X))
            self._X[space], self._weights[space] = X, weights
            self._waiting, self._latest, first = space.stop, None, end
            self._weight_seen += self._weights[space].sum()
            self._rows_seen += len(X)
            if self._waiting == len(self._X):
                self._current, self._floor = self._stepped()
                self._steps += 1
                self._waiting = 0
        self.n_rows += n

    def _stepped(self) -> tuple[Mixture, np.ndarray]:
        """The estimate after a step on the waiting rows, and the variance floor."""
        shape, weights = self._shape, self._weights[: self._waiting]
        source = InMemory(Chunk(self._X[: self._waiting], weights, 0, self._columns))
        model = allocate_model(shape, np.array(self._reg_covar))
        if self._current is None:
            settings = new_settings("auto", None, None, None)
            result = run_fit(source, settings, self._threads, self._seed % 2**53, model)
            return result.mixture, Model(model).floor.copy()
        self._current._copy_to(model)
        if self._floor is None:
            floor = draw_sample(source, shape, sample_capacity(shape, False)).floor
            Model(model).floor[:] = np.minimum(floor, self._current.variances.min(axis=0))
        else:
            Model(model).floor[:] = self._floor
        step_weight = len(self._X) * self._weight_seen / self._rows_seen
        remembered = step_weight * ((self._steps + 1) ** self._forgetting - 1)
        team = Team(shape, False, self._threads, needs.E_STEP | needs.M_STEP, source.n_rows)
        past, statistics = statistics_plan(shape).allocate_many(2)
        status = core.prepare(model) or core.clear(model, statistics) or core.RECENTRED
        recall(model, remembered, past)
        while status == core.RECENTRED:
            source.accumulate(team, model, statistics)
            status = core.merge(past, statistics) or core.maximize(
                statistics, team.workspace, model
            )
        raise_for(status)
        return Mixture._of(shape, Model(model).parameters.array, self._columns), Model(
            model
        ).floor.copy()
