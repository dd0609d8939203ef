"""A subject's step towards or away from one of their earlier draws.

This is Goodman and Weare's (2010) stretch. It needs no surrogate, and its steps grow with the
distance from the bulk, so it frees a subject from a tail in which the other moves are refused.
Half the steps are taken in natural units, where the ridge of thresholds against t0 is straight.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.compilation import in_place

LONGEST = 1.5  # over the root of the dimension: the greatest logarithm of a stretch


class History(NamedTuple):
    draws: np.ndarray  # of alpha
    is_log: np.ndarray


@in_place
def stretched(
    rng: np.random.Generator, history: History, s: int, alpha: np.ndarray, moved: np.ndarray
) -> float:
    """Fill in subject s's proposal. Returns the log Jacobian, or -inf for a step past 0."""
    anchor = history.draws[int(len(history.draws) * rng.random()), s]
    in_natural_units = rng.random() < 0.5
    log_factor = LONGEST / math.sqrt(len(moved)) * (2 * rng.random() - 1)
    factor, log_jacobian = math.exp(log_factor), len(moved) * log_factor
    for i in range(len(moved)):
        if in_natural_units and history.is_log[i]:
            growth = factor + (1 - factor) * math.exp(anchor[i] - alpha[i])
            step = math.log(growth) if growth > 0 else 0.0
            log_jacobian -= step if growth > 0 else np.inf
        else:
            step = (factor - 1) * (alpha[i] - anchor[i])
        moved[i] = alpha[i] + step
    return log_jacobian
