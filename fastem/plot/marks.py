"""What the panels are made of: colours, histograms, points, ellipses and legends."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse

from ..fitting.result import FitResult
from ..mixture import Mixture
from ..mixture.conditioning import Columns
from ..mixture.formatting import column_labels
from .points import Points

Model = Mixture | FitResult

# Okabe and Ito's palette and then some of Paul Tol's, which stay distinct under colour blindness.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288", "#44AA99", "#AA4499"),
)
_MARKERS = "o^s"
NOISE_COLOUR, DARK = "#B0B0B0", "#262626"


def colour(k: int) -> str:
    """Grey for -1, which is the noise or an unknown group."""
    return NOISE_COLOUR if k < 0 else _COLOURS[k % len(_COLOURS)]


def _group_colour(g: int) -> str:
    """Groups start further along the palette, so that they are not taken for components."""
    return colour(g + 7 * (g >= 0))


def is_grouped(points: Points | None) -> bool:
    """If so, colours stand for the groups, and components are dark."""
    return bool(points and points.group_names)


def component_name(mixture: Mixture, k: int) -> str:
    return mixture.labels[k] if mixture.labels else f"component {k}"


def progress_colours(history: np.ndarray) -> np.ndarray:
    """From dark to light as the log-likelihood climbs."""
    return plt.get_cmap("viridis")(0.9 * (history - history.min()) / (np.ptp(history) or 1))


def mixture_of(model: Model) -> Mixture:
    if not isinstance(model, Model):
        raise TypeError(f"model must be a Mixture or a fit's result, not {type(model).__name__}")
    return model if isinstance(model, Mixture) else model.mixture


def axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def chosen(mixture: Mixture, columns: Columns, count: int) -> list[int]:
    positions = mixture._positions(columns)
    if len(positions) != count:
        raise ValueError(f"this picture shows {count} of the columns, not {len(positions)}")
    return positions


def name_axes(ax: Axes, mixture: Mixture, columns: Sequence[int]) -> None:
    for axis, j in zip([ax.xaxis, ax.yaxis], columns, strict=False):
        axis.set_label_text(column_labels(mixture)[j], parse_math=False)


def _clusters(marginal: Mixture) -> Mixture:
    """Without the noise."""
    weights = marginal.weights / marginal.weights.sum()
    return Mixture(weights, marginal.means, marginal.variances, "diag")


def extent(marginal: Mixture) -> tuple[float, float]:
    """Nearly all of a one-column mixture, without letting a lone outlier flatten the rest."""
    low, high = _clusters(marginal).ppf([2e-3, 1 - 2e-3])
    if (box := marginal.noise_box) is not None:
        low, high = min(low, box.min()), max(high, box.max())
    return low - (high - low) / 10, high + (high - low) / 10


def grid(marginal: Mixture) -> np.ndarray:
    """Where to draw a density: evenly, and closely wherever it is high."""
    return np.sort(
        np.r_[
            np.linspace(*extent(marginal), 400),
            _clusters(marginal).ppf(np.linspace(0.002, 0.998, 400)),
        ]
    )


def draw_histogram(ax: Axes, points: Points, limits: tuple[float, float]) -> float:
    """Returns the height of the tallest bar."""
    if not len(points.X):
        return np.inf
    values, bins = points.X[:, 0], int(np.clip(2 * np.sqrt(len(points.X)), 10, 150))
    edges = np.linspace(*limits, bins + 1)
    if (values == values.round()).all():  # whole bins of whole numbers, or the bars would beat
        width = np.ceil(edges[1] - edges[0])
        edges = np.arange(np.floor(limits[0]) - 0.5, limits[1] + width, width)
    below, scale = np.zeros(len(edges) - 1), points.weights.sum() * np.diff(edges)
    for g in np.unique(points.groups):
        weights = points.weights * (points.groups == g)
        heights = below + np.histogram(values, edges, weights=weights)[0] / scale
        ax.stairs(heights, edges, baseline=below, fill=True, color=_group_colour(g), alpha=0.5)
        below = heights
    return below.max()


def _marker(g: int) -> str:
    return _MARKERS[max(g, 0) // len(_COLOURS)]


def draw_points(ax: Axes, points: Points, components: np.ndarray) -> None:
    """In the colours of their groups if those are known, and otherwise of their components."""
    size = np.clip(12_000 / max(len(points.X), 1), 2, 16)
    named = map(_group_colour, points.groups) if is_grouped(points) else map(colour, components)
    colours, markers = np.array(list(named)), list(map(_marker, points.groups))
    for marker in sorted(set(markers)):
        rows = np.array(markers) == marker
        style: dict[str, Any] = {"marker": marker, "alpha": 0.6, "linewidths": 0}
        ax.scatter(
            points.X[rows, 0], points.X[rows, 1], s=size, c=colours[rows], rasterized=True, **style
        )


def legend_entries(
    mixture: Mixture, points: Points | None = None, *, noise: bool = True
) -> list[tuple[Artist, str]]:
    """What each colour stands for. Too many components for the colours are not listed."""
    if points and points.group_names:
        names = [*("group " * name.isdigit() + name for name in points.group_names), "unknown"]
        return [
            (Line2D([], [], color=_group_colour(g), marker=_marker(g), linestyle=""), names[g])
            for g in sorted(np.unique(points.groups), key=lambda g: g < 0)
        ]
    K = mixture.n_components
    listed = {k: component_name(mixture, k) for k in range(K if len(_COLOURS) >= K else 0)}
    listed |= {-1: "noise"} if noise and mixture.noise_box is not None else {}
    return [(Line2D([], [], color=colour(k), linewidth=2), name) for k, name in listed.items()]


def add_legend(place: Axes | Figure, entries: list[tuple[Artist, str]], **style: Any) -> None:
    if not entries:
        return
    handles, names = zip(*entries, strict=True)
    style |= {"fontsize": "small", "edgecolor": "none", "ncols": 1 + len(entries) // 15}
    # Names go in afterwards, because matplotlib would drop one that starts with an underscore.
    legend = place.legend(handles, ["name"] * len(names), **style)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def draw_ellipse(ax: Axes, mean: np.ndarray, covariance: np.ndarray, **style: Any) -> None:
    """The points two standard deviations from the mean."""
    variances, directions = np.linalg.eigh(covariance)
    width, height = 4 * np.sqrt(variances.clip(0))
    angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
    ax.add_patch(
        Ellipse(tuple(mean), width, height, angle=angle, fill=False, linewidth=1.8, **style)
    )
    ax.autoscale_view()
