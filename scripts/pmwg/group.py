"""The population from which subjects come: its log density and its conditional distributions.

A subject's alpha is normal about W mu, where W holds what is constant within that subject. Its last
few entries may be shared: those are W mu exactly, and the covariance is that of the first d.

The coefficients mu are normal a priori. The covariance has Huang and Wand's (2013) prior: given
half-normal spreads with variances df * scale**2, it is inverse Wishart with df + d - 1 degrees of
freedom and the squared spreads on the diagonal of its scale. By Bartlett's decomposition,
B = white * spread then has independent entries: standard normal below the diagonal, and chi with
df + i degrees of freedom at place i on it.

The moves ask here for whatever they need of the population.
"""

import math
from typing import NamedTuple

import numpy as np

from ._numerics import triangles
from ._numerics.compilation import in_place, internal
from ._numerics.special import dot
from .priors import GroupPrior, Weights

LOG_2, LOG_2_PI = math.log(2), math.log(2 * math.pi)


class Group(NamedTuple):
    """One value of the population's parameters."""

    mu: np.ndarray
    white: np.ndarray  # lower triangular; white' white is the inverse of the covariance
    spread: np.ndarray
    means: np.ndarray  # W mu, by subject and parameter


@internal
def make_group(mu: np.ndarray, white: np.ndarray, spread: np.ndarray, weights: Weights) -> Group:
    """A group that shares these three arrays, and does not copy them."""
    means = np.zeros((weights.weight.shape[1], weights.parameters))
    for entry in range(len(weights.weight)):
        i, coefficient = weights.parameter[entry], mu[weights.coefficient[entry]]
        for s in range(len(means)):
            means[s, i] += weights.weight[entry, s] * coefficient
    return Group(mu, white, spread, means)


# ---- The density


@in_place
def log_density(group: Group, alpha: np.ndarray, prior: GroupPrior) -> float:
    """The normalised joint density of mu, the log spreads, B with its diagonal logged, and alpha.

    The posterior is this times the subjects' likelihoods.
    """
    subjects, d = len(alpha), len(group.spread)
    total = log_density_of_means(group.mu, prior)
    for i in range(d):
        total += _log_chi_density(group.spread[i] / (math.sqrt(prior.df) * prior.scale[i]), 1.0)
        total += _log_chi_density(group.white[i, i] * group.spread[i], prior.df + i)
        for j in range(i):
            total -= ((group.white[i, j] * group.spread[j]) ** 2 + LOG_2_PI) / 2
    total += subjects * (triangles.log_determinant(group.white) - d * LOG_2_PI / 2)
    for s in range(subjects):
        total += subject_term(group, alpha, s)
    return total


@in_place
def log_density_of_means(mu: np.ndarray, prior: GroupPrior) -> float:
    total = 0.0
    for i in range(len(mu)):
        standardised = (mu[i] - prior.mean[i]) / prior.sd[i]
        total -= (standardised**2 + LOG_2_PI) / 2 + math.log(prior.sd[i])
    return total


@in_place
def subject_term(group: Group, alpha: np.ndarray, s: int) -> float:
    """The only part of `log_density` that depends on subject s's own effects."""
    total = 0.0
    for i in range(len(group.spread)):
        standardised = 0.0
        for j in range(i + 1):
            standardised += group.white[i, j] * (alpha[s, j] - group.means[s, j])
        total -= standardised**2 / 2
    return total


@in_place
def _log_chi_density(x: float, df: float) -> float:
    """The density of log x, where x is chi-distributed. One degree of freedom is half-normal."""
    return df * math.log(x) - x**2 / 2 - (df / 2 - 1) * LOG_2 - math.lgamma(df / 2)


# ---- Its conditional distributions. Each function that draws or places changes the group.


@internal
def _departures(group: Group, alpha: np.ndarray) -> np.ndarray:
    """The effects less their means, by parameter and subject."""
    departures = np.empty((len(group.spread), len(alpha)))
    for i in range(len(departures)):
        for s in range(len(alpha)):
            departures[i, s] = alpha[s, i] - group.means[s, i]
    return departures


@internal
def root_of_scatter(group: Group, alpha: np.ndarray) -> np.ndarray:
    """Given the rest, the inverse covariance is Wishart, and `white` times this root is Bartlett's
    triangle: standard normal below the diagonal, and chi with df + subjects + i at place i on it.
    """
    departures, d = _departures(group, alpha), len(group.spread)
    scatter = np.empty((d, d))
    for i in range(d):
        for j in range(i + 1):
            scatter[i, j] = dot(departures[i], departures[j])
        scatter[i, i] += group.spread[i] ** 2
    triangles.cholesky(scatter)
    return scatter


@internal
def draw_covariance(
    rng: np.random.Generator, group: Group, alpha: np.ndarray, prior: GroupPrior
) -> None:
    root = root_of_scatter(group, alpha)
    for i in range(len(root)):
        for j in range(i):
            group.white[i, j] = rng.standard_normal()
        group.white[i, i] = math.sqrt(rng.chisquare(prior.df + len(alpha) + i))
        triangles.solve_transposed(root, group.white[i])


@internal
def draw_spreads(rng: np.random.Generator, group: Group, prior: GroupPrior) -> None:
    precision, d = triangles.gram(group.white), len(group.spread)
    for i in range(d):
        squared = rng.chisquare(prior.df + d) / rate_of_spread(precision, prior, i)
        group.spread[i] = math.sqrt(squared)


@in_place
def rate_of_spread(precision: np.ndarray, prior: GroupPrior, i: int) -> float:
    """Given the covariance, the squared spread times this is chi-squared."""
    return precision[i, i] + 1 / (prior.df * prior.scale[i] ** 2)


@internal
def conditional_of_means(
    group: Group, alpha: np.ndarray, prior: GroupPrior
) -> tuple[np.ndarray, np.ndarray]:
    """A root of mu's precision given the rest, and the way from mu to its mean in standard units.

    The shared coefficients are left out, since `alpha` fixes them.
    """
    weights, count = prior.weights, len(group.mu) - prior.weights.shared
    of_subjects = triangles.gram(group.white)
    precision, shift = np.zeros((count, count)), np.zeros(count)
    departures = _departures(group, alpha)
    for k in range(count):
        precision[k, k] = 1 / prior.sd[k] ** 2
        shift[k] = (prior.mean[k] - group.mu[k]) / prior.sd[k] ** 2
    for entry in range(len(weights.weight)):
        i, k = weights.parameter[entry], weights.coefficient[entry]
        if k < count:
            for j in range(len(of_subjects)):
                shift[k] += of_subjects[i, j] * dot(weights.weight[entry], departures[j])
            for other in range(len(weights.weight)):
                if weights.coefficient[other] < count:
                    overlap = dot(weights.weight[entry], weights.weight[other])
                    together = of_subjects[i, weights.parameter[other]]
                    precision[k, weights.coefficient[other]] += overlap * together
    triangles.cholesky(precision)
    triangles.solve(precision, shift)
    return precision, shift


@in_place
def shift_means(group: Group, root: np.ndarray, step: np.ndarray) -> None:
    """Add a step that is in this root's standard units. `group.means` is left as it was."""
    triangles.solve_transposed(root, step)
    for k in range(len(step)):
        group.mu[k] += step[k]


@internal
def draw_means(
    rng: np.random.Generator, group: Group, alpha: np.ndarray, prior: GroupPrior
) -> None:
    root, step = conditional_of_means(group, alpha, prior)
    for k in range(len(step)):
        step[k] += rng.standard_normal()
    shift_means(group, root, step)


# ---- What proposals need of it


@internal
def root_precision_of_means(prior: GroupPrior, data: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """A root of mu's precision, were the subjects' likelihoods Gaussian and integrated out.

    For each subject, `data` holds the precision of their likelihood, and `roots` a root of that of
    their own effects given the group. No mean enters.
    """
    weights, rows, d = prior.weights, data.shape[1], roots.shape[1]
    total = np.zeros((len(prior.sd), len(prior.sd)))
    lost, left = np.empty((rows, d)), np.empty((rows, rows))
    for s in range(len(roots)):
        for i in range(rows):
            for j in range(d):
                lost[i, j] = data[s, i, j]  # to the uncertainty about this subject
            triangles.solve(roots[s], lost[i])
            for j in range(i + 1):
                left[i, j] = left[j, i] = data[s, i, j] - dot(lost[i], lost[j])
        for entry, other in np.ndindex(len(weights.weight), len(weights.weight)):
            together = left[weights.parameter[entry], weights.parameter[other]]
            together *= weights.weight[entry, s] * weights.weight[other, s]
            total[weights.coefficient[entry], weights.coefficient[other]] += together
    for k in range(len(total)):
        total[k, k] += 1 / prior.sd[k] ** 2
    triangles.cholesky(total)
    return total


@internal
def lifted(group: Group, step: np.ndarray, weights: Weights) -> Group:
    """The group in which every subject's means are greater by this step."""
    mu = group.mu.copy()
    for k in range(len(mu)):
        mu[k] += dot(weights.lift[k], step)
    return make_group(mu, group.white, group.spread, weights)
