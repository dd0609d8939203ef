"""A non-centred Metropolis step for the group, which takes its subjects along.

Given the subjects the group can barely move, and a small group SD pins the subjects in turn. So
shift the means or rescale one SD, keeping each subject at the same place under their proposal.
"""

import math

import numpy as np

from ..._numerics import triangles
from ..._numerics.compilation import internal
from ...group import Group, log_density, rescale, root_precision_of_means
from ..posterior import Posterior, log_likelihoods
from ..proposal import Proposals, from_standard, make_proposals, to_standard
from ..state import State, group_of, replace
from ..surrogate import Gaussian

LONGEST_STEP = 1.5  # in the means' posterior SDs, or in a log SD; the shortest is a tenth of this


@internal
def non_centred(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    proposals: Proposals,
    surrogate: Gaussian,
) -> Proposals:
    """Returns the proposals of the state that it leaves."""
    prior, group = posterior.prior, Group(state.mu.copy(), state.white.copy(), state.spread.copy())
    size = LONGEST_STEP * 0.1 ** rng.random()
    if rng.random() < 0.5:
        step = np.empty(len(group.mu))
        for i in range(len(step)):
            step[i] = size * rng.standard_normal()
        triangles.solve_transposed(root_precision_of_means(group, prior, proposals.root), step)
        for i in range(len(step)):
            group.mu[i] += step[i]
    else:
        i = int(len(group.spread) * rng.random())
        rescale(group, i, math.exp(size * rng.standard_normal()))

    moved = make_proposals(group, surrogate)
    alpha = from_standard(moved, to_standard(proposals, state.alpha))
    loglik = log_likelihoods(posterior, alpha)
    log_ratio = log_density(group, alpha, prior) - log_density(group_of(state), state.alpha, prior)
    for s in range(len(alpha)):
        log_jacobian = triangles.log_determinant(proposals.root[s])
        log_jacobian -= triangles.log_determinant(moved.root[s])
        log_ratio += loglik[s] - state.loglik[s] + log_jacobian
    if log_ratio > -rng.standard_exponential():
        replace(state, group, alpha, loglik)
        return moved
    return proposals
