"""`fastem demo`: plain EM on a small problem, drawn step by step."""

from argparse import Namespace

import numpy as np

from .. import datasets
from ..fitting.result import FitResult, Step
from ..fitting.single import fit
from ..mixture import Mixture
from .output import check_picture, save_picture

_LEAST_STEPS, _MOST_STEPS, _LEAST_GAIN = 9, 400, 1e-5


def pose(problem: str, seed: int | None) -> tuple[np.ndarray, Mixture]:
    """The rows, and a deliberately poor start."""
    rng, weights = np.random.default_rng(seed), np.full(3, 1 / 3)
    if problem == "bivariate":
        return datasets.bivariate(rng).X, Mixture(
            weights, rng.uniform(size=(3, 2)), [np.eye(2)] * 3
        )
    X = datasets.univariate(rng).X
    return X, Mixture(weights, rng.choice(X, 3, replace=False), [X.var()] * 3)


def solve(X: np.ndarray, start: Mixture) -> tuple[list[Mixture], FitResult]:
    mixtures = [start]

    def record(step: Step) -> bool:
        mixtures.append(step.mixture)
        return step.iteration >= _LEAST_STEPS and step.gain < _LEAST_GAIN

    return mixtures, fit(
        X, 3, init=start, method="em", tol=0, max_iter=_MOST_STEPS, callback=record, progress=False
    )


def demo(options: Namespace) -> None:
    from .. import plot

    check_picture(options.plot)
    if options.problem == "density":
        figure = plot.responsibilities(datasets.density_example(), np.linspace(-4, 7, 301))
    else:
        X, start = pose(options.problem, options.seed)
        mixtures, result = solve(X, start)
        print(
            f"nstep={result.n_iter:3d}  log(likelihood) = {result.log_likelihood:.2f}", flush=True
        )
        figure = plot.steps(mixtures, result, X)
    if options.plot is None and figure.canvas.required_interactive_framework:
        import matplotlib.pyplot as plt

        plt.show()
    else:
        path = options.plot or f"fastem-{options.problem or 'univariate'}.png"
        save_picture(figure, path)
        print(f"saved the figure to {path}")
