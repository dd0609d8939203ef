"""Hamiltonian dynamics for each subject given the group, steered by their quadratic surrogate.

Leapfrog steps are reversible and keep volume under any force that depends on position alone.
So the force may come from the cheap surrogate, provided that the true posterior judges the end
point (Rasmussen, 2003). Subjects are taken in batches, one to a lane.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._numerics import triangles
from ..._numerics.compilation import in_place, internal
from ..._numerics.lanes import LANES, as_lanes
from ...group import Group
from ..surrogates.quadratic import Quadratic
from .batches import Batches, fill_force, in_lanes, make_batches

DURATION = 2.7  # of a segment, before jitter; a Gaussian's half period is pi
STABLE_STEP = 1.0  # over the root of the largest curvature; leapfrog steps diverge at 2
STIFFEST = 0.9  # the quantile of that curvature, over draws, which the steps suit
MAX_STEPS = 24
JITTER = 0.5  # a subject's steps are shortened by up to this share
DIVERGENT = 1e3  # a change in kinetic energy beyond this means that a trajectory flew off


class Leapfrog(NamedTuple):
    """Each array runs by batch first, and each but `steps` by lane last."""

    batches: Batches
    mass: np.ndarray  # the likelihood's part, to which the group's precision is added
    step_size: np.ndarray
    steps: np.ndarray


def mass_of_likelihoods(
    alpha: np.ndarray, precision: np.ndarray, of_group: np.ndarray
) -> np.ndarray:
    """The part of each subject's posterior precision that the group does not account for.

    It comes from their draws, which are shrunk a little towards a rough `precision`.
    """
    departures, weight = (alpha - alpha.mean(axis=0)).swapaxes(0, 1), alpha.shape[2]
    covariance = departures.mT @ departures + weight * np.linalg.inv(precision)
    root = np.linalg.cholesky(of_group)
    shares, axes = np.linalg.eigh(root.T @ covariance @ root / (len(alpha) + weight))
    axes = root @ axes
    return (axes * (1 / shares.clip(1e-12, 1) - 1)[:, None]) @ axes.mT


def tune_leapfrog(
    quadratic: Quadratic, mass: np.ndarray, curvature: np.ndarray, of_group: np.ndarray
) -> Leapfrog:
    """Steps that are stable in each subject's stiffest direction. Like subjects share a batch."""
    white = np.linalg.inv(np.linalg.cholesky(mass + of_group))
    stiffness = np.linalg.eigvalsh(white @ (curvature + of_group) @ white.mT)[..., -1]
    stable = STABLE_STEP / np.sqrt(np.quantile(stiffness, STIFFEST, axis=0).clip(1))
    batches = make_batches(quadratic, np.argsort(stable, kind="stable"))
    stable = stable[batches.subjects]
    steps = np.ceil(DURATION / stable[:, 0]).clip(max=MAX_STEPS).astype(int)
    step_size = np.minimum(stable, DURATION / steps[:, None])
    return Leapfrog(batches, in_lanes(mass, batches.subjects), step_size, steps)


@internal
def leapfrog(
    rng: np.random.Generator,
    group: Group,
    tuning: Leapfrog,
    length: float,
    alpha: np.ndarray,
    momentum: np.ndarray,
) -> None:
    """Move `alpha` and `momentum` on, by steps that are `length` times the tuned ones.

    The momentum is in the standard units of the mass.
    """
    count, d = alpha.shape[1], momentum.shape[1]
    own, root = np.empty((4, 2 * count + 1, LANES)), np.empty((2, d, d, LANES))
    working, precision = np.ones((3, 2 * count + 1, LANES)), triangles.gram(group.white)
    for b, subjects in enumerate(tuning.batches.subjects):
        for lane in range(LANES):
            s = subjects[lane]
            for i in range(count):
                own[0, i, lane], own[2, i, lane] = alpha[s, i], group.means[s, i]
            for i in range(d):
                own[1, i, lane] = momentum[s, i]
            own[3, 0, lane] = length * tuning.step_size[b, lane] * (1 - JITTER * rng.random())
        _move_batch(tuning, b, precision, own, root, working)
        for lane in range(min(LANES, len(alpha) - b * LANES)):
            for i in range(d):
                alpha[subjects[lane], i] = own[0, i, lane]
                momentum[subjects[lane], i] = own[1, i, lane]


@in_place
def _move_batch(
    tuning: Leapfrog, b: int, precision: np.ndarray, own: Any, roots: Any, working: Any
) -> None:
    """`own` holds alpha, the momentum, the means and the step size. The rest is scratch."""
    d, mass = len(precision), as_lanes(tuning.mass[b])
    alpha, momentum, means = as_lanes(own[0]), as_lanes(own[1]), as_lanes(own[2])
    step_size, root, white = as_lanes(own[3])[0], as_lanes(roots[0]), as_lanes(roots[1])
    for i in range(d):
        for j in range(d):
            root[i, j] = mass[i, j] + precision[i, j]
    triangles.cholesky(root)
    for j in range(d):  # row j of the step size over the mass's root, transposed
        for i in range(d):
            white[j, i] = step_size if i == j else 0.0
        triangles.solve(root, white[j])

    steps, force = tuning.steps[b], as_lanes(working[2])
    for step in range(steps + 1):
        fill_force(tuning.batches, b, precision, means, alpha, working)
        share = 1.0 if 0 < step < steps else 0.5
        for i in range(d):
            kick = 0.0
            for j in range(i + 1):
                kick += white[j, i] * force[j]
            momentum[i] += share * kick
        for j in range(d if step < steps else 0):
            drift = 0.0
            for i in range(j, d):
                drift += white[j, i] * momentum[i]
            alpha[j] += drift
