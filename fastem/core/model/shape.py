"""The shape of a model: all that decides the sizes of its buffers, and the code that it needs."""

from typing import Any, NamedTuple

from ...compiler.jit import portable
from .kinds import KINDS, Storage, kind_of, unconstrained

PARAMETER_NAMES = ("weights", "means", "covariances")
FIXED_WEIGHTS, FIXED_MEANS, FIXED_COVARIANCES = 1, 2, 4


class Shape(NamedTuple):
    K: int
    D: int
    kind: int  # the index in KINDS
    missing: bool = False  # rows may have missing cells
    labelled: bool = False  # rows may have known labels
    noise: bool = False  # there is a noise component, whose weight follows the K others
    conjugate: bool = False  # it has room for a stated prior
    variational: bool = False  # it describes a posterior under that prior

    @property
    def n_weights(self) -> int:
        return self.K + self.noise

    @property
    def plain(self) -> "Shape":
        """That of the fitted `Mixture`."""
        return Shape(self.K, self.D, unconstrained(self.kind), noise=self.noise)

    @property
    def covariance_type(self) -> str:
        return KINDS[self.kind].name

    @property
    def storage(self) -> Storage:
        return KINDS[self.kind].storage

    @property
    def covariances(self) -> tuple[int, int, int]:
        """How many there are, and the rows and columns of each."""
        matrices, shared, isotropic = self.storage
        return 1 if shared else self.K, self.D if matrices else 1, 1 if isotropic else self.D

    @property
    def matrix_side(self) -> int:
        """D if the covariances are matrices, else 0."""
        return self.D if self.storage.matrices else 0

    @property
    def row_work(self) -> int:
        """The multiply-adds that a pass spends on a row, roughly."""
        return self.K * (4 * self.D + 24) + self.covariances[0] * self.matrix_side**2 + 32

    @property
    def step_work(self) -> float:
        """The multiply-adds that could be done in the time of the rest of an iteration."""
        count, rows, columns = self.covariances
        return count * (4.0 * self.matrix_side**3 + 700 * rows * columns) + 8000 * self.K + 20_000

    def free_parameters(self, fixed: int = 0) -> int:
        K, D, kind, *_ = self
        density = self.noise
        counts = self.n_weights - 1, K * D, KINDS[kind].n_parameters(K, D), density
        return sum(count for bit, count in enumerate(counts) if not fixed >> bit & 1)


def new_shape(n_components: int, n_features: int, covariance_type: str) -> Shape:
    if n_components < 1 or n_features < 1:
        raise ValueError("a model needs at least one component and one column")
    return Shape(int(n_components), int(n_features), kind_of(covariance_type, n_features))


def fits_missing(missing: str) -> bool:
    """Whether this value of the option allows missing cells."""
    if missing not in ("fit", "raise"):
        raise ValueError(f"missing must be 'fit' or 'raise', not {missing!r}")
    return missing == "fit"


def fixed_bits(fixed: Any, option: str = "fixed") -> int:
    """From the names of the parameters that an option lists."""
    names = {fixed} if isinstance(fixed, str) else set(fixed)
    if unknown := names.difference(PARAMETER_NAMES):
        raise ValueError(f"{option} may name {PARAMETER_NAMES}, not {unknown.pop()!r}")
    return sum(1 << PARAMETER_NAMES.index(name) for name in names)


@portable
def are_alike(first: Any, second: Any) -> bool:
    """Whether two buffers were planned for the same shape."""
    is_same_size = first.K == second.K and first.D == second.D and first.kind == second.kind
    has_same_rows = first.missing == second.missing and first.labelled == second.labelled
    has_same_prior = first.conjugate == second.conjugate and first.variational == second.variational
    return is_same_size and has_same_rows and has_same_prior and first.noise == second.noise
