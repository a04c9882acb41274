"""A fitted model: scoring, sampling, conditioning, quantiles, saving and printing."""

from .mixture import Mixture

__all__ = ["Mixture"]
