"""`fastem fit` and `show`: the commands that describe a model."""

import json
from argparse import Namespace
from typing import Any

from ..core.hyperparameters import Prior
from ..fitting import selection, single
from ..fitting.result import FitResult
from ..mixture import Mixture
from ..mixture.formatting import as_text, components, headline
from ..sources.files.tables import Table, read_table
from ..sources.wording import counted
from .inputs import open_data, report
from .output import check_model_name, check_outputs, check_picture, save_picture

_PRIORS = {"auto": "auto", "none": None, "conjugate": Prior()}
_WHOLE_TABLE = {"most_rows": 2**31, "most_columns": 8}


def _as_json(mixture: Mixture) -> dict[str, Any]:
    return {
        "n_components": mixture.n_components,
        "covariance_type": mixture.covariance_type,
        "columns": mixture.columns,
        "labels": mixture.labels,
        "noise_weight": mixture.noise_weight,
        "noise_density": mixture.noise_density,
        **{name: getattr(mixture, name).tolist() for name in ("weights", "means", "covariances")},
    }


def _summary(result: FitResult, n_rows: int, table: selection.Table | None) -> dict[str, Any]:
    names = ("log_likelihood", "bic", "aic", "n_iter", "converged", "n_missing")
    summary = _as_json(result.mixture) | {name: getattr(result, name) for name in names}
    summary |= {"n_rows": n_rows, "degenerate": result.degenerate.tolist()}
    summary["covariance_model"] = result.covariance_type
    if table is not None:
        unscored = {"score": None, "log_likelihood": None}
        rows = [row._asdict() | (unscored if row.error else {}) for row in table]
        summary["candidates"] = [
            {name: row[name] for name in row if name != "result"} for row in rows
        ]
    return summary


def _fitted(options: Namespace, table: Table) -> tuple[FitResult, selection.Table | None]:
    settings: dict[str, Any] = {"rng": options.seed, "noise": options.noise}
    settings["prior"] = _PRIORS[options.prior]
    if options.covariance:
        settings["covariance_type"] = options.covariance
    if isinstance(options.components, range):
        chosen = selection.select(
            table, options.components, criterion=options.criterion, **settings
        )
        return chosen.best, chosen.table
    settings["method"] = options.method
    return single.fit(table, options.components or len(table.label_names or ()), **settings), None


def fit(options: Namespace) -> None:
    check_picture(options.plot)
    with open_data(options, [options.output, options.plot], "none") as reader:
        check_model_name(options.output)
        table = read_table(
            reader,
            options.columns,
            weights=options.weights,
            labels=options.labels,
            drops_missing=options.drop_missing,
        )
    report(table, "their rows are fitted by the other cells")
    (result, candidates), X = _fitted(options, table), table.values
    if options.output:
        result.mixture.save(options.output)
    if options.json:
        print(json.dumps(_summary(result, len(X), candidates)))
    else:
        leaders = [*candidates._leaders(), ""] if candidates else []
        print(as_text([*leaders, f"{counted(len(X), 'row')}: {result!r}"]))
    _draw(options.plot, result.mixture, X, table.weights)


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
        print(as_text([headline(mixture), *components(mixture, None, None, **_WHOLE_TABLE)]))
    _draw(options.plot, mixture)
