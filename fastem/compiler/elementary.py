"""Exponential and logarithm on vectors. Numba's are scalar calls."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from .simd import lanewise


@functools.cache
def _interpolant(function: Callable[..., Any], degree: int, low: float, high: float) -> list[float]:
    """Coefficients, highest first, of a Chebyshev fit: within a bit of the minimax polynomial."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, domain=(low, high))
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


def _exp2_slope(x: Any) -> Any:
    return np.expm1(x * math.log(2)) / x


def _atanh_ratio(square: Any) -> Any:
    return 2 * np.arctanh(np.sqrt(square)) / np.sqrt(square)


def _horner(builder: Any, x: Any, coefficients: list[float]) -> Any:
    result = x.type(coefficients[0])
    for coefficient in coefficients[1:]:
        product = builder.fmul(result, x, flags=["contract"])
        result = builder.fadd(product, x.type(coefficient), flags=["contract"])
    return result


def _format(group: Any) -> tuple[Any, int]:
    """The integer vector of the same width as a register of `group`, and the mantissa's bits."""
    bits = group.dtype.bitwidth
    return ir.VectorType(ir.IntType(bits), group.lanes), {32: 23, 64: 52}[bits]


@intrinsic
def exp2(_: Any, group: Any) -> Any:
    """2**x, for results that are normal numbers; exactly 1 at 0."""
    integers, mantissa = _format(group)
    coefficients = [*_interpolant(_exp2_slope, 9 if mantissa == 52 else 5, -0.5, 0.5), 1.0]

    def emit(builder: Any, x: Any) -> Any:
        rounder = x.type(1.5 * 2.0**mantissa)  # adding it leaves round(x) in the lowest bits
        rounded = builder.fadd(x, rounder, flags=["contract"])
        fraction = builder.fsub(
            x, builder.fsub(rounded, rounder, flags=["contract"]), flags=["contract"]
        )
        exponent = builder.shl(builder.bitcast(rounded, integers), integers(mantissa))
        power = builder.bitcast(_horner(builder, fraction, coefficients), integers)
        return builder.bitcast(builder.add(power, exponent), x.type)

    return lanewise(emit, group)


@intrinsic
def log(_: Any, group: Any) -> Any:
    """The natural logarithm of finite values that are at least 1."""
    integers, mantissa = _format(group)
    coefficients = _interpolant(_atanh_ratio, 7 if mantissa == 52 else 2, 0.0, 0.0295)

    def emit(builder: Any, x: Any) -> Any:
        # x = 2**e * m with m near 1, and log(m) = 2 atanh((m - 1) / (m + 1)).
        bits = builder.bitcast(x, integers)
        low = builder.bitcast(x.type(math.sqrt(0.5)), integers)
        e = builder.lshr(builder.sub(bits, low), integers(mantissa))
        m = builder.bitcast(builder.sub(bits, builder.shl(e, integers(mantissa))), x.type)
        ratio = builder.fdiv(builder.fsub(m, x.type(1)), builder.fadd(m, x.type(1)))
        series = _horner(builder, builder.fmul(ratio, ratio), coefficients)
        rounder = x.type(2.0**mantissa)  # only AVX-512 converts 64-bit integers directly
        whole = builder.bitcast(builder.or_(e, builder.bitcast(rounder, integers)), x.type)
        octaves = builder.fmul(builder.fsub(whole, rounder), x.type(math.log(2)))
        return builder.fadd(octaves, builder.fmul(ratio, series))

    return lanewise(emit, group)
