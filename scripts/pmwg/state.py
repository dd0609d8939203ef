"""What a move reads and returns: each is a function (rng, state, target) -> state."""

from typing import NamedTuple

import numpy as np

from .likelihood import Likelihood
from .prior import GroupPrior
from .surrogate import Cubic, Gaussian


class State(NamedTuple):
    """One point of one chain."""

    mu: np.ndarray  # group means
    sigma: np.ndarray  # group covariance
    spread: np.ndarray  # the covariance prior's auxiliary scales
    alpha: np.ndarray  # subject effects, a row a subject
    loglik: np.ndarray  # each subject's log-likelihood at alpha


class Flow(NamedTuple):
    """The settings of the Hamiltonian move."""

    cubic: Cubic
    stride: np.ndarray  # each coordinate's leapfrog step
    steps: int


class Target(NamedTuple):
    """The posterior, and the tuning that shapes proposals. Any tuning leaves the moves exact."""

    likelihood: Likelihood
    prior: GroupPrior
    particles: int
    gaussian: Gaussian
    flow: Flow | None = None


def pick(rng: np.random.Generator, log_weights: np.ndarray) -> np.ndarray:
    """For each column, a row drawn in proportion to its weight."""
    return (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=0)
