"""A Metropolis step for the shared coefficients, which no Gibbs draw can move.

The other coefficients follow as the Gaussian surrogates say that they should, and each subject
keeps the same place under their proposal.
"""

import math

import numpy as np

from ..._numerics import triangles
from ..._numerics.compilation import internal
from ...group import log_density, make_group, root_precision_of_means
from ..posterior import Posterior, log_likelihoods
from ..proposal import from_standard, make_proposals, to_standard
from ..state import State, group_of, replace
from ..surrogates.gaussian import Gaussian

LONGEST_STEP = 4.0  # in their posterior SDs, over the root of their number


@internal
def shared(
    rng: np.random.Generator, state: State, posterior: Posterior, surrogate: Gaussian
) -> None:
    prior, count = posterior.prior, posterior.prior.weights.shared
    group = group_of(state, prior)
    proposals = make_proposals(group, surrogate)
    size = LONGEST_STEP / math.sqrt(count) * 0.3 ** rng.random()
    mu = np.zeros(len(state.mu))
    for k in range(len(mu) - count, len(mu)):
        mu[k] = size * rng.standard_normal()
    root = root_precision_of_means(prior, surrogate.precision, proposals.root)
    triangles.solve_transposed(root, mu)
    for k in range(len(mu)):
        mu[k] += state.mu[k]

    # The proposals' shapes do not depend on mu, so there is no Jacobian.
    moved = make_group(mu, state.white, state.spread, prior.weights)
    alpha = from_standard(make_proposals(moved, surrogate), to_standard(proposals, state.alpha))
    loglik = log_likelihoods(posterior, alpha)
    log_ratio = log_density(moved, alpha, prior) - log_density(group, state.alpha, prior)
    for s in range(len(alpha)):
        log_ratio += loglik[s] - state.loglik[s]
    if log_ratio > -rng.standard_exponential():
        replace(state, moved, alpha, loglik)
