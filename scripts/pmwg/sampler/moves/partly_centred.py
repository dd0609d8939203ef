"""Leapfrog steps for the whole group, while each subject keeps their place under their proposal.

Subjects then follow the group in just those directions that their trials leave open: a partially
non-centred parametrisation (Papaspiliopoulos et al., 2007). The group is nearly as free as if they
were integrated out, however many they are.
"""

from typing import NamedTuple

import numpy as np

from ... import unconstrained
from ..._numerics import triangles
from ..._numerics.compilation import compiled, internal
from ..._numerics.special import dot
from ...group import Group, draw_spreads, subject_term
from ...priors import GroupPrior
from ..posterior import Posterior
from ..proposal import Proposals, from_standard, make_proposals, to_standard
from ..state import State, group_of, replace
from ..surrogates.blend import Blend, blended_log_likelihoods
from ..surrogates.gaussian import Gaussian
from .batches import Batches, in_lanes
from .group_force import Surrogates, group_force
from .leapfrog import DIVERGENT

DURATION, STABLE_STEP, STIFFEST, JITTER = 1.5, 0.7, 0.75, 0.3  # leapfrog.py explains each
MAX_STEPS = 10  # a group that needs more is too far from normal for the turn to pay
LEAST_CURVATURE = 0.5  # with the coefficients in their prior SDs
NUDGE = 1e-6


class GroupLeapfrog(NamedTuple):
    gaussian: Gaussian
    surrogates: Surrogates
    axes: np.ndarray  # each row is the step in position for one unit of that momentum
    steps: int


def tune_group_leapfrog(
    prior: GroupPrior, gaussian: Gaussian, quadratics: Batches, probes: list[State]
) -> GroupLeapfrog:
    """The mass is the mean curvature at these draws. Without any, the turn gets no steps."""
    surrogates = Surrogates(quadratics, *(in_lanes(x, quadratics.subjects) for x in gaussian))
    unused = GroupLeapfrog(gaussian, surrogates, np.zeros((0, 0)), 0)
    if not probes:
        return unused
    found = np.array([_curvature(probe, prior, gaussian, surrogates) for probe in probes])
    units, free = np.ones(found.shape[1]), len(prior.sd) - prior.weights.shared
    units[:free] = prior.sd[:free]
    curvature = np.nan_to_num((found + found.mT) / 2 * np.outer(units, units), posinf=0, neginf=0)
    sizes, axes = np.linalg.eigh(curvature.mean(axis=0))
    axes /= np.sqrt(np.abs(sizes).clip(LEAST_CURVATURE))
    stiffness = np.linalg.eigvalsh(axes.T @ curvature @ axes)[:, -1]
    stable = STABLE_STEP / np.sqrt(np.quantile(stiffness, STIFFEST).clip(1))
    steps = int(np.ceil(DURATION / stable))
    axes = np.ascontiguousarray(DURATION / steps * axes.T * units)
    return GroupLeapfrog(gaussian, surrogates, axes, steps) if steps <= MAX_STEPS else unused


@compiled
def _curvature(
    state: State, prior: GroupPrior, gaussian: Gaussian, surrogates: Surrogates
) -> np.ndarray:
    """Minus the force's derivatives, by finite differences."""
    group = group_of(state, prior)
    z = to_standard(make_proposals(group, gaussian), state.alpha)
    position = unconstrained.position_of(group, prior)
    force = group_force(group, z, prior, surrogates)
    curvature = np.empty((len(position), len(position)))
    for j in range(len(position)):
        position[j] += NUDGE
        nudged = group_force(unconstrained.group_at(position, group, prior), z, prior, surrogates)
        position[j] -= NUDGE
        for k in range(len(position)):
            curvature[j, k] = (force[k] - nudged[k]) / NUDGE
    return curvature


@internal
def partly_centred(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    blend: Blend,
    tuning: GroupLeapfrog,
    momentum: np.ndarray,
) -> None:
    """On the blended posterior. The momentum moves on too, or turns back if the move is refused."""
    prior, moved, is_accepted = posterior.prior, momentum.copy(), False
    group = group_of(state, prior)
    proposals = make_proposals(group, tuning.gaussian)
    z = to_standard(proposals, state.alpha)
    before = log_density_of_places(group, proposals, state.alpha, prior)
    group = _travel(group, z, prior, tuning, 1 - JITTER * rng.random(), moved)
    log_ratio = (dot(momentum, momentum) - dot(moved, moved)) / 2
    if abs(log_ratio) < DIVERGENT:  # and it is not NaN
        proposals = make_proposals(group, tuning.gaussian)
        alpha = from_standard(proposals, z)
        loglik = blended_log_likelihoods(posterior, blend, alpha, np.arange(len(alpha)))
        log_ratio += log_density_of_places(group, proposals, alpha, prior) - before
        for s in range(len(alpha)):
            log_ratio += loglik[s] - state.loglik[s]
        is_accepted = log_ratio > -rng.standard_exponential()
        if is_accepted:
            draw_spreads(rng, group, prior)
            replace(state, group, alpha, loglik)
    for j in range(len(moved)):
        momentum[j] = moved[j] if is_accepted else -momentum[j]


@internal
def _travel(
    group: Group,
    z: np.ndarray,
    prior: GroupPrior,
    tuning: GroupLeapfrog,
    size: float,
    momentum: np.ndarray,
) -> Group:
    position, axes, steps = unconstrained.position_of(group, prior), tuning.axes, tuning.steps
    for step in range(steps + 1):
        force = group_force(group, z, prior, tuning.surrogates)
        share = 1.0 if 0 < step < steps else 0.5
        for j in range(len(axes)):
            momentum[j] += share * size * dot(axes[j], force)
        if step < steps:
            for j in range(len(axes)):
                drift, axis = size * momentum[j], axes[j]
                for k in range(len(axis)):
                    position[k] += drift * axis[k]
            group = unconstrained.group_at(position, group, prior)
    return group


@internal
def log_density_of_places(
    group: Group, proposals: Proposals, alpha: np.ndarray, prior: GroupPrior
) -> float:
    """The log density of the subjects' places and the group's position, without the likelihoods."""
    total = unconstrained.log_density(group, prior)
    for s in range(len(alpha)):
        total += subject_term(group, alpha, s) - triangles.log_determinant(proposals.root[s])
    return total
