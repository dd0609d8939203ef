"""Conditional importance sampling of each subject's effects: the particle step of PMwG.

The current particle competes with new ones, each weighted by posterior over proposal. The
proposal depends on the group but never on the current particle, which is what makes this exact
(Gunawan et al., 2020).
"""

import math

import numpy as np

from ..._numerics.compilation import internal
from ...group import subject_term
from ..posterior import Posterior, log_likelihoods
from ..proposal import from_standard, make_proposals, to_standard
from ..state import State, group_of, replace_subject
from ..surrogates.gaussian import Gaussian

DF = 8.0  # the proposal has t tails, so that weights stay bounded


@internal
def particle(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    surrogate: Gaussian,
    particles: int,
) -> None:
    group = group_of(state, posterior.prior)
    proposals = make_proposals(group, surrogate)
    subjects, d = proposals.shift.shape
    z, alpha, loglik = to_standard(proposals, state.alpha), state.alpha, state.loglik
    best_score = np.full(subjects, -np.inf)
    for k in range(particles):
        if k > 0:  # the first is the current one
            for s in range(subjects):
                widening = math.sqrt(DF / rng.chisquare(DF))
                for i in range(d):
                    z[s, i] = widening * rng.standard_normal()
            alpha = from_standard(proposals, z)
            loglik = log_likelihoods(posterior, alpha)
        for s in range(subjects):
            squared_length = 0.0
            for i in range(d):
                squared_length += z[s, i] ** 2
            log_proposal = -(DF + d) / 2 * math.log1p(squared_length / DF)
            log_weight = loglik[s] + subject_term(group, alpha, s) - log_proposal
            # The largest of log weight plus Gumbel noise is a draw in proportion to weight.
            score = log_weight - math.log(rng.standard_exponential())
            if score > best_score[s]:
                best_score[s] = score
                replace_subject(state, s, alpha, loglik)
