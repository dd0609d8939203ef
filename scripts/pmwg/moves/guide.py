"""Each subject's guide: their Gaussian stand-in for the likelihood, times the group distribution.

A guide approximates a subject's posterior given the group. Three moves propose in its standard
coordinates z, for which alpha = inverse(root') (shift + z).
"""

from typing import NamedTuple

import numpy as np

from .. import triangles
from ..fastmath import internal
from ..surrogate import Gaussian


class Guide(NamedTuple):
    shift: np.ndarray
    root: np.ndarray  # lower triangular; root root' is the precision


@internal
def guide(mu: np.ndarray, white: np.ndarray, gaussian: Gaussian) -> Guide:
    precision = triangles.gram(white)
    shift, root = gaussian.shift.copy(), gaussian.precision.copy()
    for s in range(len(shift)):
        for i in range(len(mu)):
            for j in range(len(mu)):
                root[s, i, j] += precision[i, j]
                shift[s, i] += precision[i, j] * mu[j]
        triangles.cholesky(root[s])
        triangles.solve(root[s], shift[s])
    return Guide(shift, root)


@internal
def to_standard(guides: Guide, alpha: np.ndarray) -> np.ndarray:
    z = np.empty(alpha.shape)
    for s in range(len(z)):
        for i in range(z.shape[1]):
            z[s, i] = -guides.shift[s, i]
            for k in range(i, z.shape[1]):
                z[s, i] += guides.root[s, k, i] * alpha[s, k]
    return z


@internal
def from_standard(guides: Guide, z: np.ndarray) -> np.ndarray:
    alpha = np.empty(z.shape)
    for s in range(len(z)):
        for i in range(z.shape[1]):
            alpha[s, i] = guides.shift[s, i] + z[s, i]
        triangles.solve_transposed(guides.root[s], alpha[s])
    return alpha
