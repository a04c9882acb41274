"""Made-up data with a known answer: the demo problems, and random mixtures of any size."""

from typing import NamedTuple

import numpy as np

from .core.model.kinds import KINDS
from .core.model.shape import new_shape
from .core.settings import Seed, non_negative, whole_number
from .mixture import Mixture
from .mixture.parameters import public_shape


class Dataset(NamedTuple):
    X: np.ndarray
    labels: np.ndarray
    mixture: Mixture
    """The one that the rows were drawn from."""


def _draw_exactly(
    counts: list[int], means: np.ndarray, deviations: np.ndarray, rng: Seed
) -> Dataset:
    generator = np.random.default_rng(rng)
    labels = generator.permutation(np.repeat(range(len(counts)), counts))
    X = generator.normal(means[labels], deviations[labels, None])
    covariances = deviations[:, None, None] ** 2 * np.eye(means.shape[1])
    return Dataset(X, labels, Mixture(np.divide(counts, sum(counts)), means, covariances))


def univariate(rng: Seed = None) -> Dataset:
    """100, 600 and 300 rows around 2, 4 and 6, with standard deviations 0.2, 0.4 and 0.4."""
    return _draw_exactly(
        [100, 600, 300], np.array([[2.0], [4], [6]]), np.array([0.2, 0.4, 0.4]), rng
    )


def bivariate(rng: Seed = None) -> Dataset:
    """250 rows each around (1, 1), (-1, -1) and (1, -1), with standard deviation 0.4."""
    return _draw_exactly([250] * 3, np.array([[1.0, 1], [-1, -1], [1, -1]]), np.full(3, 0.4), rng)


def density_example() -> Mixture:
    """Three overlapping components in one column."""
    return Mixture([0.2, 0.3, 0.5], [-2, 0, 2], np.square([0.5, 0.7, 1.5]))


def random_mixture(
    n_components: int,
    n_features: int,
    *,
    separation: float = 6.0,
    covariance_type: str = "full",
    rng: Seed = None,
) -> Mixture:
    """A mixture whose means lie about `separation` apart, with standard deviations of about 1.

    The distance is that to the nearest other mean, on average. Clusters overlap heavily below 3,
    and hardly at all above 8. `covariance_type` may be any that `fit` takes.
    """
    K, D = whole_number(n_components, "n_components", 1), whole_number(n_features, "n_features", 1)
    shape, generator = new_shape(K, D, covariance_type), np.random.default_rng(rng)
    weights = generator.uniform(1, 3, K)
    means = _spread_out(generator, K, D) * non_negative(separation, "separation")
    count, _, columns = shape.covariances
    # Shapes differ less as D grows, or they alone would tell the components apart.
    variety = 0.5 / np.sqrt(D)
    if shape.matrix_side:
        roots = np.eye(D) + generator.uniform(-1, 1, (count, D, D)) * variety / np.sqrt(D)
        covariances = roots @ roots.mT
    else:
        covariances = (1 + generator.uniform(-1, 1, (count, columns)) * variety) ** 2
    if KINDS[shape.kind].is_constrained:
        covariances = _constrained(generator, K, D, KINDS[shape.kind].code)
        covariances = (
            covariances if shape.matrix_side else covariances.diagonal(0, 1, 2)[:, :columns]
        )
    covariances = covariances.reshape(public_shape(shape))
    return Mixture(weights / weights.sum(), means, covariances, shape.plain.covariance_type)


def _constrained(generator: np.random.Generator, K: int, D: int, code: str) -> np.ndarray:
    """K matrices. What the code lets vary does so clearly, so that `select` can tell."""
    n_volumes, n_shapes, n_orientations = ({"I": 1, "E": 1, "V": K}[letter] for letter in code)

    def levels(count: int) -> np.ndarray:
        return generator.permutation(2.0 ** np.linspace(-1, 1, count)) if count > 1 else np.ones(1)

    shapes = np.array([levels(D) ** power for power in levels(n_shapes) * (code[1] != "I")])
    axes = np.linalg.qr(generator.normal(size=(n_orientations, D, D))).Q
    axes = np.eye(D)[None] if code[2] == "I" else axes
    variances = levels(n_volumes)[:, None] * shapes
    return np.broadcast_to(axes * variances[:, None] @ axes.mT, (K, D, D))


def _spread_out(generator: np.random.Generator, K: int, D: int) -> np.ndarray:
    """K points, each the most isolated of a few draws, on average 1 from the nearest other."""
    points, gaps = np.zeros((K, D)), np.full(K, np.inf)
    for k in range(1, K):
        candidates = generator.uniform(-1, 1, (8, D))
        distances = np.linalg.norm(candidates[:, None] - points[:k], axis=2)
        best = distances.min(axis=1).argmax()
        points[k], gaps[k] = candidates[best], distances[best].min()
        np.minimum(gaps[:k], distances[best], out=gaps[:k])
    return points / gaps.mean()


def random_dataset(
    n_rows: int,
    n_components: int,
    n_features: int,
    *,
    separation: float = 6.0,
    covariance_type: str = "full",
    rng: Seed = None,
) -> Dataset:
    """Rows drawn from a `random_mixture`."""
    generator = np.random.default_rng(rng)
    mixture = random_mixture(
        n_components,
        n_features,
        separation=separation,
        covariance_type=covariance_type,
        rng=generator,
    )
    return Dataset(*mixture.sample(n_rows, generator), mixture)
