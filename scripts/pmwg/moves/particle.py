"""Conditional importance sampling of each subject's effects: the particle step of PMwG.

The current particle competes with new ones, each weighted by posterior over proposal. The
proposal depends on the group but never on the current particle, which is what makes this exact
(Gunawan et al., 2020).
"""

import math

import numpy as np

from ..cells import log_likelihoods
from ..fastmath import internal
from ..state import State, Target, replace_subject
from ..triangles import distance
from .guide import Guide, from_standard, to_standard

DF = 8.0  # the proposal has t tails, so that weights stay bounded


@internal
def particle(rng: np.random.Generator, state: State, target: Target, guides: Guide) -> None:
    subjects, d = state.alpha.shape
    z, alpha, loglik = to_standard(guides, state.alpha), state.alpha, state.loglik
    best = np.full(subjects, -np.inf)
    for k in range(target.particles):
        if k > 0:
            for s in range(subjects):
                widen = math.sqrt(DF / rng.chisquare(DF))
                for i in range(d):
                    z[s, i] = widen * rng.standard_normal()
            alpha = from_standard(guides, z)
            loglik = log_likelihoods(target.cells, alpha)
        for s in range(subjects):
            radius = 0.0
            for i in range(d):
                radius += z[s, i] ** 2
            log_weight = loglik[s] - distance(state.white, alpha[s], state.mu) / 2
            log_weight += (DF + d) / 2 * math.log1p(radius / DF)
            # The largest of log weight plus Gumbel noise is a draw in proportion to weight.
            score = log_weight - math.log(rng.standard_exponential())
            if score > best[s]:
                best[s] = score
                replace_subject(state, s, alpha, loglik)
