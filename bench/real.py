"""Default fits of real tables beside scikit-learn's: the density of new rows, and the optimum."""

import warnings
from typing import Any

import numpy as np
from sklearn.mixture import GaussianMixture

import fastem

from . import cases
from .cases import RealTable
from .quality import both
from .tools import Table, run_sections


def _densities(case: RealTable, seed: int) -> list[float]:
    X, held = case.split(seed)
    ours = (fastem.fit(X, case.K, prior=prior, rng=seed).mixture for prior in ("auto", None))
    theirs = GaussianMixture(case.K, random_state=seed).fit(X)
    return [*(mixture.logpdf(held).mean() for mixture in ours), theirs.score(held)]


def held_out(options: Any) -> Table:
    table = Table("table", "shape", "fastem", "with `prior=None`", "scikit-learn")
    for case in cases.HELD_OUT[: 1 if options.quick else None]:
        medians = np.median([_densities(case, seed) for seed in range(5)], axis=0)
        cells = (f"{median:.2f}" if abs(median) < 1e4 else f"{median:.1e}" for median in medians)
        table.add(case, "{:,} x {}".format(*case.rows().shape), *cells)
    return table


def optima(options: Any) -> Table:
    table = Table("table", "known", "fit", "hits in 20", "median", "ms")
    for case in cases.OPTIMA[: 1 if options.quick else None]:
        X = case.rows()
        for name, runs in zip(("fastem", "scikit-learn"), both(X, case.K, 20), strict=True):
            totals, times, flagged = runs[:, 0] * len(X), runs[:, 1], runs[:, 2]
            table.add(
                case,
                f"{case.known:.2f}",
                name,
                case.reached(totals, flagged),
                f"{np.median(totals):.2f}",
                1e3 * np.median(times),
            )
    return table


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        run_sections(__doc__, [held_out, optima])
