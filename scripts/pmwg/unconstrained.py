"""The population as a vector of numbers, with the prior's spreads integrated out.

A position holds the coefficients that are not shared, and then a row for each parameter. That is
the row of the covariance's Cholesky factor over its diagonal entry, with the square root of the
parameter's SD in that entry's place. The posterior is close to normal in these, whatever the trials
leave unknown. An SD that may be zero would give its logarithm a long tail, in which chains linger.
"""

import math

import numpy as np

from ._numerics import triangles
from ._numerics.compilation import internal
from ._numerics.special import dot
from .group import Group, log_density_of_means, make_group, rate_of_spread
from .priors import GroupPrior


@internal
def position_of(group: Group, prior: GroupPrior) -> np.ndarray:
    root, free, d = _root(group), len(group.mu) - prior.weights.shared, len(group.spread)
    position = np.empty(free + d * (d + 1) // 2)
    for k in range(free):
        position[k] = group.mu[k]
    for i in range(d):
        row = position[free + i * (i + 1) // 2 :]
        for j in range(i):
            row[j] = root[i, j] / root[i, i]
        row[i] = dot(root[i], root[i]) ** 0.25
    return position


@internal
def group_at(position: np.ndarray, other: Group, prior: GroupPrior) -> Group:
    """The group at this position, with copies of the other's spreads and shared coefficients.

    Its covariance is NaN unless every SD's root is positive.
    """
    mu, white = other.mu.copy(), np.zeros(other.white.shape)
    free = len(mu) - prior.weights.shared
    for k in range(free):
        mu[k] = position[k]
    for i in range(len(white)):
        row = position[free + i * (i + 1) // 2 :]
        sd = row[i] ** 2 if row[i] > 0 else np.nan
        white[i, i] = sd / math.sqrt(1 + dot(row[:i], row[:i]))
        for j in range(i):
            white[i, j] = row[j] * white[i, i]
    triangles.invert(white)
    return make_group(mu, white, other.spread.copy(), prior.weights)


@internal
def log_density(group: Group, prior: GroupPrior) -> float:
    """That of the position and the subjects, up to a constant and without their `subject_term`s."""
    precision, d = triangles.gram(group.white), len(group.spread)
    total, root = log_density_of_means(group.mu, prior), _root(group)
    for i in range(d):
        total -= (prior.df + d) / 2 * math.log(rate_of_spread(precision, prior, i))
        total -= math.log(dot(root[i], root[i])) / 4  # the Jacobian from log SD to its root
    return total + _power(group, prior) * triangles.log_determinant(group.white)


@internal
def gradient(
    group: Group, prior: GroupPrior, by_means: np.ndarray, by_precision: np.ndarray
) -> np.ndarray:
    """The gradient of `log_density` plus a function with these derivatives.

    `by_means` has a row for each subject.
    """
    weights, white, d = prior.weights, group.white, len(group.spread)
    free, root, precision = len(group.mu) - weights.shared, _root(group), triangles.gram(white)
    result = np.empty(free + d * (d + 1) // 2)
    for k in range(free):
        result[k] = (prior.mean[k] - group.mu[k]) / prior.sd[k] ** 2
    for entry in range(len(weights.weight)):
        i, k = weights.parameter[entry], weights.coefficient[entry]
        for s in range(len(by_means) if k < free else 0):
            result[k] += weights.weight[entry, s] * by_means[s, i]

    doubled, product, by_root = np.empty((d, d)), np.empty(d), np.empty(d)
    for i in range(d):
        for j in range(d):
            doubled[i, j] = by_precision[i, j] + by_precision[j, i]
        doubled[i, i] -= (prior.df + d) / rate_of_spread(precision, prior, i)
    for i in range(d):
        for j in range(d):
            product[j] = dot(precision[i], doubled[j])
        for j in range(d):
            by_root[j] = -dot(product, white[j])
        by_root[i] -= _power(group, prior) / root[i, i]
        row = result[free + i * (i + 1) // 2 :]
        by_log_sd, variance = dot(by_root, root[i]), dot(root[i], root[i])
        for j in range(i):
            row[j] = root[i, i] * (by_root[j] - root[i, j] * by_log_sd / variance)
        row[i] = (2 * by_log_sd - 1) / variance**0.25
    return result


@internal
def _root(group: Group) -> np.ndarray:
    root = group.white.copy()
    triangles.invert(root)
    return root


@internal
def _power(group: Group, prior: GroupPrior) -> float:
    """The power of the determinant of `white`: from the subjects, the prior and the Jacobian."""
    return len(group.means) + prior.df + len(group.spread) - 1
