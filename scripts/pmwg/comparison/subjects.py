"""The likelihood of a group, with each subject's effects integrated out by importance sampling.

A subject's particles come from a t distribution about their approximate posterior given the group.
That is the group's normal times a Gaussian *site*, which stands for the subject's likelihood.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp

from ..models.likelihood import Likelihood
from ..sampler.state import State
from ..sampler.surrogate import Gaussian

DF = 8  # of the t distribution
GROUPS, ROUNDS = 100, 8  # the sites are fitted to so many draws of the group, in so many rounds


@dataclass(frozen=True)
class Subjects:
    likelihood: Likelihood
    sites: Gaussian

    @classmethod
    def fitted_to(cls, draws: State, likelihood: Likelihood) -> Self:
        """With sites that give each subject's posterior mean and covariance, over all groups."""
        alpha = draws.alpha[..., : likelihood.design.varying]
        mean, covariance = _moments(alpha)
        precision, root = np.linalg.inv(covariance), np.linalg.cholesky(covariance)
        some = draws.at(np.linspace(0, len(alpha) - 1, GROUPS).astype(int))
        means = np.matvec(likelihood.design.means.weights, some.mu[:, None])
        sites = Gaussian(np.matvec(precision, mean), precision)
        for _ in range(ROUNDS):
            centres, variances = _given_group(sites, means, some.white[:, None])
            implied_mean, of_centres = _moments(centres)
            lacking = precision - np.linalg.inv(of_centres + variances.mean(axis=0))
            sharper = _without_negative_part(sites.precision + lacking, root)
            pull = np.matvec(precision, mean - implied_mean)
            shift = sites.shift + pull + np.matvec(sharper - sites.precision, implied_mean)
            sites = Gaussian(shift, sharper)
        return cls(likelihood, sites)

    def log_integrals(
        self,
        rng: np.random.Generator,
        means: np.ndarray,
        white: np.ndarray,
        particles: int,
        kept: np.ndarray | None = None,
    ) -> np.ndarray:
        """For each subject, the log of an unbiased estimate of their trials' density in this group.

        With a posterior draw's effects `kept` as one particle, the group and the particles are a
        draw from the posterior that has these estimates as its likelihood (Andrieu et al., 2010).
        """
        subjects, d = len(means), len(white)
        centre, variance = _given_group(self.sites, means, white)
        root = np.linalg.cholesky(variance)
        z = rng.standard_normal((subjects, particles, d))
        z *= np.sqrt(DF / rng.chisquare(DF, (subjects, particles, 1)))
        if kept is not None:
            z[:, 0] = np.linalg.solve(root, (kept[:, :d] - centre)[..., None])[..., 0]
        alpha = np.repeat(means[:, None], particles, axis=1)
        alpha[..., :d] = centre[:, None] + z @ root.mT
        standardised = (alpha[..., :d] - means[:, None, :d]) @ white.T

        # The group's normal density over the t density, without and then with their constants.
        log_weights = (DF + d) / 2 * np.log1p(np.vecdot(z, z) / DF)
        log_weights -= np.vecdot(standardised, standardised) / 2
        log_weights += self.likelihood(alpha.swapaxes(0, 1)).T
        constant = math.lgamma(DF / 2) - math.lgamma((DF + d) / 2) + d / 2 * math.log(DF / 2)
        determinants = np.log(root.diagonal(axis1=1, axis2=2) * white.diagonal()).sum(axis=1)
        return logsumexp(log_weights, axis=1) - math.log(particles) + constant + determinants


def _given_group(
    sites: Gaussian, means: np.ndarray, white: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's approximate posterior mean and covariance."""
    precision = white.mT @ white
    variance = np.linalg.inv(sites.precision + precision)
    shift = sites.shift + np.matvec(precision, means[..., : white.shape[-1]])
    return np.matvec(variance, shift), variance


def _moments(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's mean and covariance."""
    departures = (draws - draws.mean(axis=0)).swapaxes(0, 1)
    return draws.mean(axis=0), departures.mT @ departures / len(draws)


def _without_negative_part(precision: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Taken in the standard units of a covariance with this root."""
    values, axes = np.linalg.eigh(root.mT @ precision @ root)
    axes = np.linalg.solve(root.mT, axes)
    return (axes * values.clip(0)[:, None]) @ axes.mT
