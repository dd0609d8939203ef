"""A built-in model's trials, sorted into the cells that its kernel computes."""

from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from ...io.labels import codes
from ..design import Coding, Design, cross
from ..likelihood import Likelihood
from ..links import IDENTITY, from_natural, link_of, to_natural
from ..observation import NOT_WITHHELD, Recording, contaminate
from . import kernel
from .kernel import LANES, MISSED, Cells, evaluate, with_t0_last
from .predictors import Predictors, Terms, packed
from .quadrature import counted, gauss_rules

if TYPE_CHECKING:
    from ..process import Process

# Guesses at t0, as a share of a quantile of the subject's times. With contaminants, t0 has one
# mode below any cluster of fast guesses and another above it.
T0_GUESSES = {0.0: 0.6}
T0_GUESSES_WITH_CONTAMINANTS = {0.05: 0.6, 0.1: 0.9, 0.2: 0.9, 0.3: 0.9}


class CellLikelihood(Likelihood):
    scatter, is_compiled = 0.0, True

    def __init__(self, model: Process, design: Design, recording: Recording) -> None:
        super().__init__(design, recording)
        self.model, factors = model, design.factors
        if model.stimulus:
            self.columns.add(factors.column(model.stimulus).name)
        self.accumulators = len(self.responses) if model.IS_RACE else 1
        self.codings = {f: design.codings[f] for f in with_t0_last(design.codings)}
        self.is_by_trial = any(coding.is_by_trial for coding in self.codings.values())

        response = np.zeros(len(recording.rt), int)
        if "resp" in factors.trials.columns:
            response = codes(factors.trials["resp"].fill_null(self.responses[0]), self.responses)
        response = np.where(recording.is_missed, MISSED, response)
        by_cell = [c.condition for c in self.codings.values() if not c.is_by_trial]
        by_trial = [c.condition for c in self.codings.values() if c.is_by_trial]
        condition, examples = cross([*by_cell, factors.correct], len(response))
        self.together = [list(some) for some in dict.fromkeys(map(self._used_by, examples))]

        self.lineup = np.tile(np.arange(self.accumulators), (len(response), 1))
        if model.IS_RACE and not self.is_by_trial and recording.withheld == NOT_WITHHELD:
            self.lineup, condition, response = self._lined_up(response)

        # A deadline that follows a window enters every trial's likelihood, not only a missed one's.
        end = np.where(np.isfinite(recording.latest), recording.deadline, np.inf)
        limits = [recording.earliest, recording.latest, end]
        alike, _ = cross([self.subject_of_trial, condition, *limits], len(response))
        self.order = np.lexsort((*by_trial, recording.rt, response, alike))
        self.cells = self._sort_into_cells(alike[self.order], response[self.order], limits)
        self.guesses = self._guesses()

    def _used_by(self, trial: int) -> tuple[int, ...]:
        """The parameters that bear on trials in the same condition as this one."""
        used = []
        for family, coding in self.codings.items():
            rows = slice(None) if coding.is_by_trial else coding.row[coding.condition[trial]]
            used += self.design.places(family)[coding.matrix[rows].any(axis=0)].tolist()
        return tuple(sorted(used))

    def _lined_up(self, response: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each trial's accumulators in the order of their values, its condition, and its winner.

        A race does not care which accumulator is which. So where only the match to the stimulus
        tells them apart, trials with different stimuli can share a cell.
        """
        shape = self.lineup.shape
        rows = [np.broadcast_to(c.row[c.condition], shape).ravel() for c in self.codings.values()]
        kind = cross(rows, self.lineup.size)[0].reshape(shape)
        winner = (kind < kind[np.arange(len(kind)), response, None]).sum(axis=1)
        condition, _ = cross(list(np.sort(kind).T), len(kind))
        return kind.argsort(stable=True), condition, np.where(response == MISSED, MISSED, winner)

    def _sort_into_cells(
        self, alike: np.ndarray, response: np.ndarray, limits: list[np.ndarray]
    ) -> Cells:
        recording, share = self.recording, float(self.model.contaminant)
        is_like_last = np.r_[False, np.diff(alike) == 0]
        deadline = np.where(recording.is_missed, recording.rt, 0)[self.order]
        differs = (np.diff(response) != 0) | (np.diff(deadline) != 0)
        starts = np.flatnonzero(~is_like_last | np.r_[True, differs])
        first_trial, examples = np.r_[starts, len(alike)], self.order[starts]
        common, by_trial, places = self._predictors(examples)
        kept = recording.contaminants_kept(share, len(self.responses))
        bounds = [self.model.PARAMETERS[family].bounds for family in self.codings]
        subjects = np.arange(len(self.subjects) + 1)
        return Cells(
            common=common,
            by_trial=by_trial,
            first_cell=np.searchsorted(self.subject_of_trial[examples], subjects),
            first_trial=first_trial,
            response=response[starts],
            correct=self.design.factors.correct[examples],
            places=places,
            window=np.column_stack([limit[examples] for limit in (*limits, kept)]),
            is_like_last=is_like_last[starts],
            rt=self._sorted(recording.rt),
            contaminants=self._sorted(recording.contaminants(share, len(self.responses))),
            bounds=np.array(bounds if self.model.links else []).reshape(-1, 2),
            contaminant_share=share,
            step=recording.step,
            withheld=recording.withheld,
            width=int(np.diff(first_trial).max()) + LANES if self.is_by_trial else 1,
        )

    def _predictors(self, examples: np.ndarray) -> tuple[Predictors, Predictors, np.ndarray]:
        """The common values, those by trial, and where each cell finds its own among them."""
        common: list[Terms] = []
        by_trial: list[Terms] = []
        places = np.empty((len(examples), self.accumulators, len(self.codings)), int)
        for f, (family, coding) in enumerate(self.codings.items()):
            parameters = [*self.design.places(family), len(self.parameters)]
            weights = np.column_stack([coding.matrix, coding.offset])
            if coding.is_by_trial:
                places[..., f] = ~(len(by_trial) + np.arange(coding.row.shape[1]))
                for rows in coding.row[coding.condition].T:
                    columns = zip(parameters, map(self._sorted, weights[rows].T), strict=True)
                    by_trial.append((coding.link, {i: x for i, x in columns if x[:-LANES].any()}))
            else:
                places[..., f] = len(common) + coding.row[coding.condition[examples]]
                common += [_terms(coding, parameters, weights, j) for j in range(len(weights))]
        places = np.take_along_axis(places, self.lineup[examples, :, None], axis=1)
        return packed(common, 1), packed(by_trial, len(self.order) + LANES), places

    def _sorted(self, by_row: np.ndarray) -> np.ndarray:
        return _padded(by_row[self.order])

    def _as_alpha(self, by_family: dict[str, float]) -> list[float]:
        return [float(by_family[e.family] * e.is_level) for e in self.design.parameters]

    def _guesses(self) -> np.ndarray:
        shares = T0_GUESSES_WITH_CONTAMINANTS if self.model.contaminant else T0_GUESSES
        rt, is_missed, by_subject = self.recording.rt, self.recording.is_missed, []
        for rows in self.by_subject():
            answered = rows if is_missed[rows].all() else rows[~is_missed[rows]]
            *quantiles, median = np.quantile(rt[answered], [*shares, 0.5])
            t0s = np.multiply(list(shares.values()), quantiles)
            own = [(self.model.guess(median - t0), t0) for t0 in t0s]
            own += [(guess, t0s[0]) for guess in self.model.rival_guesses(median - t0s[0])]
            by_subject.append([self._as_alpha(guess | {"t0": np.log(t0)}) for guess, t0 in own])
        guesses = np.stack(by_subject, axis=1)
        for i, effect in enumerate(self.design.parameters):
            if effect.is_level and effect.family in self.model.links:
                usual = link_of(self.model.PARAMETERS[effect.family].link)
                natural = to_natural(guesses[..., i].copy(), np.full(len(self.subjects), usual))
                with np.errstate(divide="ignore"):
                    guesses[..., i] = np.vectorize(from_natural)(natural, self.links[i])
        return np.nan_to_num(guesses, posinf=0, neginf=0)

    @property
    def cost(self) -> np.ndarray:
        a_trial = (3 if self.is_by_trial else 1) * (LANES if self.recording.step else 1)
        a_cell = 10 if self.recording.is_complete else 30
        first_cell = self.cells.first_cell
        trials, cells = np.diff(self.cells.first_trial[first_cell]), np.diff(first_cell)
        return self.accumulators * (a_trial * trials + a_cell * cells)

    @property
    def kernel(self) -> int:
        """The address of the compiled likelihood. It would mean nothing in a pickle."""
        is_plain = self.recording.is_complete and not self.model.links
        return kernel.address(self.model.kind, self.is_by_trial, is_plain)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, cells=_writable(state["cells"]))

    def of_some(self, alpha: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        totals, _ = evaluate(self.cells, self.kernel, np.array(alpha, float, order="C"), subjects)
        return totals[:, subjects]

    def by_quadrature(self, nodes: np.ndarray) -> Self:
        if self.is_by_trial:
            return self
        cells, rough = self.cells, copy(self)
        cell = np.arange(len(cells.response)).repeat(np.diff(cells.first_trial))
        times = counted(cell, cells.rt[:-LANES])
        cell, rt, weight = gauss_rules(times, nodes.repeat(np.diff(cells.first_cell)))
        recording = replace(self.recording, rt=rt, is_missed=cells.response[cell] == MISSED)
        contaminants = recording.contaminants(cells.contaminant_share, len(self.responses))
        rough.cells = cells._replace(
            first_trial=np.searchsorted(cell, np.arange(len(cells.first_trial))),
            rt=_padded(rt),
            contaminants=_padded(contaminants),
            weight=weight,
        )
        return rough

    def pointwise(self, alpha: np.ndarray) -> np.ndarray:
        return np.log(self._densities(self.cells, alpha))

    def stray_chance(self, alpha: np.ndarray) -> np.ndarray:
        """The probability that each trial is a contaminant, in the order of the rows."""
        without = self.cells._replace(contaminants=np.zeros(len(self.cells.rt)))
        return 1 - self._densities(without, alpha) / self._densities(self.cells, alpha)

    def _densities(self, cells: Cells, alpha: np.ndarray) -> np.ndarray:
        assert not len(cells.weight), "a quadrature has no trials of its own"
        stack, everyone = np.array(alpha[None], float, order="C"), np.arange(len(alpha))
        _, by_cell = evaluate(cells, self.kernel, stack, everyone)
        by_row = np.empty(len(self.order))
        by_row[self.order] = by_cell[: len(by_row)]
        return by_row

    def by_subject(self) -> list[np.ndarray]:
        """Each subject's rows in the cells' order, so that a file's order cannot touch a fit."""
        return self._split_by_subject(self.order)

    def simulate(self, rng: np.random.Generator, alpha: np.ndarray) -> tuple[np.ndarray, pl.Series]:
        shape, correct = (len(self.order), self.accumulators), self.design.factors.correct
        values = {f: np.broadcast_to(self.design.values(f, alpha), shape) for f in self.codings}
        self.model.refuse_impossible(values)
        t0 = values.pop("t0")[:, 0]

        def draw(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            own = {family: value[rows] for family, value in values.items()}
            time, response = self.model.simulate_decisions(rng, own, correct[rows])
            rt = t0[rows] + time
            contaminate(rng, rt, response, self.model.contaminant, len(self.responses))
            return rt, response

        rt, response = self.recording.record(draw)
        labels = pl.Series(self.responses).gather(response)
        return rt, labels.scatter(np.flatnonzero(np.isnan(rt)), None)


def _padded(by_trial: np.ndarray) -> np.ndarray:
    """With room for the last cell's vector to run over."""
    return np.r_[by_trial, np.ones(LANES)]


def _terms(coding: Coding, parameters: list[int], weights: np.ndarray, row: int) -> Terms:
    if np.isnan(coding.constant[row]):
        return coding.link, {i: x for i, x in zip(parameters, weights[row], strict=True) if x}
    return IDENTITY, {parameters[-1]: coding.constant[row]}


def _writable(part: Any) -> Any:
    """A pool of processes may hand over read-only arrays, which are another type to Numba."""
    if isinstance(part, tuple):
        return type(part)(*map(_writable, part))
    return np.array(part) if isinstance(part, np.ndarray) else part
