"""Special functions that a compiled loop can vectorise.

A loop that calls the C library's `exp` or `erfc` runs one trial at a time. These versions are
polynomials without branches, so the compiler runs four or eight trials at once.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from .compilation import inlined, summing


@inlined
def _polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """Horner's rule for the even and the odd powers apart, so that neither waits for the other."""
    last, square = len(coefficients) - 1, x * x
    one, other = coefficients[last], coefficients[last - 1]
    for k in range(last - 2, -1, -1):
        one, other = other, one * square + coefficients[k]
    return one * x + other


_LOG2_E = 1 / math.log(2)
_ROUND = 1.5 * 2**52 + 1023  # adding this leaves a rounded, biased exponent in the low bits
_EXP2 = tuple(Chebyshev.interpolate(np.exp2, 9, (-0.5, 0.5)).convert(kind=Polynomial).coef.tolist())


@inlined
def _exp2(power: float) -> float:
    shifted = power + _ROUND
    whole = np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
    return whole * _polynomial(power - (shifted - _ROUND), _EXP2)


@inlined
def exp(x: float) -> float:
    """e to the x, within 1e-13 relative; x is clamped to [-700, 700]."""
    return _exp2(min(max(x, -700.0), 700.0) * _LOG2_E)


def _fit_in_squares(function: Any, degree: int = 7, reach: float = 0.5) -> tuple[float, ...]:
    """An even function within `reach` of zero, as a polynomial in the square of its argument."""
    fitted = Chebyshev.interpolate(lambda square: function(np.sqrt(square)), degree, (0, reach**2))
    return tuple(fitted.convert(kind=Polynomial).coef.tolist())


_LOG = _fit_in_squares(lambda x: 2 * np.arctanh(x) / x, degree=5, reach=0.172)


@inlined
def log(x: float) -> float:
    """The natural logarithm of a positive number, within 1e-13."""
    biased = np.int64(np.float64(x * math.sqrt(2)).view(np.int64) >> 52)
    mantissa = np.int64(np.float64(x).view(np.int64) - ((biased - 1023) << 52)).view(np.float64)
    exponent = np.int64(biased | (0x433 << 52)).view(np.float64) - (2.0**52 + 1023)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return exponent * math.log(2) + ratio * _polynomial(ratio * ratio, _LOG)


_SINE = _fit_in_squares(lambda x: np.cos(np.pi * x) / (0.25 - x * x))
_COSINE = _fit_in_squares(lambda x: np.sin(np.pi * x) / x)


@inlined
def sin_cos_pi(z: float) -> tuple[float, float]:
    """The sine and the cosine of pi z, within 1e-13 relative, for z from 0 to 1."""
    x = 0.5 - z
    return z * (1.0 - z) * _polynomial(x * x, _SINE), x * _polynomial(x * x, _COSINE)


def _fit_mills_ratio(degree: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """A normal tail's area over its density as a ratio of polynomials, exact at zero."""
    x = 10 * np.sin(np.linspace(0, np.pi / 2, 200)) ** 3
    ratio = math.sqrt(math.pi / 2) * erfcx(x / math.sqrt(2))
    powers, weight = np.vander(x, degree + 2, increasing=True)[:, 1:], (1 + x) ** -degree
    design = np.c_[powers[:, :-1], -ratio[:, None] * powers] * weight[:, None]
    fitted = np.linalg.lstsq(design, (ratio - ratio[0]) * weight, rcond=1e-18)[0].tolist()
    return (float(ratio[0]), *fitted[:degree]), (1.0, *fitted[degree:])


_ABOVE, _BELOW = _fit_mills_ratio(6)
_LOG2_PEAK = -0.5 * math.log2(2 * math.pi)


@inlined
def mills_ratio(x: float) -> float:
    """The standard normal's tail beyond x over its density there, for x of at least 0."""
    return _polynomial(x, _ABOVE) / _polynomial(x, _BELOW)


@inlined
def normal(z: float) -> tuple[float, float]:
    """The standard normal density at z and the area of the tail beyond it, from one `exp`."""
    x = min(abs(z), 30.0)
    density = _exp2(_LOG2_PEAK - 0.5 * _LOG2_E * x * x)
    return density, density * mills_ratio(x)


@inlined
def normal_between(low: float, high: float) -> tuple[float, float, float]:
    """The standard normal's area from low to high, and its density at each end."""
    density_low, tail_low = normal(low)
    density_high, tail_high = normal(high)
    # The area is taken from the tails, so that no digits are lost.
    area = (tail_low if low > 0 else -tail_low) - (tail_high if high > 0 else -tail_high)
    return area + (1.0 if (low > 0) != (high > 0) else 0.0), density_low, density_high


@summing
def dot(x: np.ndarray, y: np.ndarray) -> float:
    """The dot product of short vectors, where calling BLAS would cost more than the arithmetic."""
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@summing
def weighted_sum_of_logs(x: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for i in range(len(x)):
        total += weights[i] * log(x[i])
    return total


@summing
def sum_of_logs(x: np.ndarray) -> float:
    """For positive numbers: add their binary exponents, and multiply a thousand mantissas a log."""
    total = 0.0
    for start in range(0, len(x), 1000):
        block, exponents, product = x[start : start + 1000], np.int64(0), 1.0
        for i in range(len(block)):
            bits = np.float64(block[i]).view(np.int64)
            exponent = (bits >> 52) - 1023
            exponents += exponent
            product *= np.int64(bits - (exponent << 52)).view(np.float64)
        total += math.log(product) + exponents / _LOG2_E
    return total
