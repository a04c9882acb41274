"""A fit's options, checked, with fastem's choices filled in."""

import warnings
from dataclasses import dataclass

from .checks import non_negative, whole_number
from .result import ConvergenceWarning

DEFAULT_TOL = 1e-6
DEFAULT_MAX_ITER = 1000


@dataclass(frozen=True)
class Settings:
    accelerated: bool
    n_init: int | None
    tol: float
    max_iter: int
    reg_covar: float

    @classmethod
    def checked(
        cls,
        method: str,
        n_init: int | None,
        tol: float | None,
        max_iter: int | None,
        reg_covar: float,
    ) -> "Settings":
        if method not in ("auto", "em"):
            raise ValueError(f"method must be 'auto' or 'em', not {method!r}")
        return cls(
            method == "auto",
            None if n_init is None else whole_number(n_init, "n_init", 1),
            DEFAULT_TOL if tol is None else non_negative(tol, "tol"),
            DEFAULT_MAX_ITER if max_iter is None else whole_number(max_iter, "max_iter", 0),
            non_negative(reg_covar, "reg_covar"),
        )

    def warn_unconverged(self, what: str) -> None:
        if self.tol > 0:  # at tol=0, running max_iter steps is what was asked for
            message = (
                f"{what} did not converge in {self.max_iter} iterations; raise max_iter or tol"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
