"""What a move works on: each is a function (rng, state, target) that updates the state in place."""

from typing import Any, NamedTuple

import numpy as np

from .fastmath import internal
from .likelihood import Cells
from .prior import GroupPrior
from .surrogate import Cubic, Gaussian


class State(NamedTuple):
    """One point of one chain."""

    mu: np.ndarray  # group means
    white: np.ndarray  # lower triangular; white' white is the inverse of the group covariance
    spread: np.ndarray  # the covariance prior's auxiliary scales
    alpha: np.ndarray  # subject effects, a row a subject
    loglik: np.ndarray  # each subject's log-likelihood at alpha

    def at(self, index: Any) -> "State":
        """A copy of part of a stack of states."""
        return State(*(part[index].copy() for part in self))


class Schedule(NamedTuple):
    """How often a sweep makes each move."""

    group: int = 0
    particle: int = 0
    local: int = 0
    ridge: int = 0
    carry: int = 0
    slide: int = 0
    hamiltonian: int = 0


class Target(NamedTuple):
    """The posterior, then the tuning that shapes proposals. Any tuning leaves the moves exact."""

    cells: Cells
    prior: GroupPrior
    particles: int
    gaussian: Gaussian
    history: np.ndarray  # warm-up draws of alpha, in natural units where the link is the log
    cubic: Cubic
    stride: np.ndarray  # each coordinate's leapfrog step
    steps: int  # the mean number of leapfrog steps
    schedule: Schedule


@internal
def replace_subject(state: State, s: int, alpha: np.ndarray, loglik: np.ndarray) -> None:
    state.loglik[s] = loglik[s]
    for i in range(alpha.shape[1]):
        state.alpha[s, i] = alpha[s, i]


@internal
def replace(state: State, new: State) -> None:
    for s in range(len(state.alpha)):
        replace_subject(state, s, new.alpha, new.loglik)
    for i in range(len(state.mu)):
        state.mu[i], state.spread[i] = new.mu[i], new.spread[i]
        for j in range(i + 1):
            state.white[i, j] = new.white[i, j]
