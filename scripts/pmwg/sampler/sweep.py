"""The sampler's loop: every move in turn, on one chain."""

import math

import numpy as np

from .._numerics.compilation import compiled, in_place, internal
from .moves.collapsed import collapsed
from .moves.excursion import excursion
from .moves.gibbs import gibbs
from .moves.particle import particle
from .moves.shared import shared
from .moves.slide import slide
from .posterior import Posterior, log_likelihoods
from .state import State, copy_of, replace
from .tuning import Tuning


def advance(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    tuning: Tuning,
    sweeps: int,
    thin: int = 1,
    begun: int = 0,
    accepted_before: float = 0.0,
) -> tuple[State, np.ndarray]:
    """Move the state on. Returns a draw for every `thin` sweeps, and its sum of acceptance rates.

    A last draw that lacks some sweeps is returned too. To go on with it, pass the number that it
    has as `begun`, and its sum as `accepted_before`.
    """
    draws = math.ceil((begun + sweeps) / thin)
    path = State(*(np.zeros((draws, *part.shape)) for part in state))
    accepted = np.zeros(draws)
    accepted[0] = accepted_before
    _advance(rng, state, posterior, tuning, thin, begun, begun + sweeps, path, accepted)
    return path, accepted


@compiled
def _advance(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    tuning: Tuning,
    thin: int,
    first_sweep: int,
    end_sweep: int,
    path: State,
    accepted: np.ndarray,
) -> None:
    for k in range(len(accepted)):
        for _ in range(max(k * thin, first_sweep), min((k + 1) * thin, end_sweep)):
            accepted[k] += _sweep(rng, state, posterior, tuning)
        draw = State(path.mu[k], path.white[k], path.spread[k], path.alpha[k], path.loglik[k])
        replace(draw, state, state.alpha, state.loglik)


@internal
def _sweep(rng: np.random.Generator, state: State, posterior: Posterior, tuning: Tuning) -> float:
    """Returns the Hamiltonian move's acceptance rate, or 0 if the sweep is undone.

    In most sweeps the moves run on the rough posterior, and the true likelihoods then judge where
    they have led, as in an excursion.
    """
    for _ in range(tuning.schedule.gibbs):
        gibbs(rng, state, posterior.prior)
    if not rng.random() < tuning.schedule.rough:
        return _moves(rng, state, posterior, tuning)

    proposed = copy_of(state, log_likelihoods(tuning.rough, state.alpha))
    error = state.loglik.sum() - proposed.loglik.sum()
    accepted = _moves(rng, proposed, tuning.rough, tuning)
    loglik = log_likelihoods(posterior, proposed.alpha)
    if not loglik.sum() - proposed.loglik.sum() - error > -rng.standard_exponential():
        return 0.0
    replace(state, proposed, proposed.alpha, loglik)
    return accepted


@internal
def _moves(rng: np.random.Generator, state: State, posterior: Posterior, tuning: Tuning) -> float:
    """All that need a likelihood. A coin decides their direction, which makes them reversible."""
    schedule, gaussian, dynamics = tuning.schedule, tuning.gaussian, tuning.dynamics
    is_backwards, accepted = rng.random() < 0.5, 0.0
    # The cautious blend takes the non-centred moves along, if they add no likelihood calls to it.
    steps = _times_each(rng, schedule.non_centred)
    is_bold = steps.any() and not tuning.cautious.is_trusted.all()
    for place in range(6):
        move = 5 - place if is_backwards else place
        if move == 0:
            for _ in range(_times(rng, schedule.particle)):
                particle(rng, state, posterior, gaussian, tuning.particles)
        elif move == 1:
            counts = _times_each(rng, schedule.stretch), _times_each(rng, schedule.jump)
            collapsed(rng, state, posterior, tuning.history, tuning.clusters, counts)
        elif move == 2:
            for _ in range(schedule.shared):
                shared(rng, state, posterior, gaussian)
        elif move == 3:
            for _ in range(schedule.slide):
                slide(rng, state, posterior, tuning.history)
        elif move == 4 and is_bold:
            excursion(rng, state, posterior, tuning.bold, gaussian, dynamics, np.int64(0), steps)
        elif move == 5:
            blend, along = tuning.cautious, steps * (not is_bold)
            segments = schedule.hamiltonian
            accepted = excursion(rng, state, posterior, blend, gaussian, dynamics, segments, along)
    return accepted


@in_place
def _times(rng: np.random.Generator, average: float) -> int:
    """A whole number with this mean."""
    return int(average + rng.random())


@internal
def _times_each(rng: np.random.Generator, averages: np.ndarray) -> np.ndarray:
    times = np.empty(len(averages), np.int64)
    for i in range(len(times)):
        times[i] = _times(rng, averages[i])
    return times
