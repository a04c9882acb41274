"""`OnlineEM`: a mixture for rows that are seen once.

Rows that look like the past get a step of stepwise EM. Rows that do not get a refit, together with
a summary of the past.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.hyperparameters import Prior
from ..core.model.buffers import Model, allocate_model
from ..core.model.conjugate import with_prior
from ..core.model.shape import Shape, fits_missing, new_shape
from ..core.settings import Seed, new_ridge, new_settings, whole_number
from ..core.start.sample import sample_capacity
from ..mixture import Mixture
from ..sources import open_rows
from ..sources.chunk import Chunk, check_values, with_holes_if_any
from ..sources.sampling import draw_sample
from ..sources.source import InMemory
from ..sources.threads import thread_count
from .checks import check_init, empty_column
from .migration import online_state
from .refitting import refit, with_every_column
from .result import FitResult
from .running import run_fit
from .stepwise import drift_of, stepper
from .summary import Summary, importance, stand_ins, summary_size

# The drift, in nats for each row so far, that brings on a refit. Less is more exact, and slower.
_MOST_DRIFT = 0.004
# While the rows look shuffled, any stand for the rest, and the past counts for this share of its
# weight. Less sheds the stale responsibilities of overlapping clusters sooner, and is noisier.
_DISCOUNT = 0.5
# As a stream goes on, blocks double until they take this many multiply-adds. More would hide the
# fixed cost of a step better, and make reading `mixture` slower.
_LEAST_BLOCK_WORK = 6 * 10**6
_BLOCKS_IN_A_REFIT = 8  # more make fewer refits, and take more memory
_ROWS_IN_INIT = 0.01  # enough to keep a component that gets no rows; more would pull on the others


class _Estimate(NamedTuple):
    """What is known of the rows before those that wait."""

    mixture: Mixture | None
    floor: np.ndarray | None = None
    weight: float = 0.0
    n_rows: int = 0
    drift: float = 0.0  # since the last refit: the divergence beyond noise, times the rows' weight
    is_shuffled: bool = True  # no rows have yet differed from those before them
    prior: Prior | None = None  # a stated one, with the defaults that the last fit gave it


class OnlineEM:
    """A mixture for a stream of batches, of any sizes and in any order, in fixed memory.

    By default the result is close to a `fit` of all the rows. With `init`, it starts from there,
    and keeps those components in their order.

    To follow a stream that drifts, give `forgetting`, from 0.5 (fastest) to 1. The first few
    thousand rows then decide what the components are, and step t moves the parameters a share
    `t ** -forgetting` of the way to those of the newest rows.
    """

    def __init__(
        self,
        n_components: int,
        *,
        covariance_type: str | None = None,
        missing: str = "fit",
        init: Mixture | FitResult | None = None,
        forgetting: float | None = None,
        prior: Prior | str | None = "auto",
        reg_covar: ArrayLike = 0.0,
        rng: Seed = None,
        threads: int | None = None,
    ) -> None:
        if covariance_type is None:
            covariance_type = getattr(init, "covariance_type", "full")
        init = init.mixture if isinstance(init, FitResult) else init
        self._shape = new_shape(whole_number(n_components, "n_components", 1), 1, covariance_type)
        fits_missing(missing)
        self._missing = missing
        self._unseen: list[int] = []  # the columns that have had no value so far
        if forgetting is not None and not 0.5 <= forgetting <= 1:
            raise ValueError(f"forgetting must be None or from 0.5 to 1, not {forgetting!r}")
        new_settings("auto", None, None, None, prior)  # refuse a bad prior now
        self._init, self._forgetting, self._prior = init, forgetting, prior
        self._reg_covar, self._threads = new_ridge(reg_covar), thread_count(threads)
        self._seed = int(np.random.default_rng(rng).integers(2**63))
        self._columns = init.columns if isinstance(init, Mixture) else None
        self._estimate, self._latest, self._steps = _Estimate(init), init, int(init is not None)
        self._summary = Summary(0)
        self._earlier: tuple[Mixture, float, int] | None = None  # a fit, its weight and its rows
        self._constants: dict[int, float] = {}  # the columns that have held one value, or none
        # Rows wait here for a step of one block, or for a refit of several.
        self._block, self._X, self._weights, self._waiting = 0, np.empty((0, 0)), np.empty(0), 0
        self.n_rows = 0
        """How many rows it has been given."""

    def update(self, batch: Any, sample_weight: Any = None) -> "OnlineEM":
        """Take in more rows. A batch that is refused leaves the estimate as it was."""
        source = open_rows(batch, sample_weight, self._columns)
        if source.n_rows == 0:
            return self

        def check(shape: Shape) -> bool:
            for chunk in source.chunks():
                check_values(chunk, shape)
            return shape.missing

        has_holes = with_holes_if_any(self._shape, self._missing, check)
        if not self._block:
            self._set_up(source.n_features, source.columns)
        if source.n_features != self._shape.D:
            raise ValueError(f"the batch has {source.n_features} columns, not {self._shape.D}")
        self._shape = self._shape._replace(missing=has_holes)
        for chunk in source.chunks():
            self._take(chunk)
        return self

    @property
    def mixture(self) -> Mixture:
        """The estimate from every row so far."""
        if self._latest is None:
            if self._estimate.mixture is None and self._waiting < self._shape.K:
                raise ValueError(
                    f"{self._waiting} rows are fewer than the {self._shape.K} components"
                )
            if self._unseen:
                raise empty_column(self._unseen[0], self._columns)
            estimate = (self._stepped() or self._refitted()) if self._waiting else self._estimate
            self._latest = estimate.mixture
        assert self._latest is not None
        return self._latest

    @property
    def _stated(self) -> Prior | None:
        return self._prior if isinstance(self._prior, Prior) else None

    def __getstate__(self) -> dict[str, Any]:
        X, weights = self._new_rows()
        return vars(self) | {
            "_shape": tuple(self._shape),
            "_estimate": tuple(self._estimate),
            "_summary": vars(self._summary),
            "_X": X,
            "_weights": weights,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = state if "_estimate" in state else online_state(state)
        vars(self).update({"_missing": "fit", "_unseen": []} | state)
        self._shape, self._estimate = Shape(*state["_shape"]), _Estimate(*state["_estimate"])
        self._summary = Summary(**state["_summary"])
        self._reserve()

    def _resume(self, mixture: Mixture, weight: float, n_rows: int) -> None:
        """Begin after rows that are gone, but for the mixture that was fitted to them."""
        check_init(mixture, self._shape._replace(D=mixture.n_features))
        self._set_up(mixture.n_features, mixture.columns)
        self._estimate = _Estimate(mixture, None, weight, n_rows, is_shuffled=False)
        self._earlier, self._latest, self._unseen = (mixture, weight, n_rows), mixture, []

    def _set_up(self, D: int, columns: tuple[str, ...] | None) -> None:
        shape = self._shape._replace(D=D)
        if self._init is not None:
            check_init(self._init, shape)
        # Refuse a ridge or a prior for another number of columns.
        with_prior(allocate_model(shape, self._reg_covar), self._stated, False)
        self._shape, self._columns = shape, self._columns or columns
        self._unseen = list(range(D)) if self._init is None else []
        self._block, self._summary = sample_capacity(shape, True), Summary(summary_size(shape))
        self._X, self._weights = np.empty((self._block, D)), np.empty(self._block)

    def _take(self, chunk: Chunk) -> None:
        """Steps are taken on a fixed number of rows, so the batches' sizes do not matter."""
        first, n = 0, len(chunk.X)
        while first < n:
            end = min(n, first + len(self._X) - self._waiting)
            X, weights = self._counted(chunk.part(first, end))
            self._unseen = [j for j in self._unseen if np.isnan(X[:, j]).all()]
            space = slice(self._waiting, self._waiting + len(X))
            self._X[space], self._weights[space] = X, weights
            self._waiting, self._latest, first = space.stop, None, end
            if self._waiting == len(self._X):
                self._advance()
        self.n_rows += n

    def _counted(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have some weight and some observed cell."""
        if chunk.weights is None and not self._shape.missing:
            return chunk.X, np.ones(1)
        weights = np.ones(len(chunk.X)) if chunk.weights is None else chunk.weights
        counts = weights > 0
        if self._shape.missing:
            counts &= ~np.isnan(chunk.X).all(axis=1)
        return chunk.X[counts], weights[counts]

    def _advance(self) -> None:
        """Take in the rows of a full buffer, or let more join them for a refit."""
        estimate = self._stepped()
        if estimate is None and self._waiting == self._block and self._estimate.n_rows:
            self._reserve()
            return
        estimate = estimate or self._refitted()
        if self._forgetting is None:
            self._summarise(estimate)
        self._estimate, self._steps, self._waiting = estimate, self._steps + 1, 0
        is_cheap = self._block * self._shape.row_work < _LEAST_BLOCK_WORK
        if is_cheap and self._forgetting is None and self._steps % 16 == 0:
            self._block *= 2
        if len(self._X) != self._block:
            self._reserve()

    def _reserve(self) -> None:
        """Move the waiting rows to a buffer of one block or, if they fill that, of several."""
        X, weights = self._new_rows()
        n_rows = self._block * (1 if self._waiting < self._block else _BLOCKS_IN_A_REFIT)
        self._X, self._weights = np.empty((n_rows, X.shape[1])), np.empty(n_rows)
        self._X[: len(X)], self._weights[: len(X)] = X, weights

    def _new_rows(self) -> tuple[np.ndarray, np.ndarray]:
        return self._X[: self._waiting], self._weights[: self._waiting]

    def _summarise(self, after: _Estimate) -> None:
        (X, weights), before, importances = self._new_rows(), self._estimate, None
        assert after.mixture is not None
        if not self._summary.count:
            self._constants = dict(enumerate(np.fmax.reduce(X).tolist()))
        self._constants = self._still_constant()
        weight = after.weight - before.weight
        # Rating the rows costs a pass, which only unusual ones repay.
        if len(X) > self._block or after.drift - before.drift > _MOST_DRIFT * weight:
            importances = importance(X, after.mixture, self._threads)
        self._summary.add(X, weights, importances, np.random.default_rng([self._seed, self._steps]))

    def _still_constant(self) -> dict[int, float]:
        X = self._X[: self._waiting]
        return {
            j: value
            for j, value in self._constants.items()
            if ((X[:, j] == value) | np.isnan(X[:, j])).all()
        }

    def _stepped(self) -> _Estimate | None:
        """The estimate after a step on the waiting rows, or None if they call for a refit."""
        # A constant column's floor is arbitrary, and would hide what the column does next.
        if self._waiting > self._block or self._still_constant() != self._constants:
            return None
        (X, weights), past, threads = self._new_rows(), self._estimate, self._threads
        rows, weight = Chunk(X, weights, columns=self._columns), float(weights.sum())
        total, n_rows = past.weight + weight, past.n_rows + len(X)
        model = allocate_model(self._shape, self._reg_covar)
        floor, drift, is_shuffled = Model(model).floor, 0.0, past.is_shuffled
        if past.mixture is None:
            settings = new_settings("auto", None, None, None, self._prior)
            rows = Chunk(with_every_column(X, None), weights, columns=self._columns)
            result = run_fit(InMemory(rows), settings, threads, self._seed % 2**53, model)
            floor = Model(model).least_variances
            return _Estimate(result.mixture, floor, total, n_rows, prior=result.prior)
        floor[:] = self._first_floor(past.mixture, rows) if past.floor is None else past.floor
        if self._forgetting is None and not past.n_rows and len(X) == self._block:
            return None  # there are now rows enough to fit, with `init` as no more than a start
        after = stepper(past.mixture, past.weight, model, past.prior or self._stated, rows, threads)
        if self._forgetting is None and past.n_rows:
            excess = drift_of(after(weight), past.mixture, weights, past.n_rows)
            drift = past.drift + weight * excess
            if not drift <= _MOST_DRIFT * total:
                return None
            is_shuffled &= excess <= _MOST_DRIFT
            remembered = past.weight * (_DISCOUNT if is_shuffled else 1)
        else:
            blocks = (self._steps + 1) ** (self._forgetting or 1) - 1
            remembered = blocks * self._block * total / n_rows
        return _Estimate(
            after(remembered), floor.copy(), total, n_rows, drift, is_shuffled, past.prior
        )

    def _refitted(self) -> _Estimate:
        (X, weights), past = self._new_rows(), self._estimate
        assert past.mixture is not None
        seed = (self._seed + self._steps) % 2**53
        parts = [self._summary.rows()] if self._summary.count else []
        earlier = self._earlier
        if not past.n_rows:
            earlier = past.mixture, _ROWS_IN_INIT * weights.mean(), 0
        if earlier:
            parts.append(stand_ins(*earlier, np.vstack([X, *(rows for rows, _ in parts)]), seed))
        rows, shares = map(np.concatenate, zip(*parts, strict=True))
        if past.n_rows:
            shares *= past.weight / shares.sum()
        options = self._prior, self._reg_covar, self._threads
        rival = seed if self._init is None else self._init
        mixture, floor, prior = refit(
            self._shape, past.mixture, (rows, shares), (X, weights), rival, *options
        )
        total, n_rows = past.weight + float(weights.sum()), past.n_rows + len(X)
        return _Estimate(mixture, floor, total, n_rows, is_shuffled=not past.n_rows, prior=prior)

    def _first_floor(self, start: Mixture, rows: Chunk) -> np.ndarray:
        """For steps from a given start, whose variances it must not raise."""
        survey = draw_sample(InMemory(rows), self._shape, sample_capacity(self._shape, False))
        rounding = np.nan_to_num(survey.step, posinf=0) ** 2 / 12 * (self._prior == "auto")
        return np.minimum(np.maximum(survey.floor, rounding), start.variances.min(axis=0))
