"""The racing diffusion model (Tillman, Van Zandt and Logan, 2020).

An accumulator starts uniformly below A and diffuses to the threshold A + b, with drift v and noise
of SD s. From any one start its arrival time is inverse Gaussian. The first responds, t0 later.
"""

import math
from typing import NamedTuple

import numpy as np

from .._numerics.compilation import inlined
from .._numerics.special import mills_ratio, normal, normal_between
from .diffusion.wiener import FAR, passage_times
from .process import NON_DECISION_TIME, Parameter, not_negative
from .race import Race

# The formulas divide a difference by a width. Below this one they would lose too many digits.
NARROWEST = 2e-4


class Accumulator(NamedTuple):
    """In units of the noise's SD."""

    b: float
    A: float
    v: float


@inlined
def prepare(values: np.ndarray) -> Accumulator:
    unit = 1.0 / values[3]
    return Accumulator(values[0] * unit, values[1] * unit, values[2] * unit)


@inlined
def _shortfalls(t: float, accumulator: Accumulator) -> tuple[float, float, float]:
    """How far the mean paths from the top and from the bottom are below the threshold at t, in SDs,
    and 1 / their gap. Too narrow a gap is widened about its middle.
    """
    b, A, v = accumulator
    per_sd = math.sqrt(1.0 / t)
    middle = (b + 0.5 * A - v * t) * per_sd
    half_width = max(0.5 * A * per_sd, 0.5 * NARROWEST)
    return middle - half_width, middle + half_width, min(t * per_sd * (1.0 / A), 1.0 / NARROWEST)


@inlined
def pdf(t: float, accumulator: Accumulator) -> float:
    low, high, per_width = _shortfalls(t, accumulator)
    area, density_low, density_high = normal_between(low, high)
    per_sd = math.sqrt(1.0 / t)
    return (accumulator.v * area + (density_low - density_high) * per_sd) * per_sd * per_width


@inlined
def survival(t: float, accumulator: Accumulator) -> float:
    """The mean over starts of the chance of being below the threshold, never having crossed it."""
    low, high, per_width = _shortfalls(t, accumulator)
    mirror = 2.0 * accumulator.v * t * math.sqrt(1.0 / t)
    step_low, rest_low = _integral_of_survival(low, mirror)
    step_high, rest_high = _integral_of_survival(high, mirror)
    return ((step_high - step_low) + (rest_high - rest_low)) * per_width


@inlined
def _integral_of_survival(shortfall: float, mirror: float) -> tuple[float, float]:
    """Over shortfalls up to this one, in two parts: the first is 0 where the chance is tiny.

    Paths that crossed and came back are the tail of an image that lies `mirror` further off.
    """
    density, tail = normal(shortfall)
    has_drift, per_mirror = mirror > NARROWEST, 1.0 / mirror
    is_past = (shortfall <= 0) & has_drift
    above = tail if shortfall > 0 else (-tail if is_past else 1.0 - tail)
    below = density - shortfall * above
    image = density * mills_ratio(min(shortfall + mirror, FAR))
    in_the_limit = 0.5 * mirror * (above - shortfall * below) - below
    returned = (image - above) * per_mirror if has_drift else in_the_limit
    step = shortfall - per_mirror if has_drift else shortfall
    return 0.0 if is_past else step, below - returned


def arrival_times(
    rng: np.random.Generator, b: np.ndarray, A: np.ndarray, v: np.ndarray, s: np.ndarray
) -> np.ndarray:
    """Rows are trials, and columns accumulators."""
    distance = (b + A * rng.random(v.shape)) / s
    return distance**2 * passage_times(rng, (distance * v / s).ravel()).reshape(v.shape)


class RDM(Race):
    """The racing diffusion model, with the threshold A + b and drifts that are never negative.

    Drifts differ by response, or by match to the stimulus if `stimulus` is given. The noise's SD,
    s, is 1 unless it is freed or varied; then a value in `fixed` has to set the scale.
    """

    PARAMETERS = {
        "b": Parameter("Threshold above A", plausible=(0.4, 3.5)),
        "A": Parameter("Start-point range", allows=not_negative, plausible=(0.05, 1.5)),
        "v": Parameter(
            "Drift",
            allows=not_negative,
            follows_response=True,
            plausible=(0.3, 7),
            if_correct=(1, 7),
            if_wrong=(0.15, 3),
        ),
        "s": Parameter("SD of the noise", default=1.0, plausible=(0.5, 2)),
        "t0": NON_DECISION_TIME,
    }
    prepare, pdf, survival, arrival_times = prepare, pdf, survival, arrival_times

    def guess(self, decision_time: float) -> dict[str, float]:
        log_sd = np.log(decision_time) / 2  # of the evidence by then
        return {"b": log_sd + 0.5, "A": log_sd - 0.5, "v": -log_sd, "s": 0.0}
