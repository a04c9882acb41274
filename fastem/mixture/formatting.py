"""Plain-text tables."""

from collections.abc import Sequence

import numpy as np

from ..sources.wording import counted
from .mixture import Mixture


def align(rows: Sequence[Sequence[str]]) -> str:
    """Columns flush right, but for the last, which holds notes."""
    widths = [*[max(map(len, column)) for column in zip(*rows, strict=True)][:-1], 0]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)


def headline(mixture: Mixture) -> str:
    components = counted(mixture.n_components, "component")
    columns = counted(mixture.n_features, "column")
    noise = " and noise" * (mixture.noise_box is not None)
    return f"{components} ({mixture.covariance_type}){noise} in {columns}"


def column_labels(mixture: Mixture) -> Sequence[str]:
    return mixture.columns or [f"x{j}" for j in range(mixture.n_features)]


def _measurement(mean: float, deviation: float) -> str:
    """With enough digits of the mean to resolve a hundredth of the deviation."""
    digits = int(np.clip(np.log10(abs(mean) + deviation) - np.log10(deviation) + 4, 4, 15))
    return f"{mean:.{digits}g} +- {deviation:.3g}"


def component_table(
    mixture: Mixture,
    notes: Sequence[str] | None = None,
    most_rows: int = 20,
    most_columns: int = 4,
) -> str:
    """Each component's weight, and its mean and standard deviation in each column."""
    K, more = mixture.n_components, ["..."] * (mixture.n_features > most_columns)
    means, deviations = mixture.means[:, :most_columns], np.sqrt(mixture.variances)
    rows = [["", "weight", *column_labels(mixture)[:most_columns], *more, ""]]
    for k in range(min(K, most_rows)):
        note = notes[k] if notes else ""
        cells = map(_measurement, means[k], deviations[k])
        rows.append(
            [
                mixture.labels[k] if mixture.labels else str(k),
                f"{mixture.weights[k]:.4g}",
                *cells,
                *more,
                note,
            ]
        )
    if (box := mixture.noise_box) is not None:
        ranges = (f"{low:.4g} to {high:.4g}" for low, high in box.T[:most_columns])
        rows.append(["noise", f"{mixture.noise_weight:.4g}", *ranges, *more, ""])
    return align(rows) + (f"\n... and {K - most_rows} more" if most_rows < K else "")
