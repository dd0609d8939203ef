"""One Hamiltonian trajectory for the group and all its subjects, steered by the cubic surrogates.

Leapfrog steps are reversible and keep volume under any force that depends on position alone.
So the force may come from the cheap cubics, provided the true posterior judges the end point
(Rasmussen, 2003). A position is in the population's non-centred coordinates.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.compilation import compiled, in_place, internal
from ...group import (
    fill_effects,
    fill_gradient,
    group_at,
    log_density_of_position,
    to_position,
)
from ...priors import GroupPrior
from ..posterior import Posterior, log_likelihoods
from ..state import State, group_of, replace
from ..surrogate import Cubic, cubic_slopes

STEP_JITTER = 0.6  # a trajectory's steps are shortened by up to this share
DIVERGENT = 1e6  # a change in energy beyond this means that the trajectory flew off


class Leapfrog(NamedTuple):
    cubic: Cubic
    step_size: np.ndarray  # for each coordinate; zero for an entry of a position that is none
    steps: int  # on average


class Scratch(NamedTuple):
    """Arrays by parameter and subject, which each step of a trajectory fills anew."""

    departure: np.ndarray
    alpha: np.ndarray
    slope: np.ndarray
    cubic_inputs: np.ndarray


@internal
def hamiltonian(
    rng: np.random.Generator, state: State, posterior: Posterior, leapfrog: Leapfrog
) -> float:
    """Returns the probability with which it accepted."""
    prior, cubic, step_size = posterior.prior, leapfrog.cubic, leapfrog.step_size
    start = group_of(state, prior)
    position, scratch = to_position(start, state.alpha), _make_scratch(state.alpha)
    momentum, force = np.zeros(position.shape), np.zeros(position.shape)
    rows, columns = position.shape
    for i in range(rows):
        for j in range(columns):
            if step_size[i, j] > 0:
                momentum[i, j] = rng.standard_normal()
    log_ratio = _kinetic_energy(momentum)
    log_ratio -= log_density_of_position(start, state.alpha, prior)

    jitter = 1 - STEP_JITTER * rng.random()
    steps = math.ceil(leapfrog.steps * (0.5 + rng.random()))
    for step in range(steps + 1):
        _find_force(position, prior, cubic, scratch, force)
        kick = jitter * (1.0 if 0 < step < steps else 0.5)
        drift = jitter if step < steps else 0.0
        for i in range(rows):
            for j in range(columns):
                momentum[i, j] += kick * step_size[i, j] * force[i, j]
                position[i, j] += drift * step_size[i, j] * momentum[i, j]

    group, alpha = group_at(position, prior), np.empty(state.alpha.shape)
    for s in range(len(alpha)):
        for i in range(alpha.shape[1]):
            alpha[s, i] = scratch.alpha[i, s]
    log_ratio += log_density_of_position(group, alpha, prior) - _kinetic_energy(momentum)
    if not abs(log_ratio) < DIVERGENT:  # or it is NaN
        return 0.0
    loglik = log_likelihoods(posterior, alpha)
    for s in range(len(loglik)):
        log_ratio += loglik[s] - state.loglik[s]
    if log_ratio > -rng.standard_exponential():
        replace(state, group, alpha, loglik)
    return math.exp(min(log_ratio, 0.0))


@compiled
def position_and_force(
    state: State, prior: GroupPrior, cubic: Cubic
) -> tuple[np.ndarray, np.ndarray]:
    """What a trajectory from this state would begin with, for tuning."""
    position = to_position(group_of(state, prior), state.alpha)
    force = np.zeros(position.shape)
    _find_force(position, prior, cubic, _make_scratch(state.alpha), force)
    return position, force


@internal
def _make_scratch(alpha: np.ndarray) -> Scratch:
    subjects, d = alpha.shape
    shape = (d, subjects)
    return Scratch(np.empty(shape), np.empty(shape), np.empty(shape), np.ones((d + 1, subjects)))


@in_place
def _find_force(
    position: np.ndarray, prior: GroupPrior, cubic: Cubic, scratch: Scratch, force: np.ndarray
) -> None:
    """The gradient of the population's log density plus the cubics."""
    fill_effects(position, prior, scratch.departure, scratch.alpha)
    cubic_slopes(cubic, scratch.alpha, scratch.cubic_inputs, scratch.slope)
    fill_gradient(position, prior, scratch.departure, scratch.slope, force)


@in_place
def _kinetic_energy(momentum: np.ndarray) -> float:
    total = 0.0
    for row in momentum:
        for entry in row:
            total += entry**2 / 2
    return total
