"""A random-walk Metropolis step for each subject, which frees one whose proposal fits badly."""

import math

import numpy as np

from ..._numerics.compilation import internal
from ...group import subject_term
from ..posterior import Posterior, log_likelihoods
from ..proposal import Proposals, from_standard, to_standard
from ..state import State, group_of, replace_subject

LONGEST_STEP = 2.4  # over the root of the dimension: the best for a Gaussian of the same shape


@internal
def random_walk(
    rng: np.random.Generator, state: State, posterior: Posterior, proposals: Proposals
) -> None:
    subjects, d = proposals.shift.shape
    z = to_standard(proposals, state.alpha)
    for s in range(subjects):
        size = LONGEST_STEP / math.sqrt(d) * rng.random()
        for i in range(d):
            z[s, i] += size * rng.standard_normal()
    metropolis(rng, state, posterior, from_standard(proposals, z), np.zeros(subjects))


@internal
def metropolis(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    alpha: np.ndarray,
    log_hastings: np.ndarray,
) -> None:
    """Accept or refuse each subject's row of `alpha`, given the log of its Hastings ratio."""
    group, loglik = group_of(state, posterior.prior), log_likelihoods(posterior, alpha)
    for s in range(len(alpha)):
        proposed = loglik[s] + subject_term(group, alpha, s)
        current = state.loglik[s] + subject_term(group, state.alpha, s)
        log_ratio = proposed - current + log_hastings[s]
        if log_ratio > -rng.standard_exponential():
            replace_subject(state, s, alpha, loglik)
