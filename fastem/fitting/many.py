"""`fit_many`: thousands of small fits, in compiled code, a batch to a thread."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core import entries, needs
from ..core.entries import CONVERGED, N_ITER, N_MISSING, N_OUTCOMES, N_PASSES, STATUS, WEIGHT
from ..core.hyperparameters import Prior
from ..core.model.buffers import Conjugate, allocate_model, conjugate_plan, parameters_plan
from ..core.model.conjugate import filled_in, with_prior
from ..core.model.noise import has_noise, set_noise
from ..core.model.shape import Shape, fits_missing, new_shape
from ..core.settings import Seed, Settings, draw_seed, new_ridge, new_settings, whole_number
from ..core.status import EMPTY_COLUMN, NOT_FINITE, OK
from ..mixture import Mixture
from ..sources import checked_columns, read_whole
from ..sources.chunk import Chunk, error_for
from ..sources.groups import GroupReader, groups_of
from ..sources.threads import run_each, thread_count
from .checks import check_memory, empty_column
from .result import FitResult, used_parameters, warn_unconverged
from .results import FitResults, KeyedResults

_BATCH = 64  # larger batches spend less time in Python, and balance the threads less well


class _Batch(NamedTuple):
    """What a batch left, one row a data set. Results are only built when they are asked for."""

    shape: Shape
    outcomes: np.ndarray
    parameters: np.ndarray
    flags: np.ndarray  # degenerate and regularised
    histories: np.ndarray  # log-likelihood and objective
    prior: Prior | None
    priors: np.ndarray  # as each fit settled it
    floors: np.ndarray

    def result(self, row: int, columns: tuple[str, ...] | None) -> FitResult:
        outcome = self.outcomes[row].tolist()
        history, objective = self.histories[row, : int(outcome[N_ITER]) + 1].T.copy()
        mixture = Mixture._of(self.shape, self.parameters[row], columns)
        return FitResult(
            mixture=mixture,
            history=history,
            n_passes=int(outcome[N_PASSES]),
            converged=bool(outcome[CONVERGED]),
            degenerate=self.flags[row, 0].copy(),
            objective=objective,
            regularised=self.flags[row, 1].copy(),
            total_weight=outcome[WEIGHT],
            covariance_type=self.shape.covariance_type,
            n_missing=int(outcome[N_MISSING]),
            n_parameters=used_parameters(self.shape, mixture, outcome[WEIGHT]),
            prior=self.prior and filled_in(self.prior, Conjugate(self.priors[row])),
            variational=self.shape.variational,
            _floor=self.floors[row].copy(),
        )


class _Worker:
    """One thread's buffers, for each width and dtype that it meets."""

    def __init__(
        self,
        K: int,
        covariance_type: str,
        settings: Settings,
        reg_covar: np.ndarray,
        seed: int,
        noise: bool | float,
        cancelled: np.ndarray,
    ) -> None:
        self._K, self._covariance_type, self._settings = K, covariance_type, settings
        self._reg_covar, self._seed, self._noise = reg_covar, seed, noise
        self._buffers: dict[tuple[Shape, bool, int], tuple[np.ndarray, np.ndarray]] = {}
        self._team = 1, 0, cancelled.ctypes.data

    def fit(self, chunks: list[Chunk], has_holes: bool) -> _Batch:
        """Fit chunks of one width and dtype."""
        shape, n = new_shape(self._K, chunks[0].X.shape[1], self._covariance_type), len(chunks)
        prior, variational = self._settings.prior, self._settings.variational
        base = shape._replace(missing=has_holes, noise=bool(self._noise))
        shape = base._replace(conjugate=prior is not None, variational=variational)
        single, most = chunks[0].X.dtype == np.float32, max(len(chunk.X) for chunk in chunks)
        work = needs.for_fit(shape, self._settings, False, most)
        needs.load(shape, single, work)
        key = shape, single, work
        if key not in self._buffers:
            plan = needs.fitter_plan_for(shape, single, self._settings, work)
            check_memory(shape, plan.size)
            model = allocate_model(base, self._reg_covar)
            set_noise(self._noise, model)
            self._buffers[key] = plan.allocate(), with_prior(model, prior, variational)
        outcomes, flags = np.zeros((n, N_OUTCOMES)), np.empty((n, 2, shape.K), bool)
        parameters = parameters_plan(shape).allocate_many(n)
        histories = np.empty((n, self._settings.max_iter + 1, 2))
        priors = conjugate_plan(shape).allocate_many(n * shape.conjugate)
        floors = np.empty((n, shape.D))
        views = np.array([chunk.views for chunk in chunks])
        entries.fit_batch(
            self._team,
            views,
            self._seed,
            *self._buffers[key],
            outcomes,
            parameters,
            flags,
            histories,
            priors,
            floors,
        )
        longest = int(outcomes[:, N_ITER].max()) + 1
        return _Batch(
            shape, outcomes, parameters, flags, histories[:, :longest].copy(), prior, priors, floors
        )


class _Sets(NamedTuple):
    """The data sets, in whichever form they came."""

    size: int
    read: Callable[[int], Chunk]
    keys: tuple[list[Any], tuple[str, ...], str | None] | None = None  # for `KeyedResults`


def _opened(datasets: Any, columns: Any, weights: Any) -> _Sets:
    names, keys = tuple(map(str, checked_columns(columns) or ())) or None, None
    if groups := groups_of(datasets):
        reader = GroupReader(groups, names, weights)
        return _Sets(len(groups.keys), reader, (groups.keys, groups.key_columns, groups.library))
    if isinstance(datasets, str) or hasattr(type(datasets), "columns"):
        raise TypeError("datasets must be a list, a dict or a group-by; for one table, use fit")
    if isinstance(datasets, Mapping):
        if weights is not None:
            if not isinstance(weights, Mapping) or weights.keys() != datasets.keys():
                raise ValueError("sample_weights must be a dict with the same keys as datasets")
            weights = [weights[key] for key in datasets]
        keys, datasets = (list(datasets), ("key",), None), datasets.values()
    datasets = list(datasets)
    weights = [None] * len(datasets) if weights is None else list(weights)
    if len(weights) != len(datasets):
        raise ValueError(f"there are {len(datasets)} data sets but {len(weights)} sample_weights")
    return _Sets(len(datasets), lambda i: read_whole(datasets[i], weights[i], names), keys)


def fit_many(
    datasets: Any,
    n_components: int,
    *,
    covariance_type: str = "full",
    columns: Any = None,
    sample_weights: Iterable[Any] | str | None = None,
    noise: bool | float = False,
    missing: str = "fit",
    method: str = "auto",
    prior: Prior | str | None = "auto",
    n_init: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    reg_covar: ArrayLike = 0.0,
    rng: Seed = None,
    threads: int | None = None,
) -> Any:
    """Fit each of many data sets as `fit` would with the same options and seed, only faster.

    A list gives `FitResults`, and a dict or a pandas or Polars group-by gives `KeyedResults`.
    `sample_weights` is a list or a dict with an array, or None, for each; with a group-by, it names
    a column. A bad data set fails alone: see `errors`.
    """
    settings = new_settings(method, n_init, tol, max_iter, prior)
    K = whole_number(n_components, "n_components", 1)
    new_shape(K, 1, covariance_type)
    has_noise(noise)
    allows_holes = fits_missing(missing)
    n, read, keys = _opened(datasets, columns, sample_weights)
    threads = max(1, min(thread_count(threads), n))
    options = K, covariance_type, settings, new_ridge(reg_covar), draw_seed(rng), noise
    cancelled = np.zeros(1, np.int64)
    workers = [_Worker(*options, cancelled) for _ in range(threads)]
    size = max(1, min(_BATCH, n // (8 * threads)))
    places: list[Any] = [None] * n
    errors: dict[int, Exception] = {}

    def fit_batch(worker: int, number: int) -> None:
        alike: dict[Any, dict[int, Chunk]] = {}
        for index in range(n)[number * size :][:size]:
            try:
                chunk = read(index)
                alike.setdefault((chunk.X.shape[1], chunk.X.dtype), {})[index] = chunk
            except (TypeError, ValueError) as error:
                errors[index] = error
        for chunks in alike.values():
            fit_alike(workers[worker], chunks, False)

    def fit_alike(worker: _Worker, chunks: dict[int, Chunk], has_holes: bool) -> None:
        try:
            batch = worker.fit(list(chunks.values()), has_holes)
        except (MemoryError, ValueError) as error:
            errors.update(dict.fromkeys(chunks, error))
            return
        statuses, incomplete = batch.outcomes[:, STATUS].astype(int).tolist(), {}
        for row, (index, chunk) in enumerate(chunks.items()):
            places[index] = batch, row, chunk.columns
            if statuses[row] == NOT_FINITE and allows_holes and not has_holes:
                incomplete[index] = chunk
            elif statuses[row] == EMPTY_COLUMN:
                counted = chunk.X if chunk.weights is None else chunk.X[chunk.weights > 0]
                errors[index] = empty_column(int(np.isnan(counted).all(0).argmax()), chunk.columns)
            elif statuses[row] != OK:
                errors[index] = error_for(statuses[row], chunk, batch.shape)
        if incomplete:
            fit_alike(worker, incomplete, True)

    def cancel() -> None:
        cancelled[0] = 1

    run_each(fit_batch, -(-n // size), threads, math.inf, cancel)
    finished = (place for index, place in enumerate(places) if index not in errors)
    if unconverged := sum(not batch.outcomes[row, CONVERGED] for batch, row, _ in finished):
        warn_unconverged(f"{unconverged} of the {n} fits", settings)
    results = FitResults(places, dict(sorted(errors.items())))
    return KeyedResults(results, *keys) if keys else results
