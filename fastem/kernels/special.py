"""The digamma function, and the sums of gamma functions that a Wishart distribution needs."""

import math

from ..compiler.jit import helper

_ASYMPTOTIC = 12.0  # from here on, the series is right to rounding


@helper
def digamma(x: float) -> float:
    """For a positive x."""
    steps = 0.0
    while x < _ASYMPTOTIC:
        steps, x = steps + 1 / x, x + 1
    r = 1 / (x * x)
    tail = 1 / 252 - r * (1 / 240 - r * (1 / 132 - r * 691 / 32760))
    return math.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r * tail)) - steps


@helper
def wishart_sums(dof: float, D: int) -> tuple[float, float]:
    """The sums of log gamma, and of digamma, over (dof - i) / 2 for i below D."""
    log_gammas = digammas = 0.0
    for first in range(min(D, 2)):  # the arguments form two chains, each in steps of 1
        x = (dof - (D - 1 - first)) / 2
        log_gamma, slope = math.lgamma(x), digamma(x)
        for _ in range(first, D, 2):
            log_gammas, digammas = log_gammas + log_gamma, digammas + slope
            log_gamma, slope, x = log_gamma + math.log(x), slope + 1 / x, x + 1
    return log_gammas, digammas
