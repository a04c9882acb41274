"""One EM iteration, side by side with the peers: same rows, start, dtype, threads and steps."""

import argparse
import functools
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from . import AVX2, cases, peers
from .cases import Case
from .peers import PEERS, Start, Timing
from .tools import DOCS, THREADS, Table, figure, matmul_gflops, mean_ratio, rest, run_sections

DTYPES = ("float64", "float32")
matmul_rate = functools.cache(matmul_gflops)


def problems(chosen: list[Case], options: Any) -> Iterator[tuple[Case, str, np.ndarray, Start]]:
    for case in [chosen[0]._replace(n=10_000)] if options.quick else chosen:
        X, mixture = case.problem()
        ridge = 1.0 if isinstance(case.data, str) else 0.0  # whole-numbered data can collapse
        for dtype in DTYPES:
            arrays = (
                array.astype(dtype)
                for array in (mixture.weights, mixture.means, mixture.covariances)
            )
            yield case, dtype, X.astype(dtype), Start(*arrays, case.kind, ridge)


def agree(ours: Timing, theirs: Timing, dtype: str) -> bool:
    return abs(theirs.log_likelihood / ours.log_likelihood - 1) < (
        1e-6 if dtype == "float64" else 1e-3
    )


def headline(options: Any) -> Table:
    others = list(PEERS)[1:]
    table = Table(
        "case",
        "dtype",
        "fastem, ms",
        *others,
        "vs scikit-learn",
        "vs fastest",
        "MB, fastem / scikit-learn",
        "GFLOP/s",
    )
    times: dict[tuple[Case, str], dict[str, float]] = {}
    for case, dtype, X, start in problems(cases.HEADLINE, options):
        ours = peers.measure_apart("fastem", X, start, 300)
        limits = {name: 300 if name == "scikit-learn" else options.limit for name in others}
        theirs = {
            name: peers.measure_apart(name, X, start, limit) for name, limit in limits.items()
        }
        reference = theirs["scikit-learn"]
        if isinstance(ours, str) or isinstance(reference, str) or not agree(ours, reference, dtype):
            raise SystemExit(f"{case}, {dtype}: fastem gave {ours}, and scikit-learn {reference}")
        timed = {name: timing for name, timing in theirs.items() if isinstance(timing, Timing)}
        times[case, dtype] = ratios = {
            name: timing.seconds / ours.seconds for name, timing in timed.items()
        }
        cells = theirs | {
            name: figure(1e3 * t.seconds) + " (differs)" * (not agree(ours, t, dtype))
            for name, t in timed.items()
        }
        memory = f"{ours.megabytes:.0f} / {reference.megabytes:.0f}"
        speedups = (f"{figure(ratio)}x" for ratio in (ratios["scikit-learn"], min(ratios.values())))
        table.add(
            case,
            dtype,
            1e3 * ours.seconds,
            *cells.values(),
            *speedups,
            memory,
            case.flops / ours.seconds / 1e9,
        )
    if options.write and not AVX2:
        draw(times)
    return table.conclude(
        f"Geometric means: "
        f"**{mean_ratio(r['scikit-learn'] for r in times.values())} scikit-learn** and "
        f"**{mean_ratio(min(r.values()) for r in times.values())} the fastest peer**. "
        f"A large matrix product "
        f"ran at {matmul_rate('float64'):.0f} GFLOP/s in float64 "
        f"and {matmul_rate('float32'):.0f} in float32."
    )


def draw(ratios: dict[tuple[Case, str], dict[str, float]]) -> None:
    import matplotlib.pyplot as plt

    from fastem.plot.marks import colour

    chart, panels = plt.subplots(
        1, 2, figsize=(10, 4), sharex=True, sharey=True, layout="constrained"
    )
    for ax, dtype in zip(panels, DTYPES, strict=True):
        rows = {str(case): row for (case, each), row in ratios.items() if each == dtype}
        for index, (name, marker) in enumerate(zip(list(PEERS)[1:], "osD^", strict=True)):
            ax.plot(
                [row.get(name, np.nan) for row in rows.values()],
                list(rows),
                marker,
                color=colour(index),
                label=name,
            )
        ax.axvline(1, color="black", label="fastem")
        ax.set(xscale="log", title=dtype, xlabel="time per iteration, relative to fastem's")
        ax.xaxis.set_major_formatter("{x:g}x")
        ax.grid(color="0.9")
    panels[0].invert_yaxis()
    chart.legend(
        *panels[1].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    chart.savefig(DOCS / "images" / "speed.png", dpi=100)


def _beside_sklearn(
    case: Case, dtype: str, X: np.ndarray, start: Start
) -> tuple[float, float, float]:
    """fastem's milliseconds, its speed-up, and its share of the matrix product's rate."""
    ours, theirs = peers.measure("fastem", X, start), peers.measure("scikit-learn", X, start)
    rest()
    if not agree(ours, theirs, dtype):
        raise SystemExit(f"{case}, {dtype}: fastem gave {ours}, and scikit-learn {theirs}")
    return (
        1e3 * ours.seconds,
        theirs.seconds / ours.seconds,
        case.flops / ours.seconds / 1e9 / matmul_rate(dtype),
    )


def other_data(options: Any) -> Table:
    table = Table(
        "clusters", "case", "float64, ms", "vs scikit-learn", "float32, ms", "vs scikit-learn"
    )
    groups = {
        "separated": cases.separated(cases.HEADLINE + cases.ODD),
        "overlapping": cases.ODD,
        "real": cases.REAL,
    }
    means = []
    for name, group in groups.items():
        ratios, cells = [], []
        for case, dtype, X, start in problems(group, options):
            milliseconds, ratio, _ = _beside_sklearn(case, dtype, X, start)
            ratios.append(ratio)
            cells += [milliseconds, f"{figure(ratio)}x"]
            if dtype == DTYPES[-1]:
                table.add(name, case, *cells[-4:])
        means.append(f"{name} {mean_ratio(ratios)}")
    return table.conclude(f"Geometric means: {', '.join(means)}.")


def grid(options: Any) -> Table:
    table = Table("case", "dtype", "ms", "vs scikit-learn", "share of the matrix product's rate")
    ratios = []
    for case, dtype, X, start in problems(cases.GRID, options):
        start = start._replace(reg_covar=1e-3)  # or some of a thousand components would collapse
        try:
            milliseconds, ratio, share = _beside_sklearn(case, dtype, X, start)
        except ValueError:
            ours = peers.measure("fastem", X, start)
            table.add(case, dtype, 1e3 * ours.seconds, "it raises", "")
            continue
        ratios.append(ratio)
        if ratio < 6:
            table.add(case, dtype, milliseconds, f"{figure(ratio)}x", f"{share:.0%}")
    return table.conclude(
        f"The other {sum(ratio >= 6 for ratio in ratios)} points are above 6x; "
        f"the median of all is {figure(statistics.median(ratios))}x."
    )


def wide(options: Any) -> Table:
    table, cells = Table("case", "float64", "float32"), []
    for case, dtype, X, start in problems(cases.WIDE, options):
        rate = case.flops / peers.time_iteration(peers.with_fastem(X, start)) / 1e9
        cells.append(f"{rate:.0f} GFLOP/s, {rate / matmul_rate(dtype):.0%}")
        if dtype == DTYPES[-1]:
            table.add(case, *cells[-2:])
    return table


def threads(options: Any) -> Table:
    counts = [2**power for power in range(1, options.most_threads.bit_length())]
    table = Table("case", "1 thread, ms", *(f"{count} threads" for count in counts))
    large = [case._replace(n=10 * case.n) for case in cases.HEADLINE]
    for case, dtype, X, start in problems(large, options):
        if dtype == "float64":
            one, *more = (
                peers.time_iteration(peers.with_fastem(X, start, count)) for count in [1, *counts]
            )
            table.add(case, 1e3 * one, *(f"{one / time:.2f}x" for time in more))
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--limit", type=float, default=25, help="seconds for a peer on one case")
    parser.add_argument(
        "--most-threads", type=int, default=THREADS, help="for the section on threads"
    )
    with threadpool_limits(THREADS):
        run_sections(__doc__, [headline, other_data, grid, wide, threads], parser)
