"""Fit many candidates to one sample, each from what the others have found.

A full search for each would mostly find the same partitions again. So only a few candidates of each
K search, the rest start from the best of that K, and further work goes to those that could win.
"""

import contextlib
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..core.model.buffers import Model
from ..core.model.kinds import CODES, KINDS
from ..core.model.shape import Shape
from ..core.team import workers_for
from ..sources.threads import run_each
from .progress import Progress
from .trials import Trial, Trials

CLOSE = 10.0
"""A candidate whose score is this near the best is converged whatever its pace."""

_SEARCHERS = "VVI", "VVV"  # with and without correlations, k-means is judged differently
_ROUGH_TOL = 1e-3
# A better optimum, or the far side of a plateau, may lower a score by about this much. More finds
# better fits for the losers, and seldom another winner.
_GAIN_A_ROW, _GAIN_A_PARAMETER = 0.1, 0.5
_SHARE_OF_GAP = 0.005  # of its distance from the best, that a contender may leave unclaimed
_NOISE = 1 / 20  # of the parameters: a smaller gain on a sample says nothing of all the rows
_MOST_CHANGED = 10  # components that are tried for a split or a drop
_ROUNDS, _FINALISTS = 2, 2  # of moves, and the candidates that get them in each
_NEWS = 1.0  # the fall of a score that is worth passing on
_STEPS = 20  # in a trial, roughly


def _best(trials: Iterable[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.score)


def _merit(trial: Trial) -> float:
    return trial.merit


class Screening:
    """A stage's tasks depend only on earlier stages, so threads do not change the result."""

    def __init__(
        self,
        workers: list[Trials],
        seed: int,
        cancelled: np.ndarray,
        failures: dict[Shape, Exception],
    ) -> None:
        self._workers, self._seed, self._cancelled = workers, seed, cancelled
        self._n_rows, criterion = workers[0].n_rows, workers[0].criterion
        self._is_sample, self._scale = criterion.is_sample, criterion.scale
        self._by_size: dict[int, dict[Shape, Trial]] = {}
        self._shared: dict[tuple[int, int], float] = {}  # the score that one K last gave another
        self._lowest = math.inf
        self._failures = failures

    def run(self, shapes: list[Shape], bar: Progress) -> list[Trial]:
        """The best fit of each candidate that has not failed."""
        groups: dict[int, list[Shape]] = {}
        for shape in sorted(shapes, key=lambda s: (-s.K, CODES.index(KINDS[s.kind].code))):
            groups.setdefault(shape.K, []).append(shape)

        def start(trials: Trials, K: int) -> list[Trial]:
            bar.follow(bar.counting("size", [*groups].index(K), len(groups)))
            return self._start(trials, groups[K])

        for fits in self._each(start, [*groups], shapes):
            self._keep(fits)
        self._refine([trial for trial in self._trials() if self.could_win(trial)], self._polish)
        self._share()
        searched: set[Shape] = set()
        for _ in range(_ROUNDS):
            waiting = (t for t in self._trials() if t.shape not in searched and t.shape.K > 1)
            finalists = [*filter(self.could_win, waiting)][:_FINALISTS]
            searched.update(trial.shape for trial in finalists)
            self._refine(finalists, self._move)
            self._share()
        while not self._is_sample and self._converge():
            pass
        return self._trials()

    def could_win(self, trial: Trial) -> bool:
        gain = _GAIN_A_ROW * trial.weight + _GAIN_A_PARAMETER * trial.n_parameters
        return trial.score < self._lowest + self._scale * (CLOSE + gain)

    def _trials(self) -> list[Trial]:
        """Best first."""
        trials = (trial for group in self._by_size.values() for trial in group.values())
        return sorted(trials, key=lambda trial: trial.score)

    def _leader(self, K: int) -> Trial:
        return _best(self._by_size[K].values())

    def _keep(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            group = self._by_size.setdefault(trial.shape.K, {})
            group[trial.shape] = min(trial, group.get(trial.shape, trial), key=_merit)
        self._find_lowest()

    def _find_lowest(self) -> None:
        self._lowest = min((self._leader(K).score for K in self._by_size), default=math.inf)

    def _each(self, task: Callable[[Trials, Any], Any], items: list[Any], of: list[Shape]) -> Any:
        """The results of a task on each item, but for those that fail."""
        results = [None] * len(items)

        def attempt(worker: int, index: int) -> None:
            with contextlib.suppress(ValueError):  # the candidate keeps the fit that it has
                results[index] = task(self._workers[worker], items[index])

        work = _STEPS * sum(self._n_rows * shape.row_work + shape.step_work for shape in of)
        workers = workers_for(work, min(len(self._workers), len(items)))
        run_each(attempt, len(items), workers, work, lambda: self._cancelled.fill(1))
        return [result for result in results if result is not None]

    def _refine(self, fits: list[Trial], task: Callable[[Trials, Trial], Trial]) -> None:
        self._keep(self._each(task, fits, [trial.shape for trial in fits]))

    def _start(self, trials: Trials, shapes: list[Shape]) -> list[Trial]:
        """A rough fit of each of one K, from the simplest to the freest."""
        searchers = [s for s in shapes if KINDS[s.kind].code in _SEARCHERS] or shapes[:1]
        fits: list[Trial] = []
        for shape in dict.fromkeys(searchers + shapes):
            try:
                if shape in searchers or not fits:
                    fits.append(trials.search(shape, self._seed, _ROUGH_TOL))
                else:
                    fits.append(trials.step(shape, _best(fits), _ROUGH_TOL))
            except ValueError as error:
                self._failures[shape] = error
        return fits

    def _tol(self, trial: Trial) -> float:
        """The further a candidate is behind, the less precisely it needs to be known."""
        gap = max(trial.score - self._lowest, 0.0) / self._scale
        gain = max(_SHARE_OF_GAP * gap, _NOISE * trial.n_parameters * self._is_sample)
        return min(gain / trial.weight, _ROUGH_TOL)

    def _polish(self, trials: Trials, trial: Trial) -> Trial:
        return trials.converge(trial, self._tol(trial)) if self.could_win(trial) else trial

    def _move(self, trials: Trials, trial: Trial) -> Trial:
        return trials.move(trial, self._seed, self._tol(trial))

    def _is_news(self, source: int, target: int) -> bool:
        """Whether the best of one K has improved since it was last a start for another."""
        if not (source in self._by_size and target in self._by_size and target > 1):
            return False
        leader, before = self._leader(source), self._shared.get((source, target), math.inf)
        has_hope = self.could_win(leader) or self.could_win(self._leader(target))
        if has_hope and leader.score < before - _NEWS * self._scale:
            self._shared[source, target] = leader.score
            return True
        return False

    def _share(self) -> None:
        """Pass the best of each K up to the next, down to the one before, and to its rivals."""
        sizes = sorted(self._by_size)
        for source, target in [(K, K + 1) for K in sizes] + [(K, K - 1) for K in sizes[::-1]]:
            if self._is_news(source, target):
                self._resize(self._leader(source), target)
        leaders = {K: self._leader(K) for K in sizes if self._is_news(K, K)}
        rivals = [t for t in self._trials() if leaders.get(t.shape.K, t) is not t]

        def follow(trials: Trials, own: Trial) -> Trial:
            other = trials.step(own.shape, leaders[own.shape.K], _ROUGH_TOL)
            return self._polish(trials, other) if other.merit < own.merit else own

        self._refine([*filter(self.could_win, rivals)], follow)

    def _resize(self, leader: Trial, K: int) -> None:
        """Split each of its heaviest components, or drop each of its lightest."""
        shape, weights = leader.shape._replace(K=K), Model(leader.model).parameters.weights
        shape = shape if shape in self._by_size[K] else self._leader(K).shape
        order = np.argsort(weights[: leader.shape.K] * (leader.shape.K - K), kind="stable")
        changed = order[:_MOST_CHANGED].tolist()

        def change(trials: Trials, k: int) -> Trial:
            return trials.step(shape, leader, _ROUGH_TOL, k)

        if fits := self._each(change, changed, [shape] * len(changed)):
            self._refine([min(fits, key=_merit)], self._polish)

    def _converge(self) -> bool:
        """Finish the best of each K and all that are close to winning. Says if there were any."""
        wanted = [
            trial
            for trial in self._trials()
            if not trial.is_final
            and (trial.score < self._lowest + CLOSE or trial is self._leader(trial.shape.K))
        ]
        fits = self._each(
            lambda trials, t: trials.converge(t, 0), wanted, [t.shape for t in wanted]
        )
        for trial in fits:  # even if a component's last steps have cost it some of its score
            self._by_size[trial.shape.K][trial.shape] = trial
        self._find_lowest()
        return bool(fits)
