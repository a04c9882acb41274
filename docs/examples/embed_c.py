"""Compile a C routine with the system's compiler, and have it run EM through fastem's pointers."""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import fastem
from fastem import capi, core

SOURCE = r"""
#include <stddef.h>
#include "fastem.h"

/* Start from the first rows as means, and take some EM steps. Returns NULL or an error. */
const char *run_em(const fastem_api *em, double *rows, int64_t n, int64_t steps,
                   fastem_buffer *workspace, fastem_buffer *statistics, fastem_buffer *model)
{
    enum { K = 3, D = 2 };
    const fastem_matrix X = {rows, FASTEM_FLOAT64, n, D, D, 1};

    if (em->abi_version != FASTEM_ABI_VERSION)
        return "fastem.h is not this fastem's";
    for (int k = 0; k < K; k++) {
        em->weights(model)[k] = 1.0 / K;
        for (int j = 0; j < D; j++) {
            em->means(model)[k * D + j] = rows[k * D + j];
            em->covariances(model)[(k * D + j) * D + j] = 1.0;
        }
    }
    int64_t status = em->prepare(model);
    while (status == FASTEM_OK && steps-- > 0)
        status = em->step(&X, NULL, workspace, statistics, model);
    return status == FASTEM_OK ? NULL : em->message(status);
}
"""

with tempfile.TemporaryDirectory() as folder:
    source, library = Path(folder, "em.c"), Path(folder, "em.so")
    source.write_text(SOURCE)
    flags = ["-O2", "-Wall", "-shared", "-fPIC", f"-I{capi.include_dir()}"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
    run_em = ctypes.CDLL(str(library)).run_em
run_em.restype = ctypes.c_char_p

X = fastem.datasets.bivariate(rng=0).X
model = core.new_model(n_components=3, n_features=2)
buffers = core.new_workspace(model), core.new_statistics(model), model
error = run_em(
    capi.table(),
    ctypes.c_void_p(X.ctypes.data),
    ctypes.c_int64(len(X)),
    ctypes.c_int64(25),
    *(ctypes.byref(capi.Buffer(buffer)) for buffer in buffers),
)
assert error is None, error

start = fastem.Mixture(np.full(3, 1 / 3), X[:3], [np.eye(2)] * 3)
in_python = fastem.fit(X, 3, init=start, method="em", tol=0, max_iter=25).mixture
np.testing.assert_allclose(core.means(model), in_python.means, rtol=1e-12)
print("C and Python agree on the means:", core.means(model).round(3).tolist())
