"""A wrong M-step, put into the kernel table to show that the tests can see one."""

import contextlib

from fastem.compiler import table
from fastem.core.model.buffers import Model, Parameters, Workers
from fastem.core.model.covariances import estimate_covariances
from fastem.core.model.kinds import COVARIANCE_TYPES
from fastem.core.model.statistics import Statistics

DIAG, SPARE = COVARIANCE_TYPES.index("diag"), COVARIANCE_TYPES.index("spherical")


@table.routine
def inflated(stats: Statistics, model: Model, workers: Workers, out: Parameters) -> int:
    status = estimate_covariances(SPARE, stats, model, workers, out)
    for i in range(out.count * out.each):
        out.covariances[0][i] *= 1.001
    return status


@contextlib.contextmanager
def variances_too_large():
    """For diagonal covariances. Their true M-step moves to a spare slot meanwhile."""
    inflated.load()
    estimate_covariances.load(DIAG)
    row = table.rows["estimate_covariances"]
    before = row.copy()
    row[SPARE], row[DIAG] = row[DIAG], table.rows["inflated"][0]
    try:
        yield
    finally:
        row[:] = before
