"""Conditional importance sampling of each subject's effects: the particle step of PMwG.

The current particle competes with new ones, each weighted by posterior over proposal. The
proposal depends on the group but never on the current particle, which is what makes this exact.
"""

import numpy as np

from ..state import State, Target, pick

DF = 8  # the proposal has t tails, so that weights stay bounded


def conditional(state: State, target: Target) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The group's precision; each subject's approximate mean and a root of their covariance."""
    precision = np.linalg.inv(state.sigma)
    root = np.linalg.inv(np.linalg.cholesky(target.gaussian.precision + precision)).mT
    mean = np.matvec(root, np.vecmat(target.gaussian.shift + precision @ state.mu, root))
    return precision, mean, root


def particle(rng: np.random.Generator, state: State, target: Target) -> State:
    subjects, d = state.alpha.shape
    precision, mean, root = conditional(state, target)
    shape = (target.particles - 1, subjects)
    z = rng.standard_normal((*shape, d)) / np.sqrt(rng.chisquare(DF, (*shape, 1)) / DF)
    new = mean + np.matvec(root, z)
    alpha = np.concatenate([state.alpha[None], new])
    loglik = np.concatenate([state.loglik[None], target.likelihood(new)])
    off, dev = alpha - mean, alpha - state.mu
    distance = np.vecdot(off, np.matvec(target.gaussian.precision + precision, off))
    chosen = pick(rng, loglik - np.vecdot(dev, dev @ precision) / 2 + (DF + d) / 2 * np.log1p(distance / DF)), np.arange(subjects)
    return state._replace(alpha=alpha[chosen], loglik=loglik[chosen])
