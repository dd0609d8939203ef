"""The group as a vector of free numbers, in which its posterior is close to normal.

A position holds the coefficients, and then the lower triangle of the covariance's matrix logarithm.
With many parameters to a subject, a proposal overlaps the posterior about ten times as well in
these coordinates as in a Cholesky factor's.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import exprel, multigammaln
from scipy.stats import norm

from ..priors import GroupPrior
from ..sampler.record import Draws


class Groups(NamedTuple):
    """The group at each of a stack of positions."""

    mu: np.ndarray
    root: np.ndarray  # root root' is the covariance
    log_prior: np.ndarray  # the normalised density of the position


@dataclass(frozen=True)
class Coordinates:
    prior: GroupPrior
    units: np.ndarray  # a typical SD of each parameter, by which the covariance is divided first

    @classmethod
    def suited_to(cls, draws: Draws, prior: GroupPrior) -> Self:
        variances = draws.sigma().diagonal(axis1=-2, axis2=-1)
        return cls(prior, np.sqrt(variances.mean(axis=(0, 1))))

    def positions(self, draws: Draws) -> np.ndarray:
        """The positions of all chains' draws, in one stack."""
        states, (rows, columns) = draws.pooled(), np.tril_indices(len(self.units))
        _, singular, axes = np.linalg.svd(states.white * self.units)
        logarithm = (axes.mT * -2 * np.log(singular)[:, None]) @ axes
        return np.c_[states.mu, logarithm[:, rows, columns]]

    def groups(self, positions: np.ndarray) -> Groups:
        d, count = len(self.units), len(self.prior.mean)
        mu, logarithm = positions[:, :count], np.zeros((len(positions), d, d))
        logarithm[:, *np.tril_indices(d)] = positions[:, count:]
        logs, axes = np.linalg.eigh(logarithm)
        root = self.units[:, None] * axes * np.exp(logs / 2)[:, None]

        # The exponential's Jacobian has a divided difference for each pair of eigenvalues.
        larger, smaller = (logs[:, places] for places in np.tril_indices(d))
        log_jacobian = (larger + np.log(exprel(smaller - larger))).sum(axis=1)
        log_jacobian += (d + 1) * np.log(self.units).sum()
        log_determinant = logs.sum(axis=1) + 2 * np.log(self.units).sum()
        precisions = np.matvec(axes**2, np.exp(-logs)) / self.units**2
        log_prior = norm.logpdf(mu, self.prior.mean, self.prior.sd).sum(axis=1)
        log_prior += _log_huang_wand(log_determinant, precisions, self.prior)
        return Groups(mu, root, log_prior + log_jacobian)


def _log_huang_wand(
    log_determinant: np.ndarray, precisions: np.ndarray, prior: GroupPrior
) -> np.ndarray:
    """A covariance's density, from its determinant and the diagonal of its inverse.

    It is the inverse Wishart's of `group`, with the spreads integrated out. Unlike
    `unconstrained.log_density`, it keeps the normalising constant, which the evidence needs.
    """
    d, variances = len(prior.scale), prior.df * prior.scale**2
    df = prior.df + d - 1
    of_spreads = math.lgamma((df + 1) / 2) - np.log(math.pi * variances) / 2
    of_spreads = of_spreads - (df + 1) / 2 * np.log(precisions + 1 / variances)
    return of_spreads.sum(axis=1) - (df + d + 1) / 2 * log_determinant - multigammaln(df / 2, d)
