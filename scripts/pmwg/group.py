"""The population from which subjects come: its prior, its log density and that density's gradient.

A subject's alpha is normal about `subject_mean`. The means are normal a priori. The covariance has
Huang and Wand's (2013) prior: given half-normal spreads with variances df * scale**2, it is inverse
Wishart with df + d - 1 degrees of freedom and the squared spreads on the diagonal of its scale.
By Bartlett's decomposition, B = white * spread then has independent entries: standard normal below
the diagonal, and chi with df + i degrees of freedom at place i on it.

No other module knows any of this. The moves ask here for whatever they need of the population.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import invwishart

from ._numerics import triangles
from ._numerics.compilation import in_place, internal
from ._numerics.special import exp
from .models.likelihood import Likelihood

LOG_2, LOG_2_PI = math.log(2), math.log(2 * math.pi)

type ByName = float | Mapping[str, float]


class Group(NamedTuple):
    """One value of the population's parameters."""

    mu: np.ndarray
    white: np.ndarray  # lower triangular; white' white is the inverse of the covariance
    spread: np.ndarray


# ---- The prior


class GroupPrior(NamedTuple):
    """A `Prior` with one entry a parameter."""

    mean: np.ndarray
    sd: np.ndarray
    scale: np.ndarray
    df: float

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Group means and their covariance."""
        d = len(self.scale)
        spread = np.sqrt(self.df) * self.scale * np.abs(rng.standard_normal(d))
        unscaled = invwishart.rvs(self.df + d - 1, np.eye(d), random_state=rng)
        return rng.normal(self.mean, self.sd), unscaled * np.outer(spread, spread)


@dataclass(frozen=True)
class Prior:
    """Group means are normal(mean, sd); group SDs are half-t with `df` and `scale`.

    All are on the sampler's scale. Give one number for every parameter, or a mapping from names
    (`b1`, or `b` for all thresholds) to numbers; a parameter left out keeps the default.
    """

    mean: ByName = 0.0
    sd: ByName = 3.0
    scale: ByName = 1.0
    df: float = 2.0

    def bind(self, likelihood: Likelihood) -> GroupPrior:
        mean, sd, scale = (self._expand(field, likelihood) for field in ("mean", "sd", "scale"))
        positive = np.r_[sd, scale, self.df]
        if not (np.isfinite(np.r_[mean, positive]).all() and (positive > 0).all()):
            raise ValueError("A prior's numbers must be finite, and sd, scale and df above zero.")
        return GroupPrior(mean, sd, scale, float(self.df))

    def _expand(self, field: str, likelihood: Likelihood) -> np.ndarray:
        given, names = getattr(self, field), likelihood.parameters
        if not isinstance(given, Mapping):
            if np.shape(given) not in [(), (len(names),)]:
                raise ValueError(
                    f"The prior's {field} needs one number, or one for each of {names}."
                )
            return np.full(len(names), given, float)
        if unknown := [name for name in given if name not in names + likelihood.families]:
            raise ValueError(
                f"The prior's {field} names {unknown[0]!r}, which is no free parameter. "
                f"The parameters are {', '.join(names)}."
            )
        default = getattr(Prior, field)
        pairs = zip(names, likelihood.families, strict=True)
        return np.array(
            [given.get(own, given.get(family, default)) for own, family in pairs], float
        )


# ---- The density


def draw_subjects(
    rng: np.random.Generator, mu: np.ndarray, sigma: np.ndarray, subjects: int
) -> np.ndarray:
    return rng.multivariate_normal(mu, sigma, subjects, method="cholesky")


@in_place
def subject_mean(group: Group, subject: int, parameter: int) -> float:
    """What the population expects of a subject's alpha, which is the same for all."""
    return group.mu[parameter]


@in_place
def log_density(group: Group, alpha: np.ndarray, prior: GroupPrior) -> float:
    """The normalised joint density of mu, the log spreads, B with its diagonal logged, and alpha.

    The posterior is this times the subjects' likelihoods.
    """
    subjects, d = alpha.shape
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
    """The only part of `log_density` that depends on subject s's effects."""
    total = 0.0
    for i in range(alpha.shape[1]):
        standardised = 0.0
        for j in range(i + 1):
            standardised += group.white[i, j] * (alpha[s, j] - subject_mean(group, s, j))
        total -= standardised**2 / 2
    return total


@in_place
def _log_chi_density(x: float, df: float) -> float:
    """The density of log x, where x is chi-distributed. One degree of freedom is half-normal."""
    return df * math.log(x) - x**2 / 2 - (df / 2 - 1) * LOG_2 - math.lgamma(df / 2)


# ---- Its gradient, in non-centred coordinates
#
# A position is a matrix with a row a parameter and the columns [z | B | mu | log spread], where
# alpha = mu + spread * solve(B, z) for each subject, and B's diagonal is held as logarithms.
# A priori, all these entries are independent. Subjects run along rows, so that loops vectorise.

MU, LOG_SPREAD = -2, -1  # columns of a position


@internal
def to_position(group: Group, alpha: np.ndarray) -> np.ndarray:
    n, d = alpha.shape
    position = np.zeros((d, n + d + 2))
    for i in range(d):
        for j in range(i + 1):
            position[i, n + j] = group.white[i, j] * group.spread[j]
            for s in range(n):
                position[i, s] += group.white[i, j] * (alpha[s, j] - group.mu[j])
        position[i, n + i] = math.log(position[i, n + i])
        position[i, MU], position[i, LOG_SPREAD] = group.mu[i], math.log(group.spread[i])
    return position


@internal
def group_at(position: np.ndarray) -> Group:
    d = len(position)
    n = position.shape[1] - d - 2
    mu, white, spread = np.zeros(d), np.zeros((d, d)), np.zeros(d)
    for i in range(d):
        mu[i], spread[i] = position[i, MU], math.exp(position[i, LOG_SPREAD])
        white[i, i] = math.exp(position[i, n + i]) / spread[i]
        for j in range(i):
            white[i, j] = position[i, n + j] / spread[j]
    return Group(mu, white, spread)


@in_place
def log_density_of_position(group: Group, alpha: np.ndarray, prior: GroupPrior) -> float:
    """`log_density`, with the Jacobian that makes it the density of `to_position`."""
    return log_density(group, alpha, prior) - len(alpha) * triangles.log_determinant(group.white)


@in_place
def fill_effects(position: np.ndarray, departure: np.ndarray, alpha: np.ndarray) -> None:
    """Fill `departure` with solve(B, z), and `alpha` with the effects, by parameter and subject."""
    d, n = alpha.shape
    for i in range(d):
        for s in range(n):
            departure[i, s] = position[i, s]
        for j in range(i):
            below = position[i, n + j]
            for s in range(n):
                departure[i, s] -= below * departure[j, s]
        per_diagonal = exp(-position[i, n + i])
        mu, spread = position[i, MU], exp(position[i, LOG_SPREAD])
        for s in range(n):
            departure[i, s] *= per_diagonal
            alpha[i, s] = mu + spread * departure[i, s]


@in_place
def fill_gradient(
    position: np.ndarray,
    prior: GroupPrior,
    departure: np.ndarray,
    slope: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """The gradient of `log_density_of_position` plus a log-likelihood: `fill_effects` in reverse.

    `slope` holds the log-likelihood's derivatives by alpha, and ends with those by z.
    """
    d, n = slope.shape
    for i in range(d - 1, -1, -1):
        diagonal, spread = exp(position[i, n + i]), exp(position[i, LOG_SPREAD])
        by_mu = by_spread = 0.0
        for s in range(n):
            by_mu += slope[i, s]
            by_spread += slope[i, s] * departure[i, s]
            slope[i, s] *= spread
        spread_variance = prior.df * prior.scale[i] ** 2
        gradient[i, MU] = by_mu - (position[i, MU] - prior.mean[i]) / prior.sd[i] ** 2
        gradient[i, LOG_SPREAD] = spread * by_spread + 1 - spread**2 / spread_variance

        for k in range(i + 1, d):
            below = position[k, n + i]
            for s in range(n):
                slope[i, s] -= below * slope[k, s]
        for s in range(n):
            slope[i, s] *= 1 / diagonal
            gradient[i, s] = slope[i, s] - position[i, s]

        for j in range(i + 1):
            by_entry = 0.0
            for s in range(n):
                by_entry -= slope[i, s] * departure[j, s]
            gradient[i, n + j] = by_entry - position[i, n + j]
        gradient[i, n + i] = prior.df + i + diagonal * (by_entry - diagonal)  # it is logged


# ---- Its conditional distributions. Each draw replaces that part of the group.


@internal
def draw_covariance(
    rng: np.random.Generator, group: Group, alpha: np.ndarray, prior: GroupPrior
) -> None:
    """The inverse covariance is Wishart: Bartlett's triangle, divided by a root of the scatter."""
    subjects, d = alpha.shape
    residuals = np.empty((subjects, d))
    for s in range(subjects):
        for i in range(d):
            residuals[s, i] = alpha[s, i] - subject_mean(group, s, i)
    scatter = triangles.gram(residuals)
    for i in range(d):
        scatter[i, i] += group.spread[i] ** 2
    triangles.cholesky(scatter)
    for i in range(d):
        for j in range(i):
            group.white[i, j] = rng.standard_normal()
        group.white[i, i] = math.sqrt(rng.chisquare(prior.df + subjects + i))
        triangles.solve_transposed(scatter, group.white[i])


@internal
def draw_spreads(rng: np.random.Generator, group: Group, prior: GroupPrior) -> None:
    precision, d = triangles.gram(group.white), len(group.spread)
    for i in range(d):
        rate = precision[i, i] + 1 / (prior.df * prior.scale[i] ** 2)
        group.spread[i] = math.sqrt(rng.chisquare(prior.df + d) / rate)


@internal
def draw_means(
    rng: np.random.Generator, group: Group, alpha: np.ndarray, prior: GroupPrior
) -> None:
    subjects, d = alpha.shape
    precision, shift = triangles.gram(group.white), np.zeros(d)
    for i in range(d):
        shift[i] = prior.mean[i] / prior.sd[i] ** 2
        for j in range(d):
            for s in range(subjects):
                shift[i] += precision[i, j] * alpha[s, j]
            precision[i, j] *= subjects
        precision[i, i] += 1 / prior.sd[i] ** 2
    triangles.cholesky(precision)
    triangles.solve(precision, shift)
    for i in range(d):
        group.mu[i] = shift[i] + rng.standard_normal()
    triangles.solve_transposed(precision, group.mu)


# ---- What proposals and starts need of it


@internal
def root_precision_of_means(group: Group, prior: GroupPrior, roots: np.ndarray) -> np.ndarray:
    """A root of the means' precision, were the subjects' likelihoods Gaussian and integrated out.

    `roots` holds a root of each subject's precision given the group. No mean enters.
    """
    precision, d = triangles.gram(group.white), len(group.white)
    total = np.zeros((d, d))
    for s in range(len(roots)):
        lost = precision.copy()  # to the uncertainty about this subject
        for i in range(d):
            triangles.solve(roots[s], lost[i])
            for j in range(i + 1):
                total[i, j] += precision[i, j]
                for k in range(d):
                    total[i, j] -= lost[i, k] * lost[j, k]
    for i in range(d):
        total[i, i] += 1 / prior.sd[i] ** 2
    triangles.cholesky(total)
    return total


@internal
def shifted_means(group: Group, step: np.ndarray) -> np.ndarray:
    """The mu under which every `subject_mean` is greater by this step."""
    mu = group.mu.copy()
    for i in range(len(step)):
        mu[i] += step[i]
    return mu


@in_place
def rescale(group: Group, i: int, factor: float) -> None:
    """Multiply one parameter's SD and its spread, in place, which leaves B as it is."""
    group.spread[i] *= factor
    for k in range(len(group.white)):
        group.white[k, i] /= factor


class Estimate(NamedTuple):
    """A rough population without correlations, for the search for a start."""

    mu: np.ndarray
    variance: np.ndarray

    @classmethod
    def around(cls, alpha: np.ndarray) -> "Estimate":
        return cls(np.median(alpha, axis=0), np.ones(alpha.shape[1]))

    @property
    def subject_means(self) -> np.ndarray:
        """It broadcasts against `alpha`."""
        return self.mu

    def improved(self, alpha: np.ndarray, uncertainty: np.ndarray, prior: GroupPrior) -> "Estimate":
        """One step of EM, from the subjects' estimates and the variances of those."""
        subjects = len(alpha)
        mu = alpha.sum(axis=0) / self.variance + prior.mean / prior.sd**2
        mu /= subjects / self.variance + prior.sd**-2
        squares = ((alpha - mu) ** 2 + uncertainty).sum(axis=0)
        return Estimate(mu, (squares + (0.5 * prior.scale) ** 2) / (subjects + 1))

    def as_group(self) -> Group:
        return Group(self.mu, np.diag(self.variance**-0.5), np.sqrt(self.variance))


def dispersed(rng: np.random.Generator, estimate: Group) -> Group:
    """A start that is off from an `Estimate` by about one of its SDs, and a factor of e in each."""
    mu = estimate.mu + estimate.spread * rng.standard_normal(len(estimate.mu))
    spread = estimate.spread * np.exp(rng.standard_normal(len(estimate.spread)))
    return Group(mu, np.diag(1 / spread), spread)
