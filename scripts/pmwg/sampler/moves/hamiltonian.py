"""One Hamiltonian trajectory for the group and its subjects, accepted subject by subject.

Subjects and group take turns, in segments, and each keeps its momentum from one to the next, so
that together they travel where Gibbs draws would only diffuse. Whoever is refused stays put and
turns back (Horowitz, 1991), so one subject's poor surrogate holds up nobody else.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics import triangles
from ..._numerics.compilation import in_place, internal
from ..._numerics.special import dot
from ...group import (
    Group,
    conditional_of_means,
    draw_spreads,
    root_of_scatter,
    shift_means,
    subject_term,
)
from ...priors import GroupPrior
from ..posterior import Posterior
from ..state import State, group_of, replace_subject
from ..surrogates.blend import Blend, blended_log_likelihoods
from .leapfrog import DIVERGENT, Leapfrog, leapfrog
from .partly_centred import GroupLeapfrog, partly_centred

TURN = 1.0  # radians, in each of the group's turns
AFRESH = 0.8  # times a subject's usual trajectory, if their momenta are new: nearer a quarter turn


class Dynamics(NamedTuple):
    subjects: Leapfrog
    group: GroupLeapfrog  # a partly centred turn ends each segment, unless this has no steps
    is_persistent: bool  # or else the subjects get new momenta for each segment


@internal
def hamiltonian(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    blend: Blend,
    dynamics: Dynamics,
    segments: int,
    is_backwards: bool,
) -> float:
    """On the blended posterior. Returns the share of the subjects' segments that were accepted."""
    prior, subjects, d = posterior.prior, len(state.alpha), len(state.spread)
    momentum, of_covariance = _normals(rng, subjects, d), _normals(rng, d, d)
    of_means = _normals(rng, 1, len(state.mu))[0]
    of_group = _normals(rng, 1, len(dynamics.group.axes))[0]
    accepted, group = 0, group_of(state, prior)
    turns = 5 if dynamics.group.steps else 4  # in a segment
    for step in range(turns * segments):
        turn = turns - 1 - step % turns if is_backwards else step % turns
        if turn == 0:
            if not dynamics.is_persistent:
                momentum = _normals(rng, subjects, d)
            accepted += _move_subjects(rng, state, posterior, blend, group, dynamics, momentum)
        elif turn == 1:
            _turn_covariance(rng, group, state.alpha, prior, of_covariance)
        elif turn == 2:
            draw_spreads(rng, group, prior)
        else:
            if turn == 3:
                _turn_means(group, state.alpha, prior, of_means)
            else:
                partly_centred(rng, state, posterior, blend, dynamics.group, of_group)
            group = group_of(state, prior)
    return accepted / max(subjects * segments, 1)


@internal
def _normals(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    normals = np.empty((rows, columns))
    for i in range(rows):
        for j in range(columns):
            normals[i, j] = rng.standard_normal()
    return normals


@internal
def _move_subjects(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    blend: Blend,
    group: Group,
    dynamics: Dynamics,
    momentum: np.ndarray,
) -> int:
    alpha, moved = state.alpha.copy(), momentum.copy()
    length = 1.0 if dynamics.is_persistent else AFRESH
    leapfrog(rng, group, dynamics.subjects, length, alpha, moved)
    log_hastings, sound, count = np.empty(len(alpha)), np.arange(len(alpha)), 0
    for s in range(len(alpha)):
        log_hastings[s] = (dot(momentum[s], momentum[s]) - dot(moved[s], moved[s])) / 2
        if abs(log_hastings[s]) < DIVERGENT:  # and it is not NaN
            sound[count] = s
            count += 1
    loglik = blended_log_likelihoods(posterior, blend, alpha, sound[:count])
    accepted = 0
    for s in range(len(alpha)):
        for i in range(momentum.shape[1]):
            momentum[s, i] = -momentum[s, i]  # unless they are accepted
    for s in sound[:count]:
        proposed = loglik[s] + subject_term(group, alpha, s)
        current = state.loglik[s] + subject_term(group, state.alpha, s)
        if proposed - current + log_hastings[s] > -rng.standard_exponential():
            replace_subject(state, s, alpha, loglik)
            for i in range(momentum.shape[1]):
                momentum[s, i] = moved[s, i]
            accepted += 1
    return accepted


@in_place
def _turn(position: float, momentum: float) -> tuple[float, float]:
    """The exact dynamics of a standard normal."""
    cosine, sine = math.cos(TURN), math.sin(TURN)
    return cosine * position + sine * momentum, cosine * momentum - sine * position


@internal
def _turn_means(group: Group, alpha: np.ndarray, prior: GroupPrior, momentum: np.ndarray) -> None:
    root, step = conditional_of_means(group, alpha, prior)
    for k in range(len(step)):
        position, momentum[k] = _turn(-step[k], momentum[k])
        step[k] += position
    shift_means(group, root, step)


@internal
def _turn_covariance(
    rng: np.random.Generator,
    group: Group,
    alpha: np.ndarray,
    prior: GroupPrior,
    momentum: np.ndarray,
) -> None:
    """Turn each entry of Bartlett's triangle."""
    root, white = root_of_scatter(group, alpha), group.white
    for i in range(len(root)):
        for j in range(i + 1):
            entry = 0.0
            for k in range(j, i + 1):
                entry += white[i, k] * root[k, j]
            if j < i:
                white[i, j], momentum[i, j] = _turn(entry, momentum[i, j])
            else:
                df = prior.df + len(alpha) + i
                white[i, i], momentum[i, i] = _turn_chi(rng, entry, momentum[i, i], df)
        triangles.solve_transposed(root, white[i])


@internal
def _turn_chi(
    rng: np.random.Generator, chi: float, momentum: float, df: float
) -> tuple[float, float]:
    """Turn it as if it were normal, and correct for the difference by Metropolis's rule."""
    mean, sd = math.sqrt(df - 0.5), math.sqrt(0.5)
    position, turned = _turn((chi - mean) / sd, momentum)
    new = mean + sd * position
    if new > 0:
        log_ratio = (df - 1) * math.log(new / chi) + (chi**2 - new**2 + momentum**2 - turned**2) / 2
        if log_ratio > -rng.standard_exponential():
            return new, turned
    return chi, -momentum
