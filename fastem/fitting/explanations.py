"""Why a fit flagged a component, and what to do about it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..mixture.formatting import column_labels, component_labels
from ..sources.wording import counted

if TYPE_CHECKING:
    from .result import FitResult

_MOST_LISTED = 6  # names in a sentence
_MOST_DIAGNOSED = 20  # components, each of which may cost an eigendecomposition
_SIMPLER = "Try fewer components, or a covariance_type with fewer parameters."


def explanations(result: "FitResult") -> list[str]:
    """A line for each cause, which names the components that share it."""
    in_use = result.used | (not result.variational)
    causes: dict[tuple[str, str], list[int]] = {}
    for k in np.flatnonzero(result.degenerate & in_use)[:_MOST_DIAGNOSED]:
        causes.setdefault(("degenerate", _collapse(result, k)), []).append(k)
    if scarce := np.flatnonzero(result.regularised & ~result.degenerate & in_use).tolist():
        causes["regularised", f"{_too_few(result)}, so a weak prior was added. {_SIMPLER}"] = scarce
    names = component_labels(result.mixture)
    return [
        f"{_listed('Component', [names[k] for k in ks])} {'are' if ks[1:] else 'is'} {flag}: {why}"
        for (flag, why), ks in causes.items()
    ]


def _listed(noun: str, names: Sequence[str]) -> str:
    if len(names) > _MOST_LISTED:
        names = [*names[: _MOST_LISTED - 1], f"{len(names) - _MOST_LISTED + 1} more"]
    return f"{noun}s {', '.join(names[:-1])} and {names[-1]}" if names[1:] else f"{noun} {names[0]}"


def _too_few(result: "FitResult") -> str:
    columns = counted(result.mixture.n_features, "column")
    return f"there are too few rows for a covariance in {columns}"


def _collapse(result: "FitResult", k: int) -> str:
    mixture, floor = result.mixture, result._floor
    rows, names = mixture.weights[k] * result.total_weight, column_labels(mixture)
    has_matrices = mixture.covariance_type in ("full", "tied")

    def columns(chosen: np.ndarray) -> str:
        return _listed("column", [repr(names[j]) for j in np.flatnonzero(chosen).tolist()])

    if rows < 1e-3:
        return "no rows belong there. Try fewer components."
    if abs(rows - 1) < 0.1 and mixture.covariance_type != "tied":
        return "a single row has no spread. If it is an outlier, drop it or pass noise=True."
    if has_matrices and rows < mixture.n_features + 0.5 and mixture.covariance_type != "tied":
        return f"{_too_few(result)}. {_SIMPLER}"
    if floor is None:
        return "some column has no spread there, or follows from the others. Leave it out."
    # In units of the floor, a direction that has collapsed has a variance of 1.
    ratios = mixture.variances[k] / floor
    is_flat = ratios < 1.01
    if has_matrices and not is_flat.any():
        scaled = mixture.covariance_matrices[k] / np.sqrt(floor) / np.sqrt(floor)[:, None]
        terms = abs(np.linalg.eigh(scaled)[1][:, 0]) * np.sqrt(ratios)
        if (is_involved := terms > 0.02 * terms.max()).sum() > 1:
            return f"one of {columns(is_involved)} follows from the rest. Leave one of them out."
        is_flat = is_involved
    flat = columns(is_flat if is_flat.any() else ratios == ratios.min())
    return f"the rows share one value in {flat}. Leave out such a column, or try fewer components."
