"""From warm-up draws to the proposals of every move. Any tuning leaves the moves exact."""

from typing import NamedTuple

import numpy as np

from ..models.likelihood import Likelihood
from ..models.links import LOG
from ..priors import GroupPrior
from .moves.differential_evolution import History, make_history
from .moves.hamiltonian import Leapfrog, position_and_force
from .state import State
from .surrogate import Cubic, Gaussian, fit_cubic, fit_gaussian

PROBES = 200  # draws at which the forces are measured
LARGEST_FORCE = 1e30  # a cubic can overflow at a far-flung draw
STABLE_STEP = 0.7  # over the root of the largest curvature; leapfrog steps diverge at 2
MAX_STEPS = 500

# For a schedule with no Hamiltonian move. It has a real one's types, so the sweep compiles once.
_EMPTY = np.zeros((0, 0))
_NO_LEAPFROG = Leapfrog(
    Cubic(_EMPTY, np.zeros(0, bool), _EMPTY.astype(np.uint32), _EMPTY), _EMPTY, 0
)


class Schedule(NamedTuple):
    """How often a sweep makes each move."""

    gibbs: int = 0
    particle: int = 0
    random_walk: int = 0
    differential_evolution: int = 0
    non_centred: int = 0
    shared: int = 0
    slide: int = 0
    hamiltonian: int = 0


class Tuning(NamedTuple):
    schedule: Schedule
    particles: int
    gaussian: Gaussian
    history: History
    leapfrog: Leapfrog


def tune(
    likelihood: Likelihood, prior: GroupPrior, draws: State, schedule: Schedule, particles: int
) -> Tuning:
    """Proposals that suit a stack of draws."""
    gaussian = fit_gaussian(likelihood, np.median(draws.alpha, axis=0))
    history = make_history(draws.alpha, is_log=likelihood.links == LOG)
    leapfrog = _NO_LEAPFROG
    if schedule.hamiltonian:
        leapfrog = _tune_leapfrog(draws, prior, fit_cubic(likelihood, draws.alpha, draws.loglik))
    return Tuning(schedule, particles, gaussian, history, leapfrog)


def _tune_leapfrog(draws: State, prior: GroupPrior, cubic: Cubic) -> Leapfrog:
    """Steps that are stable in the stiffest direction, and enough to cross the widest."""
    probes = np.linspace(0, len(draws.alpha) - 1, PROBES, dtype=int)
    pairs = [position_and_force(draws.at(k), prior, cubic) for k in probes]
    positions, forces = np.stack(pairs, axis=1)
    forces = np.nan_to_num(forces).clip(-LARGEST_FORCE, LARGEST_FORCE)

    # A coordinate's width is its SD, and 1 / force is its width given the rest: take between.
    width = positions.std(axis=0)
    typical_force = np.quantile(np.abs(forces), 0.68, axis=0)  # a robust SD
    step_size = np.sqrt(width / (typical_force + 1e-100))

    # The forces' covariance is the mean curvature, whose largest eigenvalue limits the step.
    scaled = (forces * step_size).reshape(len(forces), -1)
    length = np.linalg.norm(scaled, axis=1, keepdims=True)
    scaled /= np.maximum(length / np.quantile(length, 0.9), 1)  # so that no outlier decides it
    largest_curvature = np.linalg.eigvalsh(scaled @ scaled.T / len(scaled))[-1]
    step_size *= STABLE_STEP / np.sqrt(largest_curvature)

    moving = step_size > 0
    steps_to_cross = 2 * np.quantile(width[moving] / step_size[moving], 0.9)
    return Leapfrog(cubic, step_size, int(min(steps_to_cross + 1, MAX_STEPS)))
