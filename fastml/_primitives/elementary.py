"""Elementary functions on `Lanes`. The C library's take one number at a time."""

import math
from typing import Any

import numpy as np

from fastml._core.compile import by_type, helper
from fastml._primitives.lanes import fma, maximum, minimum, reinterpret, repeat, select

# ln 2 in two parts. The first has few digits, so its product with an exponent is exact.
LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469058277e-4
LOG2_E = 1 / math.log(2)


@by_type
def exp(x: Any) -> Any:
    """Return e**x in each lane, to about two units in the last place. NaN stays NaN.

    Results below the smallest normal number are zero, and those within a factor of 2 of overflow infinite.
    """
    single = x.dtype.bitwidth == 32
    info = np.finfo(np.float32 if single else np.float64)
    integer = np.int32 if single else np.int64
    digits, bias = int(info.nmant), int(info.maxexp) - 1
    lowest, highest = (1 - bias) * math.log(2), (bias + 1) * math.log(2)
    # Adding this rounds to a whole number, which it leaves in the low bits together with the bias.
    rounder = 1.5 * 2.0**digits + bias
    taylor = tuple(1 / math.factorial(power) for power in range(7 if single else 13, 1, -1))

    def body(x: Any) -> Any:
        clipped = minimum(highest, maximum(lowest, x))
        shifted = fma(clipped, LOG2_E, rounder)
        exponent = shifted - rounder
        rest = fma(exponent, -LN2_LOW, fma(exponent, -LN2_HIGH, clipped))
        # Odd and even powers are summed apart, since each multiply-add waits for the one before it.
        square, odd, even = rest * rest, repeat(taylor[0], x), repeat(taylor[1], x)
        for term in range(2, len(taylor), 2):
            odd, even = fma(odd, square, taylor[term]), fma(even, square, taylor[term + 1])
        series = fma(fma(odd, rest, even), square, rest) + 1.0
        power_of_two = reinterpret(reinterpret(shifted, integer) << digits, real)
        return select(x < lowest, 0.0, series * power_of_two)

    real = info.dtype.type
    return body


@by_type
def log(x: Any) -> Any:
    """Return the natural logarithm in each lane, to about two units in the last place."""
    single = x.dtype.bitwidth == 32
    info = np.finfo(np.float32 if single else np.float64)
    real, integer = info.dtype.type, np.int32 if single else np.int64
    digits, bias, tiny = int(info.nmant), int(info.maxexp) - 1, float(info.tiny)
    one, root_half, whole = (int(real(value).view(integer)) for value in (1, math.sqrt(0.5), 2.0**digits))
    fraction_bits, enlarge = 2**digits - 1, 2.0**digits
    odd_terms = tuple(2 / power for power in range(9 if single else 21, 1, -2))

    def body(x: Any) -> Any:
        # x = mantissa * 2**exponent, with the mantissa within a factor of sqrt(2) of 1.
        subnormal = x < tiny
        word = reinterpret(select(subnormal, x * enlarge, x), integer) + (one - root_half)
        mantissa = reinterpret((word & fraction_bits) + root_half, real)
        exponent = reinterpret((word >> digits) | whole, real) - (enlarge + bias)
        exponent = select(subnormal, exponent - digits, exponent)
        # log(mantissa) = 2 atanh(ratio), whose series has only odd powers.
        ratio = (mantissa - 1.0) / (mantissa + 1.0)
        square, series = ratio * ratio, repeat(odd_terms[0], x)
        for term in range(1, len(odd_terms)):
            series = fma(series, square, odd_terms[term])
        result = fma(exponent, LN2_HIGH, fma(ratio, fma(series, square, 2.0), exponent * LN2_LOW))
        result = select(x > 0.0, result, select(x == 0.0, repeat(-np.inf, x), np.nan))
        return select(x == np.inf, x, result)

    return body


@helper
def log1p(x: Any) -> Any:
    """Return log(1 + x) in each lane, accurately also where x is tiny."""
    rounded = 1.0 + x
    correction = (x - (rounded - 1.0)) / rounded
    return log(rounded) + select(correction == correction, correction, 0.0)


@helper
def sigmoid(x: Any) -> Any:
    """Return 1 / (1 + e**-x) in each lane."""
    return 1.0 / (1.0 + exp(-x))
