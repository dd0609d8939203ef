"""The linear ballistic accumulator's density and simulator (Brown and Heathcote, 2008).

An accumulator starts uniformly below A and rises to the threshold A + b. Its drift is normal
with mean v and SD sv, truncated to be positive. The first to arrive responds, t0 later.
"""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from .fastmath import inlined, normal

# Averages over the start point are differences divided by the width of a range of drifts.
# A narrower range than this is widened about its middle: that errs less than rounding would.
NARROWEST = 2e-5
EARLIEST = 1e-12  # seconds of decision time; before it nothing has arrived


@inlined
def _drift_range(t: float, A: float, b: float, v: float) -> tuple[float, float, float]:
    """The standard drifts that arrive at t from the top and from the bottom, and 1 / their gap."""
    speed = 1.0 / t
    middle, half = (b + 0.5 * A) * speed - v, max(0.5 * A * speed, 0.5 * NARROWEST)
    return middle - half, middle + half, min(t * (1.0 / A), 1.0 / NARROWEST)


@inlined
def _arrives(t: float, A: float, b: float, v: float) -> float:
    """Density of arrival at t, for drifts of SD 1 that are not truncated."""
    low, high, per_width = _drift_range(t, A, b, v)
    (density_low, tail_low), (density_high, tail_high) = normal(low), normal(high)
    area = (tail_low if low > 0 else -tail_low) - (tail_high if high > 0 else -tail_high)
    area += 1.0 if (low > 0) != (high > 0) else 0.0
    return (v * area + density_low - density_high) * per_width * (1.0 / t)


@inlined
def _not_yet(t: float, A: float, b: float, v: float) -> float:
    """Probability of no arrival by t, for drifts of SD 1 that are not truncated."""
    low, high, per_width = _drift_range(t, A, b, v)
    (density_low, tail_low), (density_high, tail_high) = normal(low), normal(high)
    curved = (density_high - abs(high) * tail_high) - (density_low - abs(low) * tail_low)
    return curved * per_width + (1.0 if low > 0 else max(high, 0.0) * per_width)


@inlined
def density(rt: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the densities of trials that share their parameters and their response.

    `values` holds t0; 1 if drifts are truncated, else 0; then A, b, v and sv for each
    accumulator, starting with the one that responded.
    """
    t0, truncated = values[0], values[1]
    for at in range(2, len(values), 4):
        unit = 1.0 / values[at + 3]
        A, b, v = values[at] * unit, values[at + 1] * unit, values[at + 2] * unit
        tail = normal(v)[1]
        never, scale = (tail, 1.0 / (1.0 - tail)) if v > 0 else (1.0 - tail, 1.0 / tail)
        if not truncated:
            never, scale = 0.0, 1.0
        if at == 2:
            for i in range(len(rt)):
                arrives = _arrives(max(rt[i] - t0, EARLIEST), A, b, v) * scale
                out[i] = arrives if (arrives > 0) & (rt[i] > t0) else 0.0
        else:
            for i in range(len(rt)):
                not_yet = (_not_yet(max(rt[i] - t0, EARLIEST), A, b, v) - never) * scale
                not_yet = min(not_yet, 1.0) if not_yet > 0 else 0.0
                out[i] *= not_yet


def simulate(
    rng: np.random.Generator, A: np.ndarray, b: np.ndarray, v: np.ndarray, sv: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Decision times and winners. Rows are trials, and columns responses."""
    distance = b + A * rng.random(v.shape)
    drift = v - sv * ndtri_exp(log_ndtr(v / sv) - rng.standard_exponential(v.shape))
    times = distance / drift
    return times.min(axis=1), times.argmin(axis=1)
