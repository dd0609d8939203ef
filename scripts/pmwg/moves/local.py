"""A Metropolis step for each subject, which frees one whom the guide fits badly."""

import math

import numpy as np

from ..cells import log_likelihoods
from ..fastmath import internal
from ..state import State, Target, replace_subject
from ..triangles import distance
from .guide import Guide, from_standard, to_standard


@internal
def local(rng: np.random.Generator, state: State, target: Target, guides: Guide) -> None:
    subjects, d = state.alpha.shape
    z = to_standard(guides, state.alpha)
    for s in range(subjects):
        size = 2.4 / math.sqrt(d) * rng.random()
        for i in range(d):
            z[s, i] += size * rng.standard_normal()
    metropolis(rng, state, target, from_standard(guides, z), np.zeros(subjects))


@internal
def metropolis(
    rng: np.random.Generator, state: State, target: Target, alpha: np.ndarray, bias: np.ndarray
) -> None:
    """Accept or refuse each subject's proposal. `bias` is its log Hastings ratio."""
    loglik = log_likelihoods(target.cells, alpha)
    for s in range(len(alpha)):
        log_ratio = bias[s] + loglik[s] - distance(state.white, alpha[s], state.mu) / 2
        log_ratio -= state.loglik[s] - distance(state.white, state.alpha[s], state.mu) / 2
        if log_ratio > -rng.standard_exponential():
            replace_subject(state, s, alpha, loglik)
