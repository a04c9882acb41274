"""The C-style API."""

import pickle

import numpy as np
import oracle
import pytest
from helpers import (
    KINDS,
    assert_close,
    assert_parameters,
    buffers_for,
    each_dtype,
    each_kind,
    model_of,
    parameters,
    problem,
    run_python,
    steps,
)
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

import fastem
from fastem import core

GUARD, MARGIN = -123.456, 2048


def assert_model(model, expected, tolerance=1e-10):
    covariances = core.covariances(model).reshape(np.shape(expected[2]))
    mixture = fastem.Mixture(core.weights(model), core.means(model), covariances, expected[3])
    assert_parameters(mixture, expected, tolerance)


@njit(nogil=True)
def run_em(X, n_steps, workspace, statistics, model):
    for _ in range(n_steps):
        status = core.clear(model, statistics) or core.accumulate(
            X, None, model, workspace, statistics
        )
        status = status or core.maximize(statistics, workspace, model)
        if status != core.OK:
            return status, 0.0
    return core.OK, core.weights(model).sum() + core.means(model)[0, 0] + core.covariances(model)[
        0, 0, 0
    ]


@each_kind
def test_em_inside_a_users_function(kind):
    X, start = problem(900, 3, 4, kind)
    model, workspace, statistics = buffers_for(start)
    expected = steps(X, start, 5)
    status, checksum = run_em(X, 5, workspace, statistics, model)
    assert status == core.OK
    assert_model(model, parameters(expected.mixture))
    assert_close(
        checksum, 1 + expected.mixture.means[0, 0] + expected.mixture.covariances.flat[0], 1e-12
    )
    assert_close(core.log_likelihood(statistics), expected.history[-2], 1e-12)


@given(
    st.sampled_from(KINDS),
    st.integers(1, 9),
    st.lists(st.integers(0, 1500), max_size=4),
    st.floats(0, 3),
)
def test_statistics_of_parts_merge_to_those_of_the_whole(kind, D, cuts, shift):
    X, start = problem(1500, 3, D, kind)
    model, workspace, whole = buffers_for(start)
    elsewhere = model_of(
        fastem.Mixture(start.weights, start.means + shift, start.covariances, kind)
    )
    core.clear(model, whole)
    for rows in np.split(X, sorted(cuts)):
        part = core.new_statistics(model)
        assert (
            core.clear(elsewhere, part) == core.accumulate(rows, None, model, workspace, part) == 0
        )
        assert core.merge(pickle.loads(pickle.dumps(part)), whole) == core.OK
    assert_close(core.log_likelihood(whole), oracle.logpdf(X, *parameters(start)).sum(), 1e-12)
    assert core.maximize(whole, workspace, model) == core.OK
    assert_model(model, oracle.step(X, *parameters(start)))


@each_kind
@pytest.mark.parametrize("n", [700, 60_000])
@pytest.mark.parametrize("method", ["auto", "em"])
def test_whole_fit_is_the_facades(kind, n, method):
    X, _ = problem(n, 4, 3, kind, separation=5)
    model = core.new_model(4, 3, kind)
    fitter = core.new_fitter(model, method=method)
    expected = fastem.fit(X, 4, covariance_type=kind, method=method, rng=7)
    for _ in range(2):  # a fitter is as good the second time
        assert (
            core.fit(X, None, int(np.random.default_rng(7).random() * 2**53), fitter, model)
            == core.OK
        )
        assert_model(model, parameters(expected.mixture), 1e-7)
        assert core.outcome(fitter) == (
            pytest.approx(expected.log_likelihood),
            expected.n_iter,
            True,
        )
    assert not any(core.is_degenerate(model, k) for k in range(-1, 6))


def test_refit_holds_what_is_fixed():
    X, start = problem(700, 3, 2)
    model = model_of(start, fixed=["means"])
    fitter = core.new_fitter(model)
    assert core.fit(X, None, 0, fitter, model) == core.BAD_ARGUMENT
    assert core.refit(X, None, fitter, model) == core.OK
    assert_model(model, parameters(fastem.fit(X, 3, init=start, fixed=["means"]).mixture))


def test_inaccurate_statistics_ask_for_the_rows_again():
    X, start = problem(500, 1, 2)
    model, workspace, statistics = buffers_for(
        fastem.Mixture([1], start.means + 1e7, start.covariances)
    )
    before = model.copy()
    assert run_em(X, 1, workspace, statistics, model)[0] == core.RECENTRED
    np.testing.assert_array_equal(model, before)
    assert (
        core.accumulate(X, None, model, workspace, statistics)
        == core.maximize(statistics, workspace, model)
        == 0
    )
    assert_model(model, oracle.step(X, *parameters(start)))


@each_kind
@each_dtype
@pytest.mark.parametrize(
    ("n", "K", "D", "separation"),
    [(9, 1, 1, 0), (1023, 9, 2, 3), (1025, 20, 13, 30), (17_001, 3, 6, 9)],
)
def test_nothing_is_written_outside_the_buffers(kind, dtype, n, K, D, separation):
    arenas = []

    def guarded(array):
        arena = np.full(array.size + 2 * MARGIN + 1, GUARD, array.dtype)
        arenas.append(arena)
        inside = arena[MARGIN + 1 : -MARGIN].reshape(array.shape)  # off any vector's alignment
        inside[:] = array
        return inside

    X, start = problem(n, K, D, kind, separation)
    X, weights = guarded(X.astype(dtype)), guarded(np.linspace(1, 2, n))
    model, workspace, statistics = map(guarded, buffers_for(start, dtype))
    assert core.step(X, weights, workspace, statistics, model) == core.OK
    assert_model(model, oracle.step(X, *parameters(start), weights), 1e-4)
    assert core.fit(X, weights, 0, guarded(core.new_fitter(model, dtype)), model) == core.OK
    for operation, shape in [
        (core.score, n),
        (core.labels, n),
        (core.responsibilities, (n, K)),
        (core.distances, (n, K)),
    ]:
        assert operation(X, model, workspace, guarded(np.zeros(shape))) == core.OK
    for arena in arenas:
        assert (np.r_[arena[: MARGIN + 1], arena[-MARGIN:]] == arena.dtype.type(GUARD)).all()


def test_nothing_is_allocated():
    script = """
import numpy as np, fastem
from fastem import core
from numba import njit
from numba.core.runtime import rtsys, _nrt_python

@njit
def everything(X, fitter, model, workspace, statistics, out, times):
    status = 0
    for _ in range(times):
        status |= core.fit(X, None, 0, fitter, model)
        status |= core.step(X, None, workspace, statistics, model)
        status |= core.score(X, model, workspace, out)
    return status

def allocations(function, *arguments):
    function(*arguments)
    before = rtsys.get_allocation_stats().alloc
    assert function(*arguments) == 0
    return rtsys.get_allocation_stats().alloc - before

X, model = fastem.datasets.random_dataset(20_000, 3, 5, rng=0).X, core.new_model(3, 5)
buffers = core.new_fitter(model), model, core.new_workspace(model), core.new_statistics(model)
_nrt_python.memsys_enable_stats()
idle, busy = (allocations(everything, X, *buffers, np.empty(len(X)), times) for times in (0, 3))
print(allocations(core.accumulate, X, None, *buffers[1:]), busy - idle)
print(allocations(njit(lambda: np.zeros(3)[0])))
"""
    assert run_python("-c", script).split() == ["0", "0", "1"]  # the last shows that it counts


def test_bad_arguments_get_a_status():
    X, start = problem(50, 3, 2)
    model, workspace, statistics = buffers_for(start)
    fitter, out, frozen = core.new_fitter(model), np.empty(50), statistics.copy()
    frozen.flags.writeable = False
    _, other_workspace, other_statistics = buffers_for(problem(50, 4, 2)[1])
    with_nan = np.where(np.arange(50)[:, None] == 49, np.nan, X)

    def accumulate(X=X, weights=None, model=model, workspace=workspace, statistics=statistics):
        return core.accumulate(X, weights, model, workspace, statistics)

    for bad in (
        statistics[:-1],
        np.r_[statistics, 0],
        statistics[:0],
        np.zeros_like(statistics),
        model,
        frozen,
        statistics.astype(np.float32),
    ):
        assert accumulate(statistics=bad) == core.BAD_BUFFER
    assert accumulate(model=model[:-8]) == accumulate(workspace=workspace[:100]) == core.BAD_BUFFER
    assert (
        core.prepare(model[1:])
        == core.merge(statistics, model)
        == core.clear(model, model)
        == core.BAD_BUFFER
    )
    assert (
        core.fit(X, None, 0, fitter[:-1], model)
        == core.fit(X, None, 0, fitter, model[:9])
        == core.BAD_BUFFER
    )
    assert (
        accumulate(workspace=other_workspace)
        == core.merge(other_statistics, statistics)
        == core.MISMATCH
    )
    assert core.maximize(other_statistics, workspace, model) == core.MISMATCH
    assert accumulate(X=np.ones((50, 3))) == accumulate(weights=np.ones(49)) == core.BAD_SHAPE
    assert (
        core.score(X, model, workspace, out[:49])
        == core.responsibilities(X, model, workspace, np.empty((50, 2)))
        == core.BAD_SHAPE
    )
    assert accumulate(model=core.new_model(3, 2)) == core.NOT_PREPARED
    assert accumulate(X=with_nan) == core.score(with_nan, model, workspace, out) == core.NOT_FINITE
    assert accumulate(weights=-np.ones(50)) == core.BAD_WEIGHT
    assert core.step(X, np.zeros(50), workspace, statistics, model) == core.NO_WEIGHT
    assert core.fit(X[:2], None, 0, fitter, model) == core.TOO_FEW_ROWS
    core.covariances(model)[1] = [[1, 2], [2, 1]]
    assert core.prepare(model) == core.BAD_COVARIANCE
    assert accumulate() == core.NOT_PREPARED
    core.weights(model)[:] = 1
    assert core.prepare(model) == core.BAD_PARAMETERS
    assert core.message(core.BAD_COVARIANCE) == "a covariance is not positive definite"


def test_workspace_from_another_process_is_refused(tmp_path):
    script = (
        "import sys, numpy; from fastem import core; "
        "numpy.save(sys.argv[1], core.new_workspace(core.new_model(3, 2)))"
    )
    run_python("-c", script, tmp_path / "workspace.npy")
    X, start = problem(50, 3, 2)
    assert (
        core.score(X, model_of(start), np.load(tmp_path / "workspace.npy"), np.empty(50))
        == core.BAD_BUFFER
    )
