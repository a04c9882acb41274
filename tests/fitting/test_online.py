import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import assert_parameters, each_kind, problem

import fastem


def fed(X, size, weights=None, **options):
    online = fastem.OnlineEM(4, rng=0, **options)
    for first in range(0, len(X), size):
        online.update(
            X[first : first + size], None if weights is None else weights[first : first + size]
        )
    return online


@each_kind
@pytest.mark.parametrize("has_start", [False, True])
def test_one_pass_comes_close_to_the_batch_fit(kind, has_start):
    X, start = problem(600_000, 4, 3, kind, separation=4)
    X += 1e6
    start = fastem.Mixture(start.weights, start.means + 1e6, start.covariances, kind)
    online = fed(X, 50_000, covariance_type=kind, init=start if has_start else None)
    batch = fastem.fit(X, 4, covariance_type=kind, rng=0)
    assert online.n_rows == len(X)
    assert 0 < batch.log_likelihood / len(X) - online.mixture.logpdf(X).mean() < 1e-3


def test_without_forgetting_one_component_has_the_exact_moments():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000, 3)) @ rng.normal(size=(3, 3))
    mixture = fastem.OnlineEM(1, forgetting=1, reg_covar=0.5).update(X).mixture
    assert_parameters(mixture, ([1], [X.mean(axis=0)], [np.cov(X.T, bias=True) + 0.5 * np.eye(3)]))


def test_batch_sizes_and_looking_do_not_matter():
    X, _ = problem(50_000, 4, 2, separation=5)
    online = fed(X[:20_000], 777)
    assert online.mixture.n_features == 2
    online = pickle.loads(pickle.dumps(online)).update(X[20_000:])
    assert_parameters(online.mixture, fed(X, len(X)).mixture, 0)


def test_weightless_rows_are_ignored():
    X, _ = problem(90_000, 4, 2, separation=5)
    weights = np.arange(len(X)) % 2 * 3
    assert_parameters(fed(X, 5000, weights).mixture, fed(X[1::2], 5000).mixture, 1e-6)


def test_a_refused_batch_changes_nothing():
    X, _ = problem(40_000, 4, 2, separation=5)
    online = fastem.OnlineEM(4, rng=0).update([])
    with pytest.raises(ValueError, match="NaN"):
        online.update(np.full((5, 3), np.nan))
    online.update(pd.DataFrame(X[:3], columns=["a", "b"]))
    with pytest.raises(ValueError, match="3 rows are fewer"):
        _ = online.mixture
    for batch in (np.vstack([X, [0, np.nan]]), np.ones((5, 3))):
        with pytest.raises(ValueError, match=r"row 40000|3 columns"):
            online.update(batch)
    online.update(pd.DataFrame({"b": X[3:, 1], "a": X[3:, 0]}))
    assert online.mixture.columns == ("a", "b")
    assert_parameters(online.mixture, fed(X, len(X)).mixture, 0)
