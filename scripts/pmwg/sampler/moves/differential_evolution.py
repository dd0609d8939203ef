"""A Metropolis step for each subject along the difference between two of their warm-up draws.

Such differences run along the posterior's ridges and between its modes (ter Braak and Vrugt,
2008). They are taken in natural units, where the ridge of thresholds against t0 is straight.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.compilation import in_place, internal
from ..posterior import Posterior
from ..state import State
from .random_walk import metropolis

OVERSHOOT = 1.15  # so that some steps are a whole difference, which alone lands in another mode


class History(NamedTuple):
    """Warm-up draws of alpha, in natural units where the link is the log."""

    draws: np.ndarray
    is_log: np.ndarray


def make_history(alpha: np.ndarray, is_log: np.ndarray) -> History:
    draws = alpha.copy()
    np.exp(alpha.clip(max=300), out=draws, where=is_log)
    return History(draws, is_log)


@internal
def differential_evolution(
    rng: np.random.Generator, state: State, posterior: Posterior, history: History
) -> None:
    alpha, log_jacobian = state.alpha.copy(), np.zeros(len(state.alpha))
    for s in range(len(alpha)):
        log_jacobian[s] = add_difference(rng, history, s, alpha[s, : len(state.spread)])
    metropolis(rng, state, posterior, alpha, log_jacobian)


@in_place
def add_difference(rng: np.random.Generator, history: History, s: int, alpha: np.ndarray) -> float:
    """Move subject s's effects in place. Returns the log Jacobian, or -inf for a step past 0."""
    draws, log_jacobian = history.draws, 0.0
    one, other = int(len(draws) * rng.random()), int(len(draws) * rng.random())
    share = min(OVERSHOOT * rng.random(), 1.0)
    for i in range(len(alpha)):
        step = share * (draws[one, s, i] - draws[other, s, i])
        if history.is_log[i]:
            growth = 1 + step * math.exp(-alpha[i])
            step = math.log(growth) if growth > 0 else 0.0
            log_jacobian -= step if growth > 0 else np.inf
        alpha[i] += step
    return log_jacobian
