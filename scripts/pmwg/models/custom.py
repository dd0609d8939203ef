"""A reader's own model, written in plain NumPy or compiled by Numba."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numba.extending import is_jitted
from scipy.special import logsumexp, roots_sh_legendre

from ..io.columns import DataError, refuse_slip
from .compiled.jitted import Jitted, NotCompiled, read_only
from .compiled.predictors import FamilyValues
from .design import Design, Factors, Family, make_design
from .likelihood import Likelihood
from .links import link_of, to_natural
from .observation import LEAST_KEPT, Recording
from .options import AnyModel

type Values = dict[str, Any]  # a number, or one a trial
type Columns = dict[str, np.ndarray]

NODES, WEIGHTS = roots_sh_legendre(4)  # for the density over one step of a coarse clock


@dataclass(frozen=True)
class Model(AnyModel):
    """A model of one subject's trials, which come as a dict of arrays in the order of the rows.

    parameters: names, each free on the whole line; or a mapping from names to "identity", "log"
        (positive) or "logit" (between 0 and 1). The functions get a dict in natural units. Where
        `vary` or `formula` makes a value differ within a subject, it is an array by trial.
    log_density(values, trials): one number a trial; -inf or NaN where it is impossible.
    simulate(rng, values, trials): response times and responses, one of each a trial.
    survival(values, trials): for each trial, the chance of no response by its `rt`. Only a
        deadline or a window needs it.

    `log_density` and `survival` may be decorated with `numba.njit`, and then run compiled.
    """

    parameters: Sequence[str] | Mapping[str, str]
    log_density: Callable[[Values, Columns], np.ndarray]
    simulate: Callable[[np.random.Generator, Values, Columns], tuple[Any, Any]] | None = None
    survival: Callable[[Values, Columns], np.ndarray] | None = field(default=None, kw_only=True)

    def bind(self, trials: pl.DataFrame, fitted: pl.DataFrame | None = None) -> Likelihood:
        given = self.parameters
        links = dict(given) if isinstance(given, Mapping) else dict.fromkeys(given, "identity")
        if isinstance(given, str) or len(links) < len(given):
            raise ValueError(f"parameters must be a list of different names, not {given!r}.")
        self._check_families(list(links))
        if (self.deadline or self.trimmed) and self.survival is None:
            raise ValueError("With `deadline` or `trimmed`, give `Model` a `survival` function.")
        families = [self._family(name, link) for name, link in links.items()]
        basis = None if fitted is None else Factors.without_responses(fitted)
        factors = Factors.without_responses(trials)
        design = make_design(families, self.shared, self.adjusted, factors, basis)
        return _OwnLikelihood(self, design, Recording.of(self, trials, fitted))

    def _family(self, name: str, link: str) -> Family:
        varies_by = [] if name in self.formula else self.named_factors(name)
        return Family(name, link_of(link), varies_by, self.formula.get(name), fixed={})


class _Trials(dict[str, np.ndarray]):
    """One subject's columns. Which of them a model uses shows only when it reads them."""

    def __init__(self, columns: Columns, on_reading: Callable[[str], None]) -> None:
        super().__init__(columns)
        self.on_reading = on_reading

    def __getitem__(self, name: str) -> np.ndarray:
        column = super().__getitem__(name)
        self.on_reading(name)
        return column

    def at(self, rt: np.ndarray) -> _Trials:
        """The same trials with other times."""
        return _Trials(self | {"rt": rt}, self.on_reading)


class _OwnLikelihood(Likelihood):
    """Its arrays by trial are sorted by subject. A result for some subjects has theirs alone."""

    def __init__(self, model: Model, design: Design, recording: Recording) -> None:
        super().__init__(design, recording)
        self.model, self.rows, trials = model, self.by_subject(), design.factors.trials
        self.order, self.counts = np.concatenate(self.rows), np.bincount(self.subject_of_trial)
        self.place_of_row = self.order.argsort()
        self.starts, self.everyone = np.r_[0, self.counts.cumsum()], np.arange(len(self.rows))
        self.is_complete, self.is_trimmed = recording.is_complete, recording.is_trimmed
        self.values = FamilyValues(design, self.order, self.starts)

        def on_reading(name: str) -> None:
            if name not in self.columns:
                refuse_slip(trials[name])
                self.columns.add(name)

        if recording.is_missed.any():  # the density of a missed trial is asked for, and not used
            trials = trials.with_columns(pl.col("resp").fill_null(strategy="min"), rt=recording.rt)
        whole = {column.name: read_only(column.to_numpy()[self.order]) for column in trials}
        self.trials = [
            _Trials({name: x[start:stop] for name, x in whole.items()}, on_reading)
            for start, stop in pairwise(self.starts)
        ]
        functions = [f for f in (model.log_density, model.survival) if f is not None]
        self.jitted = {
            f: Jitted(f, self.values.layout, whole, on_reading) for f in functions if is_jitted(f)
        }
        self.is_compiled = all(map(is_jitted, functions))

    @property
    def cost(self) -> np.ndarray:
        return 10 * self.counts + 100 if self.is_compiled else super().cost

    def _failure(self, error: Exception, alpha: np.ndarray, s: int) -> Exception:
        natural = to_natural(np.array(alpha, float, order="C"), self.links)[s]
        at = ", ".join(f"{n}={x:.4g}" for n, x in zip(self.parameters, natural, strict=True))
        return RuntimeError(f"The model raised {error!r} for subject {self.subjects[s]}, at {at}.")

    def _each(
        self, function: Callable[..., Any], alpha: np.ndarray, subjects: np.ndarray
    ) -> Iterator[Any]:
        """The result of `function(values, s)` for each of these subjects."""
        arrays = self.values(alpha, subjects)
        for s in subjects:
            own = slice(self.starts[s], self.starts[s + 1])
            values = {f: arrays[f][own if by_trial else s] for f, by_trial in self.values.layout}
            try:
                yield function(values, s)
            except DataError:
                raise
            except Exception as error:
                raise self._failure(error, alpha, s) from error

    def _call(
        self, function: Any, alpha: np.ndarray, subjects: np.ndarray, rt: np.ndarray | None = None
    ) -> np.ndarray:
        """The reader's density or survival function, at the trials' own times or at these."""

        def in_python(values: Values, s: int) -> np.ndarray:
            trials, own = self.trials[s], slice(self.starts[s], self.starts[s + 1])
            trials = trials if rt is None else trials.at(rt[own])
            result = np.array(function(values, trials), float)
            if function is self.model.survival:
                return np.broadcast_to(result, self.counts[s])
            if result.shape != (self.counts[s],):
                raise ValueError(f"log_density must give one number a trial, not {result.shape}")
            return result

        if is_jitted(function):
            values, reached = self.values(alpha, subjects), np.zeros(1, int)
            try:
                results = self.jitted[function](values, rt, self.starts, subjects, reached)
            except NotCompiled, DataError:
                raise
            except Exception as error:
                raise self._failure(error, alpha, reached[0]) from error
        else:
            results = np.concatenate(list(self._each(in_python, alpha, subjects)))
        if (is_infinite := results == np.inf).any():
            s = subjects.repeat(self.counts[subjects])[is_infinite.argmax()]
            raise self._failure(ValueError("it gave +inf"), alpha, s)
        return results

    def _recorded(self, alpha: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        """The log density of each of these subjects' trials, as it was recorded."""
        model, recording = self.model, self.recording
        if recording.step:
            times = recording.rt[self.order] + recording.step * (NODES[:, None] - 0.5)
            heights = np.array([self._call(model.log_density, alpha, subjects, rt) for rt in times])
            densities = logsumexp(np.fmax(heights, -np.inf), axis=0, b=WEIGHTS[:, None])
        else:
            densities = self._call(model.log_density, alpha, subjects)
        if self.is_complete or model.survival is None:
            return densities
        rows = np.concatenate([self.rows[s] for s in subjects])

        def survival(limit: np.ndarray) -> np.ndarray:
            is_within, at_an_end = np.isfinite(limit) & (limit > 0), 1.0 * (limit[rows] == 0)
            if not is_within[rows].any():
                return at_an_end
            times = np.where(is_within, limit, 1.0)[self.order]
            chance = self._call(model.survival, alpha, subjects, times)
            return np.where(is_within[rows], chance, at_an_end)

        missed = survival(recording.deadline)
        densities = np.where(recording.is_missed[rows], np.log(missed), densities)
        if not self.is_trimmed:
            return densities
        too_late = np.maximum(survival(recording.latest) - missed, 0)
        return densities - np.log(np.maximum(survival(recording.earliest) - too_late, LEAST_KEPT))

    def of_some(self, alpha: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        counts = self.counts[subjects]
        firsts = counts.cumsum() - counts
        with np.errstate(all="ignore"):
            totals = np.array([np.add.reduceat(self._recorded(x, subjects), firsts) for x in alpha])
        return np.where(np.isfinite(totals), totals, -np.inf)

    def pointwise(self, alpha: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._recorded(alpha, self.everyone)[self.place_of_row]

    def simulate(self, rng: np.random.Generator, alpha: np.ndarray) -> tuple[np.ndarray, pl.Series]:
        if (simulate := self.model.simulate) is None:
            raise ValueError("This model has no simulator. Give `Model` a `simulate` function.")
        simulate = getattr(simulate, "py_func", simulate)

        def draw(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """The reader's simulator does whole subjects, so a repeated row takes a further run."""
            runs = []
            for _ in range(copies := len(rows) // len(np.unique(rows))):
                each = self._each(
                    lambda values, s: simulate(rng, values, self.trials[s]), alpha, self.everyone
                )
                runs.append([self._in_row_order(part) for part in zip(*each, strict=True)])
            rt, resp = (np.column_stack(part) for part in zip(*runs, strict=True))
            copy = np.arange(len(rows)) % copies
            return rt[rows, copy].astype(float), resp[rows, copy].astype(object)

        rt, resp = self.recording.record(draw)
        return rt, pl.Series(resp.tolist()).scatter(np.flatnonzero(np.isnan(rt)), None)

    def _in_row_order(self, by_subject: Sequence[np.ndarray]) -> np.ndarray:
        if [np.shape(x) for x in by_subject] != [rows.shape for rows in self.rows]:
            raise ValueError("simulate must give one response time and one response a trial.")
        return np.concatenate(by_subject)[self.place_of_row]
