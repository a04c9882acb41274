import os
import signal

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from helpers import assert_close, assert_parameters, each_kind, problem, steps

import fastem

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
ROWS = (9000, 0, 1, 20_999, 0, *[1000] * 10)


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster,
        Client(cluster) as client,
    ):
        yield client


def spread(X):
    return da.from_array(X, chunks=(ROWS, (2, 1)))


@each_kind
def test_matches_the_fit_in_memory(client, kind):
    X, start = problem(sum(ROWS), 3, 3, kind)
    weights = np.random.default_rng(0).random(len(X))
    result, expected = (steps(rows, start, 3, sample_weight=weights) for rows in (spread(X), X))
    assert_parameters(result.mixture, expected.mixture)
    assert_close(result.history, expected.history, 1e-12)


def test_default_fit_draws_the_same_start(client):
    X, _ = problem(sum(ROWS), 3, 3, separation=9)
    assert_parameters(fastem.fit(spread(X), 3, rng=0).mixture, fastem.fit(X, 3, rng=0).mixture)


def test_rows_of_unknown_number(client):
    X, start = problem(sum(ROWS), 2, 1)
    rows = da.from_array(X[:, 0], chunks=7000)
    assert_parameters(steps(rows[rows > 0], start, 1).mixture, steps(X[X > 0], start, 1).mixture)


def test_scores_are_lazy(client):
    X, mixture = problem(sum(ROWS), 3, 3)
    for name in ("logpdf", "predict", "predict_proba", "component_pdf"):
        scores = getattr(mixture, name)(spread(X))
        assert isinstance(scores, da.Array)
        assert_close(scores.compute(), getattr(mixture, name)(X), 1e-14)
    assert_close(
        mixture.regress([0, 1], spread(X)[:, :2]).compute(),
        mixture.regress([0, 1], X[:, :2]),
        1e-13,
    )
    assert_close(mixture.logpdf(spread(X), out=np.empty(len(X))), mixture.logpdf(X), 1e-14)


def test_bad_value_is_located(client):
    X, start = problem(sum(ROWS), 3, 3)
    X[35_555, 2] = np.inf
    with pytest.raises(ValueError, match="row 35555, column 2"):
        steps(spread(X), start, 1)


def test_survives_a_worker_dying(client):
    X, start = problem(sum(ROWS), 3, 3)
    victim = next(iter(client.run(os.getpid).values()))

    def kill(step):
        if step.iteration == 2:
            os.kill(victim, signal.SIGKILL)

    assert_parameters(
        steps(spread(X).persist(), start, 5, callback=kill).mixture, steps(X, start, 5).mixture
    )
    assert victim not in client.run(os.getpid, on_error="ignore").values()


def test_default_fit_on_workers_that_have_fitted_nothing(client):
    client.restart()
    X, _ = problem(sum(ROWS), 3, 3, separation=9)
    assert fastem.fit(spread(X), 3, rng=0).converged


@pytest.mark.parametrize("column_chunks", [-1, 2])
@pytest.mark.parametrize(
    "change", [lambda b: b[:, :1], lambda b: np.hstack([b, b]), lambda b: b[1:], lambda b: b[:, 0]]
)
def test_a_block_of_another_shape_is_named(client, change, column_chunks):
    X, start = problem(900, 2, 4)
    rows = da.from_array(X, chunks=(300, column_chunks)).map_blocks(change, meta=X[:0])
    for action in (
        lambda: fastem.fit(rows, 2),
        lambda: steps(rows, start, 1),
        lambda: start.logpdf(rows).compute(),
    ):
        with pytest.raises(ValueError, match=r"block .* of X has shape .*declares \(300, "):
            action()
