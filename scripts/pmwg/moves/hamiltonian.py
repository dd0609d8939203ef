"""One Hamiltonian trajectory for the group and all its subjects, steered by the cubics.

Leapfrog steps are reversible and keep volume under any force that depends on position alone.
So the force may come from the cheap cubics, provided the true posterior judges the end point
(Rasmussen, 2003).

A position is a matrix with a row a parameter and the columns [z | B | mu | log spread], where
alpha = mu + spread * solve(B, z) for each subject. B is lower triangular, and its diagonal is
held as logarithms. By Bartlett's decomposition all these entries are independent a priori.
"""

import math

import numpy as np

from ..cells import log_likelihoods
from ..fastmath import compiled, exp, internal
from ..prior import GroupPrior
from ..state import State, Target, replace
from ..surrogate import Cubic, cubic_slopes


@internal
def hamiltonian(rng: np.random.Generator, state: State, target: Target) -> float:
    """Returns the probability with which it accepted."""
    position, stride = to_position(state), target.stride
    d, width = position.shape
    momentum, force, work = (
        np.zeros((d, width)),
        np.zeros((d, width)),
        np.ones((4, d + 1, width - d - 2)),
    )
    log_ratio = -_log_prior(position, target.prior)
    for i in range(d):
        for j in range(width):
            if stride[i, j] > 0:
                momentum[i, j] = rng.standard_normal()
                log_ratio += momentum[i, j] ** 2 / 2

    size, steps = 1 - 0.6 * rng.random(), math.ceil(target.steps * (0.5 + rng.random()))
    for step in range(steps + 1):
        find_force(position, target.prior, target.cubic, work, force)
        kick = size * (1.0 if 0 < step < steps else 0.5)
        drift = size if step < steps else 0.0
        for i in range(d):
            for j in range(width):
                momentum[i, j] += kick * stride[i, j] * force[i, j]
                position[i, j] += drift * stride[i, j] * momentum[i, j]

    log_ratio += _log_prior(position, target.prior)
    for i in range(d):
        for j in range(width):
            log_ratio -= momentum[i, j] ** 2 / 2
    if not abs(log_ratio) < 1e6:  # the trajectory flew off, perhaps to NaN
        return 0.0
    end = _to_state(position, work[1], target)
    for s in range(len(end.loglik)):
        log_ratio += end.loglik[s] - state.loglik[s]
    if log_ratio > -rng.standard_exponential():
        replace(state, end)
    return math.exp(min(log_ratio, 0.0))


@compiled
def to_position(state: State) -> np.ndarray:
    n, d = state.alpha.shape
    position = np.zeros((d, n + d + 2))
    for i in range(d):
        for j in range(i + 1):
            position[i, n + j] = state.white[i, j] * state.spread[j]
            for s in range(n):
                position[i, s] += state.white[i, j] * (state.alpha[s, j] - state.mu[j])
        position[i, n + i] = math.log(position[i, n + i])
        position[i, -2], position[i, -1] = state.mu[i], math.log(state.spread[i])
    return position


@internal
def _to_state(position: np.ndarray, effects: np.ndarray, target: Target) -> State:
    d, n = len(position), effects.shape[1]
    mu, white, spread, alpha = np.zeros(d), np.zeros((d, d)), np.zeros(d), np.zeros((n, d))
    for i in range(d):
        mu[i], spread[i] = position[i, -2], math.exp(position[i, -1])
        white[i, i] = math.exp(position[i, n + i]) / spread[i]
        for j in range(i):
            white[i, j] = position[i, n + j] / spread[j]
        for s in range(n):
            alpha[s, i] = effects[i, s]
    return State(mu, white, spread, alpha, log_likelihoods(target.cells, alpha))


@internal
def _log_prior(position: np.ndarray, prior: GroupPrior) -> float:
    d, n = len(position), position.shape[1] - len(position) - 2
    total = 0.0
    for i in range(d):
        for j in range(n + i):
            total -= position[i, j] ** 2 / 2
        diagonal, mu, spread = position[i, n + i], position[i, -2], position[i, -1]
        total += (prior.df + i) * diagonal - math.exp(2 * diagonal) / 2
        total += spread - math.exp(2 * spread) / (2 * prior.df * prior.scale[i] ** 2)
        total -= ((mu - prior.mean[i]) / prior.sd[i]) ** 2 / 2
    return total


@compiled
def find_force(
    q: np.ndarray, prior: GroupPrior, cubic: Cubic, work: np.ndarray, force: np.ndarray
) -> None:
    """The gradient of the log prior plus the cubics: forward to alpha, then back again.

    `work` starts as ones, shaped (4, parameters + 1, subjects), and ends with alpha' in work[1].
    """
    mean, sd, scale, df = prior
    w, alpha, slope = work[0], work[1], work[2]
    d, n = len(q), alpha.shape[1]
    for i in range(d):
        for s in range(n):
            w[i, s] = q[i, s]
        for j in range(i):
            b = q[i, n + j]
            for s in range(n):
                w[i, s] -= b * w[j, s]
        shrink, mu, spread = exp(-q[i, n + i]), q[i, -2], exp(q[i, -1])
        for s in range(n):
            w[i, s] *= shrink
            alpha[i, s] = mu + spread * w[i, s]

    cubic_slopes(cubic, alpha, work[3], slope)

    for i in range(d - 1, -1, -1):
        diagonal, mu, spread = exp(q[i, n + i]), q[i, -2], exp(q[i, -1])
        by_mu = by_spread = 0.0
        for s in range(n):
            by_mu += slope[i, s]
            by_spread += slope[i, s] * w[i, s]
            slope[i, s] *= spread
        force[i, -2] = by_mu - (mu - mean[i]) / sd[i] ** 2
        force[i, -1] = spread * by_spread + 1 - spread**2 / (df * scale[i] ** 2)
        for k in range(i + 1, d):
            b = q[k, n + i]
            for s in range(n):
                slope[i, s] -= b * slope[k, s]
        for s in range(n):
            slope[i, s] *= 1 / diagonal
            force[i, s] = slope[i, s] - q[i, s]
        for j in range(i + 1):
            by_b = 0.0
            for s in range(n):
                by_b -= slope[i, s] * w[j, s]
            force[i, n + j] = by_b - q[i, n + j]
        force[i, n + i] = df + i + diagonal * (by_b - diagonal)
