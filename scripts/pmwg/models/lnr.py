"""The lognormal race (Heathcote and Love, 2012).

The log of an accumulator's arrival time is normal with mean m and SD s. The first to arrive
responds, t0 later.
"""

from typing import NamedTuple

import numpy as np

from .._numerics.compilation import inlined
from .._numerics.special import log, normal
from .process import NON_DECISION_TIME, Parameter, any_number
from .race import Race


class Accumulator(NamedTuple):
    m: float
    per_sd: float  # 1 / s


@inlined
def prepare(values: np.ndarray) -> Accumulator:
    return Accumulator(values[0], 1.0 / values[1])


@inlined
def pdf(t: float, accumulator: Accumulator) -> float:
    m, per_sd = accumulator
    density, _ = normal((log(t) - m) * per_sd)
    return density * per_sd / t


@inlined
def survival(t: float, accumulator: Accumulator) -> float:
    m, per_sd = accumulator
    standard = (log(t) - m) * per_sd
    _, tail = normal(standard)
    return tail if standard > 0 else 1.0 - tail


def arrival_times(rng: np.random.Generator, m: np.ndarray, s: np.ndarray) -> np.ndarray:
    return rng.lognormal(m, s)


class LNR(Race):
    """The lognormal race, with times in seconds. A lower m is a faster accumulator.

    The means differ by response, or by match to the stimulus if `stimulus` is given.
    """

    PARAMETERS = {
        "m": Parameter(
            "Mean of the log arrival time",
            "identity",
            allows=any_number,
            follows_response=True,
            plausible=(-2, 1.5),
            if_correct=(-2, 0.2),
            if_wrong=(-0.9, 1.5),
        ),
        "s": Parameter("SD of the log arrival time", plausible=(0.25, 1.2)),
        "t0": NON_DECISION_TIME,
    }
    prepare, pdf, survival, arrival_times = prepare, pdf, survival, arrival_times

    def guess(self, decision_time: float) -> dict[str, float]:
        return {"m": np.log(decision_time) + 0.3, "s": np.log(0.6)}
