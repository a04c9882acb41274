"""Check where results are to go, and save pictures."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..mixture.files import destination, writing


def check_outputs(outputs: Iterable[str | None], inputs: Sequence[str | int]) -> None:
    """Refuse at once what could only fail, or do harm, after the work is done."""
    paths = [path for path in outputs if path is not None]
    if len({destination(path) for path in paths}) < len(paths):
        raise ValueError(f"two outputs would both be written to {paths[0]}")
    for path in paths:
        if os.path.isfile(path) and any(os.path.samefile(path, source) for source in inputs):
            raise ValueError(f"{path} is an input, and will not be written over")


def check_model_name(path: str | None) -> None:
    if Path(path or "").suffix.lower() in (".csv", ".tsv", ".parquet", ".json"):
        raise ValueError(f"cannot write {path}: -o saves the model, so end the name in .npz")


def check_picture(path: str | None) -> None:
    if path is not None:
        from ..plot.figures import Figure

        destination(path)
        if Path(path).suffix[1:].lower() not in Figure().canvas.get_supported_filetypes():
            raise ValueError(f"{path} is no picture's name: end it in .png, .svg or .pdf")


def save_picture(figure: Any, path: str) -> None:
    import matplotlib.pyplot as plt

    picture = io.BytesIO()  # some formats ask for their position in the file
    figure.savefig(picture, format=Path(path).suffix[1:].lower(), dpi=120)
    plt.close(figure)
    with writing(path) as file:
        file.write(picture.getbuffer())
