"""The likelihood of a built-in model, computed cell by cell.

A cell is one subject's trials with the same design and response. They share their parameters,
so the density is a loop over response times alone, which the compiler vectorises.
"""

from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numba
import numpy as np
import polars as pl

from . import ballistic, diffusion
from .fastmath import compiled, internal, sum_of_logs
from .likelihood import Cells, Likelihood, codes, to_natural

FLOOR = 1e-10  # no trial's density counts for less than this
LANES = 8  # a cell is computed in whole vectors, running over into the next cell
BALLISTIC, DIFFUSION = range(2)
IN_PYTHON: WeakValueDictionary[int, Likelihood] = WeakValueDictionary()  # the other kernels


class Recipes(NamedTuple):
    """How a subject's parameters become a kernel's values: offset + sign * natural[place].

    The arrays are indexed by design, response and value. The first value is t0.
    """

    kernel: int
    draw: Callable[[np.random.Generator, np.ndarray], tuple[np.ndarray, np.ndarray]]
    place: np.ndarray
    sign: np.ndarray
    offset: np.ndarray


class CellLikelihood(Likelihood):
    scatter, compiled = 0.0, True

    def __init__(
        self,
        trials: pl.DataFrame,
        links: dict[str, str],
        design: np.ndarray,
        responses: list[Any],
        recipes: Recipes,
        contaminant: float,
    ) -> None:
        super().__init__(trials, links)
        self.design, self.responses = design, responses
        self.recipes, self.contaminant = recipes, contaminant
        used = zip(recipes.place[:, 0], recipes.sign[:, 0], strict=True)
        self.together = [sorted(set(place[sign != 0].tolist())) for place, sign in used]

        rt, response = trials["rt"].to_numpy(), codes(trials["resp"], responses)
        self.order = np.lexsort((rt, response, design, self.subject_of_trial))
        keys = np.column_stack([self.subject_of_trial, design, response])[self.order]
        first_trial = np.flatnonzero(np.r_[True, np.diff(keys, axis=0).any(axis=1), True])
        subject, *kind = keys[first_trial[:-1]].T
        rt = np.r_[rt[self.order], np.ones(LANES)]
        self.cells = Cells(
            recipes.kernel,
            self.links,
            rt,
            float(contaminant),
            contaminant / len(responses) / (1 + rt) ** 2,
            np.searchsorted(subject, np.arange(len(self.subjects) + 1)),
            first_trial,
            *(table[*kind] for table in (recipes.place, recipes.sign, recipes.offset)),
        )

    def __call__(self, alpha: np.ndarray) -> np.ndarray:
        return _evaluate(self.cells, np.array(alpha, float, order="C"))[0]

    def pointwise(self, alpha: np.ndarray) -> np.ndarray:
        densities = _evaluate(self.cells, np.array(alpha[None], float, order="C"))[1]
        out = np.empty(len(self.order))
        out[self.order] = np.log(densities[: len(out)])
        return out

    def stray_chance(self, alpha: np.ndarray) -> np.ndarray:
        """The probability that each trial is a contaminant, in the order of the rows."""
        stray = np.empty(len(self.order))
        stray[self.order] = self.cells.stray[: len(stray)]
        return stray / np.exp(self.pointwise(alpha))

    def by_subject(self) -> list[np.ndarray]:
        """In the cells' order, so that the order of a file's rows cannot touch a fit."""
        return np.split(self.order, np.cumsum(np.bincount(self.subject_of_trial))[:-1])

    def simulate(self, rng: np.random.Generator, alpha: np.ndarray) -> tuple[np.ndarray, pl.Series]:
        place, sign, offset = (table[self.design, 0] for table in self.recipes[2:])
        natural = to_natural(alpha, self.links)[self.subject_of_trial[:, None], place]
        rt, response = self.recipes.draw(rng, offset + sign * natural)
        stray = np.flatnonzero(rng.random(len(rt)) < self.contaminant)
        rt[stray] = rng.pareto(1, len(stray))  # density 1 / (1 + rt)^2
        response[stray] = rng.integers(len(self.responses), size=len(stray))
        return rt, pl.Series(self.responses).gather(response)


@internal
def log_likelihoods(cells: Cells, alpha: np.ndarray) -> np.ndarray:
    """Each subject's log-likelihood, under any model."""
    if cells.kernel > DIFFUSION:
        return _leave_compiled_code(cells.kernel, alpha)
    return _evaluate(cells, alpha[None])[0][0]


@numba.njit
def _leave_compiled_code(kernel: int, alpha: np.ndarray) -> np.ndarray:
    with numba.objmode(totals="float64[::1]"):
        totals = _call_python(kernel, alpha)
    return totals


def _call_python(kernel: int, alpha: np.ndarray) -> np.ndarray:
    return IN_PYTHON[kernel](alpha[None])[0]


@compiled
def _evaluate(cells: Cells, alpha: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log-likelihoods by particle and subject, and the last particle's density for each trial."""
    kernel, links, rt, contaminant, stray, first_cell, first_trial, place, sign, offset = cells
    totals, values, out = np.empty(alpha.shape[:2]), np.empty(place.shape[1]), np.empty(len(rt))
    for k in range(len(alpha)):
        natural = to_natural(alpha[k], links)
        for s in range(len(natural)):
            possible = True
            for cell in range(first_cell[s], first_cell[s + 1]):
                for v in range(len(values)):
                    values[v] = offset[cell, v] + sign[cell, v] * natural[s, place[cell, v]]
                start = first_trial[cell]
                stop = start - (start - first_trial[cell + 1]) // LANES * LANES
                if kernel == BALLISTIC:
                    ballistic.density(rt[start:stop], values, out[start:stop])
                else:
                    diffusion.density(rt[start:stop], values, out[start:stop])
                possible &= contaminant > 0 or values[0] <= rt[start]
            begin, end = first_trial[first_cell[s]], first_trial[first_cell[s + 1]]
            total = _log_product(out[begin:end], 1.0 - contaminant, stray[begin:end])
            totals[k, s] = total if possible else -np.inf
    return totals, out


@internal
def _log_product(density: np.ndarray, share: float, stray: np.ndarray) -> float:
    """Mix the contaminants into the densities, in place, and sum their logarithms."""
    for i in range(len(density)):
        density[i] = max(share * density[i] + stray[i], FLOOR)
    return sum_of_logs(density)
