"""The sampler's loop: every move in turn, on one chain."""

import math

import numpy as np

from .._numerics.compilation import compiled
from .moves.differential_evolution import differential_evolution
from .moves.gibbs import gibbs
from .moves.hamiltonian import hamiltonian
from .moves.non_centred import non_centred, shared
from .moves.particle import particle
from .moves.random_walk import random_walk
from .moves.slide import slide
from .posterior import Posterior
from .proposal import make_proposals
from .state import State, group_of, replace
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
    schedule = tuning.schedule
    for k in range(len(accepted)):
        for _ in range(max(k * thin, first_sweep), min((k + 1) * thin, end_sweep)):
            for _ in range(schedule.gibbs):
                gibbs(rng, state, posterior.prior)
            proposals = make_proposals(group_of(state, posterior.prior), tuning.gaussian)
            for _ in range(schedule.particle):
                particle(rng, state, posterior, proposals, tuning.particles)
            for _ in range(schedule.random_walk):
                random_walk(rng, state, posterior, proposals)
            for _ in range(schedule.differential_evolution):
                differential_evolution(rng, state, posterior, tuning.history)
            for _ in range(schedule.non_centred):
                proposals = non_centred(rng, state, posterior, proposals, tuning.gaussian)
            for _ in range(schedule.shared):
                proposals = shared(rng, state, posterior, proposals, tuning.gaussian)
            for _ in range(schedule.slide):
                slide(rng, state, posterior, tuning.history)
            for _ in range(schedule.hamiltonian):
                accepted[k] += hamiltonian(rng, state, posterior, tuning.leapfrog)
        draw = State(path.mu[k], path.white[k], path.spread[k], path.alpha[k], path.loglik[k])
        replace(draw, state, state.alpha, state.loglik)
