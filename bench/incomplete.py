"""An iteration on rows with missing cells: against complete rows, and against the peers."""

import warnings
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from .cases import SEPARATED, Case
from .peers import Runner, Start, time_iteration, with_fastem
from .tools import THREADS, Table, figure, rest, run_sections

AT_RANDOM, PATTERNS = "10% at random", "3 patterns, of half the columns"
CASES = [
    *[(Case(100_000, 16, K, "full"), AT_RANDOM) for K in (1, 4, 16)],
    (Case(100_000, 16, 16, "full", SEPARATED), AT_RANDOM),
    (Case(100_000, 16, 8, "tied"), AT_RANDOM),
    *[(Case(200_000, 16, K, "diag"), AT_RANDOM) for K in (4, 16)],
    (Case(100_000, 16, 8, "full"), PATTERNS),
    (Case(20_000, 100, 8, "full"), AT_RANDOM),
    (Case(20_000, 100, 8, "full"), PATTERNS),
    (Case(50_000, 100, 8, "diag"), AT_RANDOM),
]
BESIDE_PEERS = [Case(50_000, 16, 8, "diag"), Case(5000, 100, 8, "diag")]


def problem(case: Case, holes: str, options: Any) -> tuple[np.ndarray, np.ndarray, Start]:
    """The complete rows, the same with holes, and a start."""
    X, mixture = (case._replace(n=3000) if options.quick else case).problem()
    rng = np.random.default_rng(0)
    if holes == AT_RANDOM:
        is_hole = rng.random(X.shape) < 0.1
    else:
        halves = [rng.permutation(case.D) < case.D // 2 for _ in range(3)]
        is_hole = rng.choice([np.zeros(case.D, bool), *halves], len(X))
    return X, np.where(is_hole, np.nan, X), Start(*mixture._arguments()[:4])


def holes(options: Any) -> Table:
    table = Table("case", "holes", "float64, ms", "vs complete", "float32, ms", "vs complete")
    for case, kind in CASES[1:2] if options.quick else CASES:
        *tables, start = problem(case, kind, options)
        cells: list[object] = []
        for dtype in ("float64", "float32"):
            complete, holed = (time_iteration(with_fastem(X.astype(dtype), start)) for X in tables)
            cells += [1e3 * holed, f"{holed / complete:.2f}x"]
        table.add(f"{case}{', separated' * (case.data == SEPARATED)}", kind, *cells)
    return table


def with_pomegranate(X: np.ndarray, start: Start) -> Runner:
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    rows = torch.masked.MaskedTensor(torch.tensor(X), torch.tensor(~np.isnan(X)))

    def run(steps: int) -> Any:
        weights, means, covariances = map(torch.tensor, start[:3])
        normals = [Normal(*pair, start.kind) for pair in zip(means, covariances, strict=True)]
        model = GeneralMixtureModel(normals, priors=weights, max_iter=steps, tol=0).double()
        model.tol = -np.inf
        model.fit(rows)

    return run


def with_stepmix(X: np.ndarray, start: Start) -> Runner:
    from stepmix import StepMix

    options = {"measurement": "gaussian_diag_nan", "abs_tol": 0.0, "progress_bar": 0}
    return lambda steps: StepMix(len(start.weights), max_iter=steps, random_state=0, **options).fit(
        X
    )


def holes_beside_peers(options: Any) -> Table:
    table = Table("case", "fastem, ms", "pomegranate", "StepMix", "vs fastest")
    for case in BESIDE_PEERS[:1] if options.quick else BESIDE_PEERS:
        _, X, start = problem(case, AT_RANDOM, options)
        times: list[Any] = []
        for library in (with_fastem, with_pomegranate, with_stepmix):
            try:
                times.append(1e3 * time_iteration(library(X, start)))
            except ModuleNotFoundError:
                times.append("missing")
            rest()
        theirs = [time for time in times[1:] if time != "missing"]
        table.add(case, *times, f"{figure(min(theirs) / times[0])}x" if theirs else "")
    return table


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"), threadpool_limits(THREADS):
        run_sections(__doc__, [holes, holes_beside_peers])
