"""What the operations return: 0, or a negative status that `message` explains."""

from ..compiler import callbacks, jit

OK = 0
BAD_BUFFER = -1
MISMATCH = -2
BAD_SHAPE = -3
NOT_PREPARED = -4
BAD_PARAMETERS = -5
BAD_COVARIANCE = -6
NOT_FINITE = -7
BAD_WEIGHT = -8
NO_WEIGHT = -9
TOO_FEW_ROWS = -10
OVERFLOW = -11
RECENTRED = -12
CANCELLED = callbacks.CANCELLED
BAD_ARGUMENT = -14
BAD_OUTPUT = -15
NOT_LOADED = jit.NOT_LOADED
BAD_LABEL = -17
EMPTY_COLUMN = -18

MESSAGES = {
    OK: "success",
    BAD_BUFFER: "a buffer is not one that its allocator made in this process, whole and writable",
    MISMATCH: "the buffers were made for models of different sizes or covariance types",
    BAD_SHAPE: "the data, the weights or the output have the wrong shape",
    NOT_PREPARED: "the model has not been prepared",
    BAD_PARAMETERS: "weights must be non-negative and sum to 1, means finite, and a box not empty",
    BAD_COVARIANCE: "a covariance is not positive definite",
    NOT_FINITE: "the data contain NaN or infinity",
    BAD_WEIGHT: "a sample weight is negative, NaN or above 1e100",
    NO_WEIGHT: "there are no rows, or their sample weights are all zero, or every cell is missing",
    TOO_FEW_ROWS: "there are fewer rows of positive weight than components",
    OVERFLOW: "the data are out of range: their squares do not fit float64, so rescale them",
    RECENTRED: "the statistics were too inaccurate and have been reset: accumulate the rows again",
    CANCELLED: "the operation was cancelled",
    BAD_ARGUMENT: "an argument is null or out of range",
    BAD_OUTPUT: "the output's type cannot hold the result, or the output overlaps another argument",
    NOT_LOADED: "the code for this operation has not been loaded in this process",
    BAD_LABEL: "a label is neither the index of a component nor -1",
    EMPTY_COLUMN: "a column has no observed value",
}


def message(status: int) -> str:
    """What a status means, as one line."""
    return MESSAGES.get(status, f"unknown status {status}")
