"""A Metropolis step for the group that carries its subjects along.

Given the subjects the group can barely move, and a small group SD pins the subjects in turn.
So shift the means or rescale one SD, keeping each subject at the same place under their guide.
"""

import math

import numpy as np

from .. import triangles
from ..cells import log_likelihoods
from ..fastmath import internal
from ..state import State, Target, replace
from .guide import Guide, from_standard, guide, to_standard


@internal
def carry(rng: np.random.Generator, state: State, target: Target, guides: Guide) -> Guide:
    """Returns the guides of the state that it leaves."""
    mu, white, spread = state.mu.copy(), state.white.copy(), state.spread.copy()
    size = 0.1 ** rng.random()
    if rng.random() < 0.5:
        root = _information(state, target, guides)
        step = np.empty(len(mu))
        for i in range(len(mu)):
            step[i] = 1.5 * size * rng.standard_normal()
        triangles.solve_transposed(root, step)
        for i in range(len(mu)):
            mu[i] += step[i]
    else:
        i, factor = int(len(mu) * rng.random()), math.exp(1.5 * size * rng.standard_normal())
        spread[i] *= factor
        for k in range(len(mu)):
            white[k, i] /= factor
    moved = guide(mu, white, target.gaussian)
    alpha = from_standard(moved, to_standard(guides, state.alpha))
    new = State(mu, white, spread, alpha, log_likelihoods(target.cells, alpha))
    log_ratio = _log_density(new, target, moved) - _log_density(state, target, guides)
    if log_ratio > -rng.standard_exponential():
        replace(state, new)
        return moved
    return guides


@internal
def _log_density(state: State, target: Target, guides: Guide) -> float:
    """The posterior of mu, log spread and the standard coordinates, given white * spread."""
    mean, sd, scale, df = target.prior
    total = 0.0
    for i in range(len(mean)):
        total += math.log(state.spread[i]) - (state.spread[i] / scale[i]) ** 2 / df / 2
        total -= ((state.mu[i] - mean[i]) / sd[i]) ** 2 / 2
    for s in range(len(state.alpha)):
        volume = 1.0
        for i in range(len(mean)):
            volume *= state.white[i, i] / guides.root[s, i, i]
        total += math.log(volume) + state.loglik[s]
        total -= triangles.distance(state.white, state.alpha[s], state.mu) / 2
    return total


@internal
def _information(state: State, target: Target, guides: Guide) -> np.ndarray:
    """A root of the means' precision under the Gaussians. It depends on the covariance alone."""
    precision, d = triangles.gram(state.white), len(state.mu)
    information = np.zeros((d, d))
    for s in range(len(state.alpha)):
        lost = precision.copy()
        for i in range(d):
            triangles.solve(guides.root[s], lost[i])
            for j in range(i + 1):
                information[i, j] += precision[i, j]
                for k in range(d):
                    information[i, j] -= lost[i, k] * lost[j, k]
    for i in range(d):
        information[i, i] += 1 / target.prior.sd[i] ** 2
    triangles.cholesky(information)
    return information
