"""Keep rows on disk, so that memory does not grow with them."""

import tempfile
from collections.abc import Iterable

import numpy as np


def spool(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Gather blocks of rows in a temporary file, and map that."""
    n_rows, row_shape = 0, (0,)
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block, np.float64).data)
            n_rows, row_shape = n_rows + len(block), block.shape[1:]
        if not file.tell():
            raise ValueError("there is no row of numbers to use")
        file.flush()
        return np.memmap(file, np.float64, "r", shape=(n_rows, *row_shape))
