"""Checks of the arguments that several public functions share."""

import os
from typing import Any

from ..core.model.buffers import model_plan
from ..core.model.shape import Shape
from ..core.model.statistics import statistics_plan
from ..core.settings import Settings
from ..core.state import solver_plan
from ..sources.chunk import column_name


def check_init(init: Any, shape: Shape) -> None:
    if not hasattr(init, "_copy_to"):
        raise TypeError(f"init must be a fastem.Mixture, not {type(init).__name__}")
    if init._shape.noise and not shape.noise:
        raise ValueError("init has a noise component, which this fit cannot have")
    for name, given, wanted in (
        ("n_components", init.n_components, shape.K),
        ("number of columns", init.n_features, shape.D),
        ("covariance_type", init.covariance_type, shape.plain.covariance_type),
    ):
        if given != wanted:
            raise ValueError(f"init's {name} is {given!r}, but the fit's is {wanted!r}")


def check_rows(n_rows: int | None, K: int, which: str = "") -> None:
    if n_rows is not None and n_rows < K:
        raise ValueError(f"X has only {n_rows} rows{which}, fewer than the {K} components")


def check_usable_rows(n_rows: int, K: int) -> None:
    check_rows(n_rows, K, " of positive weight with an observed cell")


def empty_column(j: int, columns: tuple[str, ...] | None) -> ValueError:
    return ValueError(f"{column_name(j, columns)} has no observed value; leave it out")


def check_counts(total_weight: float) -> None:
    if total_weight < 1.5:
        raise ValueError(
            f"sample_weight sums to {total_weight:.3g}, but choosing a model needs the number of "
            "rows: give counts, such as shares times the number of observations"
        )


def check_size(n_rows: int | None, shape: Shape, settings: Settings, threads: int) -> None:
    check_rows(n_rows, shape.K)
    models = 3 * model_plan(shape).size + 2 * threads * statistics_plan(shape).size
    check_memory(shape, models + solver_plan(shape, settings).size)


def check_memory(shape: Shape, values: int) -> None:
    """Refuse a problem whose buffers, of this many float64 values, exceed the machine's memory."""
    if not hasattr(os, "sysconf"):
        return
    available = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if 8 * values > available:
        advice = "; covariance_type='diag' needs far less" if shape.matrix_side else ""
        raise MemoryError(
            f"{shape.K} components in {shape.D} columns need {8 * values / 1e9:,.1f} GB for their "
            f"parameters and statistics, but this machine has {available / 1e9:,.1f} GB{advice}"
        )
