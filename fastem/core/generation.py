"""Turn random numbers into rows of a model."""

import numpy as np

from ..compiler.jit import entry
from ..compiler.memory import address_of, pointer_to
from ..kernels.linalg import dot, triangle
from .model.buffers import Model, owner


@entry
def look_up(
    cumulative: np.ndarray, guide: np.ndarray, picks: np.ndarray, labels: np.ndarray
) -> None:
    """`np.searchsorted`, from a guide so fine that its guess is nearly always right."""
    for i in range(len(picks)):
        k = guide[int(picks[i] * len(guide))]
        while cumulative[k] <= picks[i]:
            k += 1
        labels[i] = k


@entry
def shape_noise(model: np.ndarray, labels: np.ndarray, noise: np.ndarray) -> None:
    """Turn each row of standard normals into a row of its component."""
    view = Model(model)
    form = view.double_form
    means = view.parameters.means
    D = view.D
    is_matrix = view.matrices
    for i in range(len(labels)):
        k, row = labels[i], pointer_to(address_of(noise), np.float64) + i * D
        lower, mean, scales = form.lowers[owner(view, k)], means[k], form.scales[k]
        for j in range(D - 1, -1, -1):
            value = row[j] + dot(lower + triangle(j), row, j) if is_matrix and j else row[j]
            row[j] = mean[j] + value / scales[j]
