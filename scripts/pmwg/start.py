"""Finding the posterior: climb from several guesses, then scatter the chains around the modes.

A chain cannot be counted on to find a distant mode, and R-hat is blind to one that none finds. So
each subject starts at their best mode, and some chains start at any other that comes near it.
"""

import numpy as np

from .likelihood import LOG, Likelihood
from .prior import GroupPrior
from .state import State
from .surrogate import fit_gaussian

SCATTER, CLIMBS = 100, 30
RIVAL = 8.0  # a mode within this of the best log-likelihood may hold a share of the posterior
STEP_SIZES = np.array([0.0, 1.0, 0.5, 0.2, 0.05])[:, None, None]


def find_starts(
    rng: np.random.Generator, likelihood: Likelihood, prior: GroupPrior, chains: int
) -> tuple[State, list[State]]:
    """The best mode that was found, and a start for each chain."""
    modes = [_climb(likelihood, prior, _scatter(rng, likelihood, g)) for g in likelihood.guesses]
    best, subjects = modes[0], np.arange(len(likelihood.subjects))
    if len(modes) > 1:
        alpha, loglik = (
            np.array([getattr(m, part) for m in modes]) for part in ("alpha", "loglik")
        )
        best = _climb(likelihood, prior, alpha[loglik.argmax(axis=0), subjects])
    starts = []
    for chain in range(chains):
        other = modes[(chain - 1) % len(modes)] if chain else best
        near = other.loglik > best.loglik - RIVAL
        alpha = np.where(near[:, None], other.alpha, best.alpha)
        mode = best._replace(alpha=alpha, loglik=np.where(near, other.loglik, best.loglik))
        starts.append(_disperse(rng, likelihood, mode))
    return best, starts


def _scatter(rng: np.random.Generator, likelihood: Likelihood, guess: np.ndarray) -> np.ndarray:
    """The best of a guess and of points around and below it."""
    sizes = np.unique(np.linspace(0, likelihood.scatter, SCATTER))[:, None, None]
    noise = rng.standard_normal((len(sizes), *guess.shape)) - 0.5 * (likelihood.links == LOG)
    noise *= sizes
    score = likelihood(guess + noise) - (noise**2).sum(axis=-1)
    for s in np.flatnonzero(~np.isfinite(score.max(axis=0))):
        raise ValueError(
            f"No parameter values were found under which subject {likelihood.subjects[s]}'s trials "
            "are possible. Check their fastest responses, any missing value in a column that the "
            "model uses, and any parameter that is fixed."
        )
    return guess + noise[score.argmax(axis=0), np.arange(len(guess))]


def _climb(likelihood: Likelihood, prior: GroupPrior, alpha: np.ndarray) -> State:
    """Fisher scoring for the subjects, alternating with EM for a group without correlations."""
    subjects, d = alpha.shape
    mu, variance = np.median(alpha, axis=0), np.ones(d)
    for _ in range(CLIMBS):
        gaussian = fit_gaussian(likelihood, alpha)
        covariance = np.linalg.inv(gaussian.precision + np.diag(1 / variance))
        step = np.matvec(covariance, gaussian.shift + mu / variance) - alpha
        tries = alpha + STEP_SIZES * step / np.abs(step).max(axis=1, keepdims=True).clip(1)
        loglik = likelihood(tries)
        best = (loglik - ((tries - mu) ** 2 / variance).sum(axis=-1) / 2).argmax(axis=0)
        alpha, loglik = tries[best, np.arange(subjects)], loglik[best, np.arange(subjects)]
        mu = alpha.sum(axis=0) / variance + prior.mean / prior.sd**2
        mu /= subjects / variance + prior.sd**-2
        scatter = (alpha - mu) ** 2 + covariance.diagonal(axis1=1, axis2=2)
        variance = (scatter.sum(axis=0) + (0.5 * prior.scale) ** 2) / (subjects + 1)
    return State(mu, np.diag(variance**-0.5), np.sqrt(variance), alpha, loglik)


def _disperse(rng: np.random.Generator, likelihood: Likelihood, mode: State) -> State:
    """A start about twice as far from the mode as a posterior draw would be."""
    precision = fit_gaussian(likelihood, mode.alpha).precision + mode.white**2
    root = np.linalg.inv(np.linalg.cholesky(precision)).mT
    noise = 2 * np.matvec(root, rng.standard_normal(mode.alpha.shape))
    tries = mode.alpha + np.sort(STEP_SIZES, axis=0)[::-1] * noise
    loglik = likelihood(tries)
    furthest = (loglik > mode.loglik - 20 * len(mode.mu)).argmax(axis=0), np.arange(len(noise))
    mu = mode.mu + mode.spread * rng.standard_normal(len(mode.mu))
    spread = mode.spread * np.exp(rng.standard_normal(len(mode.mu)))
    return State(mu, np.diag(1 / spread), spread, tries[furthest], loglik[furthest])
