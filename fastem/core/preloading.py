"""Load ahead of time all that a model could need, whatever its K and D turn out to be."""

import itertools

from . import needs
from .model.shape import Shape

# `needs` compares K and D with small thresholds, and looks at D's remainder by a few registers.
_COMPONENTS, _COLUMNS = (1, 1024), (*range(1, 129), 1024)

ALL_WORK = -1


def load_for_any_size(shape: Shape, single: bool, work: int) -> None:
    for K, D in itertools.product(_COMPONENTS, _COLUMNS):
        sized = shape._replace(K=K, D=D)
        needs.load_preparation(sized)
        needs.load(sized, single, work)
