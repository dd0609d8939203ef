"""The compiled likelihood of a built-in model, computed cell by cell.

A cell is one subject's trials that are alike in condition, response and limits. Without a
continuous covariate they share their parameters, and with one each has its own. Either way the
density is a loop over trials, which the compiler vectorises. It takes whole vectors, running over
into the next cell.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numba import typeof, types
from scipy.special import roots_sh_legendre

from ..._numerics.compilation import addressable, caller, compiled, in_place, inlined, named_apart
from ..._numerics.lanes import LANES
from ..._numerics.special import sum_of_logs, weighted_sum_of_logs
from ..observation import FLOOR, LEAST_KEPT, NOT_WITHHELD
from .predictors import Predictors, fill_common, fill_trials

if TYPE_CHECKING:
    from ..process import Process

MISSED = -1  # in place of a response
INSTANT = 1e-12  # seconds of decision time, in which nothing has happened
T0 = -1  # its place among a trial's values

# Gauss-Legendre rules on (0, 1), as nodes over weights: for one step of a clock, and for all the
# time up to a deadline. The second is taken in the cube root of time, where densities are smoother.
_STEP_RULE = np.array(roots_sh_legendre(LANES))
_NODES, _WEIGHTS = roots_sh_legendre(8 * LANES)
_LONG_RULE = np.array([_NODES**3, 3 * _NODES**2 * _WEIGHTS])

_kernels: dict[tuple[type, bool, bool], Any] = {}


def with_t0_last(families: Iterable[str]) -> list[str]:
    """The families in the order of a trial's values."""
    return sorted(families, key=lambda family: family == "t0")


class Cells(NamedTuple):
    """The trials, sorted by cell, as plain arrays for compiled code. The default has none."""

    common: Predictors = Predictors()  # the values that many trials share
    by_trial: Predictors = Predictors()
    # By subject, with one more entry that ends the last
    first_cell: np.ndarray = np.zeros(0, int)
    # By cell
    first_trial: np.ndarray = np.zeros(0, int)  # likewise
    response: np.ndarray = np.zeros(0, int)  # in a race, the winner's row of `places`
    correct: np.ndarray = np.zeros(0, int)
    places: np.ndarray = np.zeros((0, 0, 0), int)  # by accumulator and family: i, or ~i by trial
    window: np.ndarray = np.zeros((0, 0))  # earliest, latest, deadline and contaminants kept
    is_like_last: np.ndarray = np.zeros(0, bool)  # in all but its response
    # By trial
    rt: np.ndarray = np.zeros(0)
    contaminants: np.ndarray = np.zeros(0)  # their part of its density
    weight: np.ndarray = np.zeros(0)  # how many trials it stands for; empty if each is itself
    # For all
    bounds: np.ndarray = np.zeros((0, 0))  # of each family, if a link can leave them
    contaminant_share: float = 0.0
    step: float = 0.0
    withheld: int = NOT_WITHHELD
    width: int = 1  # the most trials in a cell, if each has values of its own


class Scratch(NamedTuple):
    alpha: np.ndarray = np.zeros(0)  # one subject's, and then 1
    common: np.ndarray = np.zeros(0)
    values: np.ndarray = np.zeros((0, 0, 0))  # one cell's, by accumulator, family and trial
    silent: np.ndarray = np.zeros((0, 0))  # the chance of no response yet, by limit and trial
    nodes: np.ndarray = np.zeros((0, 0))  # times, and the densities at them


_VECTOR, _MATRIX, _STACK = (types.Array(types.float64, dimensions, "C") for dimensions in (1, 2, 3))
_PLACES = types.Array(types.int64, 1, "C")
_ARGUMENTS = types.Tuple([typeof(Cells()), _STACK, _PLACES, typeof(Scratch()), _VECTOR, _MATRIX])
_call_kernel = caller(_ARGUMENTS)


@compiled
def evaluate(
    cells: Cells, kernel: int, alpha: np.ndarray, subjects: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Log-likelihoods by particle and subject, and the last particle's density for each trial.

    Only the entries of these `subjects` are filled in.
    """
    totals, densities = np.empty(alpha.shape[:2]), np.empty(len(cells.rt))
    scratch = Scratch(
        np.empty(alpha.shape[2] + 1),
        np.empty(len(cells.common.link)),
        np.empty((cells.places.shape[1], cells.places.shape[2], cells.width)),
        np.empty((3, cells.width)),
        np.empty(_LONG_RULE.shape),
    )
    _call_kernel(kernel, (cells, alpha, subjects, scratch, densities, totals))
    return totals, densities


def address(process: type[Process], by_trial: bool, is_plain: bool) -> int:
    """The address of a process's kernel. Each kind is compiled when it is first needed.

    A plain one has no missed trials, window or clock, and no link that can leave the bounds.
    """
    kind = process, by_trial, is_plain
    if kind not in _kernels:
        _kernels[kind] = _compile(*kind)
    return _kernels[kind].address


def forget(process: type[Process]) -> None:
    for kind in [kind for kind in _kernels if kind[0] is process]:
        del _kernels[kind]


def _compile(process: type[Process], by_trial: bool, is_plain: bool) -> Any:
    """The loop over cells, with one process's density in its body."""
    density = process.density(by_trial)
    recorded = _recorded(process, density, by_trial)

    def kernel(
        cells: Cells,
        alpha: np.ndarray,
        subjects: np.ndarray,
        scratch: Scratch,
        out: np.ndarray,
        totals: np.ndarray,
    ) -> int:
        first_cell, first_trial, rt = cells.first_cell, cells.first_trial, cells.rt
        share, values = cells.contaminant_share, scratch.values
        for k, j in np.ndindex(len(alpha), len(subjects)):
            s = subjects[j]
            fill_common(cells.common, alpha[k, s], scratch.alpha, scratch.common)
            is_possible = True
            for cell in range(first_cell[s], first_cell[s + 1]):
                start, end = first_trial[cell], first_trial[cell + 1]
                stop = start + (end - start + LANES - 1) // LANES * LANES
                for row in range(values.shape[0]):
                    for family in range(values.shape[1]):
                        place = cells.places[cell, row, family]
                        if by_trial:
                            own = values[row, family, : stop - start]
                            fill_trials(
                                cells.by_trial, place, start, scratch.alpha, scratch.common, own
                            )
                        else:
                            values[row, family, 0] = scratch.common[place]
                response, correct = cells.response[cell], cells.correct[cell]
                if is_plain:
                    density(rt[start:stop], values, 0, response, correct, out[start:stop])
                else:
                    recorded(cells, cell, stop, scratch, out)
                    if len(cells.bounds):
                        is_possible &= _within(values, cells.bounds, end - start if by_trial else 1)
                if share == 0 and response != MISSED:
                    for i in range(end - start if by_trial else 1):  # the first is the fastest
                        is_possible &= values[0, T0, i] <= rt[start + i] + cells.step / 2

            begin, end = first_trial[first_cell[s]], first_trial[first_cell[s + 1]]
            own, contaminants = out[begin:end], cells.contaminants[begin:end]
            if is_plain:
                for i in range(len(own)):
                    own[i] = _mixed(own[i], share, contaminants[i], 1.0)
            if not is_possible:
                totals[k, s] = -np.inf
            elif len(cells.weight):
                totals[k, s] = weighted_sum_of_logs(own, cells.weight[begin:end])
            else:
                totals[k, s] = sum_of_logs(own)
        return 0

    return addressable(named_apart(kernel, process, by_trial, is_plain), _ARGUMENTS, process)


@inlined
def _mixed(density: float, share: float, contaminants: float, per_kept: float) -> float:
    return max(((1.0 - share) * density + contaminants) * per_kept, FLOOR)


@inlined
def _within(values: np.ndarray, bounds: np.ndarray, trials: int) -> bool:
    outside = 0
    for row, family in np.ndindex(values.shape[:2]):
        least, greatest = bounds[family, 0], bounds[family, 1]
        for i in range(trials):
            outside += (values[row, family, i] < least) | (values[row, family, i] > greatest)
    return outside == 0


def _recorded(process: type[Process], density: Any, by_trial: bool) -> Any:
    """A function that fills in a cell's densities, under a deadline, a window or a coarse clock."""
    alike, survival = process.density(False) if by_trial else density, process.joint_survival()

    def integral(
        low: float,
        high: float,
        rule: np.ndarray,
        values: np.ndarray,
        i: int,
        response: int,
        correct: int,
        nodes: np.ndarray,
    ) -> float:
        """The chance of this response between two times, under the values of trial i."""
        low, count, total = max(low, values[0, T0, i]), rule.shape[1], 0.0
        if not high > low:
            return 0.0
        for j in range(count):
            nodes[0, j] = low + (high - low) * rule[0, j]
        alike(nodes[0, :count], values, i, response, correct, nodes[1, :count])
        for j in range(count):
            total += rule[1, j] * nodes[1, j]
        return min(total * (high - low), 1.0)

    chance = in_place(named_apart(integral, process))

    def no_response(
        time: float,
        values: np.ndarray,
        withheld: int,
        correct: int,
        nodes: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """The chance that no response has been recorded by this time, for the first few trials."""
        is_reached = False
        for i in range(len(out)):
            out[i] = 1.0 if time < np.inf else 0.0
            is_reached |= values[0, T0, i] < time < np.inf
        if is_reached:
            survival(time, values, correct, out)
        for i in range(len(out) if is_reached and withheld != NOT_WITHHELD else 0):
            unrecorded = chance(0.0, time, _LONG_RULE, values, i, withheld, correct, nodes)
            out[i] = min(out[i] + unrecorded, 1.0)

    silence = in_place(named_apart(no_response, process))

    def recorded(cells: Cells, cell: int, stop: int, scratch: Scratch, out: np.ndarray) -> None:
        start, end = cells.first_trial[cell], cells.first_trial[cell + 1]
        response, correct, withheld = cells.response[cell], cells.correct[cell], cells.withheld
        values, nodes, distinct = scratch.values, scratch.nodes, end - start if by_trial else 1
        rt, own, step = cells.rt[start:stop], out[start:stop], cells.step
        if response == MISSED:
            silence(rt[0], values, withheld, correct, nodes, own[:distinct])
            for i in range(distinct, end - start):
                own[i] = own[0]
        elif step == 0:
            density(rt, values, 0, response, correct, own)
        else:
            for i in range(end - start):
                if i > 0 and rt[i] == rt[i - 1] and not by_trial:
                    own[i] = own[i - 1]
                else:
                    low, at = rt[i] - step / 2, i if by_trial else 0
                    own[i] = chance(
                        low, low + step, _STEP_RULE, values, at, response, correct, nodes
                    )
                    own[i] /= step

        share, per_kept = cells.contaminant_share, scratch.silent[0, :distinct]
        if by_trial or not cells.is_like_last[cell]:
            for limit in range(3):  # the earliest time, the latest, and the deadline after that
                silent = scratch.silent[limit, :distinct]
                silence(cells.window[cell, limit], values, withheld, correct, nodes, silent)
            for i in range(distinct):
                kept = max(scratch.silent[0, i] - scratch.silent[1, i], 0.0) + scratch.silent[2, i]
                per_kept[i] = 1 / max((1 - share) * kept + cells.window[cell, 3], LEAST_KEPT)
        contaminants, common = cells.contaminants[start:end], per_kept[0]
        for i in range(end - start):
            own[i] = _mixed(own[i], share, contaminants[i], per_kept[i] if by_trial else common)

    return inlined(recorded)
