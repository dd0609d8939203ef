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
    history, curved = target.history, target.cubic.curved
    alpha, log_jacobian = state.alpha.copy(), np.zeros(len(state.alpha))
    for s in range(len(alpha)):
        a, b = int(len(history) * rng.random()), int(len(history) * rng.random())
        size = min(1.15 * rng.random(), 1.0)  # only a whole difference lands in another mode
        for i in range(alpha.shape[1]):
            step = size * (history[a, s, i] - history[b, s, i])
            if curved[i]:
                growth = 1 + step * math.exp(-alpha[s, i])
                step = math.log(growth) if growth > 0 else 0.0
                log_jacobian[s] -= step if growth > 0 else np.inf
            alpha[s, i] += step
    metropolis(rng, state, target, alpha, log_jacobian)
