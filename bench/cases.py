"""The one table of cases that every benchmark draws on."""

import itertools
from typing import NamedTuple

import numpy as np

import fastem

OVERLAPPING, SEPARATED = 2.0, 12.0
KINDS = ("full", "tied", "diag", "spherical")


class Case(NamedTuple):
    n: int
    D: int
    K: int
    kind: str
    data: float | str = OVERLAPPING  # a separation, or the name of a real data set

    def __str__(self) -> str:
        shape = f"{self.n:,} x {self.D}, K={self.K}, {self.kind}"
        return f"{self.data}, {shape}" if isinstance(self.data, str) else shape

    @property
    def flops(self) -> int:
        """Of one iteration, by the usual count."""
        return self.n * self.K * (2 * self.D**2 if self.kind == "full" else 8 * self.D)

    def rows(self) -> np.ndarray:
        return _real(self.data)[: self.n] if isinstance(self.data, str) else self._random().X

    def problem(self) -> tuple[np.ndarray, fastem.Mixture]:
        """The rows, and a start that is some steps short of the optimum."""
        if isinstance(self.data, str):
            X = self.rows()
            options = {"method": "em", "tol": 0, "max_iter": 0, "reg_covar": 1.0, "rng": 0}
            return X, fastem.fit(X, self.K, covariance_type=self.kind, **options).mixture
        X, _, truth = self._random()
        weights = np.full(self.K, 1 / self.K)
        return X, fastem.Mixture(weights, 0.9 * truth.means, 1.1 * truth.covariances, self.kind)

    def _random(self) -> fastem.datasets.Dataset:
        return fastem.datasets.random_dataset(
            self.n, self.K, self.D, separation=float(self.data), covariance_type=self.kind, rng=0
        )


def _real(name: str) -> np.ndarray:
    from sklearn import datasets
    from sklearn.feature_extraction.image import extract_patches_2d

    if name == "digits":
        return datasets.load_digits().data
    photo = datasets.load_sample_image("china.jpg").astype(float)
    if name == "pixels":
        return photo.reshape(-1, 3)
    side = int(name.removeprefix("patches "))
    return extract_patches_2d(photo.mean(axis=2), (side, side)).reshape(-1, side * side)


HEADLINE = [
    Case(1_000_000, 1, 3, "diag"),
    Case(1_000_000, 2, 3, "full"),
    Case(500_000, 8, 8, "full"),
    Case(200_000, 16, 16, "full"),
    Case(50_000, 64, 16, "full"),
    Case(10_000, 256, 8, "full"),
    Case(200_000, 16, 32, "diag"),
    Case(50_000, 64, 256, "diag"),
]
ODD = [
    Case(300_000, 3, 5, "full"),
    Case(200_000, 5, 50, "spherical"),
    Case(200_000, 13, 7, "tied"),
    Case(100_000, 13, 50, "diag"),
    Case(50_000, 39, 7, "full"),
    Case(30_000, 100, 5, "full"),
]
REAL = [
    Case(273_280, 3, 8, "full", "pixels"),
    Case(270_088, 16, 8, "full", "patches 4"),
    Case(265_860, 64, 16, "diag", "patches 8"),
    Case(1797, 64, 10, "full", "digits"),
]
# With too few rows for their parameters, components would overfit, drift apart and be skipped.
WIDE = [
    Case(n, D, K, "full", 1.0)
    for n, D, K in [
        (50_000, 32, 8),
        (50_000, 64, 8),
        (50_000, 128, 8),
        (60_000, 256, 4),
        (100_000, 512, 2),
    ]
]

# Every component has rows enough to be estimated, and no iteration takes scikit-learn minutes.
GRID = [
    case
    for kind, D, K in itertools.product(KINDS, (1, 8, 64, 512), (2, 32, 1024))
    if (case := Case(max(10_000, K * max(16, 4 * D * (kind == "full"))), D, K, kind)).flops < 1e11
    and (kind != "tied" or case.n * K * D * D < 2e10)
]


def separated(cases: list[Case], separation: float = SEPARATED) -> list[Case]:
    return [case._replace(data=separation) for case in cases]
