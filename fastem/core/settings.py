"""A fit's options, checked, with fastem's choices filled in."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from .hyperparameters import SPARSE_PRIOR, Prior, check_method

METHODS = ("auto", "em", "variational", "variational-em")
DEFAULT_TOL = 1e-6
DEFAULT_MAX_ITER = 1000
MOST_ITERATIONS = 10**6  # a larger max_iter means no limit, and must not size a history


Seed = int | np.random.Generator | np.random.SeedSequence | np.random.BitGenerator | None


def draw_seed(rng: Seed) -> int:
    """A seed for the compiled code's own generator."""
    return int(np.random.default_rng(rng).random() * 2**53)


def whole_number(value: Any, name: str, least: int) -> int:
    if type(value) is not int and (
        isinstance(value, bool) or not isinstance(value, numbers.Integral)
    ):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def non_negative(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number that is not negative, not {value!r}")
    return float(value)


def new_ridge(reg_covar: Any) -> np.ndarray:
    """One value for every column, or a vector of one for each."""
    if isinstance(reg_covar, (float, str)) or np.ndim(reg_covar) != 1:
        return np.array(non_negative(reg_covar, "reg_covar"))
    return np.array([non_negative(value, "reg_covar") for value in reg_covar])


class Settings(NamedTuple):
    textbook: bool  # plain EM from a plain start
    has_prior: bool  # the prior for few rows, and the floor at the data's resolution
    n_init: int  # 0 leaves it to the search
    tol: float
    tol_is_given: bool
    max_iter: int
    prior: Prior | None = None  # one that is stated
    variational: bool = False


def new_settings(
    method: str,
    n_init: int | None,
    tol: float | None,
    max_iter: int | None,
    prior: Prior | str | None = "auto",
) -> Settings:
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}, not {method!r}")
    is_automatic = isinstance(prior, str) and prior == "auto"
    if not (is_automatic or prior is None or isinstance(prior, Prior)):
        raise ValueError(f"prior must be 'auto', None or a fastem.Prior, not {prior!r}")
    textbook, variational = method.endswith("em"), method.startswith("variational")
    if variational and prior is None:
        raise ValueError("a variational fit needs a prior: 'auto' or a fastem.Prior")
    stated = prior if isinstance(prior, Prior) else SPARSE_PRIOR if variational else None
    if stated:
        check_method(stated, variational)
    max_iter = whole_number(DEFAULT_MAX_ITER if max_iter is None else max_iter, "max_iter", 0)
    return Settings(
        textbook,
        is_automatic and not textbook,
        0 if n_init is None else whole_number(n_init, "n_init", 1),
        DEFAULT_TOL if tol is None else non_negative(tol, "tol"),
        tol is not None,
        min(max_iter, MOST_ITERATIONS),
        stated,
        variational,
    )
