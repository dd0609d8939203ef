"""The diffusion decision model (Ratcliff, 1978).

Evidence starts at z * a, between boundaries at 0 and a, and drifts under noise of SD 1. A trial's
drift is normal with mean v and SD sv. The boundary that is reached first responds, t0 later.
"""

import math

import numpy as np
from scipy.special import expit

from .._numerics.compilation import inlined
from .._numerics.special import exp, mills_ratio
from ..io.columns import DataError
from .design import Design
from .process import (
    NON_DECISION_TIME,
    Density,
    Parameter,
    Process,
    any_number,
    not_negative,
    proportion,
)

LOWER, UPPER = 0, 1  # the responses

# The density has one series for early times and one for late (Navarro and Fuss, 2009). Changing
# over here, in units of a squared, leaves both within 1e-10 and lets them share two exponentials.
CHANGEOVER = 0.07
LATE_TERMS = 9
EARLIEST = 1e-100  # seconds of decision time
LATEST = 8.0  # in units of a squared; by then all but 1e-16 of the trials have ended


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
def density(
    rt: np.ndarray, t0: float, values: np.ndarray, response: int, correct: int, out: np.ndarray
) -> None:
    """As `Process.density` describes. The series are those of the lower boundary."""
    a, v, z, sv = values[0, 0], values[0, 1], values[0, 2], values[0, 3]
    if correct == LOWER:
        v = -v
    if response == UPPER:  # it is the lower boundary in a mirror
        v, z = -v, 1.0 - z
    sine, cosine, per_area = math.sin(math.pi * z), math.cos(math.pi * z), 1.0 / (a * a)
    # Early paths that touch the far boundary first are taken off by one mirror image of the start.
    # From very near 0, a second image would cancel it.
    image = 2.0 - z if z > 0.01 else 0.0
    for i in range(len(rt)):
        t = max(rt[i] - t0, EARLIEST)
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
        late_sum = math.pi * per_area * _late_series(decay, sine, cosine)
        value = leading * (early_sum if is_early else late_sum)
        out[i] = value if (value > 0) & (rt[i] > t0) else 0.0


@inlined
def survival(t: float, a: float, v: float, z: float, sv: float) -> float:
    """The chance of having reached neither boundary by decision time t, within 1e-9.

    By the method of images, the evidence's density between the boundaries is a sum of normals
    about the start and its repeats, less the same about their reflections.
    """
    if t <= 0 or t > LATEST * a * a:
        return 1.0 if t <= 0 else 0.0
    repeats = int(4.5 * math.sqrt(t) / a) + 1  # further ones are over nine SDs of the noise away
    total = 0.0
    for k in range(-repeats, repeats + 2):
        total += _image_between_boundaries(2 * k * a, t, a, v, z, sv)
        total -= _image_between_boundaries(2 * (k - z) * a, t, a, v, z, sv)
    return min(max(total, 0.0), 1.0)


@inlined
def _image_between_boundaries(
    offset: float, t: float, a: float, v: float, z: float, sv: float
) -> float:
    """The mass from 0 to a of the image at this offset from the start, averaged over drifts."""
    log_weight = v * offset + 0.5 * (sv * offset) ** 2
    mean, sd = z * a + offset + (v + sv * sv * offset) * t, math.sqrt(t + (sv * t) ** 2)
    low, high = -mean / sd, (a - mean) / sd
    # A huge weight may meet a tiny tail, so the two share one exponential.
    tail_low = exp(log_weight - 0.5 * low**2) * mills_ratio(abs(low)) / math.sqrt(2 * math.pi)
    tail_high = exp(log_weight - 0.5 * high**2) * mills_ratio(abs(high)) / math.sqrt(2 * math.pi)
    if low < 0 < high:
        return exp(log_weight) - tail_low - tail_high
    return abs(tail_low - tail_high)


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


class DDM(Process):
    """The diffusion model: boundary a, drift v with SD sv, relative start z, noise SD 1.

    The second response is the upper boundary. A positive drift runs towards it or, if `stimulus`
    is given, towards the correct response.
    """

    PARAMETERS = {
        "a": Parameter("Boundary separation"),
        "v": Parameter("Drift", "identity", allows=any_number),
        "z": Parameter("Relative start point", "logit", allows=proportion),
        "sv": Parameter("SD of the drift", allows=not_negative),
        "t0": NON_DECISION_TIME,
    }

    @classmethod
    def density(cls) -> Density:
        return density

    def simulate_decisions(
        self, rng: np.random.Generator, values: dict[str, np.ndarray], correct: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        a, v, z, sv = (value[:, 0] for value in values.values())
        return simulate(rng, a, np.where(correct == LOWER, -v, v), z, sv)

    def guess(self, decision_time: float) -> dict[str, float]:
        return {"a": np.log(2.5 * np.sqrt(decision_time)), "v": 0.0, "z": 0.0, "sv": -0.5}

    def check(self, design: Design, constants: np.ndarray) -> None:
        if len(design.responses) != 2:
            raise DataError(f"The DDM has two responses, not {design.responses}. Use the LBA.")
