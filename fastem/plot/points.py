"""The bounded sample of rows that a picture shows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..mixture import Mixture
from ..sources import frames, open_source
from ..sources.files.paths import is_path
from ..sources.labels import numbered
from ..sources.sampling import random_sample

_MOST_ROWS, _MOST_VALUES, _MOST_POINTS = 200_000, 2**21, 8000
_MOST_GROUPS = 36  # as many as the colours and markers can tell apart


class Points(NamedTuple):
    X: np.ndarray
    weights: np.ndarray
    groups: np.ndarray  # -1 where unknown
    group_names: tuple[str, ...]  # empty if no group was given

    def rows(self, chosen: np.ndarray) -> "Points":
        return Points(self.X[chosen], self.weights[chosen], self.groups[chosen], self.group_names)

    def having(self, columns: Sequence[int]) -> "Points":
        return self.rows(~np.isnan(self.X[:, columns]).any(axis=1))

    def take(self, columns: Sequence[int]) -> "Points":
        """Those that have these columns, in them alone."""
        return self._replace(X=self.X[:, columns]).having(range(len(columns)))

    def thinned(self) -> "Points":
        """Few enough rows to draw one by one, picked by weight."""
        if len(self.X) <= _MOST_POINTS:
            return self
        shares = self.weights / self.weights.sum()
        picks = np.random.default_rng(0).choice(len(shares), _MOST_POINTS, p=shares)
        return self.rows(picks)._replace(weights=np.ones(_MOST_POINTS))


def sampled(mixture: Mixture, X: Any, sample_weight: Any, group: Any = None) -> Points | None:
    if X is None:
        if group is not None:
            raise ValueError("group needs X, whose rows it colours")
        return None
    try:
        return _sampled(mixture, X, sample_weight, group)
    except ValueError as error:
        message = str(error).replace("a label must", "a group that is a number in a file must")
        error.args = (message.replace("labels must", "group must"),)
        raise


def _sampled(mixture: Mixture, X: Any, sample_weight: Any, group: Any) -> Points:
    """Groups go through the sampler as labels do, so each stays with its row."""
    names: tuple[str, ...] = ()
    columns: Sequence[str] | None = mixture.columns
    if isinstance(group, str) and not is_path(X):
        roles = [role for role in (group, sample_weight) if isinstance(role, str)]
        columns, group = columns or frames.others(X, *roles), frames.column(X, group)
    if group is not None and not isinstance(group, str):
        group, names = numbered(group, "group")
    source = open_source(X, sample_weight, columns, group)
    names, D = source.label_names or names, mixture.n_features
    if len(names) > _MOST_GROUPS:
        raise ValueError(f"group has {len(names)} values, and a picture can show {_MOST_GROUPS}")
    if source.n_features != D:
        raise ValueError(f"X has {source.n_features} columns, but the mixture has {D}")
    most = max(1000, min(_MOST_ROWS, _MOST_VALUES // D))
    rows, weights, groups = random_sample(source, most, len(names) or _MOST_GROUPS)
    # A file's column of whole numbers gives no names.
    return Points(
        rows, weights, groups, names or tuple(map(str, range(groups.max(initial=-1) + 1)))
    )
