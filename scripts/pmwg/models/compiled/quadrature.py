"""A few weighted times that stand for all those in a cell: Gauss's rule for their distribution.

The trials of a cell differ only in their times, so its log-likelihood is a sum of one smooth
function over them. A rule with m nodes gives that sum exactly for any polynomial in log time of
degree below 2m (Golub and Welsch, 1969).
"""

from typing import NamedTuple

import numpy as np

SHORTEST = 1e-3  # seconds; below this the logarithm gives way to a line, since a clock may read 0


class Times(NamedTuple):
    """Weighted times, in order of cell and then of time."""

    cell: np.ndarray
    rt: np.ndarray
    weight: np.ndarray

    def where(self, rows: np.ndarray) -> Times:
        return Times(*(part[rows] for part in self))


def counted(cell: np.ndarray, rt: np.ndarray) -> Times:
    """Each cell's distinct times, weighted by how often they occur. They must be in order."""
    first = np.flatnonzero(np.r_[True, (np.diff(cell) != 0) | (np.diff(rt) != 0)])
    return Times(cell[first], rt[first], np.diff(first, append=len(rt)).astype(float))


def gauss_rules(times: Times, nodes: np.ndarray) -> Times:
    """Each cell's number of `nodes`: its fastest time, which may bound t0, and a rule for the rest.

    A cell with no more times than nodes keeps them.
    """
    is_fastest = np.diff(times.cell, prepend=-1) > 0
    is_kept = is_fastest | (np.bincount(times.cell) <= nodes)[times.cell]
    parts, rest = [times.where(is_kept)], times.where(~is_kept)
    for count in np.unique(nodes[rest.cell]):
        parts.append(_rules(rest.where(nodes[rest.cell] == count), count - 1))
    joined = Times(*map(np.concatenate, zip(*parts, strict=True)))
    return joined.where(joined.cell.argsort(stable=True))


def _rules(times: Times, nodes: int) -> Times:
    """The nodes are the eigenvalues of the matrix that Lanczos's recurrence gives for each cell."""
    cells, first, place = np.unique(times.cell, return_index=True, return_inverse=True)
    x, trials = np.arcsinh(times.rt / SHORTEST), np.add.reduceat(times.weight, first)
    jacobi, length = np.zeros((len(cells), nodes + 1, nodes)), np.zeros(len(cells))
    previous, vector = np.zeros(len(x)), np.sqrt(times.weight / trials[place])
    for k in range(nodes):
        jacobi[:, k, k] = np.add.reduceat(x * vector**2, first)
        rest = (x - jacobi[place, k, k]) * vector - length[place] * previous
        jacobi[:, k + 1, k] = length = np.sqrt(np.add.reduceat(rest**2, first)) + 1e-300
        previous, vector = vector, rest / length[place]
    roots, axes = np.linalg.eigh(jacobi[:, :-1], UPLO="L")
    roots = roots.clip(x[first, None])  # times that barely differ leave spare nodes, of no weight
    weight = trials[:, None] * axes[:, 0] ** 2
    return Times(cells.repeat(nodes), SHORTEST * np.sinh(roots).ravel(), weight.ravel())
