"""Finding the posterior: climb to each subject's mode, then scatter the chains around it."""

import numpy as np

from .likelihood import LOG, Likelihood
from .prior import GroupPrior
from .state import State
from .surrogate import fit_gaussian

SCATTER, CLIMBS = 100, 30
STEP_SIZES = np.array([0.0, 1.0, 0.5, 0.2, 0.05])[:, None, None]


def _first_guess(rng: np.random.Generator, likelihood: Likelihood) -> np.ndarray:
    """The best of the model's own guess and a scatter of points around and below it."""
    shape = (SCATTER, *likelihood.guess.shape)
    noise = rng.standard_normal(shape) - 0.5 * (likelihood.links == LOG)
    noise *= np.linspace(0, 3, SCATTER)[:, None, None]
    alpha = likelihood.guess + noise
    score = likelihood(alpha) - (noise**2).sum(axis=-1)
    for subject in np.array(likelihood.subjects, object)[~np.isfinite(score.max(axis=0))]:
        raise ValueError(
            f"No parameter values were found under which subject {subject}'s trials are possible. "
            "Check that subject's fastest responses, and any value that is fixed."
        )
    return alpha[score.argmax(axis=0), np.arange(shape[1])]


def climb(rng: np.random.Generator, likelihood: Likelihood, prior: GroupPrior) -> State:
    """Fisher scoring for the subjects, alternating with EM for a group without correlations."""
    alpha = _first_guess(rng, likelihood)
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


def disperse(rng: np.random.Generator, likelihood: Likelihood, mode: State) -> State:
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
