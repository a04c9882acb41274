"""Draw random rows from a model."""

import numpy as np

from ..core.generation import look_up, shape_noise, shape_wide_noise
from ..core.model.buffers import Model
from ..core.team import workers_for
from ..sources.threads import run_each, thread_count

_BLOCK_VALUES = 2**16
_SORTED_SIDE = 32  # from here up, sharing a factor among rows saves more than sorting them costs


def draw_rows(
    model: np.ndarray, n: int, rng: np.random.Generator, labels: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their labels, which are drawn unless given.

    Each block has a generator of its own, so the result does not depend on the threads.
    """
    shape, cumulative = Model(model).shape, Model(model).parameters.weights.cumsum()
    cumulative, cells = cumulative / cumulative[-1], 32 << shape.K.bit_length()
    guide = cumulative.searchsorted(np.arange(cells) / cells, "right")
    X, chosen = np.empty((n, shape.D)), np.empty(n, np.intp) if labels is None else labels
    step, entropy = 1 + _BLOCK_VALUES // shape.D, rng.integers(2**63, size=2).tolist()

    def draw_block(_: int, index: int) -> None:
        first = index * step
        generator = np.random.Generator(np.random.SFC64([*entropy, first]))
        block, block_labels = X[first : first + step], chosen[first : first + step]
        if labels is None:
            look_up(cumulative, guide, generator.random(len(block)), block_labels)
        generator.standard_normal(out=block)
        noisy = np.flatnonzero(block_labels == shape.K) if shape.noise else slice(0)
        block_labels[noisy] = 0
        if shape.matrix_side < _SORTED_SIDE:
            shape_noise(model, block_labels, block)
        else:
            shape_wide_noise(model, block_labels, block_labels.argsort(), block)
        if shape.noise:
            box = Model(model).parameters.noise_box
            block[noisy], block_labels[noisy] = (
                generator.uniform(box[0], box[1], block[noisy].shape),
                -1,
            )

    work, n_blocks = X.size * (300 + 4 * shape.matrix_side), -(-n // step)
    run_each(draw_block, n_blocks, workers_for(work, min(thread_count(None), n_blocks)), work)
    return X, chosen
