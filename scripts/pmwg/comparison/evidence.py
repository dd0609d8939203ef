"""`evidence`: a fit's marginal likelihood, by bridge sampling over the group.

The subjects are integrated out as in importance sampling squared (Tran et al., 2021). The early
draws of each chain shape the proposals, and only the later ones enter the estimate.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import xarray as xr
from threadpoolctl import threadpool_limits

from .. import fitting, provenance
from ..diagnostics import refuse_unconverged
from ..io.labels import places
from ..io.sources import Source
from ..models.likelihood import Likelihood
from ..models.observation import FLOOR
from ..models.options import AnyModel
from ..priors import GroupPrior
from ..results import bound
from ..sampler.record import Draws, draws_in, evenly_spaced
from ..simulation import Seed
from .bridge import Bridge, bridge
from .coordinates import Coordinates
from .normalising import share_floored, share_possible
from .proposal import Proposal
from .subjects import Subjects

EARLY = 0.6  # the share of the draws that shapes the proposals
PILOT_DRAWS, ROUND_DRAWS = 40, 500
PILOT_PARTICLES, FEWEST_PARTICLES = 16, 8
NOISE = 3.0  # the variance of a group's estimated log-likelihood that the particles aim at
EFFORT = 20  # likelihoods at most, for each sweep that the fit took: about two fits' time
GOOD_SE = 0.1  # with this, the rest of the draws are not used
# Beyond any of these, there is no estimate.
WORST_SE, LEAST_OVERLAP, MOST_FLOORED, LEAST_POSSIBLE = 0.5, 10, 0.01, 0.01

LONGER = (
    "Extend the fit, by calling `pmwg.fit` with it as `resume` and with draws=4000. If that is not "
    "enough, compare models with fewer parameters, or by LOO."
)


class EvidenceError(ValueError):
    """A marginal likelihood cannot be estimated from this fit well enough to be trusted."""


def evidence(
    model: AnyModel | xr.DataTree | None = None,
    trials: Source | None = None,
    fit: xr.DataTree | None = None,
    *,
    seed: Seed = 0,
    threads: int | None = None,
) -> pl.DataFrame:
    """One row: `log_evidence`, the log density of the trials under the model and its prior, and its
    Monte Carlo standard error, `se`.

    Call `evidence(fit)` or, for a model that a fit cannot hold, `evidence(model, trials, fit)`.
    Where subjects differ by design, it is the evidence for only the differences that the model
    names, for which the model is fitted again with `adjusted=False`.
    """
    model, trials, fit, _ = bound(model, trials, fit)
    likelihood = model.bind(trials)  # `bound`'s ignores `shared` if the trials were passed
    refuse_unconverged(fit)
    rng, prior = np.random.default_rng(seed), provenance.prior_of(fit)
    draws = _checked_draws(fit, likelihood)
    if likelihood.design.means.adjustments:
        unadjusted = replace(model, adjusted=False)
        chains, length = draws.accepted.shape
        refit = fitting.fit(
            unadjusted, trials, prior=prior, seed=rng, chains=chains, draws=length, threads=threads
        )
        return evidence(unadjusted, trials, refit, seed=rng, threads=threads)

    if share_floored(_spaced(draws, 200).pooled().alpha, likelihood) > MOST_FLOORED:
        raise EvidenceError(
            f"The model all but rules out some trial, whose density then counts as {FLOOR:g}. That "
            "floor would add to the evidence. Allow for contaminants, or remove such trials."
        )
    group_prior = prior.bind(likelihood)
    possible, possible_se = share_possible(rng, likelihood, group_prior)
    if possible < LEAST_POSSIBLE:
        raise EvidenceError(
            "Under these `links`, nearly all of the prior gives some subject a value that is "
            "impossible. Use the usual links, or a prior that keeps clear of such values."
        )

    with (
        threadpool_limits(1),
        ThreadPoolExecutor(fitting.usable_threads(likelihood, threads)) as pool,
    ):
        found = _estimate(rng, draws, likelihood, group_prior, pool.map)
    if not (found.se <= WORST_SE and found.overlap >= LEAST_OVERLAP):
        raise EvidenceError(
            "The evidence cannot be trusted: the posterior is too unlike any proposal that these "
            f"draws can shape. {LONGER}"
        )
    se = math.hypot(found.se, possible_se / possible)
    return pl.DataFrame({"log_evidence": found.log_constant - math.log(possible), "se": se})


def _checked_draws(fit: xr.DataTree, likelihood: Likelihood) -> Draws:
    """The fit's draws, provided that they are of just these subjects and trials."""
    subjects = fit["posterior"].indexes["subject"].tolist()
    if len(subjects) == len(likelihood.subjects):
        order = places(likelihood.subjects, among=subjects)
        draws = draws_in(fit, order, likelihood.design.varying)
        last = draws[-1:].pooled()
        if provenance.reproduces(likelihood, last.alpha, last.loglik):
            return draws
    raise ValueError("The evidence needs the whole of a fit, and the very trials that were fitted.")


def _estimate(
    rng: np.random.Generator,
    draws: Draws,
    likelihood: Likelihood,
    prior: GroupPrior,
    parallel_map: Callable[..., Any],
) -> Bridge:
    """Bridge sampling. Each group gets a generator of its own, so threads change nothing."""
    chains, split = len(draws.accepted), round(EARLY * len(draws))
    early, late = draws[:split], draws[split:]
    coordinates = Coordinates.suited_to(early, prior)
    positions = coordinates.positions(early)
    if len(positions) < max(3 * positions.shape[1], 100) or len(late) < 16:
        raise EvidenceError(f"The fit has too few draws for a group of its size. {LONGER}")
    proposal, subjects = Proposal(positions), Subjects.fitted_to(early.pooled(), likelihood)

    def log_ratios(particles: int, at: np.ndarray, *kept: np.ndarray) -> np.ndarray:
        mu, root, log_prior = coordinates.groups(at)
        estimate = partial(subjects.log_likelihood, particles=particles)
        generators = rng.spawn(len(at))
        log_likelihood = np.fromiter(parallel_map(estimate, generators, mu, root, *kept), float)
        return log_likelihood + log_prior - proposal.log_density(at)

    # A kept particle raises the log of the estimate by about its variance.
    pilot = _spaced(early, PILOT_DRAWS)
    at, kept = coordinates.positions(pilot), pilot.pooled().alpha
    noise = np.mean(log_ratios(PILOT_PARTICLES, at, kept) - log_ratios(PILOT_PARTICLES, at))
    affordable = EFFORT * draws.sweep[-1] / (2 * len(late))
    particles = math.ceil(max(min(PILOT_PARTICLES * noise / NOISE, affordable), FEWEST_PARTICLES))

    # Each round takes every so many draws, so that together they cover the chains evenly.
    at_posterior, at_proposal = np.full((2, chains, len(late)), np.nan)
    rounds = math.ceil(chains * len(late) / ROUND_DRAWS)
    for first in range(rounds):
        taken = slice(first, None, rounds)
        at, kept = coordinates.positions(late[taken]), late[taken].pooled().alpha
        at_posterior[:, taken] = log_ratios(particles, at, kept).reshape(chains, -1)
        proposed = proposal.draw(rng, len(at))
        at_proposal[:, taken] = log_ratios(particles, proposed).reshape(chains, -1)
        so_far = ~np.isnan(at_posterior[0])
        found = bridge(at_posterior[:, so_far], at_proposal[:, so_far].ravel())
        if found.se <= GOOD_SE:
            break
    return found


def _spaced(draws: Draws, most: int) -> Draws:
    """Evenly spaced draws, about `most` in all chains together."""
    each_chain = math.ceil(most / len(draws.accepted))
    return draws[evenly_spaced(len(draws), each_chain)]
