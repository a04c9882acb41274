"""Register and tile sizes, in one place.

A tile holds a few hundred rows transposed: one *line* for each column of the data (or for each
component), with consecutive rows in the lanes of a register.
"""

import platform

from numba.core import codegen, config

FEATURES = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
).split(",")

REGISTER_BYTES = 64 if "+avx512f" in FEATURES else 32 if "+avx" in FEATURES else 16
_HAS_32_REGISTERS = REGISTER_BYTES == 64 or platform.machine().lower() in ("aarch64", "arm64")

STRIP = 4
"""Lines that a kernel works on at once."""

WIDE = 4 if _HAS_32_REGISTERS else 2
"""Registers that it takes from each line at once, so that STRIP * WIDE fill half of them."""

PRODUCT_LINES = 4 if _HAS_32_REGISTERS else 3 if "+fma" in FEATURES else 2
"""Lines that a matrix product takes with STRIP others at once. More save loads, until they spill.

Without fused multiply-adds, each product needs a register of its own.
"""

CHUNK_BYTES = WIDE * REGISTER_BYTES
"""Kernels round a tile's length up to whole chunks."""

LINE_BYTES = 4096
"""Long lines spread the cost of summing their lanes. Shorter ones were slower at every D and K."""

TILE = LINE_BYTES // 8
"""Rows in a float64 tile; a float32 tile has twice as many."""

LINE_STRIDE_BYTES = LINE_BYTES + 256  # a power of two would put every line in one cache set
LINE_DOUBLES = LINE_STRIDE_BYTES // 8
