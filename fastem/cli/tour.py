"""Compile all that the common calls need.

Kernels are found from `needs`. The ways in from Python are compiled for the types that they are
given, so those are found by making each kind of call on a few rows.
"""

import itertools
import warnings
from collections.abc import Iterator

import numpy as np

from ..core.data import input_view, output_view
from ..core.entries import merge_draws
from ..core.hyperparameters import Prior
from ..core.model.kinds import KINDS
from ..core.model.shape import Shape
from ..core.preloading import ALL_WORK, load_for_any_size
from ..core.start.sample import sample_plan
from ..fitting.many import fit_many
from ..fitting.online import OnlineEM
from ..fitting.selection import select
from ..fitting.single import fit
from ..mixture import Mixture


def _layouts(dtype: str) -> Iterator[np.ndarray]:
    """Numba tells vectors from matrices, and C order from Fortran's and from any other."""
    matrix = np.zeros((4, 4), dtype)
    yield from (matrix[0], matrix[:, 0], matrix[:], matrix.T, matrix[::2, ::2])


def _view_arrays() -> None:
    for dtype in "dfq":
        for array in _layouts(dtype):
            output_view(array)
    for dtype in "dfqihbQIHB?":
        for array in _layouts(dtype):
            input_view(array)
            array.flags.writeable = False
            input_view(array)


def _use(mixture: Mixture, X: np.ndarray) -> None:
    for rows in (X, X[:2], X[:2].astype(np.float32)):
        mixture.logpdf(rows)
        mixture.predict(rows)
        mixture.predict_proba(rows)
    mixture.statistics(X)
    mixture.top(X, 1)
    mixture.impute(X)
    mixture.adapt(X)
    mixture.sample(2)
    mixture.marginal([0]).cdf(0.0)
    mixture.marginal([0]).ppf(0.5)


def _make_calls() -> None:
    X = np.random.default_rng(0).normal(size=(2000, 2))
    mixture = fit(X, 2, rng=0).mixture
    _use(mixture, X)
    fit(lambda: iter([X, X]), 2, rng=0)
    fit_many([X, X], 2, rng=0)
    select(X[:200], range(1, 4), rng=0)
    for prior in (None, Prior()):
        _ = OnlineEM(2, init=mixture, forgetting=1, prior=prior).update(X).mixture
    sample = sample_plan(Shape(1, 1, 0), 2).allocate()
    merge_draws(sample.copy(), sample)  # which only large data, or Dask's, would reach
    Mixture([1], np.zeros((1, 64)), [np.eye(64)]).sample(2)


def compile_common_calls() -> None:
    for kind, flag in itertools.product(range(len(KINDS)), (False, True)):
        flags = dict.fromkeys(Shape._field_defaults, flag)
        load_for_any_size(Shape(1, 1, kind, **flags), True, ALL_WORK)
    _view_arrays()
    with warnings.catch_warnings(action="ignore"):
        _make_calls()
