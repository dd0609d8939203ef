"""How a sweep's effort is shared among the moves: by what the draws show, never by the clock."""

from typing import NamedTuple

import numpy as np

from ..priors import GroupPrior
from .state import State

ROUGH = 0.95  # not all, lest a quadrature's error trap a chain
PARTICLE = 0.25  # the share of sweeps with a particle step
# A subject gets the first number of steps, and the second for each unit of their misfit.
STRETCHES, JUMPS, MOST_STEPS = (0.5, 20), (0.3, 30), 30
DRAWS_A_STEP = 4  # at least, among those that these moves are tuned to; the burn has few
MOST_SHARED = 4  # steps of the shared coefficients in a sweep; with fewer of them, one for each
SLIDES = 40  # in a sweep, over the square of the subjects, since a slide has to suit them all
SEGMENTS, PARTLY_CENTRED_SEGMENTS = 5, 4
PINNED = 15.0  # past this pinning, each segment may end with a partly centred turn
NON_CENTRED_BESIDE = 4.0  # at most, in all, in a sweep that has such turns
MANY_SUBJECTS = 40  # past this, those turns leave ever less for the non-centred moves to do
# Non-centred moves go by the root of how far a parameter's pinning exceeds the least.
LEAST_PINNING, NON_CENTRED, MOST_NON_CENTRED = 3.0, 0.7, 3.0


class Schedule(NamedTuple):
    """How often a sweep makes each move. A count that is not whole is an average."""

    gibbs: int
    particle: float
    stretch: np.ndarray  # by subject, as is the next
    jump: np.ndarray
    shared: int
    slide: int
    non_centred: np.ndarray  # by parameter
    hamiltonian: int  # segments
    rough: float  # the share of sweeps whose moves see the likelihoods by quadrature


def plan(
    prior: GroupPrior,
    pinning: np.ndarray,
    misfit: np.ndarray,
    draws: int,
    is_partly_centred: bool,
    has_quadrature: bool,
) -> Schedule:
    """`misfit` is the variance of each subject's log-likelihood about their quadratic.

    `draws` is the number that the moves are tuned to.
    """
    weights, subjects = prior.weights, len(misfit)
    most_steps = min(MOST_STEPS, draws / DRAWS_A_STEP)
    stretch, jump = ((a + b * misfit).clip(max=most_steps) for a, b in (STRETCHES, JUMPS))
    non_centred = NON_CENTRED * np.sqrt((pinning - LEAST_PINNING).clip(0))
    non_centred = non_centred.clip(max=MOST_NON_CENTRED)
    if is_partly_centred:
        most = NON_CENTRED_BESIDE * min(MANY_SUBJECTS / subjects, 1)
        non_centred /= max(non_centred.sum() / most, 1)
    return Schedule(
        gibbs=1,
        particle=PARTICLE,
        stretch=stretch,
        jump=jump,
        shared=min(weights.shared, MOST_SHARED),
        slide=SLIDES // subjects**2 if weights.lift.any() else 0,
        non_centred=non_centred,
        hamiltonian=PARTLY_CENTRED_SEGMENTS if is_partly_centred else SEGMENTS,
        rough=ROUGH if has_quadrature else 0.0,
    )


def pinning_of(prior: GroupPrior, draws: State) -> np.ndarray:
    """For each parameter: the variance of its mean or its log SD, over that given the subjects."""
    weights, subjects = prior.weights, draws.alpha.shape[1]
    residual_sd = 1 / np.linalg.norm(draws.white, axis=1)
    variance = np.median((np.linalg.inv(draws.white) ** 2).sum(axis=-1), axis=0)
    pinning = np.log(residual_sd).var(axis=0) * 2 * subjects
    for i, k, weight in zip(weights.parameter, weights.coefficient, weights.weight, strict=True):
        if i < len(pinning):
            pinning[i] = max(pinning[i], draws.mu[:, k].var() * (weight @ weight) / variance[i])
    return pinning
