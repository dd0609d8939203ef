"""Diffusion between two boundaries: the density, the survival function and an exact simulator.

Evidence starts at z * a, between boundaries at 0 and a, and drifts under noise of SD 1. A trial's
drift is normal with mean v and SD sv. The boundary that is reached first responds, t0 later.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, roots_sh_legendre

from ..._numerics.compilation import column_of, inlined, summing
from ..._numerics.special import exp, mills_ratio, sin_cos_pi
from ..compiled.kernel import INSTANT, T0

LOWER, UPPER = 0, 1  # the responses

# The density has one series for early times and one for late (Navarro and Fuss, 2009). Changing
# over here, in units of a squared, leaves both within 1e-10 and lets them share two exponentials.
CHANGEOVER = 0.07
LATE_TERMS = 9
EARLIEST = 1e-100  # seconds of decision time
FAR, NEGLIGIBLE = 1e20, -100.0  # a tail in SDs that could overflow, and a log that could underflow

# For the survival function: the nearest images of the start, and a Gauss-Legendre rule from 0 to 1.
_IMAGE_SIGNS = np.array([1.0, 1.0, 1.0, -1.0, -1.0])
_IMAGE_REPEATS = np.array([-2.0, 0.0, 2.0, 0.0, 2.0])
_PLACES, _WEIGHTS = roots_sh_legendre(16)
_WEIGHTED_SINES = _WEIGHTS * np.sin(np.pi * np.outer(np.arange(1, LATE_TERMS + 1), _PLACES))
_ORDERS = np.arange(1.0, LATE_TERMS + 1)[:, None].copy()


@inlined
def _late_series(weights: np.ndarray, j: int, decay: float, sine: float, cosine: float) -> float:
    """The sum of weights[k - 1, j] sin(k x) decay^(k^2 - 1), from the sine and cosine of x."""
    decay = max(decay, 2e-4)  # smaller powers count for nothing and would underflow, slowly
    total, power, step, previous = 0.0, 1.0, decay, 0.0
    for k in range(LATE_TERMS):
        total += weights[k, j] * (sine * power)
        step *= decay * decay
        power *= step
        sine, previous = 2.0 * cosine * sine - previous, sine
    return total


class Boundary(NamedTuple):
    """The process as the lower boundary sees it. The upper one is the lower in a mirror."""

    a: float
    v: float
    z: float
    sv: float
    t0: float
    sine: float  # of pi z
    cosine: float
    per_area: float  # 1 / a^2
    image: float


@inlined
def prepare(values: np.ndarray, response: int, correct: int) -> Boundary:
    a, v, z, sv, t0 = values[0], values[1], values[2], values[3], values[T0]
    v = -v if (correct == LOWER) != (response == UPPER) else v
    return starting_at(1.0 - z if response == UPPER else z, a, v, sv, t0)


@inlined
def starting_at(z: float, a: float, v: float, sv: float, t0: float) -> Boundary:
    sine, cosine = sin_cos_pi(z)
    # Early paths that touch the far boundary first are taken off by one mirror image of the start.
    # From very near 0, a second image would cancel it.
    image = 2.0 - z if z > 0.01 else 0.0
    return Boundary(a, v, z, sv, t0, sine, cosine, 1.0 / (a * a), image)


@inlined
def pdf(rt: float, boundary: Boundary) -> float:
    a, v, z, sv, t0, sine, cosine, per_area, image = boundary
    t = max(rt - t0, EARLIEST)
    is_early = t < CHANGEOVER * a * a
    inflation = 1.0 + sv * sv * t  # of the evidence's variance, by that of the drift
    precision = 1.0 / (t * inflation)  # of the evidence at t, had there been no boundaries
    per_time = precision * inflation
    log_free = -0.5 * (a * z + v * t) ** 2 * precision
    log_fade = -0.5 * math.pi**2 * per_area * t

    # Each series is its leading term times a sum in powers of `decay`.
    log_late = log_free + log_fade + 0.5 * (a * z) ** 2 * per_time
    leading = exp(log_free if is_early else log_late)
    leading *= math.sqrt(precision if is_early else precision * t)
    decay = exp(-2.0 * (1.0 - z) * a * a * per_time if is_early else log_fade)
    early_sum = a / math.sqrt(2 * math.pi) * per_time * (z - image * decay)
    late_sum = math.pi * per_area * _late_series(_ORDERS, 0, decay, sine, cosine)
    value = leading * (early_sum if is_early else late_sum)
    return value if (value > 0) & (rt > t0) else 0.0


@inlined
def survival(time: float, values: np.ndarray, correct: int, out: np.ndarray) -> None:
    """The chances of having reached neither boundary, within 1e-9.

    Early on, by the method of images, the evidence's density between the boundaries is a sum of
    normals about the start and its repeats, less the same about their reflections.
    """
    has_early = False
    for i in range(len(out)):
        boundary = prepare(column_of(values[0], i), LOWER, correct)
        t = time - boundary.t0
        is_late = t >= CHANGEOVER * boundary.a**2
        out[i] = late_survival(t, boundary) if is_late else 0.0
        has_early |= not is_late
    for image in range(len(_IMAGE_SIGNS) if has_early else 0):
        sign, repeat = _IMAGE_SIGNS[image], _IMAGE_REPEATS[image]
        for i in range(len(out)):
            a, v, z, sv, t0 = prepare(column_of(values[0], i), LOWER, correct)[:5]
            mass = _image_between_boundaries(sign, repeat, max(time - t0, INSTANT), a, v, z, sv)
            out[i] += sign * mass if time - t0 < CHANGEOVER * a**2 else 0.0
    for i in range(len(out)):
        out[i] = min(out[i], 1.0) if out[i] > 0 else 0.0


@inlined
def _image_between_boundaries(
    sign: float, repeat: float, t: float, a: float, v: float, z: float, sv: float
) -> float:
    """The mass from 0 to a of the image at (repeat + sign z) a, averaged over drifts."""
    offset, per_sd = (repeat + (sign - 1.0) * z) * a, 1 / math.sqrt(t + (sv * t) ** 2)
    shift = offset * (1.0 + sv * sv * t) * per_sd  # of the image's mean from the start's, in SDs
    below, above = -(z * a + v * t) * per_sd, ((1.0 - z) * a - v * t) * per_sd
    low, high = below - shift, above - shift
    # The image's weight is huge where its tail is tiny, so each product is worked out beforehand.
    rate, beyond = offset * a / (2.0 * t), (sign + 1.0) * z
    at_low = exp(max(-0.5 * below**2 - rate * (repeat + beyond), NEGLIGIBLE))
    at_high = exp(max(-0.5 * above**2 - rate * (repeat - 2.0 + beyond), NEGLIGIBLE))
    tail_low = at_low * mills_ratio(min(abs(low), FAR)) / math.sqrt(2 * math.pi)
    tail_high = at_high * mills_ratio(min(abs(high), FAR)) / math.sqrt(2 * math.pi)
    around_the_mean = exp(v * offset + 0.5 * (sv * offset) ** 2) - tail_low - tail_high
    return around_the_mean if (low < 0) & (high > 0) else abs(tail_low - tail_high)


@summing
def late_survival(t: float, boundary: Boundary) -> float:
    """The integral between the boundaries of the evidence's density.

    That is a sine series, for no drift, times the average over drifts of their likelihood ratio.
    """
    a, v, z, sv, _, sine, cosine, per_area, _ = boundary
    log_fade, per_inflation = -0.5 * math.pi**2 * per_area * t, 1.0 / (1.0 + sv * sv * t)
    decay, total = exp(log_fade), 0.0
    for j in range(len(_PLACES)):
        travelled = (_PLACES[j] - z) * a
        log_ratio = ((sv * travelled) ** 2 / 2 + v * travelled - v * v * t / 2) * per_inflation
        total += exp(log_fade + log_ratio) * _late_series(_WEIGHTED_SINES, j, decay, sine, cosine)
    return 2.0 * total * math.sqrt(per_inflation)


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
        times[at] = passage_times(rng, drift[at])
        at = at[rng.random(len(at)) > _stayed_inside(times[at])]  # at most half, on average
    return times


def passage_times(rng: np.random.Generator, drift: np.ndarray) -> np.ndarray:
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
