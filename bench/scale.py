"""Large data: memory, layouts, files, streams and Dask."""

import functools
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import fastem

from .cases import Case
from .peers import fastem_iteration
from .tools import THREADS, MemoryWatch, Table, fastest, figure, peak_megabytes, run_sections, timed

TRUTH = fastem.datasets.random_mixture(16, 16, separation=8, rng=0)


def _shrunk(n: int, options: Any) -> int:
    return n // 100 if options.quick else n


def memory(options: Any) -> Table:
    table = Table("rows", "default fit, MB", "passes", "`predict_proba` beyond its output, MB")
    fastem.fit(TRUTH.sample(_shrunk(10**6, options), 0)[0], 16).mixture.predict_proba(
        np.zeros((1000, 16))
    )
    for n in (_shrunk(10**6, options), _shrunk(10**7, options)):
        X = TRUTH.sample(n, 0)[0]
        fit = functools.partial(fastem.fit, X, 16, rng=0, threads=THREADS)
        scoring = (
            peak_megabytes(functools.partial(TRUTH.predict_proba, X, threads=THREADS))
            - 8 * 16 * n / 1e6
        )
        table.add(f"{n:,}", f"{peak_megabytes(fit):.0f}", fit().n_passes, f"{max(scoring, 0):.0f}")
    return table


def layouts(options: Any) -> Table:
    import pandas as pd

    forms = {
        "Fortran order": np.asfortranarray,
        "uint8": lambda X: X.astype(np.uint8),
        "every other row": lambda X: X.repeat(2, axis=0)[::2],
        "byte-swapped": lambda X: X.astype(">f8"),
        "pandas": pd.DataFrame,
        "chunk function": lambda X: lambda: np.array_split(X, 20),
    }
    table = Table("case", "C order, ms", *forms)
    for case in (
        Case(_shrunk(4 * 10**6, options), 3, 5, "full"),
        Case(_shrunk(10**6, options), 16, 16, "full"),
        Case(_shrunk(10**6, options), 39, 7, "diag"),
    ):
        X, start = case.problem()
        X = (128 + 10 * X).round()
        start = fastem.Mixture(
            start.weights, 128 + 10 * start.means, 100 * start.covariances, case.kind
        )
        plain = fastem_iteration(X, start)
        table.add(
            case,
            1e3 * plain,
            *(f"{fastem_iteration(form(X), start) / plain:.2f}" for form in forms.values()),
        )
    return table


def _fit_file(path: str, mode: Any) -> None:
    if mode:
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
    X = np.load(path, mmap_mode=mode)
    print(fastest(lambda: fastem.fit(X, 16, rng=0, threads=THREADS)))


def on_disk(options: Any) -> Table:
    n, table = _shrunk(32 * 10**6, options), Table("default fit", "seconds")
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "X.npy"))
        X = np.lib.format.open_memmap(path, "w+", float, (n, 16))
        for part, block in enumerate(np.array_split(X, 32)):
            block[:] = TRUTH.sample(len(block), part)[0]
        X.flush()
        for name, mode in {"in memory": None, "mapped, with RLIMIT_DATA at 1 GB": "r"}.items():
            script = f"from bench.scale import _fit_file; _fit_file({path!r}, {mode!r})"
            table.add(
                f"{X.nbytes / 1e9:.1f} GB {name}",
                float(subprocess.check_output([sys.executable, "-c", script])),
            )
    return table


def billion_rows(options: Any) -> Table:
    """The rows are drawn afresh on each pass, from fixed seeds."""
    truth = fastem.datasets.random_mixture(3, 2, separation=8, rng=0)
    table = Table(
        "rows",
        "dtype",
        "seconds",
        "passes",
        "ns a row and pass",
        "MB",
        "largest error in a parameter",
    )
    size = _shrunk(250_000, options)
    for dtype, count in [("float64", 40), ("float64", 400), ("float64", 4000), ("float32", 4000)]:
        count = count // 40 if options.quick else count

        def chunks(dtype: str = dtype, count: int = count) -> Any:
            return (truth.sample(size, seed)[0].astype(dtype, copy=False) for seed in range(count))

        fastem.fit(functools.partial(chunks, count=1), 3)
        watch = MemoryWatch()
        result, time = timed(fastem.fit, chunks, 3, rng=0)
        fitted, passes, megabytes = result.mixture, result.n_passes, watch.peak()
        order = fitted.predict(truth.means)
        error = max(
            abs(getattr(fitted, name)[order] - getattr(truth, name)).max()
            for name in ("weights", "means", "covariances")
        )
        table.add(
            f"{size * count:,}",
            dtype,
            time,
            passes,
            1e9 * time / (size * count * passes),
            f"{megabytes:.0f}",
            f"{error:.0e}",
        )
    return table


def online(options: Any) -> Table:
    table = Table(
        "case", "separation", "order", "behind the batch fit, per row", "seconds", "the batch fit's"
    )
    n = _shrunk(10**7, options)
    for case in (
        Case(n, 2, 5, "full", 3.0),
        Case(n, 16, 16, "full", 5.0),
        Case(n, 16, 32, "diag", 5.0),
    ):
        X = case.rows()
        fastem.OnlineEM(case.K, covariance_type=case.kind).update(X[:70_000])
        result, batch = timed(fastem.fit, X, case.K, covariance_type=case.kind, rng=0)
        for name, key in (
            ("shuffled", np.arange(n)),
            ("by cluster", result.mixture.predict(X)),
            ("by a column", X[:, 0]),
        ):
            mixture, time = timed(_streamed, X[np.argsort(key, kind="stable")], case)
            behind = result.log_likelihood / n - mixture.logpdf(X).mean()
            table.add(case, f"{case.data:g}", name, f"{behind:.4f}", time, batch)
    return table


def _streamed(X: np.ndarray, case: Case) -> fastem.Mixture:
    estimator = fastem.OnlineEM(case.K, covariance_type=case.kind, rng=0)
    for batch in np.array_split(X, 1000):
        estimator.update(batch)
    return estimator.mixture


def dask(options: Any) -> Table:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    X = TRUTH.sample(_shrunk(4 * 10**6, options), 0)[0]
    table = Table("blocks", "ms an iteration", "above the same in memory, ms")
    local = fastem_iteration(X, TRUTH)
    settings = {
        "n_workers": THREADS,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**settings, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster,
        Client(cluster) as client,
    ):
        for count in (2,) if options.quick else (2, 16, 128):
            parts = np.array_split(X, count)
            futures = client.scatter(parts)
            rows = da.concatenate(
                [da.from_delayed(f, p.shape, p.dtype) for f, p in zip(futures, parts, strict=True)]
            ).persist()
            wait(rows)
            time = fastem_iteration(rows, TRUTH)
            table.add(count, 1e3 * time, figure(1e3 * (time - local)))
    return table


if __name__ == "__main__":
    run_sections(__doc__, [memory, layouts, on_disk, billion_rows, online, dask])
