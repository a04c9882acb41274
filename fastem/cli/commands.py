"""`fastem fit`, `predict`, `score`, `sample` and `show`."""

import dataclasses
import json
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..core.model.kinds import COVARIANCE_TYPES
from ..fitting import selection, single
from ..fitting.result import FitResult
from ..mixture import Mixture
from ..mixture.formatting import column_labels, component_table, counted, headline
from .output import check_outputs, check_picture, save_picture, write_table
from .readers import blocks_of
from .tables import Table, read_table

_WHOLE_TABLE = {"most_rows": 2**31, "most_columns": 8}


def _as_json(mixture: Mixture) -> dict[str, Any]:
    return {
        "n_components": mixture.n_components,
        "covariance_type": mixture.covariance_type,
        "columns": mixture.columns,
        **{name: getattr(mixture, name).tolist() for name in ("weights", "means", "covariances")},
    }


def _report(result: FitResult, n_rows: int, table: selection.Table | None) -> dict[str, Any]:
    names = ("log_likelihood", "bic", "aic", "n_iter", "converged")
    report = _as_json(result.mixture) | {name: getattr(result, name) for name in names}
    report |= {"n_rows": n_rows, "degenerate": result.degenerate.tolist()}
    if table is not None:
        unscored = {"score": None, "log_likelihood": None}
        rows = [row._asdict() | (unscored if row.error else {}) for row in table]
        report["candidates"] = [
            {name: row[name] for name in row if name != "result"} for row in rows
        ]
    return report


def fit(options: Namespace) -> None:
    check_outputs([options.output, options.plot], [options.data])
    check_picture(options.plot)
    table = read_table(options, options.columns, options.weights).complete()
    X, weights = table.values, None
    if options.weights is not None:
        X, weights = X[:, :-1], X[:, -1]
    shared: dict[str, Any] = {"sample_weight": weights, "rng": options.seed}
    if isinstance(options.components, range):
        kinds = options.covariance or COVARIANCE_TYPES
        chosen = selection.select(
            X, options.components, covariance_type=kinds, criterion=options.criterion, **shared
        )
        result, candidates = chosen.best, chosen.table
    else:
        result = single.fit(
            X, options.components, covariance_type=options.covariance or "full", **shared
        )
        candidates = None
    names = table.names and table.names[: X.shape[1]]
    bare = result.mixture
    named = Mixture(bare.weights, bare.means, bare.covariances, bare.covariance_type, names)
    result = dataclasses.replace(result, mixture=named)
    if options.output:
        result.mixture.save(options.output)
    if options.json:
        print(json.dumps(_report(result, len(X), candidates)))
    else:
        print(
            *[f"{candidates!r}\n\n"] * (candidates is not None),
            f"{counted(len(X), 'row')}: {result!r}",
            sep="",
        )
    _draw(options.plot, result.mixture, X, weights)


def _draw(path: str | None, mixture: Mixture, X: Any = None, weights: Any = None) -> None:
    if path is not None:
        from .. import plot

        save_picture(plot.overview(mixture, X, sample_weight=weights), path)


def show(options: Namespace) -> None:
    check_outputs([options.plot], [options.model])
    check_picture(options.plot)
    mixture = Mixture.load(options.model)
    if options.json:
        print(json.dumps(_as_json(mixture)))
    else:
        print(headline(mixture), component_table(mixture, None, **_WHOLE_TABLE), sep="\n")
    _draw(options.plot, mixture)


def _read_for(options: Namespace) -> tuple[Mixture, Table]:
    check_outputs([options.output], [options.model, options.data])
    mixture = Mixture.load(options.model)
    wanted = options.columns
    if wanted and mixture.columns and set(wanted) == set(mixture.columns):
        wanted = list(mixture.columns)
    table = read_table(options, wanted, None, mixture)
    if (width := table.values.shape[1]) != mixture.n_features:
        raise ValueError(
            f"{options.data} has {counted(width, 'column')}, but the model has "
            f"{mixture.n_features}; choose them with --columns"
        )
    return mixture, table


def _scored(
    table: Table, method: Callable[[np.ndarray], np.ndarray], width: int
) -> Iterator[np.ndarray]:
    """One row for each of the table's; NaN where that has a missing cell."""
    for block in blocks_of(table.values, width):
        usable = ~np.isnan(block).any(axis=1) if table.has_gaps else slice(None)
        results = np.full((len(block), width), np.nan)
        results[usable] = method(block[usable]).reshape(-1, width)
        yield results


def predict(options: Namespace) -> None:
    mixture, table = _read_for(options)
    names, method = ["component"], mixture.predict
    if options.proba:
        names, method = [f"p{k}" for k in range(mixture.n_components)], mixture.predict_proba
    write_table(
        options.output,
        names,
        len(table.values),
        _scored(table, method, len(names)),
        int(not options.proba),
    )


def score(options: Namespace) -> None:
    mixture, table = _read_for(options)
    write_table(
        options.output, ["log_density"], len(table.values), _scored(table, mixture.logpdf, 1)
    )


def sample(options: Namespace) -> None:
    check_outputs([options.output], [options.model])
    mixture, rng = Mixture.load(options.model), np.random.default_rng(options.seed)
    step = 1 + 2**16 // mixture.n_features
    draws = (
        mixture.sample(min(step, options.rows - first), rng)
        for first in range(0, options.rows, step)
    )
    blocks = (np.column_stack(drawn) if options.labels else drawn[0] for drawn in draws)
    names = [*column_labels(mixture), *["component"] * options.labels]
    write_table(options.output, names, options.rows, blocks, int(options.labels))
