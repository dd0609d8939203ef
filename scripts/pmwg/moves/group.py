"""Gibbs draws of the group's covariance, the prior's spreads and the group's means."""

import math

import numpy as np

from .. import triangles
from ..fastmath import internal
from ..state import State, Target


@internal
def group(rng: np.random.Generator, state: State, target: Target) -> None:
    mu, white, spread, alpha, _ = state
    mean, sd, scale, df = target.prior
    subjects, d = alpha.shape

    # The inverse covariance is Wishart: Bartlett's triangle, divided by a root of the scatter.
    scatter = triangles.gram(alpha - mu)
    for i in range(d):
        scatter[i, i] += spread[i] ** 2
    triangles.cholesky(scatter)
    for i in range(d):
        for j in range(i):
            white[i, j] = rng.standard_normal()
        white[i, i] = math.sqrt(rng.chisquare(df + subjects + i))
        triangles.solve_transposed(scatter, white[i])

    precision, shift = triangles.gram(white), np.zeros(d)
    for i in range(d):
        rate = precision[i, i] + 1 / (df * scale[i] ** 2)
        spread[i] = math.sqrt(rng.chisquare(df + d) / rate)

    for i in range(d):
        shift[i] = mean[i] / sd[i] ** 2
        for j in range(d):
            for s in range(subjects):
                shift[i] += precision[i, j] * alpha[s, j]
            precision[i, j] *= subjects
        precision[i, i] += 1 / sd[i] ** 2
    triangles.cholesky(precision)
    triangles.solve(precision, shift)
    for i in range(d):
        mu[i] = shift[i] + rng.standard_normal()
    triangles.solve_transposed(precision, mu)
