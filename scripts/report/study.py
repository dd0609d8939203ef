"""A response-time study from a report's options: its trials, its model and its factors."""

import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import polars as pl

from scripts.pmwg.io import outcomes
from scripts.pmwg.io.columns import DataError, find_column, loose
from scripts.pmwg.io.labels import levels, spellings, split_labels
from scripts.pmwg.io.sources import Source, read_sheet
from scripts.pmwg.io.tables import Table
from scripts.pmwg.io.trials import trial_table
from scripts.pmwg.models import BUILT_IN
from scripts.pmwg.models.design import PER_RESPONSE
from scripts.pmwg.models.process import Process
from scripts.pmwg.priors import Prior
from scripts.pmwg.realistic import RealisticPrior
from scripts.report.options import from_text

FEW = 6  # values of a covariate that get a panel each
READING = ("rt", "resp", "unit", "missed", "correct", "error")  # the options that are no model's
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
    if model.upper() not in BUILT_IN:
        raise ValueError(f"Set model to one of {', '.join(BUILT_IN)}, not {model!r}.")
    kind, options = BUILT_IN[model.upper()], _from_text(options | {"vary": vary})
    columns = {name: options.pop(name) for name in READING if name in options}
    table = _read(source, subject or None, **columns)
    headers, given = table.frame.columns, levels(table.frame["resp"])

    def optional(name: str | None, *usual: str) -> str | None:
        """One of the usual columns may be absent; one that the reader named may not."""
        if name == "auto":
            return next((h for wanted in usual for h in headers if loose(h) == wanted), None)
        return find_column(headers, name, table.name) if name else None

    stimulus = optional(stimulus, *([] if outcomes.accuracy_order(given) else ["stim", "stimulus"]))
    if vary is None and "formula" not in options and (column := optional(condition, "condition")):
        options["vary"] = {next(iter(kind.PARAMETERS)): column}
    chosen = kind(stimulus=stimulus, **options)
    named = [find_column(headers, name, table.name) for name in chosen.condition_columns()]
    table = table.require(*named)
    table.refuse_slips(*named)
    if chosen.responses is None:
        _refuse_unclear_responses(table, chosen)

    in_design = [
        find_column(headers, name)
        for family in (*chosen.vary, *chosen.formula)
        for name in chosen.named_factors(family)
        if name not in PER_RESPONSE
        and (family in chosen.vary or table.frame[find_column(headers, name)].n_unique() <= FEW)
    ]
    return table, chosen, list(dict.fromkeys(in_design))


def read_prior(typed: Any) -> Prior | RealisticPrior:
    """From the page's option: ranges for the realistic prior, or the fields of a `Prior`."""
    if typed == "vague":
        return Prior()
    if not isinstance(typed, Mapping | None):
        raise ValueError('Set prior to vague, or write it as in -P "prior:{t0: [0.3, 0.9]}".')
    if typed and typed.keys() <= {field.name for field in fields(Prior)}:
        return Prior(**typed)
    return RealisticPrior(typed or {})


def _from_text(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, with lists, numbers and `false` where a reader typed them."""
    options = {name: value for name, value in options.items() if value not in (None, "")}
    for name in options.keys() & {"vary", "fixed", "formula", "links"}:
        if not isinstance(options[name], Mapping):
            raise ValueError(f'Write {name} in braces, as in -P "vary:{{b: condition}}".')
    for name in options.keys() & {"responses", "missed", "shared", "free", "trimmed"}:
        if isinstance(options[name], str):  # typed without its brackets
            options[name] = split_labels(options[name])
    if isinstance(limits := options.get("trimmed"), list):
        limits = [from_text(x, None) if isinstance(x, str) else x for x in limits]
        options["trimmed"] = (
            limits[0] if len(limits) == 1 else [None if x == "None" else x for x in limits]
        )
    for name in options.keys() & {"deadline", "trimmed", "resolution"}:
        options[name] = False if str(options[name]).lower() == "false" else options[name]
    if "formula" in options:
        options["formula"] = {family: str(text) for family, text in options["formula"].items()}
    return options


def _read(source: Source, subject: str | None, resp: str = "resp", **columns: Any) -> Table:
    """A file with no column of responses may have one that says which trials were correct."""
    if resp == "resp" and not columns.keys() & {"correct", "error"}:
        headers = read_sheet(source, [subject or "", columns.get("rt", "rt"), resp]).headers
        found = {outcomes.accuracy_by_header(header): header for header in headers}
        found.pop(None, None)
        others = [header for header in headers if header not in found.values()]
        if len(found) == 1 and not any(map(NAMES_A_RESPONSE.search, others)):
            columns |= {str(meaning): header for meaning, header in found.items()}
    return trial_table(source, subject=subject, resp=resp, **columns)


def _refuse_unclear_responses(table: Table, model: Process) -> None:
    resp, header = table.frame["resp"].drop_nulls(), table.headers["resp"]
    if model.stimulus and resp.n_unique() > 1:
        remedy = (
            "is no response that was given. Set stimulus to the column of correct responses, or to "
            "null. If it is a response that nobody gave, list them all in responses."
        )
        given = resp.unique().cast(pl.String).to_list()
        table.refuse(~pl.col(model.stimulus).cast(pl.String).is_in(given), model.stimulus, remedy)
    is_unnamed = not NAMES_A_RESPONSE.search(header)
    if is_unnamed and not (model.stimulus or model.IS_RACE) and outcomes.is_yes_or_no(resp):
        labels = ",".join(spellings(levels(resp)))
        raise DataError(
            f"{table.name}, column '{header}': does it say which trials were correct, or which "
            f"response was given? For the first, add -P correct:{header}, or -P error:{header} if "
            f"it flags the errors. For the second, add -P responses:{labels}."
        )
