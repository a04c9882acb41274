"""Damaged buffers, unfit outputs and an unfilled kernel table give a status, and write nothing."""

import numpy as np
import pytest
from helpers import KINDS, buffers_for, each_kind, model_of, problem, run_python
from numba import njit

import fastem
from fastem import core
from fastem.compiler import table
from fastem.core import needs


def test_an_output_must_hold_its_result():
    X, mixture = problem(50, 300, 2, "diag")
    model, workspace, _ = buffers_for(mixture)
    for operation, out in [
        (core.labels, np.zeros(50, np.uint8)),
        (core.labels, np.zeros(50, bool)),
        (core.score, np.zeros(50, np.uint8)),
        (core.score, np.zeros(50, np.int64)),
        (core.responsibilities, np.zeros((50, 300), np.int64)),
    ]:
        assert operation(X, model, workspace, out) == core.BAD_OUTPUT
        assert not out.any()
    X, mixture = problem(5000, 256, 2, "diag")
    labels = np.zeros(len(X), np.uint8)
    assert core.labels(X, *buffers_for(mixture)[:2], labels) == core.OK
    np.testing.assert_array_equal(labels, mixture.predict(X))


@pytest.mark.parametrize("order", "CF")
def test_an_output_may_lie_beside_its_input_but_not_on_it(order):
    X, mixture = problem(3000, 2, 2)
    model, workspace, _ = buffers_for(mixture)
    wide = np.zeros((len(X), 3), order=order)
    wide[:, ::2] = X
    rows, before = wide[:, ::2], wide.copy()
    for out in (wide[:, 0], wide[::-1, 2], wide.ravel("K")[1000:4000]):
        assert core.score(rows, model, workspace, out) == core.BAD_OUTPUT
        with pytest.raises(ValueError, match="out overlaps X"):
            mixture.logpdf(rows, out=out)
    assert core.responsibilities(rows, model, workspace, wide[:, 1:]) == core.BAD_OUTPUT
    assert core.score(rows[:9], model, workspace, model[-9:]) == core.BAD_OUTPUT
    assert core.score(rows[:9], model, workspace, workspace[-9:]) == core.BAD_OUTPUT
    np.testing.assert_array_equal(wide, before)
    assert core.score(rows, model, workspace, wide[:, 1]) == core.OK
    np.testing.assert_array_equal(wide[:, 1], mixture.logpdf(X, out=wide[:, 1].copy()))


@each_kind
def test_no_overwritten_header_value_leads_outside_a_buffer(kind):
    """Each value of each header is overwritten in turn: it is refused, or it does no harm."""
    X, start = problem(60, 2, 2, kind)
    model, workspace, statistics = buffers_for(start)
    fresh = [model, workspace, statistics, core.new_fitter(model, max_iter=3)]
    blank = [core.new_model(2, 2, kind), *fresh[1:]]
    refused = 0
    for which, buffer in enumerate(blank):
        planned = np.flatnonzero(buffer)
        for place in np.union1d(planned, planned + 1).clip(0, len(buffer) - 1):
            for value in (buffer[place] + 1, -1e15, np.nan):
                damaged = [*(each.copy() for each in fresh[:3]), fresh[3]]
                intact, damaged[which][place] = damaged[which][place], value
                model, workspace, statistics, fitter = damaged
                before = model.copy()
                before[place if which == 0 else 0] = intact if which == 0 else model[0]
                status = (
                    core.fit(X, None, 0, fitter, model)
                    if which == 3
                    else core.step(X, None, workspace, statistics, model)
                )
                damaged[which][place] = intact
                if status == core.BAD_BUFFER:
                    np.testing.assert_array_equal(model, before)
                    refused += 1
    assert refused > 1000


def test_the_accessors_refuse_a_damaged_model():
    model = model_of(problem(9, 2, 2)[1])
    model[np.flatnonzero(model)[20]] += 8
    for function in (core.means, core.new_workspace, njit(lambda model: core.weights(model)[0])):
        with pytest.raises(ValueError, match="not a model as its allocator made it"):
            function(model)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_any_empty_slot_gives_a_status(kind):
    X, _ = problem(40_000, 3, 9, kind, separation=9)
    model = core.new_model(3, 9, kind)
    fitter, workspace, missed = core.new_fitter(model), core.new_workspace(model), 0
    for name, row in table.rows.items():
        filled = row.copy()
        try:
            row[:] = filled if name == "token" else 0
            status = core.fit(X, None, 0, fitter, model)
            status = status or core.score(X, model, workspace, np.empty(len(X)))
        finally:
            row[:] = filled
        assert status in (core.OK, core.NOT_LOADED), name
        missed += status == core.NOT_LOADED
    assert missed > 15


def test_an_empty_slot_on_another_thread_raises():
    X, start = problem(400_000, 3, 2)
    fastem.fit(X, 3, init=start, threads=2)
    row = table.rows["softmax"]
    filled, row[:] = row.copy(), 0
    try:
        with pytest.raises(ValueError, match="has not been loaded"):
            fastem.fit(X, 3, init=start, threads=2)
    finally:
        row[:] = filled


@each_kind
def test_each_kind_of_work_loads_all_that_it_needs(kind):
    """As on a Dask worker that has done nothing else."""
    X, start = problem(40_000, 3, 9, kind, separation=9)
    for action in (
        lambda X: fastem.fit(X, 3, covariance_type=kind),
        lambda X: fastem.fit(X, 3, covariance_type=kind, init=start),
        lambda X: fastem.OnlineEM(3, covariance_type=kind, init=start).update(X).mixture,
        start.logpdf,
        start.predict,
    ):
        for rows in (X, X.astype(np.float32)):
            filled = {name: row.copy() for name, row in table.rows.items() if name != "token"}
            for name in filled:
                table.rows[name][:] = 0
            needs.loaded.clear()
            try:
                assert action(rows) is not None
            finally:
                for name, row in filled.items():
                    table.rows[name] |= row


def test_a_fit_loads_nothing_that_it_does_not_use():
    script = """
import fastem
from fastem.compiler.table import rows
X, _, start = fastem.datasets.random_dataset(99, 2, 2, covariance_type="diag", rng=0)
fastem.fit(X, 2, covariance_type="diag", init=start)
print(*[name for name, row in rows.items() if not row.any()])
"""
    unused = set(run_python("-c", script).split())
    assert {"find_start", "score_rows", "full_distances", "full_moments", "whiten"} <= unused
