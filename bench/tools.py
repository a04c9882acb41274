"""Timing, memory and tables, for all the benchmarks."""

import argparse
import ctypes
import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import AVX2

DOCS = Path(__file__).parents[1] / "docs"
THREADS = 2


def timed(action: Callable[..., Any], *args: Any, **options: Any) -> tuple[Any, float]:
    """The action's result, and its seconds."""
    start = time.perf_counter()
    return action(*args, **options), time.perf_counter() - start


def seconds(action: Callable[[], Any]) -> float:
    return timed(action)[1]


def fastest(action: Callable[[], Any], budget: float = 0.5, least: int = 2) -> float:
    """The best of at least `least` runs, and of more while they fit in `budget` seconds."""
    times = [seconds(action) for _ in range(least)]
    while sum(times) < budget:
        times.append(seconds(action))
    return min(times)


def rest() -> None:
    """Let the threads of BLAS and OpenMP stop spinning before something else is timed."""
    time.sleep(0.15)


def _megabytes(field: str) -> float:
    return (
        int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
    )


class MemoryWatch:
    """How far resident memory has risen since it was made. Linux only."""

    def __init__(self) -> None:
        ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be used again, unseen
        Path("/proc/self/clear_refs").write_text("5")
        self._before = _megabytes("VmRSS")

    def peak(self) -> float:
        return _megabytes("VmHWM") - self._before


def peak_megabytes(action: Callable[[], Any]) -> float:
    watch = MemoryWatch()
    action()
    return watch.peak()


def matmul_gflops(dtype: Any) -> float:
    A = np.random.default_rng(0).random((3000, 3000)).astype(dtype)
    rate = 2 * 3000**3 / fastest(lambda: A @ A, 1.5) / 1e9
    rest()
    return rate


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def mean_ratio(ratios: Iterable[float]) -> str:
    return f"{figure(statistics.geometric_mean(ratios))}x"


class Table:
    """A Markdown table that is printed as it grows."""

    def __init__(self, *header: str) -> None:
        self.lines: list[str] = []
        self.add(*header)
        self.add(*["---"] * len(header))

    def add(self, *cells: object) -> None:
        self._say(
            "| " + " | ".join(figure(c) if isinstance(c, float) else str(c) for c in cells) + " |"
        )

    def conclude(self, sentence: str) -> "Table":
        self._say("\n" + sentence)
        return self

    def _say(self, line: str) -> None:
        print(line, flush=True)
        self.lines.append(line)


def run_sections(
    purpose: str | None,
    sections: Sequence[Callable[[Any], Table]],
    parser: argparse.ArgumentParser | None = None,
) -> None:
    """The command line of a benchmark. Each section has a marked place in docs/benchmarks.md."""
    by_name = {section.__name__: section for section in sections}
    parser = parser or argparse.ArgumentParser()
    parser.description = purpose
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"of {', '.join(by_name)} (default: all)"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="put the tables in docs/benchmarks.md")
    mode.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(by_name):
        parser.error(f"no section {unknown.pop()}")
    page = DOCS / "benchmarks.md"
    # A second processor's figures must not replace the first's.
    places = {name: name + "_avx2" * AVX2 for name in options.sections or by_name}
    for place in places.values():
        if options.write and f"<!-- {place} -->" not in page.read_text("utf-8"):
            parser.error(f"{page.name} has no place for {place}")
    for name, place in places.items():
        print(f"\n## {place}\n")
        text = "\n".join(by_name[name](options).lines)
        if options.write:
            before, _, after = re.split(f"<!-- /?{place} -->", page.read_text("utf-8"))
            page.write_text(f"{before}<!-- {place} -->\n{text}\n<!-- /{place} -->{after}", "utf-8")
