"""scikit-learn's checks of `X`."""

from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from ..sources.frames import take_rows


def validated(estimator: Any, X: Any, reset: bool = False, least_rows: int = 1) -> Any:
    """scikit-learn's checks, made on the first rows so that nothing large is converted."""
    options = {"ensure_all_finite": False, "ensure_min_samples": least_rows, "estimator": estimator}
    is_sliceable = (
        len(getattr(X, "shape", ())) == 2 and hasattr(X, "__getitem__") and not hasattr(X, "nnz")
    )
    if not is_sliceable:
        X = check_array(X, **options)
    elif not (
        isinstance(X, np.ndarray)
        and X.dtype.kind in "biuf"
        and min(X.shape) >= 1
        and len(X) >= least_rows
    ):
        check_array(take_rows(X, 0, 2), **options)
    return validate_data(estimator, X, reset=reset, skip_check_array=True)
