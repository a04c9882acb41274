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
from ..mixture.formatting import column_labels, component_labels
from . import marks
from .directions import centre_and_scale, separating_directions
from .marks import Model
from .points import Points, sampled

_FAMILIES = list(dict.fromkeys(code[1:] for code in CODES))
_MOST_NAMED = 40  # columns along the axis of a profile


def draw_density(
    ax: Axes, mixture: Mixture, points: Points | None, column: int, x: Any = None
) -> None:
    marginal = mixture.marginal(column)
    x = marks.grid(marginal) if x is None else x
    parts = marginal.component_pdf(x)
    ax.plot(x, marginal.pdf(x), color=marks.DARK, linewidth=2.2, label="mixture")
    for k, part in enumerate(parts.T):
        colour = marks.DARK if marks.is_grouped(points) else marks.colour(k)
        ax.plot(x, part, color=colour, linewidth=1.2)
    if marginal.noise_box is not None:
        level = marginal.noise_weight * marginal.noise_density
        ax.axhline(level, color=marks.NOISE_COLOUR, linewidth=1.2)
    if points is not None:
        tallest = marks.draw_histogram(ax, points.take([column]), (x[0], x[-1]))
        ax.set_ylim(top=min(ax.get_ylim()[1], 2 * tallest))  # a collapsed component is a spike
    ax.set(xlim=(x[0], x[-1]), ylim=(0, None), ylabel="density")
    marks.name_axes(ax, mixture, [column])


def _draw_components(
    ax: Axes, mixture: Mixture, means: np.ndarray, covariances: np.ndarray, is_grouped: bool
) -> None:
    for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
        marks.draw_ellipse(
            ax, mean, covariance, color=marks.DARK if is_grouped else marks.colour(k)
        )
        if is_grouped:  # no colour says which component this is
            box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
            name = component_labels(mixture)[k]
            ax.annotate(name, mean, ha="center", va="center", bbox=box, parse_math=False)


def draw_ellipses(
    ax: Axes, mixture: Mixture, points: Points | None, columns: Sequence[int]
) -> None:
    if points is not None:
        points = points.having(columns).thinned()
        marks.draw_points(ax, points.take(columns), mixture.predict(points.X))
    marginal, is_grouped = mixture.marginal(columns), marks.is_grouped(points)
    _draw_components(ax, mixture, marginal.means, marginal.covariance_matrices, is_grouped)
    marks.name_axes(ax, mixture, columns)


def add_density_legend(ax: Axes, mixture: Mixture, points: Points | None) -> None:
    marks.add_legend(
        ax,
        [
            *zip(*ax.get_legend_handles_labels(), strict=True),
            *marks.legend_entries(mixture, points),
        ],
    )


def density(
    model: Model,
    X: Any = None,
    *,
    column: int | str = 0,
    group: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """One column's density and its weighted components, over the histogram of `X`."""
    mixture = marks.mixture_of(model)
    (position,) = marks.chosen(mixture, column, 1)
    points = sampled(mixture, X, sample_weight, group)
    ax = marks.axes(ax)
    draw_density(ax, mixture, points, position)
    add_density_legend(ax, mixture, points)
    return ax


def ellipses(
    model: Model,
    X: Any = None,
    *,
    columns: Columns = (0, 1),
    group: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each component's 2-sigma ellipse in two columns, over the rows of `X` in their colours."""
    mixture = marks.mixture_of(model)
    positions, points = marks.chosen(mixture, columns, 2), sampled(mixture, X, sample_weight, group)
    ax = marks.axes(ax)
    draw_ellipses(ax, mixture, points, positions)
    marks.add_legend(ax, marks.legend_entries(mixture, points, noise=points is not None))
    return ax


def projection(
    model: Model,
    X: Any = None,
    *,
    group: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """As `ellipses`, but in the two directions that best separate the components.

    A row with holes is drawn where the mixture expects it.
    """
    mixture = marks.mixture_of(model)
    if mixture.n_features < 2:
        raise ValueError("a projection needs two columns or more; use density for one")
    points, ax = sampled(mixture, X, sample_weight, group), marks.axes(ax)
    directions, shares = separating_directions(mixture)
    centre, scale = centre_and_scale(mixture)
    if points is not None:
        points = points.thinned()
        rows = mixture.impute(points.X) if np.isnan(points.X).any() else points.X
        projected = points._replace(X=(rows - centre) @ directions)
        marks.draw_points(ax, projected, mixture.predict(points.X))
    covariances = directions.T @ mixture.covariance_matrices @ directions
    means = (mixture.means - centre) @ directions
    _draw_components(ax, mixture, means, covariances, marks.is_grouped(points))
    for i, axis in enumerate([ax.xaxis, ax.yaxis]):
        leading = np.argsort(-abs(directions[:, i] * scale))[:2]
        names = " and ".join(column_labels(mixture)[j] for j in leading)
        label = f"direction {i + 1} ({abs(shares[i]):.0%} of the separation)\nled by {names}"
        axis.set_label_text(label, parse_math=False)
    marks.add_legend(ax, marks.legend_entries(mixture, points, noise=points is not None))
    return ax


def profile(model: Model, *, ax: Axes | None = None) -> Axes:
    """Each component's mean across the standardised columns, in a band of one deviation."""
    mixture = marks.mixture_of(model)
    ax, (centre, scale) = marks.axes(ax), centre_and_scale(mixture)
    x, is_named = np.arange(mixture.n_features), mixture.n_features <= _MOST_NAMED
    means, deviations = (mixture.means - centre) / scale, np.sqrt(mixture.variances) / scale
    opacity = min(0.15, 0.5 / mixture.n_components)
    for k, (mean, deviation) in enumerate(zip(means, deviations, strict=True)):
        ax.plot(x, mean, color=marks.colour(k), marker="o" * is_named, markersize=4)
        band = mean - deviation, mean + deviation
        ax.fill_between(x, *band, color=marks.colour(k), alpha=opacity, linewidth=0)
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    if is_named:
        ax.set_xticks(
            x,
            column_labels(mixture),
            rotation=45,
            ha="right",
            parse_math=False,
            rotation_mode="anchor",
        )
    ax.set(xlabel="" if is_named else "column", ylabel="standard deviations from the overall mean")
    marks.add_legend(ax, marks.legend_entries(mixture, noise=False))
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
