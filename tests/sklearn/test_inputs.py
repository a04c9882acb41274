"""The estimator takes the frames that scikit-learn takes, and those that `fastem.fit` does."""

from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_close, assert_parameters, problem

from fastem.sklearn import GaussianMixture

X = (4 * problem(400, 2, 2, separation=6)[0]).round() / 4
COLUMNS = {"a": X[:, 0].copy(), "b": X[:, 1].copy()}
PLAIN = pd.DataFrame(COLUMNS)
FRAMES = {
    "categorical": PLAIN.astype("category"),
    "one categorical": PLAIN.astype({"b": "category"}),
    "Decimal": PLAIN.map(Decimal),
    "sparse": PLAIN.astype(pd.SparseDtype(float, 0)),
    "one sparse": PLAIN.astype({"b": pd.SparseDtype(float, 0)}),
    "polars decimal": pl.DataFrame(COLUMNS).cast(pl.Decimal(10, 2)),
    "lazy polars": pl.LazyFrame(COLUMNS),
    "table": pa.table(COLUMNS),
    "record batch": pa.record_batch(COLUMNS),
    "duckdb": duckdb.connect().from_arrow(pa.table(COLUMNS)),
}


@pytest.mark.parametrize("name", FRAMES)
@pytest.mark.parametrize("options", [{}, {"init_params": "kmeans", "tol": 1e-3}])
def test_a_frame_gives_what_plain_floats_give(name, options):
    rows, weights = FRAMES[name], np.arange(len(X)) % 3
    ours, plain = (GaussianMixture(2, random_state=0, **options) for _ in range(2))
    ours.fit(rows, sample_weight=pa.array(weights))
    plain.fit(X, sample_weight=weights)
    assert (list(ours.feature_names_in_), ours.n_features_in_) == (["a", "b"], 2)
    assert_parameters(ours.mixture_, plain.mixture_)
    for method in ("predict", "predict_proba", "score_samples", "score", "bic"):
        assert_close(getattr(ours, method)(rows), getattr(plain, method)(X), 1e-9)
    assert_parameters(ours.partial_fit(rows).mixture_, plain.partial_fit(X).mixture_)


@pytest.mark.parametrize("name", ["nnz", "sparse", "dtype", "to_dask_array", "toarray", "chunks"])
def test_a_name_is_never_taken_for_an_attribute(name):
    rows = PLAIN.rename(columns={"a": name})
    np.testing.assert_array_equal(
        GaussianMixture(2, random_state=0).fit_predict(rows),
        GaussianMixture(2, random_state=0).fit_predict(X),
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.LazyFrame, pa.table, pa.record_batch])
def test_bad_frames(frame):
    fitted = GaussianMixture(2, random_state=0).fit(frame(COLUMNS))
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(frame(dict(reversed(COLUMNS.items()))))
    for columns, message in [
        ({"a": [1.0, 2.0], "b": ["1", "2"]}, "column 'b' of X must hold real"),
        ({"a": [1.0, 2.0], "b": [1.0, np.inf]}, r"row 1, column 1 \('b'\)"),
        ({"a": [1.0], "b": [1.0]}, "minimum of 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            GaussianMixture().fit(frame(columns))
