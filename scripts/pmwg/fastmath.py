"""Compilation, and the special functions that a compiled loop can vectorise.

A loop that calls the C library's `exp` or `erfc` runs one trial at a time. These versions are
polynomials without branches, so the compiler runs four or eight trials at once.
"""

import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

# Numba's cache notices edits to a function's own file only, not to the functions it calls.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
VERSION = hashlib.sha256(__name__.encode() + _SOURCES).hexdigest()[:8]
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, keep the result on disk, and run without Python's global lock."""
    function.__qualname__ += f"_{VERSION}"
    return numba.njit(function, cache=True, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)


def internal(function: Callable[..., Any]) -> Any:
    """Compile for compiled callers only, which saves building a way in from Python."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile into the body of each caller, as a vectorised loop needs."""
    return numba.njit(function, forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)


def _interpolate(function: Callable[..., Any], degree: int, low: float, high: float) -> np.ndarray:
    """Coefficients of a polynomial that is close to the best one on an interval."""
    return Chebyshev.interpolate(function, degree, (low, high)).convert(kind=Polynomial).coef


@inlined
def _polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """Evaluate the even and the odd powers side by side; the degree must be odd."""
    square, even, odd = x * x, coefficients[-2], coefficients[-1]
    for k in range(len(coefficients) - 4, -1, -2):
        even = even * square + coefficients[k]
        odd = odd * square + coefficients[k + 1]
    return even + x * odd


_LOG2_E = 1 / math.log(2)
_ROUND = 1.5 * 2**52 + 1023  # adding this leaves a rounded, biased exponent in the low bits
_EXP2 = tuple((math.log(2) ** k / math.factorial(k)) for k in range(12))


@inlined
def exp(x: float) -> float:
    """e to the x, within 2e-13 relative; x is clamped to [-700, 700]."""
    power = min(max(x, -700.0), 700.0) * _LOG2_E
    shifted = power + _ROUND
    whole = np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
    return whole * _polynomial(power - (shifted - _ROUND), _EXP2)


def _scaled_mills(u: np.ndarray) -> np.ndarray:
    x = _KNEE * (1 + u) / (1 - u)
    return math.sqrt(math.pi / 2) * erfcx(x / math.sqrt(2)) * (x + _KNEE)


_KNEE = 4.0
_MILLS = tuple(map(float, _interpolate(_scaled_mills, 15, -1.0, 0.45)))
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


@inlined
def normal(z: float) -> tuple[float, float]:
    """The standard normal density at z and the area of the tail beyond it, from one `exp`."""
    density = _NORMAL_PEAK * exp(-0.5 * z * z)
    shrink = 1.0 / (abs(z) + _KNEE)
    return density, density * shrink * _polynomial(1.0 - 2.0 * _KNEE * shrink, _MILLS)
