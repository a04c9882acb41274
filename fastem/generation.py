"""Draw random rows from a model."""

import numpy as np

from .core.buffers import Model, has_matrices, owner
from .kernels.jit import entry
from .kernels.linalg import dot, triangle
from .kernels.memory import address_of, pointer_to

_BLOCK_VALUES = 2**16


@entry
def _shape_noise(
    model: np.ndarray,
    cumulative: np.ndarray,
    picks: np.ndarray,
    noise: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Label each row by its uniform pick, and turn its standard normals into that component's."""
    view = Model(model)
    form, means, K, D = view.double_form, view.parameters.means, view.K, view.D
    for i in range(len(picks)):
        k, candidates = 0, K
        while candidates > 1:  # a binary search without branches to mispredict
            half = candidates // 2
            k += half * (cumulative[k + half - 1] <= picks[i])
            candidates -= half
        labels[i] = k
        row, lower = pointer_to(address_of(noise), np.float64) + i * D, form.lowers[owner(view, k)]
        for j in range(D - 1, -1, -1):
            value = dot(lower + triangle(j), row, j + 1) if has_matrices(view) else row[j]
            row[j] = means[k, j] + value / form.scales[k, j]


def draw_rows(model: np.ndarray, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    view = Model(model)
    X, labels = np.empty((n, view.D)), np.empty(n, np.intp)
    cumulative = view.parameters.weights.cumsum()
    cumulative /= cumulative[-1]
    step = 1 + _BLOCK_VALUES // view.D
    for first in range(0, n, step):
        block = rng.standard_normal(out=X[first : first + step])
        _shape_noise(model, cumulative, rng.random(len(block)), block, labels[first : first + step])
    return X, labels
