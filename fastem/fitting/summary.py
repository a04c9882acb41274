"""A weighted sample of a stream's rows, in fixed memory: priority sampling.

A row's priority is its weight times its importance, over a uniform number. The rows above a rising
threshold stay, and are weighted so that sums are unbiased (Duffield, Lund and Thorup, 2007).
"""

from dataclasses import dataclass, field

import numpy as np

from ..core.model.shape import Shape
from ..core.start.sample import sample_capacity
from ..mixture import Mixture
from ..sources.chunk import Chunk
from ..sources.sampling import draw_sample
from ..sources.source import InMemory

# More rows bring a refit of many overlapping components closer to `fit`, and make it slower.
_ROWS_PER_PARAMETER, _MOST_VALUES = 16, 2**21


def summary_size(shape: Shape) -> int:
    """How many rows a pruning leaves. Twice as many bring on the next."""
    ample = min(_ROWS_PER_PARAMETER * shape.free_parameters(), _MOST_VALUES // shape.D)
    return max(ample, sample_capacity(shape, True))


def importance(X: np.ndarray, mixture: Mixture, threads: int) -> np.ndarray:
    """About 1 for a typical row, and more for one that is remote or in a light component."""
    distances = mixture.mahalanobis(X, threads=threads)
    nearest = mixture.predict(X, threads=threads)
    remoteness = np.minimum(distances[np.arange(len(X)), nearest], 1e6) ** 2 / mixture.n_features
    rarity = 1 / np.maximum(mixture.n_components * mixture.weights, 1e-12)
    return (1 + rarity[nearest] + remoteness) / 3


def stand_ins(
    mixture: Mixture, weight: float, n_rows: int, real: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draws and their weights, for rows of which only the fitted mixture is left.

    They are rounded like the `real` rows, or a refit would see no grid, and collapse onto ties.
    """
    shape = mixture._shape
    count = min(summary_size(shape), max(n_rows, 8 * shape.K * shape.D))
    X = mixture.sample(count, seed)[0]
    shape, origin = shape._replace(missing=bool(np.isnan(real).any())), np.fmax.reduce(real)
    steps = draw_sample(InMemory(Chunk(real)), shape, sample_capacity(shape, False)).step
    # Where a component is narrower than the grid allows, the mixture's own rows were finer.
    for j in np.flatnonzero((steps > 0) & (steps**2 / 12 < 1.01 * mixture.variances.min(axis=0))):
        X[:, j] = origin[j] + np.round((X[:, j] - origin[j]) / steps[j]) * steps[j]
    return X, np.full(count, weight / count)


@dataclass
class Summary:
    size: int
    threshold: float = 0.0  # the highest priority that was dropped
    # Each part holds rows, and their weights, importances and priorities.
    parts: list[tuple[np.ndarray, ...]] = field(default_factory=list)
    count: int = 0

    def add(
        self,
        X: np.ndarray,
        weights: np.ndarray,
        importances: np.ndarray | None,
        rng: np.random.Generator,
    ) -> None:
        sizes = weights if importances is None else weights * importances
        # Only a uniform number below `chance` can win, so only the rows that get one need a draw.
        largest = float(sizes.max())
        chance = largest / max(self.threshold, largest)
        rows = np.sort(rng.choice(len(X), rng.binomial(len(X), chance), False, shuffle=False))
        priorities = sizes[rows] / chance / (1 - rng.random(len(rows)))
        wins = priorities > self.threshold
        if len(kept := rows[wins]):
            importances = np.ones(len(kept)) if importances is None else importances[kept]
            self.parts.append((X.take(kept, axis=0), weights[kept], importances, priorities[wins]))
            self.count += len(kept)
        if self.count > 2 * self.size:
            whole = self._joined()
            self.threshold = float(np.partition(whole[-1], -self.size - 1)[-self.size - 1])
            kept = np.flatnonzero(whole[-1] > self.threshold)
            self.parts = [tuple(values.take(kept, axis=0) for values in whole)]
            self.count = len(kept)

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and the weight that each stands for."""
        X, weights, importances, _ = self._joined()
        return X, np.maximum(weights, self.threshold / importances)

    def _joined(self) -> list[np.ndarray]:
        return [np.concatenate(values) for values in zip(*self.parts, strict=True)]
