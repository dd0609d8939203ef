"""One point of one chain, which the moves change in place."""

from typing import Any, NamedTuple

import numpy as np

from .._numerics.compilation import in_place, internal
from ..group import Group, make_group
from ..priors import GroupPrior


class State(NamedTuple):
    """A `Group`'s first three parts, and then its subjects."""

    mu: np.ndarray
    white: np.ndarray
    spread: np.ndarray
    alpha: np.ndarray  # subject effects, a row a subject
    loglik: np.ndarray  # each subject's log-likelihood at alpha

    @classmethod
    def stack(cls, states: list[State]) -> State:
        return cls(*(np.array(parts) for parts in zip(*states, strict=True)))

    def at(self, index: Any) -> State:
        """A copy of part of a stack of states."""
        return State(*(part[index].copy() for part in self))


@internal
def group_of(state: State, prior: GroupPrior) -> Group:
    """The state's group, which shares its arrays."""
    return make_group(state.mu, state.white, state.spread, prior.weights)


@internal
def copy_of(state: State, loglik: np.ndarray) -> State:
    """The same point, with these log-likelihoods."""
    mu, white, spread, alpha, _ = state
    return State(mu.copy(), white.copy(), spread.copy(), alpha.copy(), loglik)


@in_place
def replace_subject(state: State, s: int, alpha: np.ndarray, loglik: np.ndarray) -> None:
    state.loglik[s] = loglik[s]
    for i in range(alpha.shape[1]):
        state.alpha[s, i] = alpha[s, i]


@in_place
def replace(state: State, group: Group | State, alpha: np.ndarray, loglik: np.ndarray) -> None:
    for s in range(len(alpha)):
        replace_subject(state, s, alpha, loglik)
    for i in range(len(group.mu)):
        state.mu[i] = group.mu[i]
    for i in range(len(group.spread)):
        state.spread[i] = group.spread[i]
        for j in range(i + 1):
            state.white[i, j] = group.white[i, j]
