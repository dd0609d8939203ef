"""The sampler's loop: every move in turn, on one chain."""

import numpy as np

from .fastmath import compiled
from .moves.carry import carry
from .moves.group import group
from .moves.guide import guide
from .moves.hamiltonian import hamiltonian
from .moves.local import local
from .moves.particle import particle
from .moves.ridge import ridge
from .moves.slide import slide
from .state import State, Target, replace


def advance(
    rng: np.random.Generator, state: State, target: Target, draws: int, thin: int = 1
) -> tuple[State, np.ndarray]:
    """Move the state on, `thin` sweeps to a draw. Returns the draws and their acceptance rates."""
    path = State(*(np.zeros((draws, *part.shape)) for part in state))
    _advance(rng, state, target, thin, path, accepted := np.zeros(draws))
    return path, accepted / (thin * max(target.schedule.hamiltonian, 1))


@compiled
def _advance(
    rng: np.random.Generator,
    state: State,
    target: Target,
    thin: int,
    path: State,
    accepted: np.ndarray,
) -> None:
    schedule = target.schedule
    for k in range(len(accepted)):
        for _ in range(thin):
            for _ in range(schedule.group):
                group(rng, state, target)
            guides = guide(state.mu, state.white, target.gaussian)
            for _ in range(schedule.particle):
                particle(rng, state, target, guides)
            for _ in range(schedule.local):
                local(rng, state, target, guides)
            for _ in range(schedule.ridge):
                ridge(rng, state, target)
            for _ in range(schedule.carry):
                guides = carry(rng, state, target, guides)
            for _ in range(schedule.slide):
                slide(rng, state, target)
            for _ in range(schedule.hamiltonian):
                accepted[k] += hamiltonian(rng, state, target)
        mu, white, spread, alpha, loglik = path
        replace(State(mu[k], white[k], spread[k], alpha[k], loglik[k]), state)
