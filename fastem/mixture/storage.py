"""The saved form of a mixture: a versioned .npz, without pickle."""

import io
from typing import Any

import numpy as np

from .files import FilePath, writing

FORMAT = 1
_VERSION_KEY = "fastem_format"


def write(
    path: FilePath, weights: Any, means: Any, covariances: Any, covariance_type: str, columns: Any
) -> None:
    arrays: dict[str, Any] = {
        _VERSION_KEY: FORMAT,
        "weights": weights,
        "means": means,
        "covariances": covariances,
        "covariance_type": covariance_type,
        "columns": np.array(columns or (), str),
    }
    archive = io.BytesIO()  # a zip is written with seeks, which a file open for appending ignores
    np.savez(archive, **arrays)
    with writing(path) as file:
        file.write(archive.getbuffer())


def read(path: FilePath) -> tuple[Any, ...]:
    """The arguments that `write` was given."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is not a fastem model")
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as saved:
                version = int(saved[_VERSION_KEY]) if _VERSION_KEY in saved else None
                if version == FORMAT:
                    parameters = (saved[name] for name in ("weights", "means", "covariances"))
                    return (
                        *parameters,
                        str(saved["covariance_type"]),
                        saved["columns"].tolist() or None,
                    )
        except Exception as error:  # zipfile and NumPy have a different one for each kind of damage
            raise ValueError(f"{path} is damaged: {error}") from error
    if version is None or version < 1:
        raise ValueError(f"{path} is not a fastem model")
    raise ValueError(
        f"{path} has format {version}, and needs a newer fastem: this one reads up to {FORMAT}"
    )
