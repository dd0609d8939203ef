"""The diffusion model's density and simulator (Ratcliff, 1978).

Evidence starts at z * a, between boundaries at 0 and a, and drifts under noise of SD 1. A trial's
drift is normal with mean v and SD sv. The boundary that is reached first responds, t0 later.
"""

import math

import numpy as np
from scipy.special import expit

from .fastmath import exp, inlined

# The density has one series for early times and one for late (Navarro and Fuss, 2009). Changing
# over here, in units of a squared, leaves both within 1e-10 and lets them share two exponentials.
CHANGEOVER = 0.07
LATE_TERMS = 9
EARLIEST = 1e-100  # seconds of decision time


@inlined
def _late_series(decay: float, sine: float, cosine: float) -> float:
    """The sum over k of k sin(k x) decay^(k^2 - 1), from the sine and cosine of x."""
    decay = max(decay, 2e-4)  # smaller powers count for nothing and would underflow, slowly
    total, power, step, previous = 0.0, 1.0, decay, 0.0
    for k in range(1, LATE_TERMS + 1):
        total += k * sine * power
        step *= decay * decay
        power *= step
        sine, previous = 2.0 * cosine * sine - previous, sine
    return total


@inlined
def density(rt: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the densities of trials that share their parameters and end at 0.

    `values` holds t0, a, v, z and sv. For trials that end at a, give -v and 1 - z.
    """
    t0, a, v, z, sv = values[0], values[1], values[2], values[3], values[4]
    sine, cosine, per_area = math.sin(math.pi * z), math.cos(math.pi * z), 1.0 / (a * a)
    # Early paths that touch the far boundary first are taken off by one mirror image of the start.
    # From very near 0, a second image would cancel it.
    mirror = 2.0 - z if z > 0.01 else 0.0
    for i in range(len(rt)):
        t = max(rt[i] - t0, EARLIEST)
        spread = 1.0 + sv * sv * t
        precision = 1.0 / (t * spread)  # of the evidence at t, had there been no boundaries
        speed, early = precision * spread, t < CHANGEOVER * a * a
        free = -0.5 * (a * z + v * t) ** 2 * precision
        fade = -0.5 * math.pi**2 * per_area * t
        lead = exp(free if early else free + fade + 0.5 * (a * z) ** 2 * speed)
        decay = exp(-2.0 * (1.0 - z) * a * a * speed if early else fade)
        soon = a / math.sqrt(2 * math.pi) * speed * (z - mirror * decay)
        late = math.pi * per_area * _late_series(decay, sine, cosine)
        value = lead * math.sqrt(precision if early else precision * t) * (soon if early else late)
        out[i] = value if (value > 0) & (rt[i] > t0) else 0.0


def simulate(
    rng: np.random.Generator, a: np.ndarray, v: np.ndarray, z: np.ndarray, sv: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Decision times and boundaries (0 lower, 1 upper), from parameters with an entry a trial.

    Nothing is discretised. The evidence leaves the widest interval that is centred on it, at a
    time and on a side that are independent, until that side is a boundary (Tuerlinckx et al.,
    2001).
    """
    a, v, z, sv = np.broadcast_arrays(a, v, z, sv)
    drift = v + sv * rng.standard_normal(v.shape)
    place, times = z.astype(float), np.zeros(z.shape)
    while len(at := np.flatnonzero((place > 0) & (place < 1))):
        reach = np.minimum(place[at], 1 - place[at])
        pull = drift[at] * a[at] * reach
        times[at] += (a[at] * reach) ** 2 * _exit_times(rng, np.abs(pull))
        place[at] += np.where(rng.random(len(at)) < expit(2 * pull), reach, -reach)
    return times, (place >= 1).astype(np.int64)


def _exit_times(rng: np.random.Generator, drift: np.ndarray) -> np.ndarray:
    """Times to leave (-1, 1) from 0, by rejection: reach 1, and not by way of -1."""
    times, at = np.empty(len(drift)), np.arange(len(drift))
    while len(at):
        times[at] = _passage_times(rng, drift[at])
        at = at[rng.random(len(at)) > _stayed_inside(times[at])]  # at most half, on average
    return times


def _passage_times(rng: np.random.Generator, drift: np.ndarray) -> np.ndarray:
    """Inverse Gaussian times to reach 1. Unlike `rng.wald`, this holds down to zero drift."""
    half = 0.5 * rng.standard_normal(len(drift)) ** 2
    rate = drift + half + np.sqrt(half * (2 * drift + half))
    slow = rng.random(len(drift)) * (rate + drift) > rate
    return np.divide(rate, drift**2, out=1 / rate, where=slow)


def _stayed_inside(t: np.ndarray) -> np.ndarray:
    """The chance that a path which first reaches 1 at t never touched -1, whatever its drift."""
    rate = np.maximum(2 / t, 0.5 * np.pi**2 * t)  # at least pi, so the next term is below 1e-26
    series = 1 - 3 * np.exp(-2 * rate) + 5 * np.exp(-6 * rate) - 7 * np.exp(-12 * rate)
    late = np.maximum(t, 2 / np.pi)
    return series * (0.5 * np.pi * late) ** 1.5 * np.exp(0.5 / late - np.pi**2 * late / 8)
