"""Exponential, logarithm and the normal distribution on vectors. Numba's are scalar calls."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import lanewise

GAUSSIAN_REACH = 40.0
"""Standard deviations beyond which a normal tail is below the least float64."""

GAUSSIAN_SCALE = 2.0**256
"""A factor that keeps the tails within that reach clear of subnormal numbers."""

_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 32 bits
_BEND = 4.0  # Mills' ratio is near a polynomial in z / (z + _BEND); a power of two is exact at 0


@functools.cache
def _interpolant(function: Callable[..., Any], degree: int, low: float, high: float) -> list[float]:
    """Coefficients, highest first, of a Chebyshev fit: within a bit of the minimax polynomial."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, domain=(low, high))
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


def _exp2_slope(x: Any) -> Any:
    return np.expm1(x * math.log(2)) / x


def _atanh_ratio(square: Any) -> Any:
    return 2 * np.arctanh(np.sqrt(square)) / np.sqrt(square)


def _mills_slope(centred: Any) -> Any:
    """The P of `tail_ratio`, from erf near 0 and from Laplace's continued fraction further out."""
    share = centred + 0.5
    z = fraction = _BEND * share / (1 - share)
    for n in range(2000, 0, -1):
        fraction = z + n / fraction
    half_square, erf = np.minimum(z, 1) ** 2 / 2, np.vectorize(math.erf)(z * math.sqrt(0.5))
    near = (np.expm1(half_square) - np.exp(half_square) * erf) / 2
    excess = np.where(z < 1, near, 1 / (fraction * math.sqrt(2 * math.pi)) - 0.5)
    ratio = np.where(z < 1, near + 0.5, 1 / (fraction * math.sqrt(2 * math.pi)))
    return (excess + ratio * z / _BEND) / share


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


def _shifted(builder: Any, group: Any, value: Any, rounded: Any) -> Any:
    """`value` times two to the whole number in the lowest bits of `rounded`."""
    integers, mantissa = _format(group)
    exponent = builder.shl(builder.bitcast(rounded, integers), integers(mantissa))
    return builder.bitcast(builder.add(builder.bitcast(value, integers), exponent), value.type)


@intrinsic
def sqrt(_: Any, group: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        name = f"llvm.sqrt.v{x.type.count}{x.type.element.intrinsic_name}"
        kind = ir.FunctionType(x.type, [x.type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [x])

    return lanewise(emit, group)


@intrinsic
def exp2(_: Any, group: Any) -> Any:
    """2**x, for results that are normal numbers; exactly 1 at 0."""
    _, mantissa = _format(group)
    coefficients = [*_interpolant(_exp2_slope, 9 if mantissa == 52 else 5, -0.5, 0.5), 1.0]

    def emit(builder: Any, x: Any) -> Any:
        rounder = x.type(1.5 * 2.0**mantissa)  # adding it leaves round(x) in the lowest bits
        rounded = builder.fadd(x, rounder, flags=["contract"])
        fraction = builder.fsub(
            x, builder.fsub(rounded, rounder, flags=["contract"]), flags=["contract"]
        )
        return _shifted(builder, group, _horner(builder, fraction, coefficients), rounded)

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


@intrinsic
def gaussian(_: Any, group: Any) -> Any:
    """GAUSSIAN_SCALE * exp(-z**2 / 2), for float64 values of z from 0 to GAUSSIAN_REACH."""
    integers, mantissa = _format(group)
    coefficients = [*_interpolant(_exp2_slope, 11, -0.5, 0.5), 1.0]

    def emit(builder: Any, z: Any) -> Any:
        add, subtract, multiply, number = builder.fadd, builder.fsub, builder.fmul, z.type
        # Rounding z**2 would cost three digits far out. The square of its upper bits is exact.
        upper = builder.and_(builder.bitcast(z, integers), integers(-(1 << 27)))
        upper = builder.bitcast(upper, number)
        power = multiply(multiply(upper, upper), number(-0.5))
        rest = multiply(multiply(subtract(z, upper), add(z, upper)), number(0.5))
        rounder = number(1.5 * 2.0**mantissa + math.log2(GAUSSIAN_SCALE))
        rounded = add(multiply(power, number(1 / math.log(2))), rounder)
        octaves = subtract(rounded, rounder)
        power = subtract(power, multiply(octaves, number(_LOG_2_HIGH)))
        power = subtract(power, add(rest, multiply(octaves, number(_LOG_2_LOW))))
        fraction = _horner(builder, multiply(power, number(1 / math.log(2))), coefficients)
        return _shifted(builder, group, fraction, rounded)

    return lanewise(emit, group)


@intrinsic
def tail_ratio(_: Any, group: Any) -> Any:
    """The normal tail beyond z over exp(-z**2 / 2), for z as in `gaussian`; exactly 1/2 at 0."""
    coefficients = _interpolant(_mills_slope, 21, -0.5, 0.5 - _BEND / (_BEND + GAUSSIAN_REACH))

    def emit(builder: Any, z: Any) -> Any:
        # With s = z / (z + _BEND), it is (1 - s) * (1/2 + s * P(s - 1/2)).
        inverse = builder.fdiv(z.type(1), builder.fadd(z, z.type(_BEND)))
        share = builder.fmul(z, inverse)
        slope = _horner(builder, builder.fsub(share, z.type(0.5)), coefficients)
        series = builder.fadd(builder.fmul(share, slope), z.type(0.5))
        return builder.fmul(series, builder.fmul(inverse, z.type(_BEND)))

    return lanewise(emit, group)
