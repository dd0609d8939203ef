"""A Metropolis step that slides the group's means and all its subjects by the same amount.

A few subjects can take their group along a ridge, or onto the plateau where a positive parameter
is near zero and its logarithm no longer matters. The proposals fit neither place.
"""

import numpy as np

from ..._numerics.compilation import internal
from ...group import lifted, log_density_of_means
from ..posterior import Posterior, log_likelihoods
from ..state import State, group_of, replace
from .stretch import History, stretched

BY_STRETCH = 0.7  # the share of slides that follow a subject's stretch; the rest move one parameter
LONGEST_STEP = 4.0  # of one parameter; the shortest is a tenth of this


@internal
def slide(rng: np.random.Generator, state: State, posterior: Posterior, history: History) -> None:
    subjects, d = state.alpha.shape
    leader, log_ratio = int(subjects * rng.random()), 0.0
    moved = state.alpha[leader].copy()
    if rng.random() < BY_STRETCH:
        log_ratio = stretched(rng, history, leader, state.alpha[leader], moved)
    else:
        i = int(d * rng.random())
        moved[i] += LONGEST_STEP * 0.1 ** rng.random() * rng.standard_normal()

    step, alpha = np.empty(d), state.alpha.copy()
    for i in range(d):
        step[i] = moved[i] - state.alpha[leader, i]
        for s in range(subjects):
            alpha[s, i] += step[i]
    group = lifted(group_of(state, posterior.prior), step, posterior.prior.weights)
    loglik = log_likelihoods(posterior, alpha)

    # The subjects' departures from their means stay as they are, and so do their densities.
    log_ratio += log_density_of_means(group.mu, posterior.prior)
    log_ratio -= log_density_of_means(state.mu, posterior.prior)
    for s in range(subjects):
        log_ratio += loglik[s] - state.loglik[s]
    if log_ratio > -rng.standard_exponential():
        replace(state, group, alpha, loglik)
