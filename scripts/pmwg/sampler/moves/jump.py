"""A Metropolis step for each subject, from one cluster of their earlier draws to another.

A subject keeps their offset from the cluster's centre. So they land as far up a second mode, or a
plateau, as they stood on the first, however rarely the chains went there.
"""

from typing import NamedTuple

import numpy as np

from ..._numerics.compilation import in_place, internal
from ..posterior import Posterior, log_likelihoods_of
from ..state import State, group_of
from .metropolis import metropolis

CLUSTERS = 6
ROUNDS = 4  # of Lloyd's algorithm


class Clusters(NamedTuple):
    centres: np.ndarray  # by subject, cluster and parameter
    weights: np.ndarray  # by subject and parameter: what a squared distance along it counts


def find_clusters(alpha: np.ndarray) -> Clusters:
    """By k-means on a stack of draws, begun from those that lie furthest apart."""
    points = alpha.swapaxes(0, 1)
    mean, sd = points.mean(axis=1, keepdims=True), points.std(axis=1, keepdims=True) + 1e-12
    points = (points - mean) / sd

    def distances(centres: np.ndarray) -> np.ndarray:
        """Squared, by subject, point and centre, less each point's own squared length."""
        return (centres**2).sum(axis=-1)[:, None] - 2 * points @ centres.mT

    centres, lengths = np.zeros(mean.shape), (points**2).sum(axis=-1)
    for _ in range(CLUSTERS - 1):
        furthest = (lengths + distances(centres).min(axis=-1)).argmax(axis=1)
        centres = np.hstack([centres, points[np.arange(len(points)), furthest, None]])
    for _ in range(ROUNDS):
        is_member = distances(centres).argmin(axis=-1)[:, None] == np.arange(CLUSTERS)[:, None]
        centres = is_member @ points / is_member.sum(axis=-1, keepdims=True).clip(1)
    return Clusters(mean + sd * centres, sd[:, 0] ** -2)


@internal
def jump(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    clusters: Clusters,
    steps: np.ndarray,
) -> None:
    """Try a jump as many times for each subject as `steps` says."""
    alpha, no_correction = state.alpha.copy(), np.zeros(len(state.alpha))
    group, landed = group_of(state, posterior.prior), np.arange(len(alpha))
    for step in range(max(steps)):
        count = 0
        for s in range(len(alpha)):
            if steps[s] > step and _lands(rng, clusters, s, state.alpha[s], alpha[s]):
                landed[count] = s
                count += 1
        loglik = log_likelihoods_of(posterior, alpha, landed[:count])
        metropolis(rng, state, group, landed[:count], alpha, loglik, no_correction)


@in_place
def _lands(
    rng: np.random.Generator, clusters: Clusters, s: int, alpha: np.ndarray, moved: np.ndarray
) -> bool:
    """Fill in the proposal. Only if it is in the cluster that it aimed at is there a way back."""
    centres, weights = clusters.centres[s], clusters.weights[s]
    here = _nearest(centres, weights, alpha)
    there = (here + 1 + int(rng.random() * (len(centres) - 1))) % len(centres)
    for i in range(len(weights)):
        moved[i] = alpha[i] + centres[there, i] - centres[here, i]
    return _nearest(centres, weights, moved) == there


@in_place
def _nearest(centres: np.ndarray, weights: np.ndarray, alpha: np.ndarray) -> int:
    nearest, least = 0, np.inf
    for k in range(len(centres)):
        distance = 0.0
        for i in range(len(weights)):
            distance += weights[i] * (alpha[i] - centres[k, i]) ** 2
        if distance < least:
            nearest, least = k, distance
    return nearest
