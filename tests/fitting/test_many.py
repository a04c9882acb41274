import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, assert_identical, assert_parameters, each_kind, problem

import fastem


@each_kind
@pytest.mark.parametrize("method", ["auto", "em"])
def test_each_result_is_that_of_fit(kind, method):
    sets = [
        problem(n, 3, D, kind, separation=5, seed=n)[0]
        for n in (40, 700, 3000, 30_000)
        for D in (1, 3)
    ]
    weights = [None if i % 3 else np.linspace(1, 2, len(X)) for i, X in enumerate(sets)]
    options = {"covariance_type": kind, "method": method, "rng": 1}
    results = fastem.fit_many(sets, 3, sample_weights=weights, **options)
    assert results.errors == {}
    for result, X, w in zip(results, sets, weights, strict=True):
        expected = fastem.fit(X, 3, sample_weight=w, **options)
        assert_parameters(result.mixture, expected.mixture, 1e-6)
        assert_close([*result.history, result.bic], [*expected.history, expected.bic], 1e-9)
        assert (result.n_passes, result.converged) == (expected.n_passes, True)
        np.testing.assert_array_equal(result.degenerate, expected.degenerate)


def test_bits_do_not_depend_on_threads_or_neighbours():
    sets = [
        fastem.datasets.univariate(seed).X[: 50 + 3 * seed].astype("fd"[seed % 2])
        for seed in range(300)
    ]
    forwards = fastem.fit_many(sets, 3, rng=0, threads=1)
    backwards = fastem.fit_many(sets[::-1], 3, rng=0, threads=3)
    for result, other in zip(forwards, backwards[::-1], strict=True):
        assert_identical(result, other)


def test_a_bad_data_set_fails_alone():
    X = fastem.datasets.univariate(0).X
    results = fastem.fit_many(
        [[[np.inf]] * 5, X, X[:2], ["a"], X[:0], pd.DataFrame({"t": X[:, 0]})], 3, rng=0
    )
    assert list(results.errors) == [0, 2, 3, 4]
    assert "row 0, column 0" in str(results.errors[0])
    with pytest.raises(ValueError, match="data set 2: there are fewer rows"):
        results[2]
    assert results[-1].mixture.columns == ("t",)
    assert_identical(results[1], results[5])
    assert len(fastem.fit_many([], 3)) == 0


def test_fits_that_run_out_of_iterations_are_counted():
    with pytest.warns(fastem.ConvergenceWarning, match="2 of the 2 fits"):
        fastem.fit_many([problem(500, 3, 2, separation=2)[0]] * 2, 3, max_iter=1, rng=0)
