"""A response-time study from a report's options: its trials, its model and its factors."""

import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import polars as pl

from scripts.pmwg.io import outcomes
from scripts.pmwg.io.columns import DataError, find_column, loose
from scripts.pmwg.io.labels import levels, spellings, split_labels
from scripts.pmwg.io.sources import Source
from scripts.pmwg.io.tables import Reading, Table
from scripts.pmwg.io.trials import sheet_of_trials, trial_table
from scripts.pmwg.models import BUILT_IN
from scripts.pmwg.models.design import PER_RESPONSE
from scripts.pmwg.models.options import AnyModel
from scripts.pmwg.models.process import Process
from scripts.pmwg.priors import Prior
from scripts.pmwg.realistic import RealisticPrior
from scripts.report.options import from_text

FEW = 6  # values of a covariate that get a panel each
FEW_CELLS = 6  # with more, a value of everything for each makes too many parameters
# The families on which a condition may act. With t0 too, real fits take several times as long.
CANDIDATES = ("a", "b", "m", "v")
COLUMNS = ("rt", "resp", "unit", "missed", "correct", "error", "window")  # options of no model's
CORRECT_RESPONSE = ["corrans", "correctresponse", "correctanswer", "correctkey", "stim", "stimulus"]
NAMES_A_RESPONSE = re.compile("resp|choice|key|answer|button|decision|bound", re.IGNORECASE)


def read_study(
    source: Source,
    *,
    subject: str | None,
    condition: str | None,
    stimulus: str | None,
    model: str,
    vary: Mapping[str, Any] | None,
    **options: Any,
) -> tuple[Table, Process, list[str]]:
    """The trials, the model and its factors, from the options of the how-to page."""
    kind, options = kind_of(model), typed_options(options | {"vary": vary})
    reading = Reading(**{x.name: options.pop(x.name, None) for x in fields(Reading)})
    columns = {name: options.pop(name) for name in COLUMNS if name in options}
    table = _read(source, subject or None, reading, **columns)
    headers, given = table.frame.columns, levels(table.frame["resp"])

    def optional(name: str | None, *usual: str) -> str | None:
        """One of the usual columns may be absent; one that the reader named may not."""
        if name == "auto":
            return next((h for wanted in usual for h in headers if loose(h) == wanted), None)
        return find_column(headers, name, table.name) if name else None

    stimulus = optional(stimulus, *([] if outcomes.accuracy_order(given) else CORRECT_RESPONSE))
    if vary is None and "formula" not in options and condition:
        several = split_labels(condition) if "," in condition else [condition]
        if conditions := [column for x in several if (column := optional(x, "condition"))]:
            options["vary"] = _every_candidate(kind, table, conditions, options.get("fixed", {}))
    chosen = kind(stimulus=stimulus, **options)
    table = with_conditions(table, chosen)
    if chosen.responses is None:
        _refuse_unclear_responses(table, chosen)
    return table, chosen, factors_of(chosen, table.frame)


def kind_of(model: object) -> type[Process]:
    if str(model).upper() not in BUILT_IN:
        raise ValueError(f"A model is one of {', '.join(BUILT_IN)}, not {model!r}.")
    return BUILT_IN[str(model).upper()]


def with_conditions(table: Table, model: Process) -> Table:
    """Without the trials that lack one of the model's."""
    named = [find_column(table.frame.columns, x, table.name) for x in model.condition_columns()]
    table = table.require(*named)
    table.refuse_slips(*named)
    return table


def factors_of(model: AnyModel, trials: pl.DataFrame) -> list[str]:
    """The columns of its design whose values are few enough to have a panel each."""
    named = (
        (family, find_column(trials.columns, name))
        for family in (*model.vary, *model.formula)
        for name in model.named_factors(family)
        if name not in PER_RESPONSE
    )
    few = (name for family, name in named if family in model.vary or trials[name].n_unique() <= FEW)
    return list(dict.fromkeys(few))


def _every_candidate(
    kind: type[Process], table: Table, conditions: list[str], fixed: Mapping[str, float]
) -> dict[str, Any]:
    """A design that leaves it to the trials whether they act on the threshold or the drift.

    With too many conditions for that, only the first of those varies, and the answer says so.
    """
    families = [x for x in kind.PARAMETERS if x in CANDIDATES and x not in fixed]
    columns = conditions[0] if len(conditions) == 1 else conditions
    has_room = table.frame.drop_nulls(conditions).n_unique(conditions) <= FEW_CELLS
    return dict.fromkeys(families if has_room else families[:1], columns)


def read_prior(typed: Any) -> Prior | RealisticPrior:
    """From the page's option: ranges for the realistic prior, or the fields of a `Prior`."""
    if typed == "vague":
        return Prior()
    if not isinstance(typed, Mapping | None):
        raise ValueError('Set prior to vague, or write it as in -P "prior:{t0: [0.3, 0.9]}".')
    if typed and typed.keys() <= {field.name for field in fields(Prior)}:
        return Prior(**typed)
    return RealisticPrior(typed or {})


def typed_options(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, with lists, numbers and `false` where a reader typed them."""
    options = {name: value for name, value in options.items() if value not in (None, "")}
    for name in options.keys() & {"vary", "fixed", "formula", "links"}:
        if not isinstance(options[name], Mapping):
            raise ValueError(f'Write {name} in braces, as in -P "vary:{{b: condition}}".')
    for name in options.keys() & {"responses", "missed", "shared", "free", "trimmed", "window"}:
        if isinstance(options[name], str):  # typed without its brackets
            options[name] = split_labels(options[name])
    for name in options.keys() & {"trimmed", "window"}:
        if isinstance(limits := options[name], list):
            limits = [from_text(x, None) if isinstance(x, str) else x for x in limits]
            limits = [None if x == "None" else x for x in limits]
            options[name] = limits[0] if len(limits) == 1 else limits
    for name in options.keys() & {"deadline", "trimmed", "resolution"}:
        options[name] = False if str(options[name]).lower() == "false" else options[name]
    if "formula" in options:
        options["formula"] = {family: str(text) for family, text in options["formula"].items()}
    return options


def _read(
    source: Source, subject: str | None, reading: Reading, resp: str = "resp", **columns: Any
) -> Table:
    """A file with no column of responses may have one that says which trials were correct."""
    response = columns.get("correct") or columns.get("error") or resp
    sheet = sheet_of_trials(source, subject, columns.get("rt", "rt"), response, reading)
    if resp == "resp" and not columns.keys() & {"correct", "error"}:
        found = {outcomes.accuracy_by_header(header): header for header in sheet.headers}
        found.pop(None, None)
        others = [header for header in sheet.headers if header not in found.values()]
        if len(found) == 1 and not any(map(NAMES_A_RESPONSE.search, others)):
            columns |= {str(meaning): header for meaning, header in found.items()}
    return trial_table(sheet, subject=subject, resp=resp, reading=reading, **columns)


def key_of(trials: pl.DataFrame, column: str) -> dict[str, str] | None:
    """Each label's commonest response, if between them the labels account for most responses."""
    pairs = trials.select(
        label=pl.col(column).cast(str), resp=pl.col("resp").cast(str)
    ).drop_nulls()
    responses = pairs["resp"].n_unique()
    if not 2 <= responses <= pairs["label"].n_unique() <= 2 * responses:
        return None
    counts = pairs.group_by("label", "resp").len().sort("len", "resp")
    commonest = counts.group_by("label").last().sort("label")
    is_key = commonest["resp"].n_unique() == responses and commonest["len"].sum() > 0.6 * len(pairs)
    return dict(commonest.select("label", "resp").rows()) if is_key else None


def _refuse_unclear_responses(table: Table, model: Process) -> None:
    resp, header = table.frame["resp"].drop_nulls(), table.headers["resp"]
    if model.stimulus and resp.n_unique() > 1:
        given = resp.unique().cast(pl.String).to_list()
        is_stranger = ~pl.col(model.stimulus).cast(pl.String).is_in(given)
        remedy = (
            "is no response that was given. Set stimulus to the column of correct responses, or to "
            "null. If it is a response that nobody gave, list them all in responses. If the "
            "stimuli have labels of their own, give each one's response in labels."
        )
        key = key_of(table.frame, model.stimulus) or {}
        strangers = table.frame.filter(is_stranger)[model.stimulus].cast(pl.String)
        is_cure = key and set(strangers) <= key.keys()
        relabelled = [{"labels": {table.headers[model.stimulus]: key}}] if is_cure else []
        others = {"stimulus": "COLUMN"}, {"stimulus": None}
        table.refuse(is_stranger, model.stimulus, remedy, *relabelled, *others)
    is_unnamed = not NAMES_A_RESPONSE.search(header)
    if is_unnamed and not (model.stimulus or model.IS_RACE) and outcomes.is_yes_or_no(resp):
        raise DataError(
            f"{table.name}, column '{header}': does it flag the correct trials, flag the errors, "
            "or say which response was given?",
            {"correct": header},
            {"error": header},
            {"responses": ",".join(spellings(levels(resp)))},
        )
