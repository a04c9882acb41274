"""Pictures that fill one pair of axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..core.model.kinds import CODES, code_of
from ..fitting.result import FitResult
from ..fitting.selection import Selection
from ..mixture import Mixture
from ..mixture.conditioning import Columns
from . import marks
from .marks import Model, Points

_FAMILIES = list(dict.fromkeys(code[1:] for code in CODES))


def draw_density(
    ax: Axes, mixture: Mixture, points: Points | None, column: int, x: Any = None
) -> None:
    marginal = mixture.marginal(column)
    x = marks.grid(marginal) if x is None else x
    parts = marginal.component_pdf(x)
    ax.plot(x, marginal.pdf(x), color="0.15", linewidth=2.2, label="mixture")
    for k, part in enumerate(parts.T):
        ax.plot(x, part, color=marks.colour(k), linewidth=1.4, label=f"component {k}")
    if marginal.noise_box is not None:
        level = marginal.noise_weight * marginal.noise_density
        ax.axhline(level, color=marks.NOISE_COLOUR, linewidth=1.4, label="noise")
    if points is not None:
        tallest = marks.draw_histogram(ax, points.take([column]), (x[0], x[-1]))
        ax.set_ylim(top=min(ax.get_ylim()[1], 2 * tallest))  # a collapsed component is a spike
    ax.set(xlim=(x[0], x[-1]), ylim=(0, None), ylabel="density")
    marks.name_axes(ax, mixture, [column])


def draw_ellipses(
    ax: Axes, mixture: Mixture, points: Points | None, columns: Sequence[int]
) -> None:
    if points is not None:
        points = marks.thinned(points.having(columns))
        marks.draw_points(ax, points.take(columns), marks.label_colours(mixture, points))
    marginal = mixture.marginal(columns)
    for k, (mean, covariance) in enumerate(
        zip(marginal.means, marginal.covariance_matrices, strict=True)
    ):
        marks.draw_ellipse(ax, mean, covariance, color=marks.colour(k), label=f"component {k}")
    marks.name_axes(ax, mixture, columns)


def add_legend(ax: Axes, mixture: Mixture) -> None:
    if mixture.n_components <= marks.COLOURS:
        ax.legend(frameon=False)


def density(
    model: Model,
    X: Any = None,
    *,
    column: int | str = 0,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """One column's density and its weighted components, over the histogram of `X`."""
    mixture = marks.mixture_of(model)
    (position,), points = marks.chosen(mixture, column, 1), marks.sampled(mixture, X, sample_weight)
    ax = marks.axes(ax)
    draw_density(ax, mixture, points, position)
    add_legend(ax, mixture)
    return ax


def ellipses(
    model: Model,
    X: Any = None,
    *,
    columns: Columns = (0, 1),
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each component's 2-sigma ellipse in two columns, over the rows of `X` in their colours."""
    mixture = marks.mixture_of(model)
    positions, points = marks.chosen(mixture, columns, 2), marks.sampled(mixture, X, sample_weight)
    ax = marks.axes(ax)
    draw_ellipses(ax, mixture, points, positions)
    add_legend(ax, mixture)
    return ax


def convergence(result: FitResult, *, ax: Axes | None = None) -> Axes:
    """The log-likelihood by step."""
    ax, history = marks.axes(ax), result.history
    ax.plot(history, color="0.8", zorder=1)
    ax.scatter(range(len(history)), history, c=marks.progress_colours(history), s=18, zorder=2)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="step", ylabel="log-likelihood")
    return ax


def selection(selected: Selection, *, ax: Axes | None = None) -> Axes:
    """The criterion against K, with a line for each covariance model, as mclust draws it.

    The scale is the distance from the best, and logarithmic beyond 10. Degenerate fits are hollow.
    """
    ax, table = marks.axes(ax), selected.table
    fitted = [row for row in table if not row.error]
    labels = {row.label: CODES.index(code_of(row.covariance_type)) for row in fitted}
    for label in sorted(labels, key=labels.__getitem__):
        rows = sorted(
            (row.n_components, row.score - table[0].score, row.degenerate)
            for row in fitted
            if row.label == label
        )
        K, behind, is_degenerate = map(np.array, zip(*rows, strict=True))
        style = _model_style(CODES[labels[label]])
        ax.plot(K, behind, label=label, **style)
        hollow: dict[str, Any] = style | {"linestyle": "", "markerfacecolor": "white"}
        ax.plot(K[is_degenerate], behind[is_degenerate], **hollow)
    ax.plot(table[0].n_components, 0, "o", color="black", fillstyle="none", markersize=15)
    ax.set_yscale("symlog", linthresh=10)
    ax.set_ylim(bottom=-2)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    name = table.criterion.upper()
    ax.set(xlabel="components", ylabel=f"{name} above the best, {table[0].score:.1f}")
    ax.legend(frameon=False, ncols=2, fontsize="small")
    return ax


def _model_style(code: str) -> dict[str, Any]:
    """A colour for the shape and orientation, and a mark and a line for the volume."""
    is_equal = code[0] == "E"
    return {
        "color": marks.colour(_FAMILIES.index(code[1:])),
        "marker": "s" if is_equal else "o",
        "linestyle": "--" if is_equal else "-",
        "markersize": 5,
    }
