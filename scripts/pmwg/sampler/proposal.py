"""Each subject's proposal: their Gaussian surrogate likelihood, times the group distribution.

It approximates a subject's posterior given the group. Three moves work in its standard
coordinates z, for which alpha = inverse(root') (shift + z).
"""

from typing import NamedTuple

import numpy as np

from .._numerics import triangles
from .._numerics.compilation import in_place, internal
from ..group import Group, subject_mean
from .surrogate import Gaussian


class Proposals(NamedTuple):
    shift: np.ndarray
    root: np.ndarray  # lower triangular; root root' is the precision


@internal
def make_proposals(group: Group, surrogate: Gaussian) -> Proposals:
    proposals = Proposals(surrogate.shift.copy(), surrogate.precision.copy())
    _multiply_by_group(proposals, group, triangles.gram(group.white))
    return proposals


@in_place
def _multiply_by_group(proposals: Proposals, group: Group, precision: np.ndarray) -> None:
    shift, root = proposals
    for s in range(len(shift)):
        for i in range(len(precision)):
            for j in range(len(precision)):
                root[s, i, j] += precision[i, j]
                shift[s, i] += precision[i, j] * subject_mean(group, s, j)
        triangles.cholesky(root[s])
        triangles.solve(root[s], shift[s])


@internal
def to_standard(proposals: Proposals, alpha: np.ndarray) -> np.ndarray:
    z = np.empty(alpha.shape)
    for s in range(len(z)):
        for i in range(z.shape[1]):
            z[s, i] = -proposals.shift[s, i]
            for k in range(i, z.shape[1]):
                z[s, i] += proposals.root[s, k, i] * alpha[s, k]
    return z


@internal
def from_standard(proposals: Proposals, z: np.ndarray) -> np.ndarray:
    alpha = np.empty(z.shape)
    for s in range(len(z)):
        for i in range(z.shape[1]):
            alpha[s, i] = proposals.shift[s, i] + z[s, i]
        triangles.solve_transposed(proposals.root[s], alpha[s])
    return alpha
