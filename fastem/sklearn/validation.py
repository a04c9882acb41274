"""scikit-learn's checks of `X`."""

import numbers
from types import SimpleNamespace
from typing import Any

import numpy as np
import sklearn
from sklearn.utils import check_array, check_random_state
from sklearn.utils.fixes import parse_version
from sklearn.utils.validation import validate_data

from ..core.settings import whole_number
from ..sources import frames
from ..sources.numbers import as_numbers, is_sparse

_READS_ANY_FRAME = parse_version(sklearn.__version__).release >= (1, 9)


def _for_names(head: Any) -> Any:
    """Before 1.9, scikit-learn reads names by the interchange protocol, which Polars 2 lacks."""
    if _READS_ANY_FRAME:
        return head.to_native()
    interchange = SimpleNamespace(column_names=lambda: head.columns)
    return SimpleNamespace(shape=head.shape, __dataframe__=lambda: interchange)


def validated(estimator: Any, X: Any, reset: bool = False, least_rows: int = 1) -> Any:
    """scikit-learn's checks, made on the first rows so that nothing large is converted."""
    options = {"ensure_all_finite": False, "ensure_min_samples": least_rows, "estimator": estimator}
    rows = frames.wrap(X)
    X = rows if hasattr(type(X), "to_dask_array") else X
    if isinstance(rows, frames.Frame | frames.Query):
        is_lazy = isinstance(rows, frames.Query)
        head = rows.data.head(2).collect() if is_lazy else rows.data.head(2)
        validate_data(estimator, _for_names(head), reset=reset, skip_check_array=True)
        # Only the size is checked here. fastem reads the values, and names a column at fault.
        check_array(np.zeros(head.shape), **options)
        return rows if is_lazy else X  # the estimator asks for a shape, which a lazy frame lacks
    if isinstance(rows, frames.Column):
        X = rows[:]
    is_sliceable = (
        len(getattr(X, "shape", ())) == 2 and hasattr(X, "__getitem__") and not is_sparse(X)
    )
    if not is_sliceable:
        X = check_array(X, **options)
    elif not (
        isinstance(X, np.ndarray)
        and X.dtype.kind in "biuf"
        and min(X.shape) >= 1
        and len(X) >= least_rows
    ):
        check_array(X[:2], **options)
    return validate_data(estimator, X, reset=reset, skip_check_array=True)


def in_memory(estimator: Any, X: Any, reset: bool = False) -> np.ndarray:
    """`X` as an array, with NaN for a missing cell."""
    return as_numbers(frames.to_array(validated(estimator, X, reset), None), "X")


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, numbers.Integral):  # seeding a RandomState is slow
        return int(random_state)
    return check_random_state(random_state).randint(2**31)


def sizes_of(n_components: Any) -> list[int]:
    """The numbers of components that BIC may choose among."""
    if isinstance(n_components, str) and n_components == "bic":
        return list(range(1, 10))
    sizes = n_components if np.ndim(n_components) else [n_components]
    return [whole_number(size, "n_components", 1) for size in sizes]
