"""Finding the posterior: climb from several guesses, then scatter the chains around the modes.

A chain cannot be counted on to find a distant mode, and R-hat is blind to one that none finds. So
each subject starts at their best mode, and some chains start at any other that comes near it.
"""

import numpy as np

from ..group import Estimate, GroupPrior, dispersed
from ..models.likelihood import Likelihood
from ..models.links import LOG
from .state import State, group_of
from .surrogate import fit_gaussian

SCATTERED = 100  # points around each guess
CLIMBS = 30
RIVAL = 8.0  # a mode within this of the best log-likelihood may hold a share of the posterior
STEP_SIZES = np.array([0.0, 1.0, 0.5, 0.2, 0.05])[:, None, None]
OVERDISPERSION = 2  # a start is this many times as far from the mode as a posterior draw
WORST_START = 20  # for each parameter, a start's log-likelihood may be this far below the mode's


def find_starts(
    rng: np.random.Generator, likelihood: Likelihood, prior: GroupPrior, chains: int
) -> tuple[State, list[State]]:
    """The best mode that was found, and a start for each chain."""
    modes = [_climb(likelihood, prior, _scatter(rng, likelihood, g)) for g in likelihood.guesses]
    best = modes[0]
    if len(modes) > 1:
        found = State.stack(modes)
        best = _climb(
            likelihood, prior, _for_each_subject(found.alpha, found.loglik.argmax(axis=0))
        )
    starts = []
    for chain in range(chains):
        other = modes[(chain - 1) % len(modes)] if chain else best
        is_rival = other.loglik > best.loglik - RIVAL
        mode = best._replace(
            alpha=np.where(is_rival[:, None], other.alpha, best.alpha),
            loglik=np.where(is_rival, other.loglik, best.loglik),
        )
        starts.append(_disperse(rng, likelihood, mode))
    return best, starts


def _for_each_subject(candidates: np.ndarray, choice: np.ndarray) -> np.ndarray:
    """From an array by candidate and subject, each subject's chosen candidate."""
    return candidates[choice, np.arange(len(choice))]


def _scatter(rng: np.random.Generator, likelihood: Likelihood, guess: np.ndarray) -> np.ndarray:
    """The best of a guess and of points around and below it."""
    sizes = np.unique(np.linspace(0, likelihood.scatter, SCATTERED))[:, None, None]
    noise = rng.standard_normal((len(sizes), *guess.shape)) - 0.5 * (likelihood.links == LOG)
    noise *= sizes
    score = likelihood(guess + noise) - (noise**2).sum(axis=-1)
    for s in np.flatnonzero(~np.isfinite(score.max(axis=0))):
        raise ValueError(
            f"No parameter values were found under which subject {likelihood.subjects[s]}'s trials "
            "are possible. Check their fastest responses, any missing value in a column that the "
            "model uses, and any parameter that is fixed."
        )
    return guess + _for_each_subject(noise, score.argmax(axis=0))


def _climb(likelihood: Likelihood, prior: GroupPrior, alpha: np.ndarray) -> State:
    """Fisher scoring for the subjects, alternating with EM for the group."""
    estimate = Estimate.around(alpha)
    for _ in range(CLIMBS):
        gaussian = fit_gaussian(likelihood, alpha)
        mean, variance = estimate.subject_means, estimate.variance
        covariance = np.linalg.inv(gaussian.precision + np.diag(1 / variance))
        step = np.matvec(covariance, gaussian.shift + mean / variance) - alpha
        excess = np.abs(step).max(axis=1, keepdims=True).clip(1)  # no parameter moves more than 1
        tries = alpha + STEP_SIZES * step / excess
        logliks = likelihood(tries)
        best = (logliks - ((tries - mean) ** 2 / variance).sum(axis=-1) / 2).argmax(axis=0)
        alpha, loglik = _for_each_subject(tries, best), _for_each_subject(logliks, best)
        estimate = estimate.improved(alpha, covariance.diagonal(axis1=1, axis2=2), prior)
    return State(*estimate.as_group(), alpha, loglik)


def _disperse(rng: np.random.Generator, likelihood: Likelihood, mode: State) -> State:
    """A start away from the mode: the whole of a random step, or as much of it as is credible."""
    precision = fit_gaussian(likelihood, mode.alpha).precision + mode.white**2
    root = np.linalg.inv(np.linalg.cholesky(precision)).mT
    step = OVERDISPERSION * np.matvec(root, rng.standard_normal(mode.alpha.shape))
    longest_first = np.sort(STEP_SIZES, axis=0)[::-1]
    tries = mode.alpha + longest_first * step
    logliks = likelihood(tries)
    is_credible = logliks > mode.loglik - WORST_START * len(likelihood.parameters)
    furthest = is_credible.argmax(axis=0)
    alpha, loglik = _for_each_subject(tries, furthest), _for_each_subject(logliks, furthest)
    return State(*dispersed(rng, group_of(mode)), alpha, loglik)
