import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, each_kind, parameters, peak_bytes, problem
from matplotlib.colors import to_rgb

import fastem
from fastem import plot

plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def drawn_and_closed():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def test_density_over_a_weighted_histogram():
    X, labels, truth = fastem.datasets.univariate(0)
    _, ax = plt.subplots()
    assert plot.density(truth, X, sample_weight=labels == 1, ax=ax) is ax
    x, y = ax.lines[0].get_data()
    assert_close(y, np.exp(oracle.logpdf(x, *parameters(truth))), 1e-12)
    assert_close(sum(line.get_ydata() for line in ax.lines[1:]), y, 1e-12)
    heights, edges, _ = ax.patches[0].get_data()
    assert_close(heights @ np.diff(edges), 1, 1e-12)
    assert heights[edges[1:] < 2.3].sum() == 0


@each_kind
def test_ellipses_are_two_deviations_out(kind):
    X, mixture = problem(300, 3, 4, kind)
    ax = plot.ellipses(mixture, X, columns=(3, 1))
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), X[:, [3, 1]])
    for k, ellipse in enumerate(ax.patches):
        outline = ellipse.get_patch_transform().transform([[1, 0], [0, 1], [0.6, 0.8]])
        assert_close(mixture.marginal([3, 1]).mahalanobis(outline)[:, k], [2, 2, 2], 1e-9)


def test_names_label_the_axes_as_plain_text():
    names = ["$ per $\\kg", "b", "c"]
    frame = pd.DataFrame(problem(300, 2, 3)[0], columns=names)
    figure = plot.pairs(fastem.fit(frame, 2, rng=0), frame[names[::-1]])
    assert [ax.get_xlabel() for ax in figure.axes[-3:]] == names
    assert sum(ax.get_visible() for ax in figure.axes) == 6


@pytest.mark.parametrize("D", [1, 2, 7])
def test_any_fit_can_be_drawn(D):
    X = np.column_stack([problem(300, 2, D)[0][:, 1:].round(), np.ones(300)])
    X[0] = 1e9
    mixtures = []
    result = fastem.fit(X, 3, rng=0, callback=lambda step: mixtures.append(step.mixture))
    assert result.degenerate.any()
    assert len(plot.overview(result, X).axes) == {1: 1, 2: 1, 7: 2}[D]
    above, below = plot.steps(mixtures, result, X).axes
    assert (len(above.lines) == len(mixtures)) if D == 1 else (len(above.patches) == 4 * 3)
    np.testing.assert_array_equal(below.lines[0].get_ydata(), result.history)


def test_responsibilities_sum_to_one():
    above, below = plot.responsibilities(fastem.datasets.density_example()).axes
    assert len(above.lines) == 4
    np.testing.assert_allclose(sum(line.get_ydata() for line in below.lines), 1)


def test_selection():
    selected = fastem.select(
        problem(200, 2, 2, separation=8)[0], [1, 2, 3, 500], covariance_type="tied", rng=0
    )
    scores = {row.n_components: row.score for row in selected.table}
    assert_close(
        plot.selection(selected).lines[0].get_ydata(),
        [scores[K] - selected.best.bic for K in (1, 2, 3)],
        1e-12,
    )


def test_many_rows_take_little_memory():
    X, mixture = problem(1000, 2, 2)
    assert peak_bytes(lambda: plot.ellipses(mixture, np.broadcast_to(X[0], (30_000_000, 2)))) < 25e6


def test_selection_has_a_line_of_its_own_for_each_model():
    ax = plot.selection(fastem.select(problem(200, 2, 2)[0], [1, 2, 3], rng=0))
    lines, labels = ax.get_legend_handles_labels()
    assert labels[:3] == ["EII", "spherical (VII)", "EEI"]
    assert len({(line.get_color(), line.get_marker()) for line in lines}) == len(labels) == 14


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_legends_have_labels_as_plain_text_and_the_noise():
    labels, box = ["_oak", "$\\ash$"], [[-9, -9], [9, 9]]
    mixture = fastem.Mixture(
        [0.5, 0.4], [[0, 0], [3, 3]], [1, 1], "spherical", None, labels, 0.1, box
    )
    X = mixture.sample(200, rng=0)[0]
    assert legend_of(plot.ellipses(mixture, X)) == [*labels, "noise"]
    assert legend_of(plot.density(mixture, X)) == ["mixture", *labels, "noise"]
    assert legend_of(plot.profile(mixture)) == labels
    assert len(plot.pairs(mixture, X).legends[0].get_texts()) == 3


@pytest.mark.parametrize("form", ["list", "series", "pandas", "polars", "lazy", "dask", "path"])
def test_groups_stay_with_sampled_rows_that_have_holes(form, tmp_path, monkeypatch):
    monkeypatch.setattr("fastem.plot.points._MOST_ROWS", 1000)
    X, mixture = problem(9000, 2, 2)
    X[::7, 1] = np.nan
    side = [None if x > 1 else "left" if x < 0 else "right" for x in X[:, 0]]
    frame = pl.DataFrame({"side": side, "a": X[:, 0], "b": X[:, 1]})
    frame.write_parquet(path := tmp_path / "rows.parquet")
    rows, group = {
        "list": (X, [name or pd.NA for name in side]),
        "series": (X, pd.Series(side, dtype="category")),
        "pandas": (frame.to_pandas(), "side"),
        "polars": (frame, "side"),
        "lazy": (frame.lazy(), "side"),
        "dask": (dd.from_pandas(frame.to_pandas(), 2), "side"),
        "path": (path, "side"),
    }[form]
    ax = plot.ellipses(mixture, rows, group=group)
    assert legend_of(ax) == ["left", "right", "unknown"]
    x, colours = ax.collections[0].get_offsets()[:, 0], ax.collections[0].get_facecolors()
    assert 300 < len(x) <= 1000
    key = np.array([to_rgb(handle.get_color()) for handle in ax.get_legend().legend_handles])
    np.testing.assert_allclose(colours[:, :3], key[(x >= 0).astype(int) + (x > 1)])


def test_bad_groups():
    X, mixture = problem(100, 2, 2)
    for rows, group, message in [
        (None, [1], "group needs X"),
        (X, [1, 2], "group must have one value for each of the 100 rows"),
        (X, X[:, 0], "group has 100 values"),
        (X, "kind", "X is a frame or a file"),
        (pd.DataFrame(X), "kind", "no column 'kind'"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot.ellipses(mixture, rows, group=group)


@pytest.mark.parametrize("K", [1, 2, 3])
def test_a_projection_keeps_the_distances_between_up_to_three_means(K):
    X, mixture = problem(300, K, 8, "tied")
    X[::5, 2] = np.nan
    ax = plot.projection(mixture, X)
    assert np.isfinite(ax.collections[0].get_offsets()).sum() == 600
    centres = np.array([ellipse.center for ellipse in ax.patches])
    distances = np.linalg.norm(centres - centres[:, None], axis=2)
    np.testing.assert_allclose(distances, mixture.mahalanobis(mixture.means), atol=1e-5)
    np.testing.assert_allclose([(e.width, e.height) for e in ax.patches], 4)


def test_a_profile_is_in_standard_deviations():
    mixture = fastem.Mixture([0.5, 0.5], [[7, 0], [13, 0]], [[16, 1]] * 2, "diag", ["a", "$b"])
    ax = plot.profile(mixture)
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines[:2]], [[-0.6, 0], [0.6, 0]])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "$b"]
