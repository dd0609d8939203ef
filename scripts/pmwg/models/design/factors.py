"""The columns that a model uses: their labels, and which of them are constant within subjects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from ...io.columns import DataError, find_column, refuse_slip
from ...io.labels import codes, levels, spelling
from ...io.outcomes import accuracy_order

MAX_RESPONSES = 20
PER_RESPONSE = ("resp", "match")  # factors that belong to an accumulator, not to a trial
FEW_VARYING = 0.25  # of the subjects; a column that varies within no more of them has a slip
NO_STIMULUS = -1  # in place of the correct response


@dataclass(frozen=True)
class Factors:
    """A set of trials as a design sees them."""

    trials: pl.DataFrame
    responses: list[Any]  # none, in a reader's own model
    correct: np.ndarray  # each trial's correct response, as its place in `responses`
    checked: dict[str, pl.Series] = field(default_factory=dict)

    @classmethod
    def without_responses(cls, trials: pl.DataFrame) -> Self:
        return cls(trials, [], np.full(len(trials), NO_STIMULUS))

    @classmethod
    def of_choices(
        cls, trials: pl.DataFrame, stimulus: str | None, listed: Sequence[Any] | None, withheld: Any
    ) -> Self:
        """The responses are those `listed`, or else those that the trials show."""
        shown = checked_column(trials, stimulus) if stimulus else pl.Series()
        labels = levels(shown)
        responses, stimuli = _responses(trials, labels, listed, withheld)
        if not stimulus:
            return cls(trials, responses, np.full(len(trials), NO_STIMULUS))
        as_response = np.array([responses.index(label) for label in stimuli])
        return cls(trials, responses, as_response[codes(shown, labels)])

    @cached_property
    def subjects(self) -> list[Any]:
        return levels(self.trials["subject"])

    @cached_property
    def subject(self) -> np.ndarray:
        """Each trial's place in `subjects`."""
        return codes(self.trials["subject"], self.subjects)

    @cached_property
    def first_trial(self) -> np.ndarray:
        """The row of each subject's first trial."""
        return np.unique(self.subject, return_index=True)[1]

    def is_per_response(self, name: str) -> bool:
        return bool(self.responses) and name in PER_RESPONSE

    def column(self, name: str) -> pl.Series:
        if name not in self.checked:
            self.checked[name] = checked_column(self.trials, name)
        return self.checked[name]

    def is_between(self, name: str) -> bool:
        """Whether a column differs between subjects and never within. DataError if nearly so."""
        if self.is_per_response(name):
            return False
        column = self.column(name)
        first = column[self.first_trial]
        differs = (column != first[self.subject]).to_numpy()
        if not differs.any():
            return first.n_unique() > 1
        varying = np.unique(self.subject[differs])
        is_rounding = column.dtype.is_float() and np.allclose(column, first[self.subject], 1e-9, 0)
        others = first[np.setdiff1d(range(len(first)), varying)]
        if is_rounding or (len(varying) <= FEW_VARYING * len(first) and others.n_unique() > 1):
            trial = int(differs.argmax())
            s = int(self.subject[trial])
            raise DataError(
                f"Column '{column.name}' is nearly constant within subjects, but subject "
                f"{self.subjects[s]} has both {first[s]!r} and, in trial {trial + 1}, "
                f"{column[trial]!r}. Correct that or, if they took part twice, keep one session."
            )
        return False

    def conditions(self, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each trial's combination of these columns' values, and the first trial of each."""
        keys = [ranks(self.column(name)) for name in names if not self.is_per_response(name)]
        return cross([*keys, self.correct] if "match" in names else keys, len(self.trials))

    def by_accumulator(self, names: Sequence[str], trials: np.ndarray) -> pl.DataFrame:
        """Some trials in these columns, with a row for each accumulator if that matters."""
        accumulators = len(self.responses) if any(map(self.is_per_response, names)) else 1
        trial, response = trials.repeat(accumulators), np.tile(range(accumulators), len(trials))

        def values(name: str) -> pl.Series:
            if not self.is_per_response(name):
                return self.column(name)[trial]
            if name == "resp":
                return pl.Series(self.responses)[response]
            return pl.Series(["mismatch", "match"])[(response == self.correct[trial]).astype(int)]

        columns = [values(name).alias(name) for name in dict.fromkeys(names)]
        return pl.DataFrame(columns or None, height=len(trial))

    def labels(self, name: str) -> list[Any]:
        """A factor's labels, in their order."""
        if self.is_per_response(name):
            return self.responses if name == "resp" else ["match", "mismatch"]
        return levels(self.column(name))


def ranks(column: pl.Series) -> np.ndarray:
    """Numbers that put a column's values in their order, whatever the order of the rows."""
    return column.to_numpy() if column.dtype.is_numeric() else codes(column, levels(column))


def cross(keys: Sequence[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the combinations of some keys in order: each row's, and the first row of each."""
    number, first = np.zeros(rows, int), np.zeros(1, int)
    for key in keys:
        if (key != key[0]).any():
            distinct, place = np.unique(key, return_inverse=True)
            crossed = number * len(distinct) + place
            _, first, number = np.unique(crossed, return_index=True, return_inverse=True)
    return number, first


def checked_column(trials: pl.DataFrame, name: str) -> pl.Series:
    """The named column, provided that it was set before each trial and has no gap."""
    column = trials[find_column(trials.columns, name)]
    if column.name in ("subject", "rt", "resp"):
        raise DataError(f"'{name}' is not a condition. Name a column set before the trial.")
    if column.has_nulls():
        raise DataError(
            f"Column '{column.name}' has no value for trial {column.is_null().arg_true()[0] + 1}, "
            "and the model needs one. Fill it in, or drop such trials."
        )
    refuse_slip(column)
    return column


def _responses(
    trials: pl.DataFrame, stimuli: list[Any], given: Sequence[Any] | None, withheld: Any
) -> tuple[list[Any], list[Any]]:
    """The possible responses, and the stimuli written as responses are."""
    seen = levels(trials["resp"]) if "resp" in trials.columns else []
    listed = [] if given is None else np.asarray(given).tolist()
    example = (seen or listed or stimuli or [1])[0]
    listed, stimuli = ([like(example, label) for label in some] for some in (listed, stimuli))
    evident = seen if len(seen) > 1 else stimuli or seen
    if (accuracy := accuracy_order(seen)) and not set(stimuli) & set(accuracy):
        if stimuli:
            raise DataError("These trials hold only right and wrong, so leave `stimulus` out.")
        evident = accuracy if len(seen) == 1 else seen
    if withheld is not None:
        withheld = like(example, withheld)
        overt = seen or stimuli or ["go"]
        evident = [withheld, *(label for label in overt if label != withheld)]
        seen = [*seen, withheld]
    responses = listed or evident or [1, 2]
    if strangers := [label for label in seen + stimuli if label not in responses]:
        raise DataError(
            f"{strangers[0]!r} is a response or stimulus, but the responses are {responses[:25]}. "
            "Use the same labels for both, or list every possible one with `responses`."
        )
    if not 2 <= len(set(responses)) == len(responses) <= MAX_RESPONSES:
        raise DataError(
            f"A model needs 2 to {MAX_RESPONSES} different responses, not {responses[:25]}. "
            "Check the response column, or list the possible ones with `responses`."
        )
    if len({isinstance(label, str) for label in responses}) > 1:
        raise DataError(f"The responses {responses} must be all words or all numbers.")
    return responses, stimuli


def like(example: Any, label: Any) -> Any:
    """Each column is typed alone, so one may hold the number 1 where another holds the text."""
    if isinstance(example, str):
        return spelling(label)
    is_whole = isinstance(label, str) and re.fullmatch(r"[-+]?\d+(\.0*)?", label)
    return int(label.partition(".")[0]) if is_whole else label
