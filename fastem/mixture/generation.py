"""Draw random rows from a model."""

from collections import deque

import numpy as np

from ..compiler.jit import entry
from ..compiler.memory import address_of, pointer_to
from ..core.buffers import Model, has_matrices, owner, shape_of
from ..kernels.linalg import dot, triangle
from ..sources.threads import hands_for, run_together, thread_count

_BLOCK_VALUES = 2**16


@entry
def _look_up(
    cumulative: np.ndarray, guide: np.ndarray, picks: np.ndarray, labels: np.ndarray
) -> None:
    """`np.searchsorted`, from a guide so fine that its guess is nearly always right."""
    for i in range(len(picks)):
        k = guide[int(picks[i] * len(guide))]
        while cumulative[k] <= picks[i]:
            k += 1
        labels[i] = k


@entry
def _shape_noise(model: np.ndarray, labels: np.ndarray, noise: np.ndarray) -> None:
    """Turn each row of standard normals into a row of its component."""
    view = Model(model)
    form = view.double_form
    means = view.parameters.means
    D = view.D
    is_matrix = has_matrices(view)
    for i in range(len(labels)):
        k, row = labels[i], pointer_to(address_of(noise), np.float64) + i * D
        lower, mean, scales = form.lowers[owner(view, k)], means[k], form.scales[k]
        for j in range(D - 1, -1, -1):
            value = row[j] + dot(lower + triangle(j), row, j) if is_matrix and j else row[j]
            row[j] = mean[j] + value / scales[j]


def draw_rows(
    model: np.ndarray, n: int, rng: np.random.Generator, labels: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their labels, which are drawn unless given.

    Each block has a generator of its own, so the result does not depend on the threads.
    """
    shape, cumulative = shape_of(model), Model(model).parameters.weights.cumsum()
    cumulative, cells = cumulative / cumulative[-1], 32 << shape.K.bit_length()
    guide = cumulative.searchsorted(np.arange(cells) / cells, "right")
    X, chosen = np.empty((n, shape.D)), np.empty(n, np.intp) if labels is None else labels
    step, entropy = 1 + _BLOCK_VALUES // shape.D, rng.integers(2**63, size=2).tolist()
    firsts = iter(range(0, n, step))

    def task(_: int) -> None:
        for first in firsts:
            generator = np.random.Generator(np.random.SFC64([*entropy, first]))
            block, block_labels = X[first : first + step], chosen[first : first + step]
            if labels is None:
                _look_up(cumulative, guide, generator.random(len(block)), block_labels)
            _shape_noise(model, block_labels, generator.standard_normal(out=block))

    work = X.size * (300 + 4 * shape.matrix_side)
    hands = hands_for(work, min(thread_count(None), -(-n // step)))
    run_together(task, hands, work, cancel=lambda: deque(firsts, maxlen=0).clear())
    return X, chosen
