"""Pictures of several panels."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..fitting.result import FitResult
from ..mixture import Mixture
from ..mixture.conditioning import Columns
from . import marks, panels
from .marks import Model
from .points import sampled

_MOST_PAIRED = 5
_ELLIPSE_STEPS = 4


def pairs(
    model: Model,
    X: Any = None,
    *,
    columns: Columns | None = None,
    group: Any = None,
    sample_weight: Any = None,
) -> Figure:
    """Each column's density and each pair's ellipses; by default, of the first five columns."""
    mixture = marks.mixture_of(model)
    shown = mixture._positions(
        range(min(mixture.n_features, _MOST_PAIRED)) if columns is None else columns
    )
    points, n = sampled(mixture, X, sample_weight, group), len(shown)
    figure, grid = plt.subplots(
        n, n, figsize=(2 * n + 1, 2 * n + 1), squeeze=False, layout="constrained"
    )
    limits = [marks.extent(mixture.marginal(column)) for column in shown]
    for (i, j), ax in np.ndenumerate(grid):
        if i == j:
            panels.draw_density(ax, mixture, points, shown[j])
            ax.set_yticks([])
        elif i > j:
            panels.draw_ellipses(ax, mixture, points, [shown[j], shown[i]])
            ax.set(xlim=limits[j], ylim=limits[i])
        ax.set_visible(i >= j)
        ax.label_outer()
    marks.add_legend(figure, marks.legend_entries(mixture, points), loc="upper right")
    return figure


def overview(
    model: Model, X: Any = None, *, group: Any = None, sample_weight: Any = None
) -> Figure:
    """`density`, `ellipses` or `pairs`; beyond five columns, `projection` beside `profile`."""
    D = marks.mixture_of(model).n_features
    options: dict[str, Any] = {"group": group, "sample_weight": sample_weight}
    if D <= 2:
        figure, ax = plt.subplots(layout="constrained")
        (panels.density if D == 1 else panels.ellipses)(model, X, ax=ax, **options)
    elif D <= _MOST_PAIRED:
        figure = pairs(model, X, **options)
    else:
        figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5.5), layout="constrained")
        panels.projection(model, X, ax=left, **options)
        panels.profile(model, ax=right)
    return figure


def responsibilities(model: Model, x: ArrayLike | None = None, *, column: int | str = 0) -> Figure:
    """One column's weighted components and their sum at the points `x`, above their shares."""
    mixture = marks.mixture_of(model)
    (position,) = marks.chosen(mixture, column, 1)
    marginal = mixture.marginal(position)
    x = marks.grid(marginal) if x is None else np.asarray(x)
    figure, (above, below) = plt.subplots(
        2, sharex=True, height_ratios=(3, 2), layout="constrained"
    )
    panels.draw_density(above, mixture, None, position, x)
    panels.add_density_legend(above, mixture, None)
    above.label_outer()
    for k, share in enumerate(marginal.predict_proba(x).T):
        below.plot(x, share, color=marks.colour(k))
    marks.name_axes(below, mixture, [position])
    below.set_ylabel("responsibility")
    return figure


def steps(
    mixtures: Sequence[Mixture], result: FitResult, X: Any = None, *, columns: Columns | None = None
) -> Figure:
    """How a fit got there, above its log-likelihood by step and in the same colours.

    `mixtures` are those of its last steps, in order, as a callback collects them. One column shows
    each one's density; two, by default the first two, show the ellipses of four of them.
    """
    final = result.mixture
    shown = final._positions(range(min(final.n_features, 2)) if columns is None else columns)[:2]
    points = sampled(final, X, None)
    colours = marks.progress_colours(result.history)[-len(mixtures) :]
    size = (6.4, 6) if len(shown) == 1 else (5.6, 7.2)
    figure, (above, below) = plt.subplots(
        2, figsize=size, height_ratios=(5, 2), layout="constrained"
    )
    if len(shown) == 1:
        x = marks.grid(final.marginal(shown))
        if points is not None:
            marks.draw_histogram(above, points.take(shown), (x[0], x[-1]))
        for mixture, colour in zip(mixtures, colours, strict=True):
            above.plot(x, mixture.marginal(shown).pdf(x), color=colour, linewidth=1.2)
        above.set(xlim=(x[0], x[-1]), ylabel="density")
    else:
        if points is not None:
            points = points.thinned().take(shown)
            marks.draw_points(above, points, np.full(len(points.X), -1))
        for index in np.linspace(0, len(mixtures) - 1, _ELLIPSE_STEPS).round().astype(int):
            marginal = mixtures[index].marginal(shown)
            for mean, covariance in zip(marginal.means, marginal.covariance_matrices, strict=True):
                marks.draw_ellipse(above, mean, covariance, color=colours[index])
        above.set_aspect("equal", adjustable="datalim")
    marks.name_axes(above, final, shown)
    panels.convergence(result, ax=below)
    return figure
