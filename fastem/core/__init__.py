"""The C-style API: the caller's buffers, status codes, and no allocation after set-up.

The `new_*` functions allocate, and are called from Python. Every other function can also be
called from an `@njit` function. Inputs come first and outputs last.
"""

from .allocators import covariances, means, new_model, new_statistics, new_workspace, weights
from .estep.complete import accumulate
from .estep.scoring import distances, labels, responsibilities, score
from .model.maximization import maximize, step
from .model.preparation import prepare
from .model.statistics import clear, log_likelihood, merge
from .status import (
    BAD_ARGUMENT,
    BAD_BUFFER,
    BAD_COVARIANCE,
    BAD_PARAMETERS,
    BAD_SHAPE,
    BAD_WEIGHT,
    MISMATCH,
    NO_WEIGHT,
    NOT_FINITE,
    NOT_PREPARED,
    OK,
    OVERFLOW,
    RECENTRED,
    TOO_FEW_ROWS,
    message,
)
from .whole import fit, is_degenerate, new_fitter, outcome, refit

__all__ = [
    "BAD_ARGUMENT",
    "BAD_BUFFER",
    "BAD_COVARIANCE",
    "BAD_PARAMETERS",
    "BAD_SHAPE",
    "BAD_WEIGHT",
    "MISMATCH",
    "NOT_FINITE",
    "NOT_PREPARED",
    "NO_WEIGHT",
    "OK",
    "OVERFLOW",
    "RECENTRED",
    "TOO_FEW_ROWS",
    "accumulate",
    "clear",
    "covariances",
    "distances",
    "fit",
    "is_degenerate",
    "labels",
    "log_likelihood",
    "maximize",
    "means",
    "merge",
    "message",
    "new_fitter",
    "new_model",
    "new_statistics",
    "new_workspace",
    "outcome",
    "prepare",
    "refit",
    "responsibilities",
    "score",
    "step",
    "weights",
]
