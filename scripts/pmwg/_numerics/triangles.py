"""Linear algebra on small lower-triangular matrices, in place.

At a few rows, calling LAPACK costs ten times as much as the arithmetic does.
"""

import math

import numpy as np

from .compilation import in_place, internal


@in_place
def cholesky(a: np.ndarray) -> None:
    """Replace a symmetric matrix by the lower-triangular L for which L L' equals it."""
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= a[i, k] * a[j, k]
            a[j, i] = 0.0
            a[i, j] = math.sqrt(rest) if i == j else rest / a[j, j]


@in_place
def solve(lower: np.ndarray, x: np.ndarray) -> None:
    """Replace x by inverse(L) x."""
    for i in range(len(x)):
        rest = x[i]
        for k in range(i):
            rest -= lower[i, k] * x[k]
        x[i] = rest / lower[i, i]


@in_place
def solve_transposed(lower: np.ndarray, x: np.ndarray) -> None:
    """Replace x by inverse(L') x."""
    for i in range(len(x) - 1, -1, -1):
        x[i] /= lower[i, i]
        for k in range(i):
            x[k] -= lower[i, k] * x[i]


@in_place
def invert(lower: np.ndarray) -> None:
    """Replace L by its inverse."""
    for i in range(len(lower)):
        lower[i, i] = 1.0 / lower[i, i]
        for j in range(i):
            total = 0.0
            for k in range(j, i):
                total -= lower[i, k] * lower[k, j]
            lower[i, j] = total * lower[i, i]


@in_place
def multiply(lower: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """Fill in L x."""
    for i in range(len(lower)):
        total = 0.0
        for k in range(i + 1):
            total += lower[i, k] * x[k]
        out[i] = total


@in_place
def multiply_transposed(lower: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """Fill in L' x."""
    for i in range(len(lower)):
        total = 0.0
        for k in range(i, len(lower)):
            total += lower[k, i] * x[k]
        out[i] = total


@in_place
def log_determinant(lower: np.ndarray) -> float:
    determinant = 1.0  # one logarithm is quicker than many
    for i in range(len(lower)):
        determinant *= lower[i, i]
    return math.log(determinant)


@internal
def gram(a: np.ndarray) -> np.ndarray:
    """a' a."""
    out = np.empty((a.shape[1], a.shape[1]))
    for i in range(len(out)):
        for j in range(i + 1):
            total = 0.0
            for k in range(len(a)):
                total += a[k, i] * a[k, j]
            out[i, j] = out[j, i] = total
    return out


@internal
def reversed_cholesky(a: np.ndarray) -> np.ndarray:
    """The lower-triangular L for which L' L equals a symmetric matrix."""
    flipped = a[::-1, ::-1].copy()
    cholesky(flipped)
    return flipped[::-1, ::-1].T.copy()
