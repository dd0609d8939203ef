"""The likelihood of a built-in model, computed cell by cell.

A cell is one subject's trials with the same condition and response. They share their parameters,
so the density is a loop over response times alone, which the compiler vectorises.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from numba import typeof, types

from .._numerics.compilation import addressable, caller, compiled
from .._numerics.special import sum_of_logs
from ..io.labels import codes
from . import observation
from .design import Design
from .likelihood import Likelihood
from .links import inverse_link, to_natural

if TYPE_CHECKING:
    from .process import Process

LANES = 8  # a cell is computed in whole vectors, running over into the next cell

# Guesses at t0, as a share of a quantile of the subject's times. With contaminants, t0 has one
# mode below any cluster of fast guesses and another above it.
T0_GUESSES = {0.0: 0.6}
T0_GUESSES_WITH_CONTAMINANTS = {0.05: 0.6, 0.1: 0.9, 0.2: 0.9, 0.3: 0.9}

_kernels: dict[type, Any] = {}  # compiled, for each process


class Cells(NamedTuple):
    """The trials, sorted by cell, as plain arrays for compiled code. The default has none."""

    # By parameter
    constants: np.ndarray = np.zeros(0)  # each one's fixed value, or NaN
    free: np.ndarray = np.zeros(0, int)  # the places of the free ones among them all
    links: np.ndarray = np.zeros(0, int)  # of the free ones
    # By subject, with one more entry that ends the last
    first_cell: np.ndarray = np.zeros(0, int)
    # By cell
    first_trial: np.ndarray = np.zeros(0, int)  # likewise
    response: np.ndarray = np.zeros(0, int)
    correct: np.ndarray = np.zeros(0, int)
    t0_place: np.ndarray = np.zeros(0, int)  # which parameter is its t0
    places: np.ndarray = np.zeros((0, 0, 0), int)  # and which its others, by accumulator and family
    # By trial
    rt: np.ndarray = np.zeros(0)
    contaminants: np.ndarray = np.zeros(0)  # their part of its density
    contaminant_share: float = 0.0


class CellLikelihood(Likelihood):
    scatter, is_compiled = 0.0, True

    def __init__(
        self, model: "Process", trials: pl.DataFrame, design: Design, constants: np.ndarray
    ) -> None:
        free = np.flatnonzero(np.isnan(constants))
        family_of = {design.names[i]: design.families[i] for i in free}
        links = {name: model.PARAMETERS[family].link for name, family in family_of.items()}
        super().__init__(trials, links)
        self.model, self.design, self.responses = model, design, design.responses
        self.families = list(family_of.values())
        self.columns |= set(design.columns)

        # For each family but t0, the parameter that applies by condition and accumulator.
        accumulators = len(design.responses) if model.IS_RACE else 1
        self.where = {f: where[:, :accumulators] for f, where in design.where.items() if f != "t0"}
        in_condition = np.hstack(list(design.where.values()))
        self.together = [np.flatnonzero(np.isin(free, used)).tolist() for used in in_condition]

        rt, response = trials["rt"].to_numpy(), codes(trials["resp"], design.responses)
        self.order = np.lexsort((rt, response, design.condition, self.subject_of_trial))
        self.cells = self._sort_into_cells(rt, response, constants)
        self.guesses = self._guesses(rt)

    def _sort_into_cells(
        self, rt: np.ndarray, response: np.ndarray, constants: np.ndarray
    ) -> Cells:
        design, share = self.design, float(self.model.contaminant)
        keys = np.column_stack([self.subject_of_trial, design.condition, response])[self.order]
        begins_a_cell = np.r_[True, np.diff(keys, axis=0).any(axis=1)]
        subject, condition, response = keys[begins_a_cell].T.copy()
        padded_rt = np.r_[rt[self.order], np.ones(LANES)]
        return Cells(
            constants=constants,
            free=np.flatnonzero(np.isnan(constants)),
            links=self.links,
            first_cell=np.searchsorted(subject, np.arange(len(self.subjects) + 1)),
            first_trial=np.r_[np.flatnonzero(begins_a_cell), len(rt)],
            response=response,
            correct=design.correct[condition],
            t0_place=design.where["t0"][condition, 0],
            places=np.stack(list(self.where.values()), axis=-1)[condition].copy(),
            rt=padded_rt,
            contaminants=observation.contaminant_density(padded_rt, share, len(self.responses)),
            contaminant_share=share,
        )

    def _guesses(self, rt: np.ndarray) -> np.ndarray:
        shares = T0_GUESSES_WITH_CONTAMINANTS if self.model.contaminant else T0_GUESSES
        guesses = np.empty((len(shares), len(self.subjects), len(self.parameters)))
        for s, rows in enumerate(self.by_subject()):
            *quantiles, median = np.quantile(rt[rows], [*shares, 0.5])
            for k, t0 in enumerate(np.multiply(list(shares.values()), quantiles)):
                guess = self.model.guess(median - t0) | {"t0": np.log(t0)}
                guesses[k, s] = [guess[family] for family in self.families]
        return guesses

    @property
    def kernel(self) -> int:
        """The address of the compiled likelihood. It would mean nothing in a pickle."""
        process = type(self.model)
        if process not in _kernels:
            _kernels[process] = _compile_kernel(process)
        return _kernels[process].address

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pool of processes may hand over read-only arrays, which are another type to Numba."""
        own: list[Any] = [np.array(x) if isinstance(x, np.ndarray) else x for x in state["cells"]]
        vars(self).update(state, cells=Cells(*own))

    def __call__(self, alpha: np.ndarray) -> np.ndarray:
        totals, _ = evaluate(self.cells, self.kernel, np.array(alpha, float, order="C"))
        return totals

    def pointwise(self, alpha: np.ndarray) -> np.ndarray:
        one_particle = np.array(alpha[None], float, order="C")
        _, densities = evaluate(self.cells, self.kernel, one_particle)
        return np.log(self._in_row_order(densities))

    def stray_chance(self, alpha: np.ndarray) -> np.ndarray:
        """The probability that each trial is a contaminant, in the order of the rows."""
        return self._in_row_order(self.cells.contaminants) / np.exp(self.pointwise(alpha))

    def by_subject(self) -> list[np.ndarray]:
        """In the cells' order, so that the order of a file's rows cannot touch a fit."""
        return self._split_by_subject(self.order)

    def simulate(self, rng: np.random.Generator, alpha: np.ndarray) -> tuple[np.ndarray, pl.Series]:
        parameters = np.tile(self.cells.constants, (len(alpha), 1))
        parameters[:, self.cells.free] = to_natural(alpha, self.links)
        subject, condition = self.subject_of_trial, self.design.condition
        t0 = parameters[subject, self.design.where["t0"][condition, 0]]
        values = {
            family: parameters[subject[:, None], where[condition]]
            for family, where in self.where.items()
        }
        time, response = self.model.simulate_decisions(rng, values, self.design.correct[condition])
        rt = t0 + time
        observation.contaminate(rng, rt, response, self.model.contaminant, len(self.responses))
        return rt, pl.Series(self.responses).gather(response)

    def _in_row_order(self, by_cell: np.ndarray) -> np.ndarray:
        by_row = np.empty(len(self.order))
        by_row[self.order] = by_cell[: len(by_row)]
        return by_row


_VECTOR, _MATRIX, _STACK = (types.Array(types.float64, dimensions, "C") for dimensions in (1, 2, 3))
_ARGUMENTS = types.Tuple([typeof(Cells()), _STACK, _VECTOR, _MATRIX, _VECTOR, _MATRIX])
_call_kernel = caller(_ARGUMENTS)


@compiled
def evaluate(cells: Cells, kernel: int, alpha: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log-likelihoods by particle and subject, and the last particle's density for each trial."""
    totals, densities = np.empty(alpha.shape[:2]), np.empty(len(cells.rt))
    parameters, values = cells.constants.copy(), np.empty(cells.places.shape[1:])
    _call_kernel(kernel, (cells, alpha, parameters, values, densities, totals))
    return totals, densities


def forget_kernel(process: type["Process"]) -> None:
    _kernels.pop(process, None)


def _compile_kernel(process: type["Process"]) -> Any:
    """The loop over cells, with one process's density in its body."""
    density = process.density()

    def kernel(
        cells: Cells,
        alpha: np.ndarray,
        parameters: np.ndarray,  # room for all of a subject's
        values: np.ndarray,  # and for those of one cell
        out: np.ndarray,
        totals: np.ndarray,
    ) -> int:
        first_cell, first_trial, rt = cells.first_cell, cells.first_trial, cells.rt
        share, contaminants = cells.contaminant_share, cells.contaminants
        for k, s in np.ndindex(totals.shape):
            for i in range(len(cells.free)):
                parameters[cells.free[i]] = inverse_link(alpha[k, s, i], cells.links[i])
            is_possible = True
            for cell in range(first_cell[s], first_cell[s + 1]):
                t0 = parameters[cells.t0_place[cell]]
                for row in range(values.shape[0]):
                    for column in range(values.shape[1]):
                        values[row, column] = parameters[cells.places[cell, row, column]]
                start = first_trial[cell]
                vectors = (first_trial[cell + 1] - start + LANES - 1) // LANES
                stop = start + vectors * LANES
                response, correct = cells.response[cell], cells.correct[cell]
                density(rt[start:stop], t0, values, response, correct, out[start:stop])
                is_possible &= share > 0 or t0 <= rt[start]

            begin, end = first_trial[first_cell[s]], first_trial[first_cell[s + 1]]
            observation.mix_in_contaminants(out[begin:end], share, contaminants[begin:end])
            totals[k, s] = sum_of_logs(out[begin:end]) if is_possible else -np.inf
        return 0

    return addressable(kernel, _ARGUMENTS, owner=process)
