"""Whole default fits, start included: wide data, many components, and millions of rows."""

import argparse
import functools
import warnings
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import fastem

from . import cases
from .cases import Case
from .peers import fastem_iteration
from .tools import THREADS, Table, figure, mean_ratio, rest, run_sections, timed


def _fit(case: Case, X: np.ndarray, seed: int = 0, **options: Any) -> fastem.FitResult:
    return fastem.fit(X, case.K, covariance_type=case.kind, rng=seed, threads=THREADS, **options)


def _fit_sklearn(case: Case, X: np.ndarray, seed: int) -> GaussianMixture:
    return GaussianMixture(case.K, covariance_type=case.kind, random_state=seed).fit(X)


def _over_seeds(fit: Callable[[int], Any], budget: float) -> tuple[list[Any], float]:
    """The fits of five seeds, or of as many as the budget has room for, and the median seconds."""
    fits, times = [], []
    for seed in range(5):
        result, time = timed(fit, seed)
        fits.append(result)
        times.append(time)
        if sum(times) + time > budget:
            break
    rest()
    return fits, median(times)


def wide_fits(options: Any) -> Table:
    table = Table(
        "case",
        "seconds",
        "passes",
        "scikit-learn, seconds",
        "vs scikit-learn",
        "rows scored",
        "log-likelihood a row",
        "scikit-learn's",
        "seeds, fastem / scikit-learn",
    )
    ratios = []
    over_seeds = functools.partial(_over_seeds, budget=0 if options.quick else options.budget)
    for case in cases.SMALL_WIDE_FITS[:1] if options.quick else cases.WIDE_FITS:
        X, held = case.split()
        _fit(case._replace(K=2), X[:1000])  # compiles
        rest()
        results, ours = over_seeds(functools.partial(_fit, case, X))
        try:
            estimators, theirs = over_seeds(functools.partial(_fit_sklearn, case, X))
        except ValueError:  # in float32 its variances can round to below zero
            estimators, theirs = over_seeds(functools.partial(_fit_sklearn, case, X.astype(float)))
        # A prior gives up likelihood on the fitted rows to gain it on new ones.
        regularised = any(result.regularised.any() for result in results)
        scored = (held if regularised else X).astype(float)
        ratios.append(theirs / ours)
        table.add(
            case,
            ours,
            f"{median(result.n_passes for result in results):g}",
            theirs,
            f"{figure(ratios[-1])}x",
            "held out" if regularised else "fitted",
            f"{median(result.mixture.logpdf(scored).mean() for result in results):,.3f}",
            f"{median(estimator.score(scored) for estimator in estimators):,.3f}",
            f"{len(results)} / {len(estimators)}",
        )
    return table.conclude(f"Geometric mean: **{mean_ratio(ratios)} scikit-learn**.")


def _shortfall(case: Case, X: np.ndarray, mixture: fastem.Mixture) -> float:
    X = X.astype(float, copy=False)  # float32 would round away so small a difference
    top = _fit(case, X, init=mixture, tol=1e-8, max_iter=150).mixture
    return float((top.logpdf(X) - mixture.logpdf(X)).sum())


def huge_fits(options: Any) -> Table:
    table = Table("case", "seconds", "passes", "time, in passes", "shortfall", "P/20")
    passes, costs = [], []
    for case in [cases.SMALL_HUGE_FITS[0]._replace(n=50_000)] if options.quick else cases.HUGE_FITS:
        X = case.rows()
        _fit(case, X)  # compiles, with whatever only many rows need
        result, time = timed(_fit, case, X)
        passes.append(result.n_passes)
        costs.append(time / fastem_iteration(X, result.mixture))
        shortfall = f"{_shortfall(case, X, result.mixture):,.2f}"
        table.add(case, time, passes[-1], costs[-1], shortfall, result.n_parameters / 20)
    return table.conclude(
        f"Medians: {median(passes):g} passes, in the time of {figure(median(costs))}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "--budget", type=float, default=10, help="seconds for a library's seeds on one wide case"
    )
    with warnings.catch_warnings(action="ignore"), threadpool_limits(THREADS):
        run_sections(__doc__, [wide_fits, huge_fits], parser)
