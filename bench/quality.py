"""Default fits and model selection beside scikit-learn's: how good, and how soon."""

import argparse
import functools
import itertools
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.mixture import GaussianMixture

import fastem

from . import cases
from .cases import Case
from .tools import Table, figure, mean_ratio, rest, run_sections, timed

_LABELLED = "a1", "a2", "d31", "s1", "s2", "s3", "unbalance"


def both(
    X: np.ndarray, K: int, seeds: int, kind: str = "full", reg_covar: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """For fastem, then scikit-learn, a row for each seed: mean log-likelihood, seconds, flagged."""
    fit = functools.partial(fastem.fit, X, K, covariance_type=kind, reg_covar=reg_covar)
    fit(max_iter=0, tol=0)
    ours = [timed(fit, rng=seed) for seed in range(seeds)]
    estimators = [
        GaussianMixture(K, covariance_type=kind, random_state=seed) for seed in range(seeds)
    ]
    theirs = [timed(estimator.fit, X) for estimator in estimators]
    rows = (
        np.array(
            [
                (result.log_likelihood / len(X), time, result.degenerate.any())
                for result, time in ours
            ]
        ),
        np.array([(estimator.score(X), time, False) for estimator, time in theirs]),
    )
    rest()
    return rows


def _speed(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, str]:
    return 1e3 * float(
        np.median(ours[:, 1])
    ), f"{figure(np.median(theirs[:, 1]) / np.median(ours[:, 1]))}x"


def labelled_sets(options: Any) -> Table:
    """The reference is where EM ends when it starts from the labels."""
    table = Table(
        "set", "K", "reference", "fastem's hits in 20", "scikit-learn's", "ms", "vs scikit-learn"
    )
    for path in (options.data / f"{name}.csv" for name in _LABELLED) if options.data else []:
        values = np.loadtxt(path, delimiter=",", skiprows=1)
        X = values[:, :2].copy()
        groups = [X[values[:, 2] == label] for label in np.unique(values[:, 2])]
        start = fastem.Mixture(
            [len(g) / len(X) for g in groups],
            [g.mean(axis=0) for g in groups],
            [np.cov(g.T) for g in groups],
        )
        reference = fastem.fit(
            X, len(groups), init=start, method="em", tol=1e-9
        ).log_likelihood / len(X)
        runs = both(X, len(groups), 20)
        table.add(
            path.stem,
            len(groups),
            f"{reference:.4f}",
            *((run[:, 0] > reference - 0.01).sum() for run in runs),
            *_speed(*runs),
        )
    return table


def bundled_sets(options: Any) -> Table:
    table = Table("set", "K", "fastem", "scikit-learn", "flagged in 20", "ms", "vs scikit-learn")
    for name, K in [("iris", 3), ("wine", 3), ("breast_cancer", 2), ("digits", 10)][
        : 1 if options.quick else None
    ]:
        ours, theirs = both(getattr(datasets, f"load_{name}")().data, K, 20, reg_covar=1e-6)
        table.add(
            name,
            K,
            *(f"{np.median(run[:, 0]):.4f}" for run in (ours, theirs)),
            int(ours[:, 2].sum()),
            *_speed(ours, theirs),
        )
    return table


def large_fits(options: Any) -> Table:
    table, ratios = Table("clusters", "case", "gain per row", "ms", "vs scikit-learn"), []
    synthetic = [case for case in cases.HEADLINE + cases.ODD if case.n >= 200_000]
    groups = {
        "3 apart": cases.separated(synthetic, 3.0),
        "8 apart": cases.separated(synthetic, 8.0),
        "real": cases.REAL[:3],
    }
    for name, group in groups.items():
        for case in [group[0]._replace(n=20_000)] if options.quick else group:
            ours, theirs = both(case.rows(), case.K, 3, case.kind)
            ratios.append(np.median(theirs[:, 1]) / np.median(ours[:, 1]))
            table.add(
                name,
                case,
                f"{np.median(ours[:, 0]) - np.median(theirs[:, 0]):+.4f}",
                *_speed(ours, theirs),
            )
    return table.conclude(f"Geometric mean: {mean_ratio(ratios)}.")


def slow_convergence(options: Any) -> Table:
    rng, table = np.random.default_rng(0), Table("fit", "larger weight", "log-likelihood", "passes")
    X = np.r_[rng.normal(0, 1, 30_000), rng.normal(2, 1, 10_000)][:, None]
    ours, theirs = fastem.fit(X, 2, rng=0), GaussianMixture(2, random_state=0).fit(X)
    plain = fastem.fit(
        X,
        2,
        rng=0,
        method="em",
        tol=0,
        max_iter=10_000,
        callback=lambda step: step.log_likelihood > ours.log_likelihood - 1e-3,
    )
    table.add(
        "scikit-learn's default",
        f"{theirs.weights_.max():.3f}",
        f"{theirs.score(X) * len(X):.2f}",
        theirs.n_iter_,
    )
    for name, result in {"plain EM, until it gets there": plain, "fastem's default": ours}.items():
        table.add(
            name,
            f"{result.mixture.weights.max():.3f}",
            f"{result.log_likelihood:.2f}",
            result.n_passes,
        )
    return table


def selection(options: Any) -> Table:
    table = Table("case", "chosen", "BIC above scikit-learn's best", "seconds", "vs scikit-learn")
    chosen = [Case(100_000, 2, 3, "full", 5.0), Case(100_000, 8, 5, "tied", 3.0), cases.REAL[0]]
    for case in [chosen[0]._replace(n=1000)] if options.quick else chosen:
        X = case.rows()
        fastem.select(X[:20_000], [1, 2], covariance_type=cases.KINDS)
        selected, ours = timed(fastem.select, X, covariance_type=cases.KINDS, rng=0)
        loop = (
            GaussianMixture(K, covariance_type=kind, random_state=0).fit(X).bic(X)
            for K, kind in itertools.product(range(1, 10), cases.KINDS)
        )
        best, theirs = timed(min, loop)
        rest()
        winner = selected.table[0]
        table.add(
            case,
            f"K={winner.n_components}, {winner.covariance_type}",
            f"{winner.score - best:+,.1f}",
            ours,
            f"{figure(theirs / ours)}x",
        )
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path, help=f"a folder with CSVs of {', '.join(_LABELLED)}")
    with warnings.catch_warnings(action="ignore"):
        run_sections(
            __doc__, [labelled_sets, bundled_sets, large_fits, slow_convergence, selection], parser
        )
