import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import each_dtype, problem

import fastem
from fastem import Mixture

X = np.random.default_rng(0).normal(size=(20, 2))


@each_dtype
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("n", "row"), [(30, 0), (30, 29), (300_000, 250_123)])
def test_value_that_is_not_finite_is_located(dtype, value, n, row):
    rows, start = problem(n, 2, 3)
    rows = rows.astype(dtype)
    rows[row, 1] = value
    weightless = np.arange(n) != row
    strict = {"missing": "raise" if np.isnan(value) else "fit"}
    for action in (
        lambda: fastem.fit(rows, 2, **strict),
        lambda: fastem.fit(rows, 2, init=start, **strict),
        lambda: fastem.fit(rows, 2, init=start, sample_weight=weightless, **strict),
        lambda: fastem.fit(lambda: np.array_split(rows, 7), 2, **strict),
        lambda: fastem.select(rows, [1, 2], **strict),
        lambda: fastem.OnlineEM(2, **strict).update(rows),
        *[lambda: start.logpdf(rows), lambda: start.predict(rows)] * bool(np.isinf(value)),
    ):
        with pytest.raises(ValueError, match=f"infinity: X is {value} at row {row}, column 1"):
            action()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X[:1], "only 1 rows, fewer than the 2 components"),
        (X[:0], "only 0 rows"),
        (X[:, :0], "no columns"),
        (X[None], r"shape \(rows, columns\)"),
        (3.0, r"shape \(rows, columns\)"),
        ([[1, 2], [3]], "rows of different lengths"),
        (X.astype(str), "not text"),
        (np.array([[1, "2"]] * 3, object), "text such as '2'"),
        (X + 1j, "complex"),
        (np.arange(5).astype("M8[D]"), "dates"),
        (scipy.sparse.csr_array(X), "sparse"),
        (iter([X]), "only once"),
        (pd.DataFrame({"a": [1, 2, 3], "b": list("xyz")}), "column 'b' of X must hold real"),
        (pd.DataFrame(X, columns=["a", "a"]), "more than one column named 'a'"),
        (1e200 * X, "out of range.*row 0, column 0"),
        (1e-200 * X, "out of range"),
    ],
)
def test_bad_rows(rows, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastem.fit(rows, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": np.r_[np.ones(19), -1]}, "-1.0 at row 19"),
        ({"sample_weight": np.r_[np.nan, np.ones(19)]}, "nan at row 0"),
        ({"sample_weight": np.zeros(20)}, "all zero"),
        ({"sample_weight": np.eye(20)[0]}, "only 1 rows of positive weight"),
        ({"sample_weight": np.ones(19)}, "each of the 20 rows"),
        ({"sample_weight": np.ones((20, 2))}, "each of the 20 rows"),
        ({"n_components": 0}, "at least 1"),
        ({"n_components": 2.0}, "must be an integer"),
        ({"covariance_type": "diagonal"}, "covariance_type must be one of"),
        ({"method": "fast"}, "method must be"),
        ({"tol": -1}, "tol must be"),
        ({"reg_covar": np.nan}, "reg_covar must be"),
        ({"max_iter": -1}, "max_iter must be"),
        ({"n_init": 0}, "n_init must be"),
        ({"threads": 0}, "threads must be"),
        ({"fixed": ["means"]}, "fixed needs init"),
        ({"fixed": ["mean"]}, "not 'mean'"),
        ({"init": "kmeans"}, "must be a fastem.Mixture"),
        ({"init": problem(1, 3, 2)[1]}, "init's n_components is 3"),
        ({"init": problem(1, 2, 3)[1]}, "init's number of columns is 3"),
        (
            {"init": problem(1, 2, 2, "diag")[1], "covariance_type": "full"},
            "init's covariance_type is 'diag'",
        ),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastem.fit(X, **{"n_components": 2} | options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": [0.5, 0.6]}, "sum to 1"),
        ({"weights": [1.5, -0.5]}, "not be negative"),
        ({"weights": [[0.5, 0.5]]}, "weights must have shape"),
        ({"means": X[:3]}, "means must have shape"),
        ({"means": [[0, np.nan], [0, 0]]}, "means contain NaN"),
        ({"covariances": np.eye(2)}, r"must have shape \(2, 2, 2\)"),
        ({"covariances": [np.eye(2), [[1, 0.5], [0, 1]]]}, "covariance 1 is not symmetric"),
        ({"covariances": [np.eye(2), np.ones((2, 2))]}, "covariance 1 is not positive definite"),
        ({"covariances": [0, 1], "covariance_type": "spherical"}, "covariance 0 is not positive"),
        ({"columns": ["a"]}, "2 different names"),
    ],
)
def test_bad_mixture(changes, message):
    with pytest.raises(ValueError, match=message):
        Mixture(**{"weights": [0.5, 0.5], "means": X[:2], "covariances": [np.eye(2)] * 2} | changes)


def test_problem_too_large_for_memory_is_refused_with_its_size():
    rows = np.broadcast_to(0.0, (10_000, 50_000))
    with pytest.raises(MemoryError, match=r"5000 components in 50000 columns need [\d,.]+ GB"):
        fastem.fit(rows, 5000)
