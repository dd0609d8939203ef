"""A Metropolis step for each subject along the difference between two of their warm-up draws.

Such differences run along the posterior's ridges and between its modes (ter Braak and Vrugt,
2008). They are taken in natural units, where the ridge of thresholds against t0 is straight.
"""

import math

import numpy as np

from ..fastmath import internal
from ..state import State, Target
from .local import metropolis


@internal
def ridge(rng: np.random.Generator, state: State, target: Target) -> None:
    alpha, log_jacobian = state.alpha.copy(), np.zeros(len(state.alpha))
    for s in range(len(alpha)):
        log_jacobian[s] = step_along_ridge(rng, target, s, alpha[s])
    metropolis(rng, state, target, alpha, log_jacobian)


@internal
def step_along_ridge(rng: np.random.Generator, target: Target, s: int, x: np.ndarray) -> float:
    """Move subject s's effects x in place. Returns the log Jacobian, or -inf for a step past 0."""
    history, log_jacobian = target.history, 0.0
    a, b = int(len(history) * rng.random()), int(len(history) * rng.random())
    size = min(1.15 * rng.random(), 1.0)  # only a whole difference lands in another mode
    for i in range(len(x)):
        step = size * (history[a, s, i] - history[b, s, i])
        if target.cubic.curved[i]:
            growth = 1 + step * math.exp(-x[i])
            step = math.log(growth) if growth > 0 else 0.0
            log_jacobian -= step if growth > 0 else np.inf
        x[i] += step
    return log_jacobian
