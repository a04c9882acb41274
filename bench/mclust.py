"""`select` beside R's Mclust, each with its defaults. Without R, it shows fastem alone."""

import argparse
import functools
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris, load_wine

import fastem

from .cases import Case
from .tools import THREADS, Table, figure, mean_ratio, run_sections, timed

_TABLES = "faithful", "diabetes", "glass", "ecoli", "olive", "heights", "stamps", "sonar", "chevron"


class Sweep(NamedTuple):
    chosen: str
    bic: float
    seconds: float
    n_failed: int


def _median(sweeps: Iterable[Sweep]) -> Sweep:
    by_bic = sorted(sweeps, key=lambda sweep: sweep.bic)
    seconds = statistics.median(sweep.seconds for sweep in by_bic)
    return by_bic[len(by_bic) // 2]._replace(seconds=seconds)


@functools.cache
def _has_mclust() -> bool:
    probe = ["Rscript", "-e", "library(mclust)"]
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(probe, capture_output=True).returncode
    )


def _theirs(X: np.ndarray, runs: int, limit: float) -> Iterable[Sweep]:
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(path := Path(folder, "rows.csv"), X, "%.17g", ",")
        command = ["Rscript", str(Path(__file__).with_suffix(".R")), str(path), str(runs)]
        try:
            lines = subprocess.check_output(
                command, text=True, timeout=limit, stderr=subprocess.PIPE
            )
        except subprocess.TimeoutExpired:
            yield Sweep("", np.nan, limit / runs, 0)
            return
    for K, code, bic, seconds, n_failed in map(str.split, lines.splitlines()):
        yield Sweep(f"K={K}, {code}", float(bic), float(seconds), int(n_failed))


def _ours(X: np.ndarray, runs: int) -> Iterable[Sweep]:
    fastem.select(X[:20_000], [1, 2], max_iter=1, tol=0)  # load the compiled code
    for seed in range(runs):
        selected, seconds = timed(fastem.select, X, rng=seed, threads=THREADS)
        winner, n_failed = selected.table[0], sum(bool(row.error) for row in selected.table)
        yield Sweep(
            f"K={winner.n_components}, {winner.label}", selected.best.bic, seconds, n_failed
        )


def _compare(tables: dict[str, np.ndarray], runs: int, options: Any) -> Table:
    peer = "Mclust's choice", "its BIC", "its seconds", "its failures", "speed"
    table, ratios = Table("data", "shape", "choice", "BIC", "seconds", *peer), []
    for name, X in tables.items():
        ours, cells = _median(_ours(X, runs)), ["-"] * len(peer)
        if not options.quick and _has_mclust():
            theirs = _median(_theirs(X, runs, options.limit))
            seconds, ratio = figure(theirs.seconds), theirs.seconds / ours.seconds
            cells = ["-", "-", f"over {seconds}", "-", f"over {figure(ratio)}x"]
            if theirs.chosen:
                ratios.append(ratio)
                cells = [theirs.chosen, f"{theirs.bic:,.1f}", seconds]
                cells += [str(theirs.n_failed), f"{figure(ratio)}x"]
        shape = "{:,} x {}".format(*X.shape)
        table.add(name, shape, ours.chosen, f"{ours.bic:,.1f}", ours.seconds, *cells)
    return table.conclude(f"Geometric mean: {mean_ratio(ratios)}.") if ratios[1:] else table


def mclust_tables(options: Any) -> Table:
    tables = {"iris": load_iris().data} | ({} if options.quick else {"wine": load_wine().data})
    for name in _TABLES if options.data else ():
        frame = pd.read_csv(options.data / f"{name}.csv").drop(columns="label", errors="ignore")
        tables[name] = frame.to_numpy(float)
    return _compare(tables, 1 if options.quick else 5, options)


def mclust_large(options: Any) -> Table:
    chosen = [Case(100_000, 2, 3, "full", 5.0), Case(100_000, 8, 5, "VEV", 3.0)]
    chosen = [chosen[0]._replace(n=1000)] if options.quick else chosen
    return _compare({f"K={case.K}, {case.kind}": case.rows() for case in chosen}, 1, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path, help=f"a folder with CSVs of {', '.join(_TABLES)}")
    parser.add_argument("--limit", type=float, default=120, help="seconds for Mclust on a table")
    run_sections(__doc__, [mclust_tables, mclust_large], parser)
