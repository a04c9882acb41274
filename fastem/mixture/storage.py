"""The saved form of a mixture: a versioned .npz, without pickle."""

import io
from typing import Any

import numpy as np

from .files import FilePath, writing

FORMAT = 2
"""The newest. It adds labels and noise, and a mixture without those is written in format 1."""

_VERSION_KEY = "fastem_format"


def write(
    path: FilePath,
    weights: Any,
    means: Any,
    covariances: Any,
    covariance_type: str,
    columns: Any,
    labels: Any,
    noise_weight: float,
    noise_box: Any,
) -> None:
    arrays: dict[str, Any] = {
        _VERSION_KEY: 1,
        "weights": weights,
        "means": means,
        "covariances": covariances,
        "covariance_type": covariance_type,
        "columns": np.array(columns or (), str),
    }
    if labels or noise_box is not None:
        arrays |= {_VERSION_KEY: FORMAT, "labels": np.array(labels or (), str)}
        arrays |= {
            "noise_weight": noise_weight,
            "noise_box": () if noise_box is None else noise_box,
        }
    archive = io.BytesIO()  # a zip is written with seeks, which a file open for appending ignores
    np.savez(archive, **arrays)
    with writing(path) as file:
        file.write(archive.getbuffer())


def _arguments(saved: Any, version: int | None) -> tuple[Any, ...]:
    parameters = (saved[name] for name in ("weights", "means", "covariances"))
    arguments = *parameters, str(saved["covariance_type"]), saved["columns"].tolist() or None
    if version == 1:
        return arguments
    noise = float(saved["noise_weight"]), box if (box := saved["noise_box"]).size else None
    return *arguments, saved["labels"].tolist() or None, *noise


def read(path: FilePath) -> tuple[Any, ...]:
    """The arguments that `write` was given."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is not a fastem model")
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as saved:
                version = int(saved[_VERSION_KEY]) if _VERSION_KEY in saved else None
                if version in range(1, FORMAT + 1):
                    return _arguments(saved, version)
        except Exception as error:  # zipfile and NumPy have a different one for each kind of damage
            raise ValueError(f"{path} is damaged: {error}") from error
    if version is None or version < 1:
        raise ValueError(f"{path} is not a fastem model")
    raise ValueError(
        f"{path} has format {version}, and needs a newer fastem: this one reads up to {FORMAT}"
    )
