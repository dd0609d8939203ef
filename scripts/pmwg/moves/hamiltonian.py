"""One Hamiltonian trajectory for the group and all its subjects, steered by the cubics.

Leapfrog steps are reversible and keep volume under any force that depends on position alone.
So the force may come from the cheap cubics, provided the true posterior judges the end point.

The position is a matrix with a row a parameter and the columns [z | B | mu | log spread], where
alpha = mu + spread * solve(B, z) for each subject. B is lower triangular, and its diagonal is
held as logarithms. By Bartlett's decomposition all these entries are independent a priori.
"""

import math

import numpy as np

from ..fastmath import compiled, exp
from ..prior import GroupPrior
from ..state import Flow, State, Target
from ..surrogate import Cubic


def hamiltonian(rng: np.random.Generator, state: State, target: Target) -> State:
    if target.flow is None:
        return state
    end, guessed, log_ratio, _ = propose(rng, state, target.prior, target.flow)
    threshold = -rng.standard_exponential()
    if not np.isfinite(log_ratio):
        return state
    loglik = target.likelihood(end.alpha[None])[0]
    if log_ratio + (loglik - state.loglik).sum() > threshold:
        return end._replace(loglik=loglik)
    return state


def propose(rng, state, prior, flow):
    cubic, stride, steps = flow
    position = to_position(state)
    momentum = rng.standard_normal(position.shape) * (stride > 0)
    jitter, share = rng.random(2)
    before = (momentum**2).sum() / 2
    alpha, prior_gain, cubic_gain = leapfrog(position, momentum, stride * (1 - 0.6 * jitter), math.ceil(steps * (0.5 + share)), *prior, *cubic)
    if not abs(prior_gain) + abs(cubic_gain) < 1e6:
        return state, 0, -np.inf, 0
    return to_state(position, alpha, state), cubic_gain, prior_gain + before - (momentum**2).sum() / 2, 0


def to_position(state: State) -> np.ndarray:
    B = np.tril(np.linalg.inv(np.linalg.cholesky(state.sigma))) * state.spread
    z = B @ ((state.alpha - state.mu) / state.spread).T
    np.fill_diagonal(B, np.log(B.diagonal()))
    return np.ascontiguousarray(np.column_stack([z, B, state.mu, np.log(state.spread)]))


def to_state(position, alpha, state):
    B, spread = position[:, alpha.shape[1] : -2].copy(), np.exp(position[:, -1])
    np.fill_diagonal(B, np.exp(B.diagonal()))
    root = spread[:, None] * np.linalg.inv(B)
    return State(position[:, -2], root @ root.T, spread, alpha.T.copy(), state.loglik)


@compiled
def leapfrog(q, p, stride, steps, mean, sd, scale, df, centre, curved, terms, weights):
    d, n = centre.shape
    f = np.zeros(q.shape); w = np.empty((d, n)); alpha = np.empty((d, n)); x = np.ones((d + 1, n)); g = np.empty((d + 1, n))
    p0, c0 = force(q, f, w, alpha, x, g, mean, sd, scale, df, centre, curved, terms, weights, True)
    p1, c1 = p0, c0
    for step in range(steps):
        kick = 0.5 if step == 0 else 1.0
        for i in range(d):
            for j in range(q.shape[1]):
                p[i, j] += kick * stride[i, j] * f[i, j]
                q[i, j] += stride[i, j] * p[i, j]
        p1, c1 = force(q, f, w, alpha, x, g, mean, sd, scale, df, centre, curved, terms, weights, step == steps - 1)
    for i in range(d):
        for j in range(q.shape[1]):
            p[i, j] += 0.5 * stride[i, j] * f[i, j]
    return alpha, p1 - p0, c1 - c0


@compiled
def force(q, f, w, alpha, x, g, mean, sd, scale, df, centre, curved, terms, weights, last):
    d, n = centre.shape
    log_prior = height = 0.0
    for i in range(d):
        shrink, spread, mu = exp(-q[i, n + i]), exp(q[i, n + d + 1]), q[i, n + d]
        for s in range(n):
            w[i, s] = q[i, s]
        for j in range(i):
            b = q[i, n + j]
            for s in range(n):
                w[i, s] -= b * w[j, s]
        for s in range(n):
            w[i, s] *= shrink
            alpha[i, s] = mu + spread * w[i, s]
        if curved[i]:
            for s in range(n):
                x[i, s] = exp(alpha[i, s] - centre[i, s]) - 1.0
        else:
            for s in range(n):
                x[i, s] = alpha[i, s] - centre[i, s]
    for i in range(d + 1):
        for s in range(n):
            g[i, s] = 0.0
    for t in range(len(terms)):
        a, b1, c = terms[t, 0], terms[t, 1], terms[t, 2]
        if a < d or last:
            for s in range(n):
                g[a, s] += weights[t, s] * x[b1, s] * x[c, s]
    if last:
        for i in range(d + 1):
            for s in range(n):
                height += g[i, s] * x[i, s] / 3
    for i in range(d - 1, -1, -1):
        diagonal, spread, mu = exp(q[i, n + i]), exp(q[i, n + d + 1]), q[i, n + d]
        by_mu = by_spread = 0.0
        bend = 1.0 if curved[i] else 0.0
        for s in range(n):
            slope = g[i, s] * (1.0 + bend * x[i, s])
            by_mu += slope
            by_spread += slope * w[i, s]
            g[i, s] = slope * spread
        for k in range(i + 1, d):
            b = q[k, n + i]
            for s in range(n):
                g[i, s] -= b * g[k, s]
        shrink = 1 / diagonal
        for s in range(n):
            g[i, s] *= shrink
            f[i, s] = g[i, s] - q[i, s]
        for j in range(i + 1):
            total = 0.0
            for s in range(n):
                total += g[i, s] * w[j, s]
            f[i, n + j] = -total - q[i, n + j] if j < i else df + i - diagonal * (diagonal + total)
        half = spread**2 / (df * scale[i] ** 2)
        f[i, n + d] = by_mu - (mu - mean[i]) / sd[i] ** 2
        f[i, n + d + 1] = by_spread * spread + 1 - half
        if last:
            for j in range(n + i):
                log_prior -= 0.5 * q[i, j] ** 2
            log_prior += (df + i) * q[i, n + i] + q[i, n + d + 1] - 0.5 * (diagonal**2 + half + ((mu - mean[i]) / sd[i]) ** 2)
    return log_prior, height
