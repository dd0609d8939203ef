"""A subject's jump from one cluster of their earlier draws to another.

The clusters are a mixture of normal distributions, and a subject keeps their standard coordinates.
So they land as far up a second mode, or a plateau, as they stood on the first, however rarely the
chains went there and whatever its width.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics import triangles
from ..._numerics.compilation import in_place

CLUSTERS = 6
ROUNDS = 4  # of Lloyd's algorithm
SHRINKAGE = 3  # a cluster's covariance takes this many draws a parameter from that of them all


class Clusters(NamedTuple):
    """Each array runs by subject and cluster first."""

    centre: np.ndarray
    white: np.ndarray  # lower triangular; white' white is the inverse of the covariance
    log_peak: np.ndarray  # the log determinant of that


def find_clusters(alpha: np.ndarray) -> Clusters:
    """The means and covariances of the k-means clusters in a stack of draws."""
    points, d = alpha.swapaxes(0, 1), alpha.shape[2]
    sd = points.std(axis=1, keepdims=True) + 1e-6
    is_member = _k_means((points - points.mean(axis=1, keepdims=True)) / sd)
    count = is_member.sum(axis=-1, keepdims=True)
    centre = np.where(count, is_member @ points / count.clip(1), points[:, :1])
    departures = points - is_member.mT @ centre
    scatter = np.stack(
        [(departures.mT * one[:, None]) @ departures for one in is_member.swapaxes(0, 1)], 1
    )
    pooled = (scatter.sum(axis=1) + sd**2 * np.eye(d)) / len(alpha)
    covariance = (scatter + SHRINKAGE * d * pooled[:, None]) / (count[..., None] + SHRINKAGE * d)
    white = np.tril(np.linalg.inv(np.linalg.cholesky(covariance)))
    return Clusters(centre, white, np.linalg.slogdet(white).logabsdet)


def _k_means(points: np.ndarray) -> np.ndarray:
    """Membership by subject, cluster and point, begun from the points that lie furthest apart."""

    def distances(centres: np.ndarray) -> np.ndarray:
        """Squared, by subject, point and centre, less each point's own squared length."""
        return (centres**2).sum(axis=-1)[:, None] - 2 * points @ centres.mT

    centres, lengths = np.zeros(points[:, :1].shape), (points**2).sum(axis=-1)
    for _ in range(CLUSTERS - 1):
        furthest = (lengths + distances(centres).min(axis=-1)).argmax(axis=1)
        centres = np.hstack([centres, points[np.arange(len(points)), furthest, None]])
    for _ in range(ROUNDS):
        is_member = distances(centres).argmin(axis=-1)[:, None] == np.arange(CLUSTERS)[:, None]
        centres = is_member @ points / is_member.sum(axis=-1, keepdims=True).clip(1)
    return is_member


@in_place
def jumped(
    rng: np.random.Generator, clusters: Clusters, s: int, alpha: np.ndarray, moved: np.ndarray
) -> float:
    """Fill in subject s's proposal. Returns the log Hastings ratio, with the Jacobian."""
    here, before = _choose(rng, clusters, s, alpha)
    there = (here + 1 + int(rng.random() * (CLUSTERS - 1))) % CLUSTERS
    for i in range(len(moved)):
        moved[i] = _standard(clusters, s, here, alpha, i)
    triangles.solve(clusters.white[s, there], moved)
    for i in range(len(moved)):
        moved[i] += clusters.centre[s, there, i]
    return before - _choose(rng, clusters, s, moved)[1]


@in_place
def _choose(
    rng: np.random.Generator, clusters: Clusters, s: int, alpha: np.ndarray
) -> tuple[int, float]:
    """A cluster, in proportion to its density here, and the log of the sum of their densities."""
    chosen, greatest, total = 0, -np.inf, 0.0
    for k in range(CLUSTERS):
        height = clusters.log_peak[s, k]
        for i in range(clusters.centre.shape[2]):
            height -= _standard(clusters, s, k, alpha, i) ** 2 / 2
        density = math.exp(-abs(height - greatest))
        if height > greatest:
            greatest, total, density = height, total * density, 1.0
        total += density
        if rng.random() * total < density:
            chosen = k
    return chosen, greatest + math.log(total)


@in_place
def _standard(clusters: Clusters, s: int, k: int, alpha: np.ndarray, i: int) -> float:
    total = 0.0
    for j in range(i + 1):
        total += clusters.white[s, k, i, j] * (alpha[j] - clusters.centre[s, k, j])
    return total
