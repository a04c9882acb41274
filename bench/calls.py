"""Scoring, sampling, small calls and start-up, beside scikit-learn."""

import functools
import os
import subprocess
import sys
import tempfile
import warnings
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.mixture import GaussianMixture

import fastem
import fastem.sklearn

from . import cases
from .tools import Table, fastest, figure, mean_ratio, rest, run_sections, seconds

METHODS = {"logpdf": "score_samples", "predict": "predict", "predict_proba": "predict_proba"}


def _pair(case: cases.Case, dtype: str) -> tuple[np.ndarray, fastem.Mixture, GaussianMixture]:
    X = case.rows().astype(dtype)
    options = {"covariance_type": case.kind, "max_iter": 1, "random_state": 0}
    theirs = GaussianMixture(
        case.K, **options, means_init=case.problem()[1].means.astype(dtype), init_params="random"
    ).fit(X)
    return X, fastem.Mixture(theirs.weights_, theirs.means_, theirs.covariances_, case.kind), theirs


def _ratio(ours: Any, theirs: Any, least: int = 2) -> tuple[float, float]:
    ours()
    time = fastest(ours, 0.2, least)
    ratio = fastest(theirs, 0.2, least) / time
    rest()
    return time, ratio


def scoring(options: Any) -> Table:
    table = Table("case", *(f"{name}, float64 / float32" for name in METHODS), "sample, 1M rows")
    ratios: dict[str, list[float]] = {name: [] for name in METHODS}
    for case in [cases.HEADLINE[1]._replace(n=5000)] if options.quick else cases.HEADLINE:
        for dtype in ("float64", "float32"):
            X, ours, theirs = _pair(case, dtype)
            for name, their_name in METHODS.items():
                ratios[name].append(
                    _ratio(
                        functools.partial(getattr(ours, name), X),
                        functools.partial(getattr(theirs, their_name), X),
                    )[1]
                )
        n = 1000 if options.quick else 10**6
        _, sampling = _ratio(
            functools.partial(ours.sample, n), functools.partial(theirs.sample, n), 1
        )
        table.add(
            case,
            *(" / ".join(f"{figure(r)}x" for r in each[-2:]) for each in ratios.values()),
            f"{figure(sampling)}x",
        )
    table.add("geometric mean", *map(mean_ratio, ratios.values()), "")
    return table


def _in_numpy(mixture: fastem.Mixture, X: np.ndarray, by_products: bool) -> dict[str, Any]:
    """As users write them: by broadcasting, or with care, by matrix products."""
    means, precisions = mixture.means, 1 / mixture.covariances
    constants = np.log(mixture.weights) + np.log(precisions / (2 * np.pi)).sum(axis=1) / 2
    pulls = means * precisions
    at_zero = constants - (means * pulls).sum(axis=1) / 2

    def joint() -> np.ndarray:
        if by_products:
            return at_zero + X @ pulls.T - 0.5 * (X * X) @ precisions.T
        return constants - 0.5 * ((X[:, None] - means) ** 2 * precisions).sum(axis=2)

    def top() -> tuple[np.ndarray, np.ndarray]:
        shares = softmax(joint(), axis=1)
        best = np.argpartition(-shares, 5)[:, :5]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(shares, best, 1)), 1)
        return best, np.take_along_axis(shares, best, 1)

    def statistics() -> tuple[Any, ...]:
        terms = joint()
        densities = logsumexp(terms, axis=1, keepdims=True)
        shares = np.exp(terms - densities)
        mass, total = shares.sum(axis=0)[:, None], shares.T @ X
        return mass, total, shares.T @ (X * X) - means * (2 * total - mass * means), densities.sum()

    return {"component_logpdf": joint, "top": top, "statistics": statistics}


def features(_: Any) -> Table:
    X, mixture = cases.Case(300, 40, 512, "diag", 4.0).problem()
    table = Table("call", "µs", "vs NumPy by broadcasting", "vs NumPy by matrix products")
    for name, arguments in {"component_logpdf": (), "top": (5,), "statistics": ()}.items():
        ours = functools.partial(getattr(mixture, name), X, *arguments)
        (time, simple), (_, careful) = (
            _ratio(ours, _in_numpy(mixture, X, way)[name]) for way in (False, True)
        )
        table.add(f"`{name}`", 1e6 * time, f"{figure(simple)}x", f"{figure(careful)}x")
    return table


def small_calls(options: Any) -> Table:
    sets = [fastem.datasets.univariate(seed).X for seed in range(20 if options.quick else 10_000)]
    X, some, table = sets[0], sets[:50], Table("call", "µs", "vs scikit-learn")
    mixture, fitted = fastem.fit(X, 3).mixture, GaussianMixture(3).fit(X)

    def each(action: Any) -> float:
        return fastest(lambda: [action(rows) for rows in some], least=3) / len(some)

    fit = each(lambda rows: GaussianMixture(3).fit(rows))
    score = each(lambda rows: fitted.score_samples(rows[:1]))
    rest()
    for name, time, theirs in [
        ("`fit`", each(lambda rows: fastem.fit(rows, 3)), fit),
        (
            "the estimator's `fit`",
            each(lambda rows: fastem.sklearn.GaussianMixture(3).fit(rows)),
            fit,
        ),
        (
            f"`fit_many`, each of {len(sets):,}",
            fastest(lambda: fastem.fit_many(sets, 3), least=4) / len(sets),
            fit,
        ),
        ("`logpdf` of one row", each(lambda rows: mixture.logpdf(rows[:1])), score),
    ]:
        table.add(name, 1e6 * time, f"{figure(theirs / time)}x")
    large = cases.Case(20_000 if options.quick else 10**6, 16, 16, "full", 8.0).rows()
    plain = fastest(lambda: fastem.fit(large, 16, rng=0), least=4)
    wrapped = fastest(
        lambda: fastem.sklearn.GaussianMixture(16, random_state=0).fit(large), least=4
    )
    return table.conclude(
        f"On {len(large):,} x 16 rows the estimator takes "
        f"{wrapped / plain:.2f} times as long as `fit`."
    )


def start_up(options: Any) -> Table:
    rows = "import numpy; X = numpy.random.default_rng(0).random((1000, 2), 'float{}'); "
    ours, theirs = "import fastem; fastem.fit(X, 3)", "from sklearn.mixture import GaussianMixture"

    def process(script: str, **environment: str) -> Any:
        return lambda: subprocess.run(
            [sys.executable, "-c", script], check=True, env=os.environ | environment
        )

    table = Table("new process", "seconds")
    table.add("scikit-learn: import", fastest(process(theirs), least=3))
    table.add(
        "scikit-learn: import and fit",
        fastest(process(f"{rows.format(64)}{theirs}; GaussianMixture(3).fit(X)"), least=3),
    )
    table.add("fastem: import and fit", fastest(process(rows.format(64) + ours), least=3))
    for bits in () if options.quick else (64, 32):
        with tempfile.TemporaryDirectory() as empty:
            table.add(
                f"fastem: the first fit ever, float{bits}",
                seconds(process(rows.format(bits) + ours, NUMBA_CACHE_DIR=empty)),
            )
    return table


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        run_sections(__doc__, [scoring, features, small_calls, start_up])
