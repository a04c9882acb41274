"""Read what release 0.1.0 pickled: the raw buffers of `fit_many`'s results, and an `OnlineEM`."""

from typing import Any, NamedTuple

import numpy as np

from ..core.model.shape import Shape
from ..mixture import Mixture
from ..mixture.parameters import public_shape
from .result import FitResult

_SLOTS = 5, 8, 11  # of the offset, rows and columns of the weights, the means and the covariances


class _Batch(NamedTuple):
    shape: Shape
    outcomes: np.ndarray
    parameters: np.ndarray
    collapsed: np.ndarray
    histories: np.ndarray

    def result(self, row: int, columns: tuple[str, ...] | None) -> FitResult:
        _, n_iter, n_passes, converged, weight = self.outcomes[row].tolist()
        buffer, shape = self.parameters[row], self.shape
        places = (buffer[slot : slot + 3].astype(int) for slot in _SLOTS)
        weights, means, covariances = (buffer[at:][: m * n].reshape(m, n) for at, m, n in places)
        covariances = covariances.reshape(public_shape(shape))
        history = self.histories[row, : int(n_iter) + 1].copy()
        return FitResult(
            mixture=Mixture(weights[0], means, covariances, shape.covariance_type, columns),
            history=history,
            objective=history,
            regularised=np.zeros(shape.K, bool),
            covariance_type=shape.covariance_type,
            n_passes=int(n_passes),
            converged=bool(converged),
            degenerate=self.collapsed[row] > 0,
            total_weight=weight,
            n_parameters=shape.free_parameters(),
        )


def online_state(old: dict[str, Any]) -> dict[str, Any]:
    """It has no summary of its rows, so it carries on with the `forgetting` that it had."""
    same = "_shape", "_forgetting", "_threads", "_seed", "_columns", "_steps"
    same_rows = "_X", "_weights", "_waiting", "_latest", "n_rows"
    waiting, block = old["_waiting"], len(old["_X"])
    weight = float(old["_weight_seen"] - old["_weights"][:waiting].sum())
    return {name: old[name] for name in same + same_rows} | {
        "_estimate": (old["_current"], old["_floor"], weight, old["_rows_seen"] - waiting),
        "_init": None if block else old["_current"],
        "_prior": "auto",
        "_reg_covar": np.array(old["_reg_covar"]),
        "_block": block,
        "_summary": {"size": 0},
        "_earlier": None,
        "_constants": {},
    }
