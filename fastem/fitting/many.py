"""`fit_many`: thousands of small fits, in compiled code, a batch to a thread."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from ..compiler.buffers import assign
from ..compiler.jit import entry
from ..compiler.memory import address_of, copy, pointer_to
from ..core.buffers import (
    Model,
    Parameters,
    Shape,
    free_parameters,
    model_plan,
    new_shape,
    parameters_plan,
)
from ..core.rows import tabulated
from ..core.settings import (
    Seed,
    Settings,
    draw_seed,
    new_settings,
    non_negative,
    whole_number,
)
from ..core.status import OK
from ..core.whole import Fitter, fit_rows, fitter_plan
from ..mixture import Mixture
from ..sources import read_whole
from ..sources.chunk import Chunk, error_for
from ..sources.threads import run_together, thread_count
from .checks import check_memory
from .result import FitResult, warn_unconverged

_BATCH = 64
_STATUS, _N_ITER, _N_PASSES, _CONVERGED, _WEIGHT = range(5)


@entry
def _fit_batch(
    views: np.ndarray,
    seed: int,
    fitter: np.ndarray,
    model: np.ndarray,
    outcomes: np.ndarray,
    parameters: np.ndarray,
    collapsed: np.ndarray,
    histories: np.ndarray,
) -> None:
    state, fitted = Fitter(fitter), Model(model)
    solver = state.search.solver
    for i in range(len(views)):
        status = fit_rows(tabulated(views[i, 0]), tabulated(views[i, 1]), seed, state, fitted)
        outcomes[i, _STATUS] = status
        if status == OK:
            outcomes[i, _N_ITER], outcomes[i, _N_PASSES] = solver.iteration, state.n_passes
            outcomes[i, _CONVERGED], outcomes[i, _WEIGHT] = solver.converged, solver.weight
            assign(fitted.parameters, Parameters(parameters[i]))
            copy(fitted.collapsed, fitted.K, pointer_to(address_of(collapsed[i]), np.float64))
            copy(
                state.history,
                solver.iteration + 1,
                pointer_to(address_of(histories[i]), np.float64),
            )


class _Batch(NamedTuple):
    """What a batch left, one row a data set. Results are only built when they are asked for."""

    shape: Shape
    outcomes: np.ndarray
    parameters: np.ndarray
    collapsed: np.ndarray
    histories: np.ndarray

    def result(self, row: int, columns: tuple[str, ...] | None) -> FitResult:
        outcome = self.outcomes[row].tolist()
        history = self.histories[row, : int(outcome[_N_ITER]) + 1].copy()
        return FitResult(
            mixture=Mixture._of(self.shape, self.parameters[row], columns),
            history=history,
            n_passes=int(outcome[_N_PASSES]),
            converged=bool(outcome[_CONVERGED]),
            degenerate=self.collapsed[row] > 0,
            total_weight=outcome[_WEIGHT],
            n_parameters=free_parameters(*self.shape, 0),
        )


class FitResults(Sequence[FitResult]):
    """One result for each data set. Reading one that failed raises its error."""

    def __init__(self, places: list[Any], errors: dict[int, Exception]) -> None:
        self._places = places
        self.errors = errors
        """The cause of each failure, by index."""

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, index: int) -> FitResult: ...
    @overload
    def __getitem__(self, index: slice) -> list[FitResult]: ...
    def __getitem__(self, index: int | slice) -> FitResult | list[FitResult]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[i] for i in chosen]
        if error := self.errors.get(chosen):
            raise type(error)(f"data set {chosen}: {error}") from error
        batch, row, columns = self._places[chosen]
        return batch.result(row, columns)

    def __repr__(self) -> str:
        return f"<{len(self)} fit results, {len(self.errors)} failed>"


class _Hand:
    """One thread's buffers, for each width and dtype that it meets."""

    def __init__(
        self, K: int, covariance_type: str, settings: Settings, reg_covar: float, seed: int
    ) -> None:
        self._K, self._covariance_type, self._settings = K, covariance_type, settings
        self._reg_covar, self._seed = reg_covar, seed
        self._buffers: dict[tuple[Shape, bool], tuple[np.ndarray, np.ndarray]] = {}
        self.cancelled = False

    def cancel(self) -> None:
        self.cancelled = True
        for fitter, _ in list(self._buffers.values()):
            Fitter(fitter).search.workspace.cancelled = True

    def fit(self, chunks: list[Chunk]) -> _Batch:
        """Fit chunks of one width and dtype."""
        shape, n = new_shape(self._K, chunks[0].X.shape[1], self._covariance_type), len(chunks)
        key = shape, chunks[0].X.dtype == np.float32
        if key not in self._buffers:
            plan = fitter_plan(*key, self._settings)
            check_memory(shape, plan.size)
            self._buffers[key] = plan.allocate(), model_plan(shape, self._reg_covar).allocate()
        outcomes, collapsed = np.zeros((n, _WEIGHT + 1)), np.empty((n, shape.K))
        parameters = parameters_plan(shape).allocate_many(n)
        histories = np.empty((n, self._settings.max_iter + 1))
        views = np.array([chunk.views for chunk in chunks])
        _fit_batch(
            views, self._seed, *self._buffers[key], outcomes, parameters, collapsed, histories
        )
        longest = int(outcomes[:, _N_ITER].max()) + 1
        return _Batch(shape, outcomes, parameters, collapsed, histories[:, :longest].copy())


def fit_many(
    datasets: Iterable[Any],
    n_components: int,
    *,
    covariance_type: str = "full",
    sample_weights: Iterable[Any] | None = None,
    method: str = "auto",
    n_init: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    reg_covar: float = 0.0,
    rng: Seed = None,
    threads: int | None = None,
) -> FitResults:
    """Fit each of many arrays as `fit` would with the same options and seed, only faster.

    `sample_weights` has an array, or None, for each. A bad data set fails alone: see `errors`.
    """
    settings = new_settings(method, n_init, tol, max_iter)
    K = whole_number(n_components, "n_components", 1)
    new_shape(K, 1, covariance_type)
    datasets = list(datasets)
    weights = [None] * len(datasets) if sample_weights is None else list(sample_weights)
    if len(weights) != len(datasets):
        raise ValueError(f"there are {len(datasets)} data sets but {len(weights)} sample_weights")
    threads = max(1, min(thread_count(threads), len(datasets)))
    options = K, covariance_type, settings, non_negative(reg_covar, "reg_covar"), draw_seed(rng)
    hands = [_Hand(*options) for _ in range(threads)]
    size = max(1, min(_BATCH, len(datasets) // (8 * threads)))
    firsts = iter(range(0, len(datasets), size))
    places: list[Any] = [None] * len(datasets)
    errors: dict[int, Exception] = {}

    def fit_batch(hand: _Hand, indices: range) -> None:
        alike: dict[Any, dict[int, Chunk]] = {}
        for index in indices:
            try:
                chunk = read_whole(datasets[index], weights[index])
                alike.setdefault((chunk.X.shape[1], chunk.X.dtype), {})[index] = chunk
            except (TypeError, ValueError) as error:
                errors[index] = error
        for chunks in alike.values():
            try:
                batch = hand.fit(list(chunks.values()))
            except MemoryError as error:
                errors.update(dict.fromkeys(chunks, error))
                continue
            statuses = batch.outcomes[:, _STATUS].tolist()
            for row, (index, chunk) in enumerate(chunks.items()):
                places[index] = batch, row, chunk.columns
                if statuses[row] != OK:
                    errors[index] = error_for(int(statuses[row]), chunk)

    def task(index: int) -> None:
        for first in firsts:
            if not hands[index].cancelled:
                fit_batch(hands[index], range(first, min(first + size, len(datasets))))

    def cancel() -> None:
        for hand in hands:
            hand.cancel()

    run_together(task, threads, math.inf, cancel)
    finished = (place for index, place in enumerate(places) if index not in errors)
    if unconverged := sum(not batch.outcomes[row, _CONVERGED] for batch, row, _ in finished):
        warn_unconverged(f"{unconverged} of the {len(datasets)} fits", settings)
    return FitResults(places, dict(sorted(errors.items())))
