"""Benchmarks. Each module is a command: `python -m bench.compare --help`."""

import os

AVX2 = os.environ.get("NUMBA_CPU_NAME") == "haswell"

if not AVX2:  # some machines hold OpenBLAS to older kernels, which would flatter fastem
    os.environ.pop("OPENBLAS_CORETYPE", None)
