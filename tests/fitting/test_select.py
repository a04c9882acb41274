import numpy as np
import oracle
import pandas as pd
import pytest
from helpers import KINDS, assert_close, assert_identical, blobs, each_kind, parameters, problem
from sklearn.datasets import load_iris, load_wine
from test_models import COUNTS, assert_constrained

import fastem


@each_kind
@pytest.mark.parametrize("n", [8000, 60_000])
def test_finds_the_model_that_made_the_data(kind, n):
    X, _ = problem(n, 3, 2, kind, separation=4, seed=2)
    selected = fastem.select(X, range(1, 6), covariance_type=KINDS, rng=0)
    best = selected.best
    assert (best.mixture.n_components, best.mixture.covariance_type, best.converged) == (
        3,
        kind,
        True,
    )
    assert best.bic < fastem.fit(X, 3, covariance_type=kind, rng=0).bic + 0.1
    assert [row.score for row in selected.table] == sorted(row.result.bic for row in selected.table)
    assert len(best.history) == best.n_iter + 1
    assert (np.diff(best.history) >= 0).all()


@pytest.mark.parametrize("code", COUNTS)
def test_finds_the_constrained_model_that_made_the_data(code):
    X, _ = problem(30_000 if code in ("EEI", "VVE") else 2000, 3, 3, code, separation=5)
    selected = fastem.select(X, range(1, 6), rng=0)
    best = selected.best
    assert (best.mixture.n_components, best.covariance_type, best.converged) == (3, code, True)
    assert best.bic < fastem.fit(X, 3, covariance_type=code, rng=0).bic + 0.1
    for row in selected.table:
        mixture = row.result.mixture
        assert_close(row.log_likelihood, mixture.logpdf(X).sum(), 1e-11)
        assert (np.diff(mixture.means[:, 0]) > -0.01).all()
        if row.covariance_type in COUNTS:
            assert_constrained(mixture, row.covariance_type)


@pytest.mark.parametrize(
    ("load", "K", "code", "bic"), [(load_iris, 2, "VEV", 561.73), (load_wine, 3, "VVE", 6849.39)]
)
def test_chooses_as_mclust_does(load, K, code, bic):
    """The figures are those of mclust 6.0.0's `Mclust`."""
    best = fastem.select(load().data, rng=0).best
    assert (best.mixture.n_components, best.covariance_type) == (K, code)
    assert best.bic < bic + 0.01


@pytest.mark.parametrize("n", [500, 20_000])
def test_threads_do_not_change_the_table(n):
    X, _ = problem(n, 3, 4)
    one, three = (fastem.select(X, range(1, 5), rng=0, threads=t).table for t in (1, 3))
    assert [row[:-1] for row in one] == [row[:-1] for row in three]
    assert_identical(one[0].result, three[0].result)


def test_wide_data_leave_out_what_cannot_be_estimated():
    X, _ = problem(25, 2, 10, "diag", separation=9)
    selected = fastem.select(X, range(1, 4), rng=0)
    left_out = {(row.n_components, row.covariance_type) for row in selected.table if row.error}
    assert left_out == {(3, code) for code in ("EVE", "VVE", "EEV", "VEV", "EVV", "full")}
    assert repr(selected.table).endswith("left out: it needs 33 rows for 10 columns")
    assert "and 21 more in the table, 6 of them not fitted" in repr(selected)
    assert selected.best.mixture.n_components == 2
    assert not any(row.error for row in fastem.select(X, [2, 3], covariance_type="full").table)


@pytest.mark.parametrize("n", [600, 20_000])
@pytest.mark.parametrize("options", [{"noise": True}, {"prior": fastem.Prior()}, {"n_init": 2}])
def test_options_reach_every_candidate(n, options):
    X, _ = problem(n, 2, 2, "VEV", separation=6)
    X[::7, 0] = np.nan
    best = fastem.select(X, [1, 2, 3], rng=0, **options).best
    alone = fastem.fit(X, 2, covariance_type=best.covariance_type, rng=0, **options)
    assert (best.mixture.n_components, best.n_missing) == (2, alone.n_missing)
    assert (best.prior is None) == (alone.prior is None)
    assert_close(best.bic, alone.bic, 1e-5)


def test_a_rare_cluster_of_large_data_is_found():
    X = np.r_[problem(200_000, 2, 2, "EII", separation=8)[0], blobs()[0][:12] + 40]
    mixture = fastem.select(X, range(1, 5), rng=0).best.mixture
    assert mixture.n_components == 3
    assert_close(mixture.weights[-1], 12 / len(X), 1e-6)


def test_a_slow_winner_is_not_given_up():
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(0, 1, 150_000), rng.normal(1.5, 1, 50_000)]
    assert (
        fastem.select(X, range(1, 4), covariance_type="tied", rng=0).best.mixture.n_components == 2
    )


@pytest.mark.parametrize("criterion", ["bic", "aic", "icl"])
def test_criteria(criterion):
    X, _ = problem(500, 3, 2)
    weights = np.linspace(0.5, 2, 500)
    for row in fastem.select(X, [1, 3], criterion=criterion, sample_weight=weights, rng=0).table:
        joint = oracle.log_joint(X, *parameters(row.result.mixture))
        densities = joint.max(axis=1) if criterion == "icl" else np.logaddexp.reduce(joint, axis=1)
        cost = 2 if criterion == "aic" else np.log(weights.sum())
        assert_close(row.score, cost * row.n_parameters - 2 * weights @ densities, 1e-11)


def test_a_failed_candidate_does_not_stop_the_sweep():
    table = fastem.select(blobs()[0][495:505], [1, 2, 11], covariance_type="spherical", rng=0).table
    assert [row.n_components for row in table] == [2, 1, 11]
    assert (
        repr(table)
        .splitlines()[-1]
        .endswith("failed: X has only 10 rows, fewer than the 11 components")
    )
    assert list(pd.DataFrame(table)["covariance_type"]) == ["spherical"] * 3
    with pytest.raises(ValueError, match="only 2 rows"):
        fastem.select([1, 2], [3, 4])


def test_heaped_heights_are_two_groups():
    """Most people round to the inch, some to the half, and some convert from centimetres."""
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(64, 2, 500), rng.normal(71, 2, 500)]
    units = rng.choice([1, 0.5, 1 / 2.54], len(x), p=[0.8, 0.1, 0.1])
    assert fastem.select((x / units).round() * units, rng=0).best.mixture.n_components == 2


@pytest.mark.parametrize("unit", [1, 0.1, 1e-9])
def test_rounded_values_are_two_groups_as_rows_or_as_counts(unit):
    values = unit * np.array([33, 34, 35, 36, 37, 41, 42, 43, 44, 45])
    counts = np.array([2, 12, 30, 14, 3, 2, 10, 25, 11, 2])
    rows = fastem.select(values.repeat(counts), rng=0)
    weighted = fastem.select(values, sample_weight=counts, rng=0)
    assert rows.best.mixture.n_components == weighted.best.mixture.n_components == 2
    cell_cost = counts.sum() * rows.best.mixture.weights @ (1 / rows.best.mixture.variances[:, 0])
    for selected in (rows, weighted):
        assert_close(selected.table[0].score, rows.best.bic + cell_cost * unit**2 / 12, 1e-5)
    with pytest.raises(ValueError, match="give counts"):
        fastem.select(values, sample_weight=counts / counts.sum())


@pytest.mark.parametrize("seed", range(3))
def test_a_pile_at_a_limit_is_one_component(seed):
    rng = np.random.default_rng(seed)
    x = np.minimum(np.r_[rng.normal(0, 1, 2000), rng.normal(6, 1, 2000)], 7.1)
    mixture = fastem.select(x, rng=seed).best.mixture
    assert mixture.n_components <= 4
    assert_close([mixture.means[-1, 0], mixture.weights[-1]], [7.1, np.mean(x == 7.1)], 0.02)


def test_a_few_rows_of_one_normal_are_one_group():
    tables = (np.random.default_rng(seed).normal(size=(15, 2)) for seed in range(40))
    assert sum(fastem.select(X, rng=0).best.mixture.n_components == 1 for X in tables) >= 36


def test_equivalent_models_are_listed_once():
    def listed(X):
        return sorted(
            (row.n_components, row.covariance_type) for row in fastem.select(X, [1, 2]).table
        )

    X = blobs()[0]
    assert listed(X[:, 0]) == [(1, "full"), (2, "full"), (2, "tied")]
    assert [kind for K, kind in listed(X) if K == 1] == ["diag", "full", "spherical"]
    assert len(listed(X)) == 3 + 14


@pytest.mark.parametrize("sizes", [range(1, 5), range(2, 5)])
def test_a_constant_column_counts_against_nobody(sizes):
    best = fastem.select(np.column_stack([blobs()[0], np.full(1000, 7)]), sizes, rng=0).best
    assert best.mixture.n_components == 2
    assert best.degenerate.all()


@pytest.mark.parametrize("outlier", [100, 1e9])
def test_a_lone_outlier_keeps_its_component(outlier):
    X = np.vstack([blobs()[0], [outlier, outlier]])
    best = fastem.select(X, range(1, 6), covariance_type="full", rng=0).best
    np.testing.assert_allclose(np.sort(best.mixture.weights), np.array([1, 500, 500]) / 1001)
