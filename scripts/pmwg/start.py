"""Finding the posterior: climb to each subject's mode, then scatter the chains around it."""

import numpy as np

from .likelihood import Likelihood
from .prior import GroupPrior
from .state import State
from .surrogate import Gaussian, fit_gaussian

CLIMBS = 30
STEP_SIZES = np.array([0.0, 1.0, 0.5, 0.2, 0.05])[:, None, None]


def _first_guess(rng: np.random.Generator, likelihood: Likelihood) -> np.ndarray:
    """The best of the model's own guess and a scatter of points around and below it."""
    shape = (200, *likelihood.guess.shape)
    noise = np.linspace(0, 3, len(shape) and 200)[:, None, None] * (rng.standard_normal(shape) - 0.5 * (likelihood.links == "log"))
    alpha = likelihood.guess + noise
    score = likelihood(alpha) - (noise**2).sum(axis=-1)
    for subject in np.array(likelihood.subjects, object)[~np.isfinite(score.max(axis=0))]:
        raise ValueError(
            f"No parameter values were found under which subject {subject}'s trials are possible. "
            "Check that subject's fastest responses, and any value that is fixed."
        )
    return alpha[score.argmax(axis=0), np.arange(shape[1])]


def climb(
    rng: np.random.Generator, likelihood: Likelihood, prior: GroupPrior
) -> tuple[State, Gaussian]:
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
        mu = (alpha.sum(axis=0) / variance + prior.mean / prior.sd**2) / (subjects / variance + prior.sd**-2)
        scatter = (alpha - mu) ** 2 + covariance.diagonal(axis1=1, axis2=2)
        variance = (scatter.sum(axis=0) + (0.5 * prior.scale) ** 2) / (subjects + 1)
    return State(mu, np.diag(variance), np.sqrt(variance), alpha, loglik), gaussian
