"""Write tables and pictures: whole or not at all, and never over an input."""

import codecs
import csv
import gzip
import io
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np

from ..mixture.files import destination, writing

FORMULA_STARTS = ("=", "+", "-", "@")


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str]) -> None:
    """Refuse at once what could only fail, or do harm, after the work is done."""
    paths = [path for path in outputs if path is not None]
    if len({destination(path) for path in paths}) < len(paths):
        raise ValueError(f"two outputs would both be written to {paths[0]}")
    for path in paths:
        if os.path.exists(path) and any(os.path.samefile(path, source) for source in inputs):
            raise ValueError(f"{path} is an input, and will not be written over")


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


def write_table(
    path: str | None,
    names: Sequence[str],
    n_rows: int,
    blocks: Iterable[np.ndarray],
    whole: int = 0,
) -> None:
    """Write blocks of rows. The last `whole` columns hold integers; NaN is an empty cell, or -1."""
    suffixes = Path(path or "").name.lower().split(".")[1:]
    if suffixes[-1:] in (["parquet"], ["npz"], ["xlsx"]):
        raise ValueError(f"cannot write {path}: the output may be .csv, .tsv or .npy")
    delimiter = "\t" if "tsv" in suffixes else ","
    if path is None:
        _write_text(sys.stdout, delimiter, names, blocks, whole)
        return
    with writing(path) as file:
        if suffixes[-1:] == ["npy"]:
            _write_array(file, (n_rows, len(names)), blocks, whole == len(names))
        elif suffixes[-1:] == ["gz"]:
            with io.TextIOWrapper(
                gzip.GzipFile("", "wb", fileobj=file), "utf-8", newline=""
            ) as text:
                _write_text(text, delimiter, names, blocks, whole)
        else:
            _write_text(codecs.getwriter("utf-8")(file), delimiter, names, blocks, whole)


def _write_array(
    file: BinaryIO, shape: tuple[int, int], blocks: Iterable[np.ndarray], is_whole: bool
) -> None:
    dtype = np.dtype(np.int64 if is_whole else np.float64)
    header = {
        "descr": dtype.str,
        "fortran_order": False,
        "shape": shape if shape[1] > 1 else shape[:1],
    }
    np.lib.format.write_array_header_1_0(file, header)
    for block in blocks:
        file.write(
            (np.nan_to_num(block, nan=-1) if is_whole else block).astype(dtype, order="C").data
        )


def _write_text(
    file: TextIO | codecs.StreamWriter,
    delimiter: str,
    names: Sequence[str],
    blocks: Iterable[np.ndarray],
    whole: int,
) -> None:
    # An apostrophe keeps a spreadsheet from running a name as a formula.
    header = ["'" + name if name.startswith(FORMULA_STARTS) else name for name in names]
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerow(header)
    row = delimiter.join(["%r"] * (len(names) - whole) + ["%.0f"] * whole) + "\n"
    for block in blocks:
        text = row * len(block) % tuple(block.ravel().tolist())
        file.write(text.replace("nan", '""' if len(names) == 1 else ""))  # a blank line is no row
