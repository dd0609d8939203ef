"""A non-centred Metropolis step for the group, which takes its subjects along.

Given the subjects the group can barely move, and a small group SD pins the subjects in turn. So
shift the means or rescale one SD, keeping each subject at the same place under their proposal.
"""

import math

import numpy as np

from ..._numerics import triangles
from ..._numerics.compilation import internal
from ...group import Group, log_density, make_group, rescale, root_precision_of_means
from ...priors import GroupPrior
from ..posterior import Posterior, log_likelihoods
from ..proposal import Proposals, from_standard, make_proposals, to_standard
from ..state import State, group_of, replace
from ..surrogate import Gaussian

LONGEST_STEP = 1.5  # in the means' posterior SDs, or in a log SD; the shortest is a tenth of this
LONGEST_SHARED_STEP = 4.0  # likewise, over the root of their number


@internal
def non_centred(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    proposals: Proposals,
    surrogate: Gaussian,
) -> Proposals:
    """Returns the proposals of the state that it leaves."""
    prior, size = posterior.prior, LONGEST_STEP * 0.1 ** rng.random()
    if rng.random() < 0.5:
        group = _shifted(rng, state, prior, proposals, surrogate, len(state.mu), size)
    else:
        group = make_group(state.mu, state.white.copy(), state.spread.copy(), prior.weights)
        i = int(len(group.spread) * rng.random())
        rescale(group, i, math.exp(size * rng.standard_normal()))
    return _take_subjects_along(rng, state, posterior, proposals, surrogate, group)


@internal
def shared(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    proposals: Proposals,
    surrogate: Gaussian,
) -> Proposals:
    """The same for the shared coefficients, which no Gibbs draw can move."""
    count = posterior.prior.weights.shared
    size = LONGEST_SHARED_STEP / math.sqrt(count) * 0.3 ** rng.random()
    group = _shifted(rng, state, posterior.prior, proposals, surrogate, count, size)
    return _take_subjects_along(rng, state, posterior, proposals, surrogate, group)


@internal
def _shifted(
    rng: np.random.Generator,
    state: State,
    prior: GroupPrior,
    proposals: Proposals,
    surrogate: Gaussian,
    count: int,
    size: float,
) -> Group:
    """A random step in the last `count` coefficients. The others follow as the posterior would."""
    mu = np.zeros(len(state.mu))
    for k in range(len(mu) - count, len(mu)):
        mu[k] = size * rng.standard_normal()
    root = root_precision_of_means(prior, surrogate.precision, proposals.root)
    triangles.solve_transposed(root, mu)
    for k in range(len(mu)):
        mu[k] += state.mu[k]
    return make_group(mu, state.white, state.spread, prior.weights)


@internal
def _take_subjects_along(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    proposals: Proposals,
    surrogate: Gaussian,
    group: Group,
) -> Proposals:
    prior, moved = posterior.prior, make_proposals(group, surrogate)
    alpha = from_standard(moved, to_standard(proposals, state.alpha))
    loglik = log_likelihoods(posterior, alpha)
    log_ratio = log_density(group, alpha, prior)
    log_ratio -= log_density(group_of(state, prior), state.alpha, prior)
    for s in range(len(alpha)):
        log_jacobian = triangles.log_determinant(proposals.root[s])
        log_jacobian -= triangles.log_determinant(moved.root[s])
        log_ratio += loglik[s] - state.loglik[s] + log_jacobian
    if log_ratio > -rng.standard_exponential():
        replace(state, group, alpha, loglik)
        return moved
    return proposals
