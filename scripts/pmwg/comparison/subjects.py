"""The likelihood of a group, with each subject's effects integrated out by importance sampling.

A subject's particles come from a t distribution about their approximate posterior given the group.
That is the group's normal times a Gaussian *site*, which stands for the subject's likelihood.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..models.likelihood import Likelihood
from ..sampler.state import State
from ..sampler.surrogates.gaussian import Gaussian

DF = 8  # of the t distribution
GROUPS, ROUNDS = 100, 8  # the sites are fitted to so many draws of the group, in so many rounds


@dataclass(frozen=True)
class Subjects:
    likelihood: Likelihood
    sites: Gaussian

    @classmethod
    def fitted_to(cls, draws: State, likelihood: Likelihood) -> Self:
        """With sites that give each subject's posterior mean and covariance, over all groups."""
        d = likelihood.design.varying
        mean, covariance = _moments(draws.alpha[..., :d])
        precision, root = np.linalg.inv(covariance), np.linalg.cholesky(covariance)
        some = draws.at(np.linspace(0, len(draws.mu) - 1, GROUPS).astype(int))
        means = np.matvec(likelihood.design.means.weights, some.mu[:, None])
        roots = np.linalg.inv(some.white)[:, None]
        sites = Gaussian(np.matvec(precision, mean), precision)
        for _ in range(ROUNDS):
            centres, spreads = _given_group(sites, means, roots)
            implied_mean, between = _moments(means[..., :d] + np.matvec(roots, centres))
            within = (roots @ spreads @ (roots @ spreads).mT).mean(axis=0)
            lacking = precision - np.linalg.inv(between + within)
            sharper = _without_negative_part(sites.precision + lacking, root)
            pull = np.matvec(precision, mean - implied_mean)
            shift = sites.shift + pull + np.matvec(sharper - sites.precision, implied_mean)
            sites = Gaussian(shift, sharper)
        return cls(likelihood, sites)

    def log_likelihood(
        self,
        rng: np.random.Generator,
        mu: np.ndarray,
        root: np.ndarray,
        kept: np.ndarray | None = None,
        *,
        particles: int,
    ) -> float:
        """The log of an unbiased estimate of the trials' density in this group.

        With a posterior draw's effects `kept` as one particle, the group and the particles are a
        draw from the posterior that has this estimate as its likelihood.
        """
        means, d = self.likelihood.design.means.weights @ mu, len(root)
        centre, spread = _given_group(self.sites, means, root)
        z = rng.standard_normal((len(means), particles, d))
        z *= np.sqrt(DF / rng.chisquare(DF, (len(means), particles, 1)))
        if kept is not None:
            departure = np.linalg.solve(root, (kept - means)[:, :d].T).T - centre
            z[:, 0] = np.linalg.solve(spread, departure[..., None])[..., 0]
        standard = centre[:, None] + z @ spread.mT
        alpha = np.repeat(means[:, None], particles, axis=1)
        alpha[..., :d] += standard @ root.T

        # The likelihood times a standard normal density, over the t density.
        log_weights = self.likelihood(alpha.swapaxes(0, 1)).T - np.vecdot(standard, standard) / 2
        log_weights += (DF + d) / 2 * np.log1p(np.vecdot(z, z) / DF)
        log_weights += np.log(spread.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        log_weights += math.lgamma(DF / 2) - math.lgamma((DF + d) / 2) + d / 2 * math.log(DF / 2)
        return (np.logaddexp.reduce(log_weights, axis=1) - math.log(particles)).sum()


def _given_group(
    sites: Gaussian, means: np.ndarray, root: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's approximate posterior mean, and a triangular root of its covariance.

    Both are in the group's standard units.
    """
    d = root.shape[-1]
    spread = np.linalg.inv(np.linalg.cholesky(np.eye(d) + root.mT @ sites.precision @ root)).mT
    slope = sites.shift - np.matvec(sites.precision, means[..., :d])
    return np.matvec(spread, np.matvec((root @ spread).mT, slope)), spread


def _moments(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's mean and covariance."""
    departures = (draws - draws.mean(axis=0)).swapaxes(0, 1)
    return draws.mean(axis=0), departures.mT @ departures / len(draws)


def _without_negative_part(precision: np.ndarray, root: np.ndarray) -> np.ndarray:
    """The precision with no negative eigenvalue, in the standard units of this covariance root."""
    values, axes = np.linalg.eigh(root.mT @ precision @ root)
    axes = np.linalg.solve(root.mT, axes)
    return (axes * values.clip(0)[:, None]) @ axes.mT
