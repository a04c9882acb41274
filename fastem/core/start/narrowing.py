"""Where a search is slow, it runs in float32, at twice the speed. It only ranks starts."""

import numpy as np

from ...compiler.jit import helper, inlined, portable
from ...compiler.memory import vector_at
from ...compiler.table import routine
from ...compiler.views import Rows, viewer
from ...kernels.pack import pack
from ..data import Data

_SLOW_PASS = 1e8  # multiply-adds on the sample; less does not repay compiling the float32 kernels

_narrowing = viewer(pack, written=False, narrows=True)


@portable
def single_pays(rows: int, row_work: int, D: int) -> bool:
    """In few columns the time goes to what float32 does not speed up."""
    return rows * float(row_work) >= _SLOW_PASS and D >= 8


@helper
def _copier() -> int:
    return _narrowing(vector_at(0, 0, np.float64)).copy_single


@routine
def single_copier() -> int:
    """The address of the code that packs float64 values into a float32 tile."""
    return _copier()


@inlined
def with_copier(data: Data, copy_single: int) -> Data:
    """Rows may be taken in float32 if they have such code, and not if it is 0."""
    X = data.X
    layout = X.address, X.n, X.columns, X.row_stride, X.column_stride
    rows = Rows(*layout, X.copy_double, copy_single, X.width, X.largest)
    return Data(rows, data.weights, data.labels, data.host)
