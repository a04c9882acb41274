"""Summaries for people to read, as plain text or as HTML.

A summary is a list of parts. Each is a line of text, or a table whose first row is its header and
whose last column holds notes.
"""

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..sources.wording import counted

if TYPE_CHECKING:
    from .mixture import Mixture

Rows = list[list[str]]
Summary = list[str | Rows]

HTML_COLUMNS = 16  # a notebook scrolls sideways, and a terminal does not
_MOST_NAMES = 12


def as_text(summary: Summary) -> str:
    return "\n".join(part if isinstance(part, str) else _aligned(part) for part in summary)


def as_html(summary: Summary) -> str:
    parts = (
        f"<p>{html.escape(part)}</p>" if isinstance(part, str) else _html_table(part)
        for part in summary
        if part
    )
    # These classes stop a notebook from reading dollar signs in names as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _aligned(rows: Rows) -> str:
    widths = [*[max(map(len, column)) for column in zip(*rows, strict=True)][:-1], 0]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)


def _html_table(rows: Rows) -> str:
    def line(row: list[str], tag: str) -> str:
        cells = (f'<{tag} style="white-space:nowrap">{html.escape(cell)}</{tag}>' for cell in row)
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(line(row, "td") for row in rows[1:])
    return f"<table><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def headline(mixture: "Mixture", covariance_type: str | None = None) -> str:
    components = counted(mixture.n_components, "component")
    columns = counted(mixture.n_features, "column")
    noise = " and noise" * (mixture.noise_box is not None)
    return f"{components} ({covariance_type or mixture.covariance_type}){noise} in {columns}"


def column_labels(mixture: "Mixture") -> Sequence[str]:
    return mixture.columns or [f"x{j}" for j in range(mixture.n_features)]


def component_labels(mixture: "Mixture") -> Sequence[str]:
    return mixture.labels or [str(k) for k in range(mixture.n_components)]


def _measurement(mean: float, deviation: float) -> str:
    """With enough digits of the mean to resolve a hundredth of the deviation."""
    digits = int(np.clip(np.log10(abs(mean) + deviation) - np.log10(deviation) + 4, 4, 15))
    return f"{mean:.{digits}g} +- {deviation:.3g}"


def components(
    mixture: "Mixture",
    notes: Sequence[str] | None = None,
    total_weight: float | None = None,
    most_rows: int = 20,
    most_columns: int = 4,
) -> Summary:
    """Each component's weight and size, and its mean and standard deviation in each column."""

    def sizes(weight: float) -> list[str]:
        if total_weight is None:
            return [f"{weight:.4g}"]
        n = weight * total_weight
        return [f"{weight:.4g}", f"{n:,.0f}" if n >= 10 else f"{n:.2g}"]

    K, more = mixture.n_components, ["..."] * (mixture.n_features > most_columns)
    means, deviations = mixture.means[:, :most_columns], np.sqrt(mixture.variances)
    header = ["", "weight", *["rows"] * (total_weight is not None)]
    rows = [[*header, *column_labels(mixture)[:most_columns], *more, ""]]
    for k, name in enumerate(component_labels(mixture)[:most_rows]):
        cells = map(_measurement, means[k], deviations[k])
        rows.append([name, *sizes(mixture.weights[k]), *cells, *more, notes[k] if notes else ""])
    if (box := mixture.noise_box) is not None:
        ranges = (f"{low:.4g} to {high:.4g}" for low, high in box.T[:most_columns] + 0.0)  # no -0
        rows.append(["noise", *sizes(mixture.noise_weight), *ranges, *more, ""])
    summary: Summary = [rows, *[f"... and {K - most_rows} more"] * (most_rows < K)]
    if hidden := (mixture.columns or ())[most_columns:]:
        named = ", ".join(hidden[:_MOST_NAMES]) + ", ..." * (len(hidden) > _MOST_NAMES)
        summary.append(f"columns not shown: {named}")
    return summary
