"""The force on the group while each subject keeps their place z under their proposal.

A subject's proposal has the precision K K', and they stand at their means plus inverse(K') (y + z),
where y holds the proposal's own departure from those means. Both K and y move with the group.

Let F be the force on the subject, e their departure, P the group's precision and W = inverse(K).
With u = W F, and the response r = W' u, their log density has the derivative P (e + r) by their
means. By P it has the symmetric part of -W' (L + I/2 + y u' + (y + z)(y + z)'/2) W, where L is the
lower triangle of z u' with its diagonal halved.
"""

from typing import Any, NamedTuple

import numpy as np

from ... import unconstrained
from ..._numerics import triangles
from ..._numerics.compilation import in_place, inlined, internal
from ..._numerics.lanes import LANES, as_lanes
from ...group import Group
from ...priors import GroupPrior
from .batches import Batches, fill_force


class Surrogates(NamedTuple):
    """The quadratic and the Gaussian surrogates, in the same batches."""

    quadratics: Batches
    shift: np.ndarray
    precision: np.ndarray


@internal
def group_force(
    group: Group, z: np.ndarray, prior: GroupPrior, surrogates: Surrogates
) -> np.ndarray:
    """By the group's position: the gradient of its and the places' density, with the quadratics."""
    (subjects, count), d = group.means.shape, len(group.spread)
    own, matrices = np.empty((9, count, LANES)), np.empty((3, d, d, LANES))
    working, precision = np.empty((3, 2 * count, LANES)), triangles.gram(group.white)
    by_means, by_precision = np.empty((subjects, d)), np.zeros((d, d, LANES))
    for b, batch in enumerate(surrogates.quadratics.subjects):
        for lane in range(LANES):
            for i in range(count):
                own[0, i, lane] = own[1, i, lane] = group.means[batch[lane], i]
            for i in range(d):
                own[2, i, lane] = z[batch[lane], i]
        _differentiate(surrogates, b, precision, own, matrices, working)
        filled = min(LANES, subjects - b * LANES)
        for i in range(d):
            for lane in range(filled):
                by_means[batch[lane], i] = own[3, i, lane]
            for j in range(d):
                for lane in range(LANES):
                    by_precision[i, j, lane] += matrices[0, i, j, lane] if lane < filled else 0.0
    total = np.zeros((d, d))
    for i, j, lane in np.ndindex(d, d, LANES):
        total[i, j] += by_precision[i, j, lane]
    return unconstrained.gradient(group, prior, by_means, total)


@in_place
def _differentiate(
    surrogates: Surrogates, b: int, precision: np.ndarray, own: Any, matrices: Any, working: Any
) -> None:
    """One batch's derivatives by their means, into `own[3]`, and by the precision, into
    `matrices[0]`. `own` begins with the means, a copy of them and z. The rest is scratch.
    """
    means, alpha, z = as_lanes(own[0]), as_lanes(own[1]), as_lanes(own[2])
    by_means, y, departure = as_lanes(own[3]), as_lanes(own[4]), as_lanes(own[5])
    u, response, spare = as_lanes(own[6]), as_lanes(own[7]), as_lanes(own[8])
    by_precision, white, rows = as_lanes(matrices[0]), as_lanes(matrices[1]), as_lanes(matrices[2])
    d = len(precision)
    _fill_proposal(surrogates, b, precision, means, white, y, spare)
    for i in range(d):
        spare[i] = y[i] + z[i]
    triangles.multiply_transposed(white, spare, departure)
    for i in range(d):
        alpha[i] += departure[i]

    fill_force(surrogates.quadratics, b, precision, means, alpha, working)
    triangles.multiply(white, as_lanes(working[2]), u)
    triangles.multiply_transposed(white, u, response)

    for k in range(d):
        earlier, by_mean = 0.0, 0.0
        for i in range(d):
            term = u[i] * white[i, k]
            by_shape = z[i] * (earlier + 0.5 * term) + 0.5 * white[i, k]  # with the Jacobian's part
            rows[i, k] = by_shape + y[i] * response[k] + 0.5 * (y[i] + z[i]) * departure[k]
            earlier += term
            by_mean += precision[k, i] * (departure[i] + response[i])
        by_means[k] = by_mean
        for j in range(d):
            total = 0.0
            for i in range(j, d):
                total -= white[i, j] * rows[i, k]
            by_precision[j, k] = total


@inlined
def _fill_proposal(
    surrogates: Surrogates, b: int, of_group: np.ndarray, means: Any, white: Any, y: Any, spare: Any
) -> None:
    """`white` becomes inverse(K)."""
    shift, precision = as_lanes(surrogates.shift[b]), as_lanes(surrogates.precision[b])
    for i in range(len(of_group)):
        slope = shift[i]
        for j in range(len(means)):
            slope -= precision[i, j] * means[j]
        spare[i] = slope
        for j in range(i + 1):
            white[i, j] = precision[i, j] + of_group[i, j]
    triangles.cholesky(white)
    triangles.invert(white)
    triangles.multiply(white, spare, y)
