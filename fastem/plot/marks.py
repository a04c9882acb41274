"""What the panels are made of: colours, sampled rows, histograms, points and ellipses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse

from ..fitting.result import FitResult
from ..mixture import Mixture
from ..mixture.conditioning import Columns
from ..mixture.formatting import column_labels
from ..sources import open_source
from ..sources.sampling import random_rows

Model = Mixture | FitResult

# Okabe and Ito's palette, which stays distinct under colour blindness.
_PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
COLOURS = len(_PALETTE)
NOISE_COLOUR = "#B0B0B0"
_MOST_ROWS, _MOST_VALUES, _MOST_POINTS = 200_000, 2**21, 8000


class Points(NamedTuple):
    X: np.ndarray
    weights: np.ndarray

    def take(self, columns: Sequence[int]) -> "Points":
        """Those that have these columns, in them alone."""
        X, weights = self.having(columns)
        return Points(X[:, columns], weights)

    def having(self, columns: Sequence[int]) -> "Points":
        is_known = ~np.isnan(self.X[:, columns]).any(axis=1)
        return Points(self.X[is_known], self.weights[is_known])


def colour(k: int) -> str:
    return _PALETTE[k % COLOURS]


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


def sampled(mixture: Mixture, X: Any, sample_weight: Any) -> Points | None:
    if X is None:
        return None
    source, D = open_source(X, sample_weight, mixture.columns), mixture.n_features
    if source.n_features != D:
        raise ValueError(f"X has {source.n_features} columns, but the mixture has {D}")
    return Points(*random_rows(source, max(1000, min(_MOST_ROWS, _MOST_VALUES // D))))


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
    heights = (
        np.histogram(values, edges, weights=points.weights)[0]
        / points.weights.sum()
        / np.diff(edges)
    )
    ax.stairs(heights, edges, fill=True, color="0.85")
    return heights.max()


def thinned(points: Points) -> Points:
    """Few enough rows to draw one by one, picked by weight."""
    if len(points.X) <= _MOST_POINTS:
        return points
    shares = points.weights / points.weights.sum()
    picks = np.random.default_rng(0).choice(len(shares), _MOST_POINTS, p=shares)
    return Points(points.X[picks], np.ones(_MOST_POINTS))


def draw_points(ax: Axes, points: Points, colours: Any) -> None:
    size = np.clip(6000 / max(len(points.X), 1), 2, 12)
    x, y = points.X.T
    ax.scatter(x, y, s=size, c=colours, alpha=0.5, linewidths=0, rasterized=True)


def label_colours(mixture: Mixture, points: Points) -> np.ndarray:
    labels = mixture.predict(points.X)
    return np.where(labels < 0, NOISE_COLOUR, np.array(_PALETTE)[labels % COLOURS])


def draw_ellipse(ax: Axes, mean: np.ndarray, covariance: np.ndarray, **style: Any) -> None:
    """The points two standard deviations from the mean."""
    variances, directions = np.linalg.eigh(covariance)
    width, height = 4 * np.sqrt(variances.clip(0))
    angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
    ax.add_patch(
        Ellipse(tuple(mean), width, height, angle=angle, fill=False, linewidth=1.8, **style)
    )
    ax.autoscale_view()
