"""Stretches and jumps of single subjects, with the group's covariance integrated out.

A subject who is far from the others widens the covariance, and one who is near them narrows it.
So given the covariance they would stay where they are. It is drawn afresh once they have moved.
"""

import math

import numpy as np

from ..._numerics import triangles
from ..._numerics.compilation import in_place, internal
from ..._numerics.special import dot
from ...group import Group, draw_covariance, root_of_scatter
from ..posterior import Posterior, log_likelihoods_of
from ..state import State, group_of, replace_subject
from .jump import Clusters, jumped
from .stretch import History, stretched


@internal
def collapsed(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    history: History,
    clusters: Clusters,
    counts: tuple[np.ndarray, np.ndarray],
) -> None:
    """Each subject uses up their counts of stretches and of jumps, in a random order.

    They take turns in rounds, all of which a coin may reverse, so that the whole is reversible.
    """
    stretches, jumps = counts
    steps, is_backwards = stretches + jumps, rng.random() < 0.5
    if not steps.any():
        return
    prior, d = posterior.prior, len(state.spread)
    group, alpha = group_of(state, prior), state.alpha.copy()
    root = root_of_scatter(group, alpha)
    triangles.invert(root)
    inverse, power = triangles.gram(root), (prior.df + d - 1 + len(alpha)) / 2
    moving, log_hastings, scratch = np.arange(len(alpha)), np.empty(len(alpha)), np.empty((4, d))
    rounds = max(steps)
    for place in range(rounds):
        step, count = rounds - 1 - place if is_backwards else place, 0
        for turn in range(len(alpha)):
            s = len(alpha) - 1 - turn if is_backwards else turn
            if steps[s] <= step:
                continue
            if rng.random() * (stretches[s] + jumps[s]) < jumps[s]:
                jumps[s] -= 1
                log_hastings[s] = jumped(rng, clusters, s, state.alpha[s], alpha[s, :d])
            else:
                stretches[s] -= 1
                log_hastings[s] = stretched(rng, history, s, state.alpha[s], alpha[s, :d])
            moving[count] = s
            count += log_hastings[s] > -np.inf
        loglik = log_likelihoods_of(posterior, alpha, moving[:count])
        for s in moving[:count]:
            growth = _growth(inverse, group, state.alpha, alpha, s, scratch)
            log_ratio = loglik[s] - state.loglik[s] + log_hastings[s] - power * math.log(growth)
            if log_ratio > -rng.standard_exponential():
                _exchange(inverse, growth, scratch)
                replace_subject(state, s, alpha, loglik)
    draw_covariance(rng, group, state.alpha, prior)


@in_place
def _growth(
    inverse: np.ndarray, group: Group, old: np.ndarray, new: np.ndarray, s: int, scratch: np.ndarray
) -> float:
    """The factor by which the scatter's determinant grows if subject s moves.

    `scratch` is left with their departures, old and new, and the scatter's inverse times each.
    """
    e, f, by_e, by_f = scratch[0], scratch[1], scratch[2], scratch[3]
    for i in range(len(e)):
        e[i], f[i] = old[s, i] - group.means[s, i], new[s, i] - group.means[s, i]
    for i in range(len(e)):
        by_e[i], by_f[i] = dot(inverse[i], e), dot(inverse[i], f)
    return (1 - dot(e, by_e)) * (1 + dot(f, by_f)) + dot(e, by_f) ** 2


@in_place
def _exchange(inverse: np.ndarray, growth: float, scratch: np.ndarray) -> None:
    """Make the move that `_growth` last looked at, by Woodbury's identity."""
    e, f, by_e, by_f = scratch[0], scratch[1], scratch[2], scratch[3]
    of_e, of_f = (1 + dot(f, by_f)) / growth, (dot(e, by_e) - 1) / growth
    of_both = -dot(e, by_f) / growth
    for i in range(len(e)):
        first, second = of_e * by_e[i] + of_both * by_f[i], of_both * by_e[i] + of_f * by_f[i]
        for j in range(len(e)):
            inverse[i, j] += first * by_e[j] + second * by_f[j]
