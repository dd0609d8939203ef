"""What an experiment records, as against what the process does.

Some trials are contaminants, with any response equally likely and a time whose density is
1 / (1 + rt)^2. Then the clock rounds the time, a deadline censors it, and the analyst trims it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from ..io.columns import DataError, find_column
from ..io.labels import spellings

if TYPE_CHECKING:
    from .options import AnyModel

FLOOR = 1e-10  # no trial's density counts for less than this
LEAST_KEPT = 1e-6  # nor does a window's probability, which is known only to 1e-9
NOT_WITHHELD = -1
LONGEST_LIMIT = 100  # seconds, or times the median response; a greater limit is in milliseconds
FEW_OUTSIDE = 0.03  # of new trials may pass a limit, which can have come from the fitted ones
MAX_ATTEMPTS = 100_000  # at simulating a trial that is not trimmed

type Draw = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Recording:
    """For each trial, the limits on its time before rounding, and what was recorded."""

    earliest: np.ndarray  # 0 if there is none
    latest: np.ndarray  # infinite if there is none, or if the deadline comes first
    deadline: np.ndarray  # infinite if there is none
    step: float  # of the clock, or 0
    phase: float  # the clock reads this plus a whole number of steps
    withheld: int  # the response that leaves no record, as in go/no-go
    columns: list[str]  # those that the limits came from
    rt: np.ndarray  # on the clock's grid; the deadline, for a missed trial
    is_missed: np.ndarray

    @classmethod
    def of(
        cls,
        model: AnyModel,
        trials: pl.DataFrame,
        fitted: pl.DataFrame | None,
        withheld: int = NOT_WITHHELD,
    ) -> Self:
        """The trials may be a bare design. A `withheld` response must already be null."""
        low, high = model.trimmed or (None, None)
        earliest, latest = limits(trials, low, 0.0, fitted), limits(trials, high, np.inf, fitted)
        deadline, step = limits(trials, model.deadline, np.inf), float(model.resolution or 0)
        if (earliest >= np.minimum(latest, deadline)).any():
            raise ValueError("trimmed must begin before it ends, and before any deadline.")
        rt, is_blank = np.ones(len(trials)), np.zeros(len(trials), bool)
        has_outcomes = {"rt", "resp"} <= set(trials.columns)
        if has_outcomes:
            rt = trials["rt"].cast(float).to_numpy()
            is_blank = trials["resp"].is_null().to_numpy() | np.isnan(rt)
            for trial in np.flatnonzero(is_blank & np.isinf(deadline)):
                raise DataError(
                    f"Trial {trial + 1} has no response, and no deadline. Give the model its "
                    "`deadline`, or drop such trials."
                )
            is_answered = ~is_blank & (rt < deadline)
            refuse_milliseconds(rt[is_answered], latest, deadline)
            allowed = 0 if fitted is None else max(FEW_OUTSIDE * len(rt), 1)
            _refuse_outside(rt, is_answered & ((rt < earliest) | (rt > latest)), allowed)

        phase = clock_phase(rt[~is_blank], step) if step and has_outcomes else 0.0
        if step:  # each limit moves to the edge between two readings of the clock
            slack = 0.01
            first = np.ceil((np.maximum(earliest, step / 2) - phase) / step - slack)
            earliest = np.maximum(phase + step * (first - 0.5), 0)
            latest = phase + step * (np.floor((latest - phase) / step + slack) + 0.5)
            deadline = phase + step * (np.floor((deadline - phase) / step + slack - 0.5) + 0.5)
            rt = np.maximum(_rounded(rt, step, phase), earliest + step / 2)
        is_missed = (is_blank | (rt >= deadline)) & has_outcomes
        return cls(
            earliest=earliest,
            latest=np.where(latest < deadline, latest, np.inf),
            deadline=deadline,
            step=step,
            phase=phase,
            withheld=withheld,
            columns=[find_column(trials.columns, name) for name in model.limit_columns()],
            rt=np.where(is_missed, deadline, rt),
            is_missed=is_missed,
        )

    @property
    def is_trimmed(self) -> bool:
        return bool(self.earliest.any() or np.isfinite(self.latest).any())

    @property
    def is_complete(self) -> bool:
        """Whether every trial's time was kept, as it was."""
        return not (self.step or self.is_trimmed or self.is_missed.any())

    def record(self, draw: Draw) -> tuple[np.ndarray, np.ndarray]:
        """Simulated times, NaN if missed, and responses. `draw(rows)` gives the process's own.

        A trial that would have been trimmed is drawn again, several times at once if need be.
        """
        rt, response = draw(rows := np.arange(len(self.rt)))
        rt, attempts = self._censored(rows, rt, response), 1
        while len(waiting := np.flatnonzero(self._is_outside(rows, rt))):
            if attempts > MAX_ATTEMPTS:
                raise ValueError(
                    f"At these values, trial {waiting[0] + 1} hardly ever ends within `trimmed`."
                )
            copies = min(attempts, max(MAX_ATTEMPTS // len(waiting), 1))
            tried = waiting.repeat(copies)
            times, responses = draw(tried)
            times = self._censored(tried, times, responses)
            is_kept = ~self._is_outside(tried, times).reshape(-1, copies)
            chosen = copies * np.arange(len(waiting)) + is_kept.argmax(axis=1)
            rt[waiting], response[waiting] = times[chosen], responses[chosen]
            attempts += copies
        return _rounded(rt, self.step, self.phase) if self.step else rt, response

    def _censored(self, rows: np.ndarray, rt: np.ndarray, response: np.ndarray) -> np.ndarray:
        is_missed = rt >= self.deadline[rows]
        if self.withheld != NOT_WITHHELD:
            is_missed |= response == self.withheld
        return np.where(is_missed, np.nan, rt)

    def _is_outside(self, rows: np.ndarray, rt: np.ndarray) -> np.ndarray:
        return (rt < self.earliest[rows]) | (rt > self.latest[rows])

    def _share_overt(self, responses: int) -> float:
        """The share of contaminants whose response leaves a record."""
        return 1 - (self.withheld != NOT_WITHHELD) / responses

    def contaminants(self, share: float, responses: int) -> np.ndarray:
        """The contaminants' part of each trial's density, or of a missed one's probability."""
        overt = self._share_overt(responses)
        mean_density = 1 / ((1 + self.rt) ** 2 - self.step**2 / 4)  # over the clock's step
        missed = 1 - overt * (1 - 1 / (1 + self.rt))
        return share * np.where(self.is_missed, missed, mean_density / responses)

    def contaminants_kept(self, share: float, responses: int) -> np.ndarray:
        """The contaminants' part of each trial's probability of not being trimmed."""
        overt = self._share_overt(responses)
        too_late = 1 / (1 + self.latest) - 1 / (1 + np.maximum(self.deadline, self.latest))
        return share * (1 - overt * (self.earliest / (1 + self.earliest) + too_late))


def contaminate(
    rng: np.random.Generator, rt: np.ndarray, response: np.ndarray, share: float, responses: int
) -> None:
    """Replace a share of simulated trials by contaminants, in place."""
    chosen = np.flatnonzero(rng.random(len(rt)) < share)
    rt[chosen] = rng.pareto(1, len(chosen))
    response[chosen] = rng.integers(responses, size=len(chosen))


def without_response(trials: pl.DataFrame, model: AnyModel) -> pl.DataFrame:
    """The trials, with null for a response that is withheld, or that missed the deadline."""
    if not {"rt", "resp"} <= set(trials.columns) or not model.deadline:
        return trials
    labels, withheld = trials["resp"].drop_nulls().unique(), getattr(model, "withheld", None)
    is_overt = [withheld is None or label != str(withheld) for label in spellings(labels)]
    overt = labels.filter(pl.Series(is_overt, dtype=pl.Boolean))
    in_time = pl.col("rt") < pl.lit(pl.Series(limits(trials, model.deadline, np.inf).copy()))
    return trials.with_columns(
        pl.when(pl.col("resp").is_in(overt.implode()) & in_time).then("resp")
    )


def limits(
    trials: pl.DataFrame, limit: Any, none: float, fitted: pl.DataFrame | None = None
) -> np.ndarray:
    """A limit for each trial. An empty cell means `none`, which is 0 for a lower limit."""
    if isinstance(limit, Mapping):
        seen = trials if fitted is None else fitted
        ends = _own_ends(trials, seen, limit["within"], is_upper=none > 0)
        return ends.fill_null(none).to_numpy()
    if not isinstance(limit, str):
        return np.broadcast_to(float(limit or none), len(trials))
    column = trials[find_column(trials.columns, limit)]
    if column.name in ("rt", "resp") or not (column.dtype.is_numeric() or column.is_null().all()):
        raise DataError(f"Column '{column.name}' cannot be a limit. Give one of seconds.")
    return column.cast(float).fill_null(none).to_numpy().clip(0)


def _own_ends(trials: pl.DataFrame, seen: pl.DataFrame, within: Any, is_upper: bool) -> pl.Series:
    """Where each trial's group was cut off: one typical gap beyond its last time."""
    if "rt" not in seen.columns:
        raise ValueError(
            "A limit that is `within` groups is taken from trials, and a design has none."
        )
    names = [within] if isinstance(within, str) else within

    def keys(frame: pl.DataFrame) -> pl.DataFrame:
        columns = (pl.col(find_column(frame.columns, name)).cast(pl.String) for name in names)
        return frame.with_columns(group=pl.concat_str(pl.lit(""), *columns, separator="\0"))

    last = pl.col("rt").top_k(4) if is_upper else pl.col("rt").bottom_k(4)
    gap = (last.max() - last.min()) / 3
    end = last.max() + gap if is_upper else (last.min() - gap).clip(0)
    ends = keys(seen).drop_nulls("resp").group_by("group").agg(end=end)
    return keys(trials).select("group").join(ends, "group", "left", maintain_order="left")["end"]


def clock_phase(rt: np.ndarray, step: float) -> float:
    """Where the times lie between multiples of the step, if they lie in one place."""
    resultant = np.exp(2j * np.pi * np.sort(rt) / step).mean() if len(rt) else 0
    return step * round(np.angle(resultant) / (2 * np.pi), 2) if abs(resultant) > 0.8 else 0.0


def _rounded(rt: np.ndarray, step: float, phase: float) -> np.ndarray:
    return (phase + step * np.round((rt - phase) / step)).round(9)


def refuse_milliseconds(rt: np.ndarray, *ends: np.ndarray) -> None:
    longest = LONGEST_LIMIT * max(np.median(rt), 1) if len(rt) else np.inf
    if any((np.isfinite(end) & (end > longest)).any() for end in ends):
        raise DataError("`deadline` and `trimmed` are in seconds, and these seem to be in ms.")


def _refuse_outside(rt: np.ndarray, is_outside: np.ndarray, allowed: float) -> None:
    if len(outside := np.flatnonzero(is_outside)) > allowed:
        raise DataError(
            f"Trial {outside[0] + 1}, at {rt[outside[0]]:g} s, is one of {len(outside):,} outside "
            "`trimmed`. That option says what was removed, and removes nothing: `window` does both."
        )
