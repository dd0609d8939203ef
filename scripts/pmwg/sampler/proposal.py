"""Each subject's proposal: their Gaussian surrogate likelihood, times the group distribution.

It approximates a subject's posterior given the group. Two moves work in its standard
coordinates z, for which alpha = inverse(root') (shift + z).
"""

from typing import NamedTuple

import numpy as np

from .._numerics import triangles
from .._numerics.compilation import in_place, internal
from ..group import Group
from .surrogates.gaussian import Gaussian


class Proposals(NamedTuple):
    shift: np.ndarray
    root: np.ndarray  # lower triangular; root root' is the precision
    means: np.ndarray  # the group's, from which the shared parameters are taken


@internal
def make_proposals(group: Group, surrogate: Gaussian) -> Proposals:
    subjects, d = len(group.means), len(group.spread)
    proposals = Proposals(np.empty((subjects, d)), np.empty((subjects, d, d)), group.means)
    _multiply(proposals, surrogate, triangles.gram(group.white))
    return proposals


@in_place
def _multiply(proposals: Proposals, surrogate: Gaussian, precision: np.ndarray) -> None:
    (shift, root, means), d = proposals, len(precision)
    for s in range(len(shift)):
        for i in range(d):
            total = surrogate.shift[s, i]
            for j in range(d):
                root[s, i, j] = surrogate.precision[s, i, j] + precision[i, j]
                total += precision[i, j] * means[s, j]
            for j in range(d, means.shape[1]):
                total -= surrogate.precision[s, i, j] * means[s, j]
            shift[s, i] = total
        triangles.cholesky(root[s])
        triangles.solve(root[s], shift[s])


@internal
def to_standard(proposals: Proposals, alpha: np.ndarray) -> np.ndarray:
    z = np.empty(proposals.shift.shape)
    for s in range(len(z)):
        for i in range(z.shape[1]):
            z[s, i] = -proposals.shift[s, i]
            for k in range(i, z.shape[1]):
                z[s, i] += proposals.root[s, k, i] * alpha[s, k]
    return z


@internal
def from_standard(proposals: Proposals, z: np.ndarray) -> np.ndarray:
    alpha = proposals.means.copy()
    _fill_from_standard(proposals, z, alpha)
    return alpha


@in_place
def _fill_from_standard(proposals: Proposals, z: np.ndarray, alpha: np.ndarray) -> None:
    for s in range(len(z)):
        for i in range(z.shape[1]):
            alpha[s, i] = proposals.shift[s, i] + z[s, i]
        triangles.solve_transposed(proposals.root[s], alpha[s, : z.shape[1]])
