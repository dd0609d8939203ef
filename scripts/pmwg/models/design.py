"""The distinct conditions in a set of trials, and the parameters that apply in each."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..io.columns import DataError, find_column, refuse_slip
from ..io.labels import codes, levels, spelling
from .likelihood import MAX_PARAMETERS

MAX_RESPONSES = 20
PER_RESPONSE = ("resp", "match")  # factors that belong to an accumulator, not to a trial
NO_STIMULUS = -1  # in place of the correct response


@dataclass(frozen=True)
class Design:
    """A condition is one combination of the labels in all the columns that a model uses."""

    columns: list[str]
    responses: list[Any]
    condition: np.ndarray  # of each trial
    correct: np.ndarray  # each condition's correct response, as its place in `responses`
    names: list[str]  # of all the parameters, free or fixed
    families: list[str]  # likewise
    where: dict[str, np.ndarray]  # a family's place in `names`, by condition and response


class _Factor(NamedTuple):
    labels: list[Any]
    level: np.ndarray  # the place in `labels`; it broadcasts to conditions by responses


def make_design(
    trials: pl.DataFrame,
    varies_by: Mapping[str, Sequence[str]],
    stimulus: str | None,
    responses: Sequence[Any] | None,
) -> Design:
    """Give each family a parameter for each combination that occurs of the factors it varies by."""
    wanted = {name for names in varies_by.values() for name in names if name not in PER_RESPONSE}
    wanted |= {stimulus} if stimulus else set()
    columns = {name: _factor(trials, name) for name in sorted(wanted)}
    condition, factors = _cross(columns, len(trials))
    conditions = condition.max(initial=0) + 1

    responses, stimuli = _responses(trials, factors[stimulus].labels if stimulus else [], responses)
    factors["resp"] = _Factor(responses, np.arange(len(responses)))
    correct = np.full(conditions, NO_STIMULUS)
    if stimulus:
        as_response = np.array([responses.index(label) for label in stimuli])
        correct = as_response[factors[stimulus].level[:, 0]]
        factors["match"] = _Factor(["match", "mismatch"], factors["resp"].level != correct[:, None])

    names: list[str] = []
    families: list[str] = []
    where = {}
    for family, by in varies_by.items():
        combinations, place = _combinations([factors[f] for f in by], (conditions, len(responses)))
        where[family] = len(names) + place
        names += [_name(family, labels) for labels in combinations]
        families += [family] * len(combinations)
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"Two parameters would both be called '{twice[0]}'. Change a label.")
    headers = [column.name for column in columns.values()]
    return Design(headers, responses, condition, correct, names, families, where)


def _cross(columns: dict[str, pl.Series], trials: int) -> tuple[np.ndarray, dict[str, _Factor]]:
    """Each trial's condition, and each column as a factor of those conditions."""
    labels = {name: levels(column) for name, column in columns.items()}
    coded = {name: codes(column, labels[name]) for name, column in columns.items()}
    first_trial, condition = np.zeros(1, int), np.zeros(trials, int)
    for name, code in coded.items():
        crossed = condition * len(labels[name]) + code
        _, first_trial, condition = np.unique(crossed, return_index=True, return_inverse=True)
    factors = {name: _Factor(labels[name], code[first_trial, None]) for name, code in coded.items()}
    return condition, factors


def _combinations(
    factors: list[_Factor], shape: tuple[int, int]
) -> tuple[list[list[Any]], np.ndarray]:
    """The combinations of labels that occur, and which applies by condition and response."""
    if not factors:
        return [[]], np.zeros(shape, int)
    table = np.column_stack([np.broadcast_to(factor.level, shape).ravel() for factor in factors])
    distinct, place = np.unique(table.astype(int), axis=0, return_inverse=True)
    combinations = [
        [factor.labels[level] for factor, level in zip(factors, row, strict=True)]
        for row in distinct
    ]
    return combinations, place.reshape(shape)


def _name(family: str, labels: list[Any]) -> str:
    """b1 for condition 1, but b_speed, t0_1 and v_2_match."""
    if len(labels) == 1 and isinstance(labels[0], int) and labels[0] >= 0 and family.isalpha():
        return f"{family}{labels[0]}"
    return "_".join(map(str, [family, *labels]))


def _factor(trials: pl.DataFrame, name: str) -> pl.Series:
    column = trials[find_column(trials.columns, name)]
    if column.name in ("subject", "rt", "resp"):
        raise DataError(f"'{name}' is not a condition. Name a column set before the trial.")
    if column.has_nulls():
        raise DataError(
            f"Column '{column.name}' has no value for trial {column.is_null().arg_true()[0] + 1}, "
            "and the model needs one. Fill it in, or drop such trials."
        )
    refuse_slip(column)
    if (count := column.n_unique()) > MAX_PARAMETERS:
        raise DataError(
            f"Column '{column.name}' has {count:,} labels, and a model may have at most "
            f"{MAX_PARAMETERS} parameters. Group its values into fewer conditions."
        )
    return column


def _responses(
    trials: pl.DataFrame, stimuli: list[Any], given: Sequence[Any] | None
) -> tuple[list[Any], list[Any]]:
    """The possible responses, and the stimuli written as responses are."""
    seen = levels(trials["resp"]) if "resp" in trials.columns else []
    listed = [] if given is None else np.asarray(given).tolist()
    example = (seen or listed or stimuli or [1])[0]
    listed, stimuli = ([_like(example, label) for label in some] for some in (listed, stimuli))
    evident = seen if len(seen) > 1 else stimuli or seen
    responses = listed or evident or [1, 2]
    if strangers := [label for label in seen + stimuli if label not in responses]:
        raise DataError(
            f"{strangers[0]!r} is a response or stimulus, but the responses are {responses}. "
            "Use the same labels for both, or list every possible one with `responses`."
        )
    if not 2 <= len(set(responses)) == len(responses) <= MAX_RESPONSES:
        raise DataError(
            f"A model needs 2 to {MAX_RESPONSES} different responses, not {responses[:25]}. "
            "Check the response column, or list the possible ones with `responses`."
        )
    return responses, stimuli


def _like(example: Any, label: Any) -> Any:
    """Each column is typed alone, so one may hold the number 1 where another holds the text."""
    if isinstance(example, str):
        return spelling(label)
    is_whole = isinstance(label, str) and re.fullmatch(r"[-+]?\d+(\.0*)?", label)
    return int(label.partition(".")[0]) if is_whole else label
