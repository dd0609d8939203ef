"""Before a fit: what the trials show of a deadline, a window or a coarse clock.

What the trials settle is put in the model, with a note: conditioning on the range that was seen, or
censoring at the last response, holds whatever the true limit was. Missed trials with no one
deadline stop the fit, since only the experimenter knows when each of them ended.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ._numerics import edges
from .io.columns import DataError, find_column
from .io.labels import levels, spellings
from .io.outcomes import accuracy_order
from .io.sources import Source
from .io.trials import WINDOW, read_trials
from .models.custom import Model
from .models.design import MAX_PARAMETERS, cross, ranks
from .models.observation import limits, refuse_milliseconds, without_response
from .models.options import AnyModel
from .models.process import Process

EVIDENT, CERTAIN = 8.0, 11.0  # log likelihood ratios: for one edge, and for the best of several
COARSE = 0.1  # a clock's step, over a typical subject's interquartile range
FEW_MISSED = 0.005  # a share of trials so small that leaving them out changes nothing
NEAR = 0.1  # a missed trial's time may be off its deadline by this share
FEWEST_DISTINCT = 5  # with fewer, the times are hardly times
# A tail of the pooled times ends once it holds this share of any subject's. A subject's own times
# begin quite suddenly, so little of their lower tail can be taken for a gradual one.
LOWER_TAIL, UPPER_TAIL, OWN_TAIL = 0.06, 0.5, 0.25
LOWER_ROOM = 20  # gaps between the first times, from zero up to an edge

PILE_REMEDY = (
    "If they were missed, give the model its `deadline`, in seconds or as a column. If they are "
    "something else, drop them, or give deadline=False to keep them."
)
DEADLINES = {"deadline": "SECONDS"}, {"deadline": False}


class Screened(NamedTuple):
    model: AnyModel
    trials: pl.DataFrame
    notes: list[str]  # a sentence or two for each thing that was done


def screen(model: AnyModel, trials: Source) -> Screened:
    """The model and the trials as they will be fitted, or DataError. A second pass does nothing."""
    screening = _Screening(model, model, read_trials(trials))
    screening.drop_rows_that_are_no_trials()
    screening.take_window()
    screening.check_limits()
    screening.find_clock()
    screening.find_pile()
    screening.find_withheld()
    screening.find_misses_that_are_too_few()
    screening.find_deadline()
    screening.find_window()
    screening.find_windows_that_differ()
    return Screened(screening.model, screening.trials, screening.notes)


def without_unexplained_misses(model: AnyModel, trials: pl.DataFrame) -> pl.DataFrame:
    """Other trials than a fit's own, without those that `screen` would have left out."""
    screening = _Screening(model, model, trials)
    screening.drop_rows_that_are_no_trials()
    return screening.trials if model.deadline else screening.trials.drop_nulls("resp")


def _tighter(pick: Callable[..., Any], given: Any, own: Any) -> Any:
    """Of the model's limit and the window's."""
    if given is None or own is None or given == own or isinstance(given, Mapping):
        return own if given is None else given
    if not (isinstance(given, int | float) and isinstance(own, float)):
        raise DataError("A window cannot be joined with this `trimmed`. Give only one of them.")
    return float(pick(given, own))


@dataclass
class _Screening:
    given: AnyModel
    model: AnyModel  # as it now stands
    trials: pl.DataFrame
    notes: list[str] = field(default_factory=list)
    step: float = 0.0  # of the clock, however fine

    @property
    def is_answered(self) -> np.ndarray:
        return without_response(self.trials, self.model)["resp"].is_not_null().to_numpy()

    @property
    def times(self) -> np.ndarray:
        """Of the trials with a response, sorted."""
        return np.sort(self.trials["rt"].to_numpy()[self.is_answered])

    @property
    def has_few_times(self) -> bool:
        return len(np.unique(self.times)) < FEWEST_DISTINCT

    @property
    def conditions(self) -> list[str]:
        return [find_column(self.trials.columns, name) for name in self.model.condition_columns()]

    def drop_rows_that_are_no_trials(self) -> None:
        """Such as a row for the instructions, which has neither a response nor a condition."""
        lacks = pl.any_horizontal(False, *(pl.col(name).is_null() for name in self.conditions))
        self._drop(pl.col("resp").is_null() & lacks, "neither a response nor a condition")

    def take_window(self) -> None:
        """One that `read_trials` applied. If it ends before the deadline, misses lie outside it."""
        model, own = self.model, [self._own_limit(name) for name in WINDOW]
        if model.trimmed is False or own == [None, None]:
            return
        given = model.trimmed or (None, None)
        earliest, latest = _tighter(max, given[0], own[0]), _tighter(min, given[1], own[1])
        if (earliest, latest) != given:
            self._set_option("Only a window of times was kept", trimmed=(earliest, latest))
        can_be_go_no_go = self.is_go_no_go or self.trials["resp"].drop_nulls().n_unique() < 2
        if isinstance(latest, float) and not can_be_go_no_go and self._deadline_is_after(latest):
            self._drop(pl.col("resp").is_null(), "no response within the window")

    def _own_limit(self, column: str) -> float | str | None:
        if column not in self.trials.columns:
            return None
        return float(self.trials[column][0]) if self.trials[column].n_unique() == 1 else column

    def _deadline_is_after(self, limit: float) -> bool:
        """By the model, or else by the times of the missed trials, or else by those of the rest."""
        if self.model.deadline:
            return limit < limits(self.trials, self.model.deadline, np.inf).min()
        if len(missed := self.trials["rt"].filter(~self.is_answered).drop_nulls()):
            return bool(limit < np.median(missed))
        return not (self.has_few_times or edges.ends_before(self.times, limit))

    def check_limits(self) -> None:
        if not self.is_answered.any():
            raise DataError("No trial has a response before the deadline. That is in seconds.")
        ends = (self.model.deadline, (self.model.trimmed or (None, None))[1])
        refuse_milliseconds(self.times, *(limits(self.trials, end, np.inf) for end in ends))

    def find_clock(self) -> None:
        times = self.times
        self.step = self.model.resolution or edges.grid_step(times[times < times[-1]])
        if self.model.resolution is None and not self.has_few_times:
            rt = pl.col("rt")
            spread = rt.quantile(0.75, "linear") - rt.quantile(0.25, "linear")
            by_subject = self.trials.filter(self.is_answered).group_by("subject").agg(spread)
            if 1 >= self.step > COARSE * np.median(by_subject["rt"]):
                self._set_option(
                    f"The times lie on a grid of {self.step:g} s, so each stands for its step",
                    resolution=self.step,
                )

    def find_pile(self) -> None:
        """Missed trials that were given the deadline, or a code such as 999, for their time."""
        model, times = self.model, self.times
        if model.deadline is False or self.has_few_times:
            return
        if not isinstance(model.deadline, str) and (first := edges.pile_at_end(times, self.step)):
            count, last = (times >= first).sum(), times[times < first][-1]
            cause = f"{count:,} trials pile up at {first:g} s"
            if model.deadline is None and self._is_deadline(last, np.array([first])):
                self._set_option(
                    f"{cause}, so they count as missed", deadline=self._just_after(last)
                )
            elif count > FEW_MISSED * len(times):
                raise DataError(f"{cause}. {PILE_REMEDY}", *DEADLINES)
        if not self.has_few_times and (time := edges.pile_anywhere(self.times)):
            raise DataError(
                f"{(times == time).sum():,} trials pile up at {time:g} s. {PILE_REMEDY}", *DEADLINES
            )

    def find_withheld(self) -> None:
        """With one response on record and many trials without, the task is go/no-go."""
        model, is_answered = self.model, self.is_answered
        if not isinstance(model, Process) or model.withheld is not None or model.deadline is False:
            return
        seen = levels(self.trials["resp"].filter(is_answered))
        if len(seen) > 1 or accuracy_order(seen) or 1 - is_answered.mean() <= FEW_MISSED:
            return
        if model.deadline is None:
            raise DataError(
                f"Every response is '{seen[0]}', and {(~is_answered).sum():,} trials have none, as "
                "in a go/no-go task. Give the model the `deadline` at which a trial ended.",
                {"deadline": "SECONDS"},
            )
        possible = [] if model.responses is None else np.asarray(model.responses).tolist()
        if model.stimulus and not possible:
            possible = levels(self.trials[find_column(self.trials.columns, model.stimulus)])
        others = [label for label in possible if spellings([label]) != spellings(seen)]
        if len(others) > 1:
            raise DataError(
                f"Every response is '{seen[0]}', as in a go/no-go task, but the stimuli or "
                f"responses are {possible}. Give it the label of the stimulus that calls for it."
            )
        usual = "nogo" if isinstance(seen[0], str) else type(seen[0])(not seen[0])
        withheld = others[0] if others else usual
        self._set_option(
            f"Every response is '{seen[0]}', so the task is go/no-go", withheld=withheld
        )

    @property
    def is_go_no_go(self) -> bool:
        return getattr(self.model, "withheld", None) is not None

    def find_misses_that_are_too_few(self) -> None:
        """If far more trials were cut off than are on record as missed, it is a window for all."""
        is_missed = ~self.is_answered
        if self.is_go_no_go or isinstance(self.model.deadline, str) or not is_missed.any():
            return
        if not self.has_few_times and self._has_upper_edge(self.times[-1], int(is_missed.sum())):
            self._drop(pl.lit(pl.Series(is_missed)), "no response")

    def find_deadline(self) -> None:
        is_missed = ~self.is_answered
        if self.model.deadline and not self.is_go_no_go:
            self._refuse_early_misses()
        if self.model.deadline or not is_missed.any():
            return
        count, last = is_missed.sum(), self.times[-1]
        their_times = self.trials["rt"].filter(is_missed).drop_nulls().to_numpy()
        were_slow = len(their_times) > 1 and np.median(their_times) > np.quantile(self.times, 0.9)
        if self.model.deadline is None and self._is_deadline(last, their_times):
            cause = f"{count:,} trials have no response, and the others end at {last:g} s"
            self._set_option(f"{cause}, so they count as missed", deadline=self._just_after(last))
        elif self.model.deadline is False or (is_missed.mean() <= FEW_MISSED and not were_slow):
            self._drop(pl.col("resp").is_null(), "no response")
        else:
            when = f", most at about {np.median(their_times):.3g} s" if len(their_times) else ""
            raise DataError(
                f"{count:,} trials have no response{when}, and the others show no one deadline. "
                "Give the model its `deadline`, in seconds or as a column. If they were lost and "
                "not missed, give deadline=False to leave them out.",
                *DEADLINES,
            )

    def _refuse_early_misses(self) -> None:
        deadline = limits(self.trials, self.model.deadline, np.inf)
        is_early = ~self.is_answered & (self.trials["rt"].to_numpy() < (1 - NEAR) * deadline)
        if is_early.mean() > FEW_MISSED:
            raise DataError(
                f"{is_early.sum():,} trials, such as trial {is_early.argmax() + 1}, have no "
                "response but a time well before the deadline. If a wrong key was pressed, drop "
                "them. If they were missed, check `deadline`, or empty their times."
            )

    def _is_deadline(self, last: float, missed_times: np.ndarray) -> bool:
        """Whether responses end at `last` because of a deadline, at which all the missed ended."""
        if (missed_times < last).any():
            return False
        is_near = len(missed_times) and missed_times.max() < (1 + NEAR) * last + self.step
        return bool(is_near) or self._has_upper_edge(last)

    def find_window(self) -> None:
        model, times = self.model, self.times
        if model.trimmed is False or self.has_few_times:
            return
        earliest, latest = model.trimmed or (None, None)
        is_from_window = isinstance(earliest, float) and not (self.given.trimmed or [None])[0]
        room = np.ptp(times[:LOWER_ROOM]) + self.step  # within this of a limit, that was the cut
        may_be_later = earliest is None or (is_from_window and times[0] > earliest + room)
        if may_be_later and self._has_lower_edge():
            earliest = math.floor(round(1e4 * times[0], 6)) / 1e4
            cause = f"The times begin abruptly at {earliest:g} s, as if faster ones were removed"
            self._set_option(cause, trimmed=(earliest, latest))
        has_missed = not self.is_answered.all()
        if latest is None and not has_missed and self._has_upper_edge(times[-1]):
            latest = math.ceil(round(1e4 * times[-1], 6)) / 1e4
            cause = f"The times end abruptly at {latest:g} s, as if slower ones were removed"
            self._set_option(cause, trimmed=(earliest, latest))
        if model.deadline and latest is not None and not has_missed:
            self._set_option(
                "With the missed trials gone, any deadline is part of the window", deadline=False
            )

    def _has_upper_edge(self, last: float, known: int = 0) -> bool:
        answered = self._answered().filter(pl.col("rt") <= last)
        times, subject = answered["spread"].to_numpy(), ranks(answered["subject"])
        return edges.edge_evidence([edges.tail(times, subject, UPPER_TAIL)], known) > EVIDENT

    def _has_lower_edge(self) -> bool:
        """Fast guesses thin out no more than trimmed times do, but they go on down to zero."""
        answered = self._answered()
        tail = edges.tail(-answered["spread"].to_numpy(), ranks(answered["subject"]), LOWER_TAIL)
        first = -tail[-edges.TAILS[0] :]
        has_room = first.min() > LOWER_ROOM * np.ptp(first) / len(first)
        return has_room and edges.edge_evidence([tail]) > EVIDENT

    def _answered(self) -> pl.DataFrame:
        """Their subject, `row` and rt, and that time `spread` over the clock's step."""
        rows = self.trials["rt", "subject"].with_row_index("row").filter(self.is_answered)
        rows = rows.sort("rt", "subject")
        return rows.with_columns(spread=edges.spread_over_step(rows["rt"].to_numpy(), self.step))

    def find_windows_that_differ(self) -> None:
        """Look for upper edges among those trials that end well before the model's limit."""
        model = self.model
        earliest, latest = model.trimmed or (None, None)
        if model.trimmed is False or isinstance(latest, Mapping) or self.has_few_times:
            return
        answered = self._answered()
        times, subject = answered["spread"].to_numpy(), ranks(answered["subject"])
        ends = np.minimum(*(limits(self.trials, x, np.inf) for x in (latest, model.deadline)))
        ends, evidence = ends[answered["row"].to_numpy()], {}
        for columns, groups in self._groupings(answered["row"]):
            evidence[columns] = edges.edge_evidence(
                [
                    edges.tail(times[rows], subject[rows], OWN_TAIL)
                    for rows in groups
                    if len(rows) * OWN_TAIL > edges.SHORTEST_TAIL
                    and edges.ends_before(times[rows], ends[rows].max())
                ]
            )
        columns = max(evidence, key=evidence.__getitem__)
        if evidence[columns] <= CERTAIN:
            return
        where = f"Within each {' and '.join(columns)}, the" if columns else "The"
        cause, within = f"{where} times end abruptly", {"within": list(columns)}
        if model.deadline or (self.given.trimmed or (None, None))[1] is not None:
            raise DataError(
                f"{cause}, short of the model's limit. If the deadline differed, give it as a "
                f"column. If slower trials were removed, give trimmed={(earliest, within)}. If "
                "neither, give trimmed=False.",
                {"deadline": "COLUMN"},
                {"trimmed": [earliest, within]},
                {"trimmed": False},
            )
        self.notes = [note for note in self.notes if not note.startswith("The times end")]
        self._set_option(f"{cause}, as if slower ones were removed", trimmed=(earliest, within))

    def _groupings(self, rows: pl.Series) -> Iterator[tuple[tuple[str, ...], list[np.ndarray]]]:
        """These rows all together, by each of the model's factors, by subject, and by all those."""
        keys = {
            name: ranks(column)
            for name in dict.fromkeys(["subject", *self.conditions])
            if not (column := self.trials[name][rows]).has_nulls()
            and (name == "subject" or column.n_unique() <= MAX_PARAMETERS)
        }
        for columns in dict.fromkeys([(), *((name,) for name in keys), tuple(keys)]):
            number, _ = cross([keys[name] for name in columns], len(rows))
            ends = np.cumsum(np.bincount(number))[:-1]
            yield columns, np.split(np.argsort(number, kind="stable"), ends)

    def _just_after(self, last: float) -> float:
        step = self.model.resolution or 0
        return round(last + step, 4) if step else math.floor(round(1e4 * last, 6) + 1) / 1e4

    def _set_option(self, cause: str, **option: Any) -> None:
        ((name, value),) = option.items()
        is_own = isinstance(self.model, Model) and self.model.survival is None
        if is_own and name != "resolution":
            raise DataError(
                f"{cause}. To model that, give `Model` a `survival` function. If your density "
                f"allows for it already, give {name}=False."
            )
        self.model = replace(self.model, **option)
        self.notes.append(f"{cause}. The model has been given {name}={value!r}.")

    def _drop(self, where: pl.Expr, what: str) -> None:
        kept = self.trials.filter(~where)
        if count := len(self.trials) - len(kept):
            self.notes.append(f"Left out: {count:,} of {len(self.trials):,} rows, with {what}.")
            self.trials = kept
