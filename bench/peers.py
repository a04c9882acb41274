"""Each implementation of EM behind one interface, and the process in which one is timed.

A peer takes the rows and a start, and gives a function that runs so many steps. That returns a
function for the mean log-likelihood reached, which is not timed.
"""

import ctypes
import functools
import json
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .tools import THREADS, MemoryWatch, fastest, peak_megabytes, timed

STEPS = 5
Runner = Callable[[int], Callable[[], float]]


class Start(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    kind: str
    reg_covar: float = 0.0


def with_fastem(X: np.ndarray, start: Start, threads: int = THREADS) -> Runner:
    import fastem

    options: dict[str, Any] = {
        "init": fastem.Mixture(*start[:4]),
        "reg_covar": start.reg_covar,
        "threads": threads,
    }

    def run(steps: int) -> Callable[[], float]:
        result = fastem.fit(
            X,
            len(start.weights),
            covariance_type=start.kind,
            method="em",
            tol=0,
            max_iter=steps,
            **options,
        )
        return lambda: result.log_likelihood / len(X)

    return run


def with_sklearn(X: np.ndarray, start: Start) -> Runner:
    from sklearn.mixture import GaussianMixture

    precisions = (
        np.linalg.inv(start.covariances)
        if start.kind in ("full", "tied")
        else 1 / start.covariances
    )
    if start.kind in ("full", "tied"):
        precisions = (precisions + precisions.mT) / 2
    estimator = GaussianMixture(
        len(start.weights),
        covariance_type=start.kind,
        tol=0,
        reg_covar=start.reg_covar,
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=precisions,
    )

    def run(steps: int) -> Callable[[], float]:
        estimator.set_params(max_iter=steps).fit(X)
        return lambda: estimator.score(X)

    return run


def with_pomegranate(X: np.ndarray, start: Start) -> Runner:
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    rows = torch.from_numpy(X)

    def run(steps: int) -> Callable[[], float]:
        weights, means, covariances = (torch.tensor(array) for array in start[:3])
        normals = [
            Normal(*pair, covariance_type=start.kind)
            for pair in zip(means, covariances, strict=True)
        ]
        model = GeneralMixtureModel(normals, priors=weights, max_iter=steps, tol=0).to(rows.dtype)
        model.tol = -np.inf
        model.fit(rows)
        return lambda: float(model.log_probability(rows).mean())

    return run


def with_gmmx(X: np.ndarray, start: Start) -> Runner:
    import jax
    from gmmx import EMFitter, GaussianMixtureModelJax

    if X.dtype != np.float32:
        raise NotImplementedError("float32 only")
    rows = jax.device_put(X)
    model = GaussianMixtureModelJax.from_squeezed(
        start.means, start.covariances, start.weights, start.kind
    )

    def run(steps: int) -> Callable[[], float]:
        result = jax.block_until_ready(EMFitter(steps, tol=0, reg_covar=0).fit(rows, model))
        return lambda: float(result.gmm.score(rows))

    return run


@functools.cache
def _armadillo_library() -> str:
    """Built once, by the first process that needs it."""
    library = Path(__file__).parents[1] / "build" / "armadillo.so"
    source = Path(__file__).with_name("armadillo.cpp")
    if not library.exists() or library.stat().st_mtime < source.stat().st_mtime:
        library.parent.mkdir(exist_ok=True)
        flags = ["-O3", "-march=native", "-fopenmp", "-DARMA_NO_DEBUG", "-shared", "-fPIC"]
        if subprocess.run(["c++", *flags, source, "-o", library, "-larmadillo"]).returncode:
            raise ModuleNotFoundError("libarmadillo-dev")
    return str(library)


def with_armadillo(X: np.ndarray, start: Start) -> Runner:
    pointer = ctypes.c_void_p.in_dll(ctypes.CDLL(_armadillo_library()), f"run_{X.dtype}")
    function = ctypes.CFUNCTYPE(ctypes.c_double)(pointer.value or 0)
    rows, *arrays = (ctypes.c_void_p(array.ctypes.data) for array in (X, *start[:3]))
    arguments = rows, *X.shape, len(start.weights), start.kind == "full", *arrays

    def run(steps: int) -> Callable[[], float]:
        function(*arguments, steps, False)
        return lambda: function(*arguments, steps, True)

    return run


PEERS: dict[str, Callable[[np.ndarray, Start], Runner]] = {
    "fastem": with_fastem,
    "scikit-learn": with_sklearn,
    "pomegranate": with_pomegranate,
    "gmmx": with_gmmx,
    "Armadillo": with_armadillo,
}


class Timing(NamedTuple):
    seconds: float  # of one iteration
    log_likelihood: float
    megabytes: float


def time_iteration(run: Runner, budget: float = 0.25) -> float:
    """The difference between a long and a short fit leaves out the set-up."""
    short, long = (fastest(functools.partial(run, steps), budget) for steps in (1, STEPS))
    if long < 1.2 * short and budget < 2:  # something held up the short fits
        return time_iteration(run, 4 * budget)
    return (long - short) / (STEPS - 1)


def fastem_iteration(X: Any, mixture: Any) -> float:
    """The seconds of one plain EM step from the mixture."""
    return time_iteration(with_fastem(X, Start(*mixture._arguments()[:4])))


def measure(peer: str, X: np.ndarray, start: Start) -> Timing:
    with warnings.catch_warnings(action="ignore"):
        run, watch = PEERS[peer](X, start), MemoryWatch()
        score, long = timed(run, STEPS)
        megabytes, log_likelihood = watch.peak(), score()
        if peer == "scikit-learn" and long > 2:  # it compiles nothing, and noise matters little
            return Timing((long - timed(run, 1)[1]) / (STEPS - 1), log_likelihood, megabytes)
        iteration = time_iteration(run)
        if peer == "fastem":  # its first run loaded the compiler
            megabytes = peak_megabytes(lambda: run(1))
        return Timing(iteration, log_likelihood, megabytes)


def measure_apart(peer: str, X: np.ndarray, start: Start, limit: float) -> Timing | str:
    """In a process of its own. Without a timing, the reason."""
    threads = dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(THREADS)
    )
    if peer == "Armadillo":  # it calls BLAS from its own threads
        threads["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump((X, tuple(start)), file, protocol=5)
        file.flush()
        command = [sys.executable, "-m", "bench.peers", peer, file.name]
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, timeout=limit, env=os.environ | threads
            )
        except subprocess.TimeoutExpired:
            return "too slow"
    if done.returncode == 0:
        return Timing(*json.loads(done.stdout.splitlines()[-1]))
    return (
        "missing"
        if "ModuleNotFoundError" in done.stderr
        else "n/a"
        if "NotImplementedError" in done.stderr
        else "failed"
    )


if __name__ == "__main__":
    X, start = pickle.loads(Path(sys.argv[2]).read_bytes())
    print(json.dumps(measure(sys.argv[1], X.copy(), Start(*start))))
