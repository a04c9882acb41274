"""From the header's `fastem_options` to a status and to plans.

The library runs this as C, by way of `compiler.symbolic`, which limits how it may branch.
"""

import math
from typing import NamedTuple

from ..compiler.buffers import Plan
from ..core import needs
from ..core.estep.workspace import workspace_plan
from ..core.model.buffers import model_plan
from ..core.model.kinds import KINDS
from ..core.model.shape import Shape
from ..core.model.statistics import statistics_plan
from ..core.settings import MOST_ITERATIONS, new_settings
from ..core.status import BAD_ARGUMENT, NOT_LOADED, OK
from ..core.whole import fitter_plan


class Options(NamedTuple):
    n_components: int
    n_features: int
    covariance_type: int = 0  # the index in KINDS, or -1 for a name that is not there
    missing: bool = False
    labelled: bool = False
    noise: bool = False
    noise_density: float = 0
    reg_covar: float = 0
    float32: bool = False
    textbook: bool = False
    prior: bool = True
    n_init: int = 0
    max_iter: int = -1
    tol: float = -1


class Contents(NamedTuple):
    """What a library has the code for."""

    kinds: tuple[int, ...]
    missing: bool = True
    labelled: bool = True
    noise: bool = True


_SETTINGS = tuple(
    tuple(new_settings(method, None, None, None, prior) for prior in (None, "auto"))
    for method in ("auto", "em")
)
_IS_FOR_ONE_COLUMN = tuple(len(kind.name) == 1 for kind in KINDS)


def _is_amount(value: float) -> bool:
    return value >= 0 and value < math.inf


def status_of(options: Options, contents: Contents) -> int:
    kind = options.covariance_type
    flags = options.missing, options.labelled, options.noise
    choices = options.float32, options.textbook, options.prior
    faults = [
        *(flag != 0 and flag != 1 for flag in (*flags, *choices)),
        options.n_components < 1 or options.n_features < 1,
        kind < 0 or (options.n_features > 1 and _IS_FOR_ONE_COLUMN[kind]),
        options.n_init < 0 or options.max_iter < -1,
        not (options.tol == -1 or _is_amount(options.tol)),
        not (_is_amount(options.reg_covar) and _is_amount(options.noise_density)),
        options.noise_density > 0 and not options.noise,
    ]
    absences = [
        not sum(kind == each for each in contents.kinds),
        *(flag > is_built for flag, is_built in zip(flags, contents[1:], strict=True)),
    ]
    return BAD_ARGUMENT if sum(faults) else NOT_LOADED if sum(absences) else OK


def _shape(options: Options) -> Shape:
    K, D, kind, missing, labelled, noise, *_ = options
    return Shape(K, D, kind, missing=missing, labelled=labelled, noise=noise)


def model(options: Options) -> Plan:
    return model_plan(_shape(options))


def statistics(options: Options) -> Plan:
    return statistics_plan(_shape(options))


def workspace(options: Options) -> Plan:
    return workspace_plan(_shape(options), options.float32, sums_blocks=False)


def fitter(options: Options) -> Plan:
    usual = _SETTINGS[options.textbook][options.prior]
    max_iter = usual.max_iter if options.max_iter < 0 else options.max_iter
    settings = usual._replace(
        n_init=options.n_init,
        tol=usual.tol if options.tol < 0 else options.tol,
        tol_is_given=options.tol >= 0,
        max_iter=min(max_iter, MOST_ITERATIONS),
    )
    shape = _shape(options)
    work = needs.for_fit(shape, settings, False, None)
    return fitter_plan(shape, options.float32, settings, True, bool(work & needs.SINGLE_SEARCH))


PLANS = model, statistics, workspace, fitter
