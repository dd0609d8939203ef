"""A Metropolis step that slides the group's means and all its subjects by the same amount.

A few subjects can take their group along a ridge, or onto the plateau where a positive parameter
is near zero and its logarithm no longer matters. The guides fit neither place.
"""

import numpy as np

from ..cells import log_likelihoods
from ..fastmath import internal
from ..state import State, Target, replace
from .ridge import step_along_ridge


@internal
def slide(rng: np.random.Generator, state: State, target: Target) -> None:
    mean, sd = target.prior.mean, target.prior.sd
    mu, alpha = state.mu.copy(), state.alpha.copy()
    leader, log_ratio = int(len(alpha) * rng.random()), 0.0
    moved = alpha[leader].copy()
    if rng.random() < 0.7:
        log_ratio = step_along_ridge(rng, target, leader, moved)
    else:
        moved[int(len(mu) * rng.random())] += 4 * 0.1 ** rng.random() * rng.standard_normal()
    for i in range(len(mu)):
        step = moved[i] - state.alpha[leader, i]
        mu[i] += step
        log_ratio += ((state.mu[i] - mean[i]) ** 2 - (mu[i] - mean[i]) ** 2) / (2 * sd[i] ** 2)
        for s in range(len(alpha)):
            alpha[s, i] += step
    loglik = log_likelihoods(target.cells, alpha)
    for s in range(len(alpha)):
        log_ratio += loglik[s] - state.loglik[s]
    if log_ratio > -rng.standard_exponential():
        replace(state, State(mu, state.white, state.spread, alpha, loglik))
