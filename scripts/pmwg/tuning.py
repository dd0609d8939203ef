"""From warm-up draws to the proposals of every move. Tuning is frozen before sampling starts."""

import numpy as np

from .likelihood import Likelihood
from .moves.hamiltonian import find_force, to_position
from .prior import GroupPrior
from .state import Schedule, State, Target
from .surrogate import Cubic, fit_cubic, fit_gaussian

BURN = Schedule(group=1, particle=1, local=1, ridge=1, carry=2)
SMOOTH = Schedule(group=1, particle=1, local=1, ridge=1, carry=1, hamiltonian=2)
ROUGH = Schedule(group=1, particle=2, local=1, ridge=6, carry=3, hamiltonian=1)
POOR = 0.35  # a Hamiltonian acceptance rate below this means that the cubics miss something
MAX_STEPS = 500
SLIDES = 40  # in a sweep, for a single subject


def tune(
    likelihood: Likelihood, prior: GroupPrior, particles: int, draws: State, schedule: Schedule
) -> Target:
    """A target whose proposals suit a stack of draws."""
    # A slide has to suit every subject at once, so it pays only when they are few.
    schedule = schedule._replace(slide=SLIDES // len(likelihood.subjects) ** 2)
    cubic = fit_cubic(likelihood, draws.alpha, draws.loglik)
    stride, steps = np.zeros((0, 0)), 0
    if schedule.hamiltonian:
        stride, steps = _leapfrog(draws, prior, cubic)
    history = np.exp(draws.alpha.clip(max=300), out=draws.alpha.copy(), where=cubic.curved)
    gaussian = fit_gaussian(likelihood, np.median(draws.alpha, axis=0))
    return Target(
        likelihood.cells, prior, particles, gaussian, history, cubic, stride, steps, schedule
    )


def _leapfrog(draws: State, prior: GroupPrior, cubic: Cubic) -> tuple[np.ndarray, int]:
    """Strides that are stable in the stiffest direction, and enough to cross the widest."""
    count, subjects, d = draws.alpha.shape
    positions = np.array(
        [to_position(draws.at(k)) for k in np.linspace(0, count - 1, 200, dtype=int)]
    )
    forces, work = np.zeros_like(positions), np.ones((4, d + 1, subjects))
    for position, force in zip(positions, forces, strict=True):
        find_force(position, prior, cubic, work, force)
    forces = np.nan_to_num(forces).clip(-1e30, 1e30)  # a cubic can overflow at a far-flung draw

    # A coordinate's width is its SD, and 1 / force is its width given the rest: take between.
    width = positions.std(axis=0)
    stride = np.sqrt(width / (np.quantile(np.abs(forces), 0.68, axis=0) + 1e-100))

    # The forces' covariance is the mean curvature, whose largest eigenvalue limits the step.
    scaled = (forces * stride).reshape(len(forces), -1)
    length = np.linalg.norm(scaled, axis=1, keepdims=True)
    scaled /= np.maximum(length / np.quantile(length, 0.9), 1)
    stride *= 0.7 / np.sqrt(np.linalg.eigvalsh(scaled @ scaled.T / len(scaled))[-1])
    moving = stride > 0
    steps = 2 * np.quantile(width[moving] / stride[moving], 0.9)
    return stride, int(min(steps + 1, MAX_STEPS))
