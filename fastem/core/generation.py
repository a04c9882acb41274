"""Turn random numbers into rows of a model."""

from typing import Any

import numpy as np

from ..compiler.blocks import LANES, load_first
from ..compiler.jit import entry, inlined
from ..compiler.memory import Doubles, address_of, matrix, pointer_to
from ..compiler.simd import filled, total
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


@inlined
def _shape_four(rows: Any, D: int, mean: Doubles, scales: Doubles, lower: Doubles) -> None:
    """As `shape_noise`, on four rows that share each read of a factor. A row may be repeated."""
    for j in range(D - 1, -1, -1):
        s0 = s1 = s2 = s3 = filled(lower, 0, 1)
        for i in range(0, j + 1, LANES):
            n = j + 1 - i
            factor = load_first(lower + triangle(j) + i, n, 1)
            s0 += factor * load_first(rows[0] + i, n, 1)
            s1 += factor * load_first(rows[1] + i, n, 1)
            s2 += factor * load_first(rows[2] + i, n, 1)
            s3 += factor * load_first(rows[3] + i, n, 1)
        rows[0][j], rows[1][j] = mean[j] + total(s0) / scales[j], mean[j] + total(s1) / scales[j]
        rows[2][j], rows[3][j] = mean[j] + total(s2) / scales[j], mean[j] + total(s3) / scales[j]


@entry
def shape_wide_noise(
    model: np.ndarray, labels: np.ndarray, order: np.ndarray, noise: np.ndarray
) -> None:
    """As `shape_noise`, for wide covariance matrices. `order` sorts the labels."""
    view, first = Model(model), 0
    form, rows = view.double_form, matrix(pointer_to(address_of(noise), np.float64), view.D)
    while first < len(order):
        k, last = labels[order[first]], min(first + 3, len(order) - 1)
        while labels[order[last]] != k:
            last -= 1
        second, third = min(first + 1, last), min(first + 2, last)
        four = rows[order[first]], rows[order[second]], rows[order[third]], rows[order[last]]
        lower = form.lowers[owner(view, k)]
        _shape_four(four, view.D, view.parameters.means[k], form.scales[k], lower)
        first = last + 1
