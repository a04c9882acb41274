"""Draw random rows from a model."""

import numpy as np

from .core.buffers import Model, has_matrices, owner
from .kernels.jit import entry
from .kernels.linalg import dot, triangle
from .kernels.memory import address_of, pointer_to

_BLOCK_VALUES = 2**16


@entry
def _look_up(cumulative: np.ndarray, picks: np.ndarray, labels: np.ndarray) -> None:
    """`np.searchsorted`, without its mispredicted branches."""
    for i in range(len(picks)):
        k, candidates = 0, len(cumulative)
        while candidates > 1:
            half = candidates // 2
            k += half * (cumulative[k + half - 1] <= picks[i])
            candidates -= half
        labels[i] = k


@entry
def _shape_noise(model: np.ndarray, labels: np.ndarray, noise: np.ndarray) -> None:
    """Turn each row of standard normals into a row of its component."""
    view = Model(model)
    form, means, D, is_matrix = view.double_form, view.parameters.means, view.D, has_matrices(view)
    for i in range(len(labels)):
        k, row = labels[i], pointer_to(address_of(noise), np.float64) + i * D
        lower, mean, scales = form.lowers[owner(view, k)], means[k], form.scales[k]
        for j in range(D - 1, -1, -1):
            value = row[j] + dot(lower + triangle(j), row, j) if is_matrix and j else row[j]
            row[j] = mean[j] + value / scales[j]


def draw_labels(weights: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    labels, cumulative = np.empty(n, np.intp), weights.cumsum()
    for first in range(0, n, _BLOCK_VALUES):
        block = labels[first : first + _BLOCK_VALUES]
        _look_up(cumulative / cumulative[-1], rng.random(len(block)), block)
    return labels


def draw_rows(model: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    X = np.empty((len(labels), Model(model).D))
    step = 1 + _BLOCK_VALUES // X.shape[1]
    for first in range(0, len(X), step):
        _shape_noise(
            model, labels[first : first + step], rng.standard_normal(out=X[first : first + step])
        )
    return X
