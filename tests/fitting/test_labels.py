"""Labels that are known for some rows, and labels as a start."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import (
    TOLERANCE,
    assert_identical,
    assert_parameters,
    each_dtype,
    each_kind,
    model_of,
    problem,
    punched,
    steps,
)

import fastem
from fastem import core


def partly(labels, share, seed=0):
    return np.where(np.random.default_rng(seed).random(len(labels)) < share, labels, -1)


@each_kind
@each_dtype
@pytest.mark.parametrize("holes", [0, 0.2])
def test_a_step_is_the_oracles(kind, dtype, holes):
    (X, start), rng = problem(1300, 3, 4, kind), np.random.default_rng(0)
    X, labels = punched(X.astype(dtype), holes), partly(rng.integers(3, size=len(X)), 0.3)
    weights = rng.uniform(0, 2, len(X))
    result = steps(X, start, 1, labels=labels, sample_weight=weights)
    log_likelihood, expected = oracle.general_step(X, start, weights, labels)
    assert result.history[0] == pytest.approx(log_likelihood, rel=TOLERANCE[dtype])
    assert_parameters(result.mixture, expected, TOLERANCE[dtype])


def test_labels_hold_among_many_diagonal_components():
    X, start = problem(700, 70, 8, "diag", separation=4)
    labels = partly(np.random.default_rng(0).integers(70, size=len(X)), 0.3)
    expected = oracle.general_step(X, start, labels=labels)[1]
    np.testing.assert_allclose(steps(X, start, 1, labels=labels).mixture.means, expected[1])


@pytest.mark.parametrize("n", [500, 400_000])
def test_rows_that_are_all_labelled_need_one_step(n):
    X, labels, _ = fastem.datasets.random_dataset(n, 3, 4, separation=1, rng=0)
    result = fastem.fit(X, 3, labels=labels)
    assert (result.n_iter, result.converged) == (1, True)
    assert result.n_passes <= 3
    groups = [X[labels == k] for k in range(3)]
    means = [rows.mean(axis=0) for rows in groups]
    covariances = [np.cov(rows.T, bias=True) for rows in groups]
    assert_parameters(result.mixture, (np.bincount(labels) / n, means, covariances))


@pytest.mark.parametrize(("n", "holes"), [(600, 0), (600, 0.15), (300_000, 0)])
@pytest.mark.parametrize("known", [range(5), [1, 4]])
def test_one_label_a_component_decides_the_order(n, holes, known):
    X, truth, _ = fastem.datasets.random_dataset(n, 5, 4, separation=10, rng=2)
    labels = np.full(n, -1)
    for k in known:
        labels[np.flatnonzero(truth == k)[-1]] = k
    rows = np.where(labels[:, None] < 0, punched(X, holes), X)
    for seed in range(3):
        predicted = fastem.fit(rows, 5, labels=labels, rng=seed).mixture.predict(X)
        assert (predicted == truth)[np.isin(truth, known)].mean() > 0.99


def test_huge_data_with_labels_do_not_depend_on_the_threads():
    X, labels, _ = fastem.datasets.random_dataset(1_000_000, 6, 6, separation=3, rng=0)
    labels = partly(labels, 0.01).astype(np.int8)
    one, three = (fastem.fit(X, 6, labels=labels, rng=0, threads=n) for n in (1, 3))
    assert_identical(one, three)
    top = fastem.fit(X, 6, labels=labels, init=one, tol=1e-8)
    assert 0 <= top.log_likelihood - one.log_likelihood < one.n_parameters / 10


def test_labels_come_from_any_source_that_weights_do():
    X, labels, _ = fastem.datasets.random_dataset(900, 3, 2, separation=2, rng=0)
    labels = partly(labels, 0.2)
    expected = fastem.fit(X, 3, labels=labels, rng=0).mixture
    nullable = pd.Series(labels, dtype="Int8").mask(labels < 0)
    for rows, given in [
        (X, labels.tolist()),
        (X, np.ma.masked_less(labels, 0)),
        (pd.DataFrame(X), nullable),
        (pl.LazyFrame(X), pl.from_pandas(nullable)),
        (da.from_array(X, chunks=200), da.from_array(labels, chunks=333)),
        (lambda: zip(np.split(X, 3), [None] * 3, np.split(labels, 3), strict=True), None),
    ]:
        assert_parameters(fastem.fit(rows, 3, labels=given, rng=0).mixture, expected, 1e-6)


@pytest.mark.parametrize("bad", [3, -2, 0.5, np.inf])
def test_a_bad_label_is_an_error_that_names_its_row(bad):
    X, labels = problem(40_000, 3, 2)[0], np.full(40_000, -1.0)
    labels[31_234] = bad
    for rows in (X, da.from_array(X, chunks=9000)):
        with pytest.raises(ValueError, match=f"from 0 to 2, or -1 .* {float(bad)} at row 31234"):
            fastem.fit(rows, 3, labels=labels)
    with pytest.raises(ValueError, match=r"labels must have one value for each of the 40000 rows"):
        fastem.fit(X, 3, labels=labels[1:])


@each_kind
def test_init_takes_labels_or_a_result(kind):
    X, labels, _ = fastem.datasets.random_dataset(800, 3, 2, separation=2, rng=0)
    options = {"covariance_type": kind, "method": "em", "tol": 0}
    start = fastem.fit(X, 3, init=labels, max_iter=0, **options)
    np.testing.assert_allclose(start.mixture.means, [X[labels == k].mean(0) for k in range(3)])
    result = fastem.fit(X, 3, init=labels, max_iter=2, **options)
    assert_parameters(result.mixture, steps(X, start.mixture, 2).mixture)
    assert_identical(fastem.fit(X, 3, init=start, method="em", tol=0, max_iter=2), result)
    assert result.covariance_type == kind


def test_core_takes_labels_where_the_model_was_made_for_them():
    X, start = problem(300, 2, 3)
    labels = partly(np.arange(300) % 2, 0.5)
    for labelled, status in [(False, core.BAD_ARGUMENT), (True, core.OK)]:
        model = model_of(start, labelled=labelled)
        workspace, statistics = core.new_workspace(model), core.new_statistics(model)
        core.clear(model, statistics)
        assert core.accumulate_labelled(X, None, labels, model, workspace, statistics) == status
    expected = oracle.general_step(X, start, labels=labels)[0]
    assert core.log_likelihood(statistics) == pytest.approx(expected)
    fitter = core.new_fitter(model)
    assert core.fit_labelled(X, None, labels + 1, 0, fitter, model) == core.BAD_LABEL
    assert core.fit_labelled(X, None, labels, 0, fitter, model) == core.OK
    assert core.outcome(fitter)[0] == pytest.approx(fastem.fit(X, 2, labels=labels).log_likelihood)


def test_a_label_may_name_a_component_that_starts_empty():
    X, labels = np.array([1.0, 1, 1, 1, 2, 2]), np.array([0, -1, -1, 2, -1, -1])
    assert (fastem.fit(X, 3, labels=labels, rng=0).mixture.weights[[0, 2]] >= 1 / 6).all()
    start = fastem.Mixture([0.5, 0.5, 0], [0, 1, 2], [1, 1, 1])
    assert fastem.fit(X, 3, labels=labels, init=start).mixture.weights[2] >= 1 / 6
    X[3], labels[labels < 0] = np.nan, 1
    assert fastem.fit(X, 3, labels=labels).mixture.weights[2] == 0


def named_table():
    """Three groups whose names sort in another order than their numbers."""
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=300)
    X = rng.normal(size=(300, 2)) + 3 * groups[:, None]
    known = partly(groups, 0.3)
    names = np.array(["oak", "NA", "elm", None], object)
    table = {"x": X[:, 0], "kind": list(names[known]), "y": X[:, 1], "w": rng.uniform(1, 2, 300)}
    return X, np.array([2, 0, 1, -1])[known], table


@pytest.mark.parametrize(
    "library",
    [
        pd.DataFrame,
        lambda table: pd.DataFrame(table).astype({"kind": "category"}),
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        lambda table: dd.from_pandas(pd.DataFrame(table), 3),
    ],
)
def test_a_frames_columns_give_the_labels_and_the_weights(library):
    X, numbers, table = named_table()
    expected = fastem.fit(X, 3, labels=numbers, sample_weight=table["w"], rng=0)
    result = fastem.fit(library(table), 3, labels="kind", sample_weight="w", rng=0)
    assert (result.mixture.columns, result.mixture.labels) == (("x", "y"), ("NA", "elm", "oak"))
    np.testing.assert_allclose(result.mixture.means, expected.mixture.means, rtol=1e-9)
    mass = result.mixture.statistics(library(table), "w").mass
    assert mass.sum() == pytest.approx(table["w"].sum())


@pytest.mark.parametrize(
    "given",
    [
        list,
        pd.Series,
        pd.Categorical,
        pl.Series,
        lambda names: [-1 if name is None else name for name in names],
        lambda names: np.array([name or "-1" for name in names]),
    ],
)
def test_labels_may_be_names(given):
    X, numbers, table = named_table()
    for role in ("labels", "init"):
        result = fastem.fit(X, 3, rng=0, **{role: given(table["kind"])})
        assert result.mixture.labels == ("NA", "elm", "oak")
        expected = fastem.fit(X, 3, rng=0, **{role: numbers})
        np.testing.assert_array_equal(result.mixture.means, expected.mixture.means)


def test_names_are_matched_to_those_of_the_start(tmp_path):
    X, numbers, table = named_table()
    start = fastem.fit(X, 3, labels=table["kind"], rng=0)
    frame = pd.DataFrame(table).drop(columns="w").replace({"kind": {"NA": None}})
    frame.to_csv(tmp_path / "trees.csv", index=False)
    expected = fastem.fit(X, 3, labels=np.where(numbers == 0, -1, numbers), init=start)
    for data in (frame, tmp_path / "trees.csv"):
        mixture = fastem.fit(data, 3, labels="kind", init=start).mixture
        assert mixture.labels == start.mixture.labels
        np.testing.assert_allclose(mixture.means, expected.mixture.means, rtol=1e-9)
    with pytest.raises(ValueError, match="'yew' is not among init's"):
        fastem.fit(X, 3, labels=["yew"] * 300, init=start)


def test_a_name_needs_a_column():
    X, _, table = named_table()
    with pytest.raises(ValueError, match="only where X is a frame or a file"):
        fastem.fit(X, 3, labels="kind")
    with pytest.raises(ValueError, match="no column 'sort'"):
        fastem.fit(pd.DataFrame(table), 3, labels="sort")
