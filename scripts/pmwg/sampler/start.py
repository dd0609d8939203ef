"""Finding the posterior: climb from several guesses, then scatter the chains around the modes.

A chain cannot be counted on to find a distant mode, and R-hat is blind to one that none finds. So
each subject starts at their best mode, and some chains start at any other that comes near it.
"""

from typing import NamedTuple

import numpy as np

from ..models.likelihood import Likelihood
from ..models.links import LOG
from ..priors import GroupPrior
from .state import State
from .surrogates.gaussian import fit_gaussian

SCATTERED = 100  # points around each guess
CLIMBS = 30  # steps at most
LEAST_GAIN = 0.2  # in log posterior; a climb ends at a step by which no subject gains as much
RIVAL = 8.0  # a mode within this of the best log-likelihood may hold a share of the posterior
TELLING = 4.0  # a mode that suits a subject this much better than the best one gets its own chain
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
        likeliest = _for_each_subject(found.alpha, found.loglik.argmax(axis=0))
        best = _climb(likelihood, prior, likeliest)
    if prior.weights.shared:
        mu = _possible_mu(likelihood, best)
        best, *modes = (_climb(likelihood, prior, mode.alpha, mu) for mode in (best, *modes))
    starts = []
    for chain in range(chains):
        other = modes[(chain - 1) % len(modes)] if chain else best
        is_rival = other.loglik > best.loglik - RIVAL
        mode = best._replace(
            alpha=np.where(is_rival[:, None], other.alpha, best.alpha),
            loglik=np.where(is_rival, other.loglik, best.loglik),
        )
        starts.append(_disperse(rng, likelihood, prior, mode))
    gains = [(mode.loglik - best.loglik - TELLING).clip(0).sum() for mode in modes]
    if chains > 1 and max(gains) > 0:  # it needs its own group, and a scattered start would lose it
        starts[-1] = modes[np.argmax(gains)]
    return best, starts


def _for_each_subject(candidates: np.ndarray, choice: np.ndarray) -> np.ndarray:
    """From an array by candidate and subject, each subject's chosen candidate."""
    return candidates[choice, np.arange(len(choice))]


def _scatter(rng: np.random.Generator, likelihood: Likelihood, guess: np.ndarray) -> np.ndarray:
    """The best of a guess and of points around and below it."""
    sizes = np.unique(np.linspace(0, likelihood.scatter, SCATTERED))[:, None, None]
    noise = rng.standard_normal((len(sizes), *guess.shape)) - 0.5 * (likelihood.links == LOG)
    noise *= sizes
    score = likelihood(guess + noise * likelihood.units) - (noise**2).sum(axis=-1)
    for s in np.flatnonzero(~np.isfinite(score.max(axis=0))):
        raise ValueError(
            f"No parameter values were found under which subject {likelihood.subjects[s]}'s trials "
            "are possible. Check their fastest responses, any missing value in a column that the "
            "model uses, and any parameter that is fixed."
        )
    return guess + _for_each_subject(noise, score.argmax(axis=0)) * likelihood.units


class Estimate(NamedTuple):
    """A rough population without correlations, in which even the shared parameters vary."""

    mu: np.ndarray
    means: np.ndarray  # they broadcast against `alpha`
    variance: np.ndarray

    def improved(
        self, alpha: np.ndarray, uncertainty: np.ndarray, likelihood: Likelihood, prior: GroupPrior
    ) -> Estimate:
        """One step of EM, from the subjects' estimates and the variances of those."""
        weights, sd = likelihood.design.means.weights, np.sqrt(self.variance)
        standardised = (weights / sd[:, None]).reshape(alpha.size, -1)
        precision = standardised.T @ standardised + np.diag(prior.sd**-2)
        shift = standardised.T @ (alpha / sd).ravel() + prior.mean / prior.sd**2
        mu = np.linalg.solve(precision, shift)
        squares = ((alpha - weights @ mu) ** 2 + uncertainty).sum(axis=0)
        scale = np.r_[prior.scale, 0.2 * likelihood.units[len(prior.scale) :]]
        return Estimate(mu, weights @ mu, (squares + (0.5 * scale) ** 2) / (len(alpha) + 1))


def _climb(
    likelihood: Likelihood, prior: GroupPrior, alpha: np.ndarray, held: np.ndarray | None = None
) -> State:
    """Fisher scoring for the subjects, alternating with EM for the group.

    The shared parameters are free to differ between subjects, unless they are `held` to a mu.
    """
    d, units = len(prior.scale), likelihood.units
    free = alpha.shape[1] if held is None else d
    if held is not None:
        alpha = _sharing(likelihood, alpha, held)
    estimate = Estimate(prior.mean, np.median(alpha, axis=0), units**2)
    for _ in range(CLIMBS):
        gaussian = fit_gaussian(likelihood, alpha)
        _, mean, variance = estimate
        precision = gaussian.precision + np.diag(1 / variance)
        covariance = np.zeros(precision.shape)
        covariance[:, :free, :free] = np.linalg.inv(precision[:, :free, :free])
        step = np.matvec(covariance, gaussian.shift + mean / variance - np.matvec(precision, alpha))
        excess = np.abs(step / units).max(axis=1, keepdims=True).clip(1)  # none moves over 1 unit
        tries = alpha + STEP_SIZES * step / excess
        logliks = likelihood(tries)
        heights = logliks - ((tries - mean) ** 2 / variance).sum(axis=-1) / 2
        best = heights.argmax(axis=0)
        alpha, loglik = _for_each_subject(tries, best), _for_each_subject(logliks, best)
        uncertainty = covariance.diagonal(axis1=1, axis2=2)
        estimate = estimate.improved(alpha, uncertainty, likelihood, prior)
        if (heights - heights[0]).max() < LEAST_GAIN:
            break
    mu, sd = estimate.mu, np.sqrt(estimate.variance[:d])
    if held is not None:
        mu[-prior.weights.shared :] = held[-prior.weights.shared :]
    return State(mu, np.diag(1 / sd), sd, alpha, loglik)


def _sharing(likelihood: Likelihood, alpha: np.ndarray, mu: np.ndarray) -> np.ndarray:
    """The subjects' own effects, with the shared parameters that this mu gives them."""
    design = likelihood.design
    return np.c_[alpha[:, : design.varying], design.means.weights[:, design.varying :] @ mu]


def _possible_mu(likelihood: Likelihood, mode: State) -> np.ndarray:
    """A mu for a mode whose subjects still differ in what they should share.

    The mode's own may be impossible for some of them, as a t0 can be. Then try the subjects'.
    """
    design = likelihood.design
    weights = design.means.weights[:, design.varying :]
    departures = mode.alpha[:, design.varying :] - weights @ mode.mu
    lift = np.linalg.pinv(weights.mean(axis=0))
    for mu in (mode.mu, mode.mu + lift @ departures.min(axis=0), np.zeros(len(mode.mu))):
        if np.isfinite(likelihood(_sharing(likelihood, mode.alpha, mu)[None])).all():
            return mu
    raise ValueError("No shared values were found that suit every subject. Let more of them vary.")


def _disperse(
    rng: np.random.Generator, likelihood: Likelihood, prior: GroupPrior, mode: State
) -> State:
    """A start away from the mode: the whole of a random step, or as much of it as is credible.

    The group is off by about one of its SDs, and each SD by a factor of e.
    """
    d, weights = len(mode.spread), likelihood.design.means.weights
    data = fit_gaussian(likelihood, mode.alpha).precision
    longest_first = np.sort(STEP_SIZES, axis=0)[::-1]
    least_loglik = mode.loglik - WORST_START * len(likelihood.parameters)
    mu, alpha = mode.mu, mode.alpha
    if shared := prior.weights.shared:
        precision = (weights.mT @ data @ weights).sum(axis=0).diagonal() + prior.sd**-2
        step = OVERDISPERSION * rng.standard_normal(len(mu)) / np.sqrt(precision)
        for size in longest_first.ravel():
            mu = mode.mu + size * step
            alpha = _sharing(likelihood, mode.alpha, mu)
            if (likelihood(alpha[None]) > least_loglik).all():
                break

    root = np.linalg.inv(np.linalg.cholesky(data[:, :d, :d] + mode.white**2)).mT
    step = np.zeros(alpha.shape)
    step[:, :d] = OVERDISPERSION * np.matvec(root, rng.standard_normal((len(alpha), d)))
    tries = alpha + longest_first * step
    logliks = likelihood(tries)
    furthest = (logliks > least_loglik).argmax(axis=0)
    alpha, loglik = _for_each_subject(tries, furthest), _for_each_subject(logliks, furthest)

    reach = (np.abs(weights[:, :d]).max(axis=0) / mode.spread[:, None]).max(axis=0)
    free = len(mu) - shared
    mu = np.r_[mu[:free] + rng.standard_normal(free) / reach[:free], mu[free:]]
    spread = mode.spread * np.exp(rng.standard_normal(d))
    return State(mu, np.diag(1 / spread), spread, alpha, loglik)
