"""The linear ballistic accumulator (Brown and Heathcote, 2008).

An accumulator starts uniformly below A and rises to the threshold A + b. Its drift is normal
with mean v and SD sv, truncated to be positive. The first to arrive responds, t0 later.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from .._numerics.compilation import inlined
from .._numerics.special import normal, normal_between
from .process import NON_DECISION_TIME, Parameter, any_number, not_negative
from .race import Race

# Averages over the start point are differences divided by the width of a range of drifts.
# A narrower range than this is widened about its middle: that errs less than rounding would.
NARROWEST = 2e-5
LEAST_DRIFT = -10.0  # in SDs; a lower mean counts as this, since its positive tail is lost in error


class Accumulator(NamedTuple):
    """In units of the drift's SD."""

    A: float
    b: float
    v: float
    negative: float  # the share of drifts that truncation removes
    renormaliser: float  # 1 / (1 - negative)


@inlined
def prepare(values: np.ndarray) -> Accumulator:
    unit = 1.0 / values[3]
    b, A, v = values[0] * unit, values[1] * unit, max(values[2] * unit, LEAST_DRIFT)
    _, tail = normal(v)
    if v > 0:
        return Accumulator(A, b, v, tail, 1.0 / (1.0 - tail))
    return Accumulator(A, b, v, 1.0 - tail, 1.0 / tail)


@inlined
def _drift_range(t: float, A: float, b: float, v: float) -> tuple[float, float, float]:
    """The standard drifts that arrive at t from the top and from the bottom, and 1 / their gap."""
    speed = 1.0 / t
    middle = (b + 0.5 * A) * speed - v
    half_width = max(0.5 * A * speed, 0.5 * NARROWEST)
    return middle - half_width, middle + half_width, min(t * (1.0 / A), 1.0 / NARROWEST)


@inlined
def pdf(t: float, accumulator: Accumulator) -> float:
    A, b, v, _, renormaliser = accumulator
    low, high, per_width = _drift_range(t, A, b, v)
    area, density_low, density_high = normal_between(low, high)
    return (v * area + density_low - density_high) * per_width * (1.0 / t) * renormaliser


@inlined
def survival(t: float, accumulator: Accumulator) -> float:
    A, b, v, negative, renormaliser = accumulator
    low, high, per_width = _drift_range(t, A, b, v)
    density_low, tail_low = normal(low)
    density_high, tail_high = normal(high)
    # The normal CDF's mean from low to high is that of a step at zero, plus a correction.
    correction = (density_high - abs(high) * tail_high) - (density_low - abs(low) * tail_low)
    step = 1.0 if low > 0 else (max(high, 0.0) * per_width - negative) * renormaliser
    return step + correction * per_width * renormaliser


def arrival_times(
    rng: np.random.Generator,
    b: np.ndarray,
    A: np.ndarray,
    v: np.ndarray,
    sv: np.ndarray,
) -> np.ndarray:
    """Rows are trials, and columns accumulators."""
    distance, v = b + A * rng.random(v.shape), np.maximum(v, LEAST_DRIFT * sv)
    log_chance = log_ndtr(v / sv) - rng.standard_exponential(v.shape)
    drift = v - sv * ndtri_exp(log_chance)
    return distance / drift


class LBA(Race):
    """The linear ballistic accumulator, with the threshold A + b and positive drifts.

    Drifts differ by response, or by match to the stimulus if `stimulus` is given. Their SD, sv,
    is 1 unless it is freed or varied; then a value in `fixed` has to set the scale.
    """

    PARAMETERS = {
        "b": Parameter("Threshold above A", plausible=(0.25, 3)),
        "A": Parameter("Start-point range", allows=not_negative, plausible=(0.15, 2.5)),
        "v": Parameter(
            "Drift",
            allows=any_number,
            follows_response=True,
            plausible=(0.4, 6),
            if_correct=(1.2, 6),
            if_wrong=(0.2, 3),
        ),
        "sv": Parameter("SD of the drift", default=1.0, plausible=(0.4, 2.5)),
        "t0": NON_DECISION_TIME,
    }
    prepare, pdf, survival, arrival_times = prepare, pdf, survival, arrival_times

    def guess(self, decision_time: float) -> dict[str, float]:
        log_distance = np.log(1.5 * decision_time)
        return {"b": log_distance, "A": log_distance, "v": 0.5, "sv": 0.0}

    def rival_guesses(self, decision_time: float) -> list[dict[str, float]]:
        """Fast errors can favour start points that reach almost to the threshold."""
        usual = self.guess(decision_time)
        return [usual | {"b": usual["b"] - 4, "A": usual["A"] + np.log(2)}]
