"""A mixture's parameters as a frame, with a row for each component."""

import importlib.util
from typing import TYPE_CHECKING, Any

import numpy as np

from .formatting import column_labels

if TYPE_CHECKING:
    from .mixture import Mixture

Record = dict[str, Any]

_LIBRARIES = "pandas", "polars", "pyarrow"


def records(mixture: "Mixture", total_weight: float | None = None) -> list[Record]:
    """The noise comes last, and has no mean or deviation."""
    names: list[Any] = list(mixture.labels or range(mixture.n_components))
    names += ["noise" if mixture.labels else -1] * (mixture.noise_box is not None)
    rows = [
        {"component": name, "weight": weight}
        | ({} if total_weight is None else {"rows": weight * total_weight})
        for name, weight in zip(names, mixture._all_weights.tolist(), strict=True)
    ]
    fields = [f"{name}_{what}" for what in ("mean", "sd") for name in column_labels(mixture)]
    figures = np.hstack([mixture.means, np.sqrt(mixture.variances)]).tolist()
    for row, values in zip(rows, figures, strict=False):
        row.update(zip(fields, values, strict=True))
    return rows


def frame_of(rows: list[Record], library: str | None, last: tuple[str, ...] = ()) -> Any:
    """A field that a record lacks is null. The `last` fields end the frame, whoever has them."""
    import narwhals.stable.v2 as nw

    library = library or next(filter(importlib.util.find_spec, _LIBRARIES), None)
    if library is None:
        raise ImportError("to_frame needs pandas, Polars or PyArrow: pip install pandas")
    if library not in _LIBRARIES:
        raise ValueError(f"library must be one of {_LIBRARIES}, not {library!r}")
    fields = [*dict.fromkeys(name for row in rows for name in row if name not in last), *last]
    columns = {name: [row.get(name) for row in rows] for name in fields}
    frame = nw.from_dict(columns, backend=importlib.import_module(library)).to_native()
    if library == "pandas":  # whose plain integers and bools cannot be null
        for name, values in columns.items():
            if set(map(type, values)) in ({int, type(None)}, {bool, type(None)}):
                frame[name] = frame[name].convert_dtypes()
    return frame
