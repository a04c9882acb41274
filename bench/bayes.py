"""Variational Bayes beside EM and scikit-learn, and the cost of adapting a model."""

import argparse
import functools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.mixture
from sklearn.datasets import load_iris, load_sample_image, load_wine

import fastem
from fastem.datasets import random_dataset
from fastem.sklearn import BayesianGaussianMixture

from .tools import THREADS, Table, fastest, figure, rest, run_sections, timed

_ITERATIONS = 20
_SHARED_TABLES = {"faithful": 8, "olive": 15, "s1": 30, "a1": 40, "d31": 50, "unbalance": 16}


def _iteration(X: np.ndarray, start: fastem.Mixture, method: str) -> float:
    """The difference of a long fit and a short one, which leaves out the set-up."""

    def run(max_iter: int) -> float:
        options: dict[str, Any] = {"init": start, "method": method, "tol": 0, "threads": THREADS}
        return fastest(
            lambda: fastem.fit(X, start.n_components, max_iter=max_iter, **options), 1, 3
        )

    return (run(2 + _ITERATIONS) - run(2)) / _ITERATIONS


def variational_iteration(options: Any) -> Table:
    table = Table("rows", "columns", "K", "type", "EM, ms", "variational, ms", "ratio")
    cases = [
        (2000, 4, 8, "full"),
        (100_000, 2, 12, "full"),
        (100_000, 10, 12, "full"),
        (100_000, 10, 12, "tied"),
        (20_000, 64, 8, "full"),
        (100_000, 39, 64, "diag"),
        (100_000, 10, 12, "spherical"),
    ]
    for n, D, K, kind in cases[: 1 if options.quick else None]:
        X, _, start = random_dataset(n, K, D, separation=3, covariance_type=kind, rng=0)
        em, variational = (_iteration(X, start, method) for method in ("em", "variational-em"))
        table.add(f"{n:,}", D, K, kind, 1e3 * em, 1e3 * variational, variational / em)
    return table


def _large_sets(is_quick: bool) -> Iterator[tuple[str, np.ndarray, int, str]]:
    yield (
        "4 clear clusters",
        random_dataset(2000 if is_quick else 50_000, 4, 2, separation=10, rng=0).X,
        12,
        "full",
    )
    if is_quick:
        return
    yield "6 that overlap", random_dataset(50_000, 6, 10, separation=3, rng=0).X, 12, "full"
    yield "10 clear clusters", random_dataset(200_000, 10, 8, separation=8, rng=0).X, 20, "full"
    X = random_dataset(100_000, 8, 20, separation=6, covariance_type="diag", rng=0).X
    yield "8 clear clusters", X, 16, "diag"
    for name in ("china", "flower"):
        pixels = load_sample_image(f"{name}.jpg").reshape(-1, 3)[::3]
        yield f"pixels of {name}.jpg", pixels.astype(float), 12, "full"


def _bound(estimator: Any, X: np.ndarray) -> float:
    """As scikit-learn has it, with its ridge, after one more of its steps from the attributes."""
    judge = sklearn.mixture.BayesianGaussianMixture(
        n_components=estimator.n_components,
        covariance_type=estimator.covariance_type,
        max_iter=1,
        warm_start=True,
    )
    vars(judge).update({name: value for name, value in vars(estimator).items() if name[-1] == "_"})
    return np.ravel(judge.fit(X).lower_bound_).item()


def _in_use(estimator: Any) -> int:
    return int((estimator.mean_precision_ - estimator.mean_precision_prior_ >= 0.5).sum())


def _beside_scikit_learn(sets: Any, seeds: int) -> Table:
    table = Table(
        "data", "shape", "K", "fastem, s", "scikit-learn, s", "faster", "in use", "bound higher by"
    )
    for name, X, K, kind in sets:
        runs = []
        BayesianGaussianMixture(n_components=K, covariance_type=kind).fit(X)  # it compiles
        for seed in range(seeds):
            for estimator in (BayesianGaussianMixture, sklearn.mixture.BayesianGaussianMixture):
                rest()
                unfitted = estimator(n_components=K, covariance_type=kind, random_state=seed)
                fitted, seconds = timed(unfitted.fit, X)
                runs.append((seconds, _in_use(fitted), _bound(fitted, X)))
        ours, theirs = np.median(runs[::2], axis=0), np.median(runs[1::2], axis=0)
        table.add(
            name,
            "{:,} x {}".format(*X.shape),
            f"{K} {kind}",
            ours[0],
            theirs[0],
            f"{figure(theirs[0] / ours[0])}x",
            f"{ours[1]:.0f} and {theirs[1]:.0f}",
            f"{ours[2] - theirs[2]:,.1f}",
        )
    return table


def variational_fits(options: Any) -> Table:
    return _beside_scikit_learn(_large_sets(options.quick), 1 if options.quick else 3)


def variational_tables(options: Any) -> Table:
    sets = [("iris", load_iris().data, 8, "full"), ("wine", load_wine().data, 8, "diag")]
    for name, K in _SHARED_TABLES.items() if options.data else ():
        rows = np.genfromtxt(options.data / f"{name}.csv", delimiter=",", names=True)
        X = np.column_stack([rows[column] for column in rows.dtype.names if column != "label"])
        sets.append((name, X, K, "full"))
    return _beside_scikit_learn(sets, 1 if options.quick else 5)


def pruning(options: Any) -> Table:
    """Each seed draws its own four clusters."""
    seeds = 2 if options.quick else 20
    table = Table("rows", "columns", "`fastem.fit`", "the estimator", "scikit-learn")
    for n, D in [(500, 2), (2000, 2), (2000, 8), (20_000, 4)][: 1 if options.quick else None]:
        counts = []
        for seed in range(seeds):
            X = random_dataset(n, 4, D, separation=10, rng=seed).X
            estimators = BayesianGaussianMixture, sklearn.mixture.BayesianGaussianMixture
            fitted = (each(n_components=12, random_state=seed).fit(X) for each in estimators)
            used = fastem.fit(X, 12, method="variational", rng=seed).used.sum()
            counts.append([used, *map(_in_use, fitted)])
        table.add(f"{n:,}", D, *np.equal(counts, 4).sum(axis=0))
    return table.conclude(f"Of {seeds} seeds, those that leave exactly 4 of 12 components in use.")


def adaptation(options: Any) -> Table:
    table = Table("columns", "dtype", "update", "`logpdf`, ms", "`adapt`, ms", "ratio")
    for D in (13, 39, 60)[: 1 if options.quick else None]:
        X, _, mixture = random_dataset(300, 512, D, separation=3, covariance_type="diag", rng=0)
        for rows in (X, X.astype(np.float32)):
            for update in (("means",), ("weights", "means", "covariances")):
                scoring = fastest(functools.partial(mixture.logpdf, rows, threads=1))
                adapting = fastest(functools.partial(mixture.adapt, rows, 16, update, threads=1))
                cells = 1e3 * scoring, 1e3 * adapting, adapting / scoring
                table.add(D, rows.dtype, "all" if update[1:] else "means", *cells)
    return table.conclude("512 diagonal components and 300 rows, on one thread.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path, help="a folder with more tables, as CSV files")
    sections = [variational_iteration, variational_fits, variational_tables, pruning, adaptation]
    with warnings.catch_warnings(action="ignore"):
        run_sections(__doc__, sections, parser)
