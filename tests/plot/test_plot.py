import matplotlib.pyplot as plt
import numpy as np
import oracle
import pandas as pd
import pytest
from helpers import assert_close, each_kind, parameters, peak_bytes, problem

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
    assert len(plot.overview(result, X).axes) == {1: 1, 2: 1, 7: 25}[D]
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
