"""Gibbs draws of the group's mean and covariance, and of the prior's spreads."""

import numpy as np

from ..state import State, Target


def group(rng: np.random.Generator, state: State, target: Target) -> State:
    prior = target.prior
    subjects, d = state.alpha.shape

    deviations = state.alpha - state.mu
    scatter = np.linalg.cholesky(deviations.T @ deviations + np.diag(state.spread**2))
    bartlett = np.tril(rng.standard_normal((d, d)), -1)
    np.fill_diagonal(bartlett, np.sqrt(rng.chisquare(prior.df + subjects + np.arange(d))))
    root = scatter @ np.linalg.inv(bartlett)
    sigma = root @ root.T
    precision = np.linalg.inv(sigma)

    rate = precision.diagonal() + 1 / (prior.df * prior.scale**2)
    spread = np.sqrt(rng.chisquare(prior.df + d, d) / rate)

    mu_precision = subjects * precision + np.diag(prior.sd**-2)
    shift = precision @ state.alpha.sum(axis=0) + prior.mean / prior.sd**2
    noise = np.linalg.cholesky(mu_precision) @ rng.standard_normal(d)
    mu = np.linalg.solve(mu_precision, shift + noise)
    return state._replace(mu=mu, sigma=sigma, spread=spread)
