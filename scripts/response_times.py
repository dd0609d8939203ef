"""What chapter 3 and a reader's report share: a study from options, and checks of its fit."""

import re
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
import xarray as xr

from scripts import pmwg, posterior
from scripts.pmwg.diagnostics import diagnose_by_variable
from scripts.pmwg.io import outcomes
from scripts.pmwg.io.columns import DataError, find_column, loose
from scripts.pmwg.io.labels import levels, spellings, split_labels
from scripts.pmwg.io.sources import Source, read_sheet
from scripts.pmwg.io.tables import Table
from scripts.pmwg.io.trials import trial_table
from scripts.pmwg.models import BUILT_IN
from scripts.pmwg.models.design import PER_RESPONSE
from scripts.pmwg.models.likelihood import Likelihood
from scripts.pmwg.models.process import Process
from scripts.posterior import beside
from scripts.report.options import from_text

__all__ = ["MEANINGS", "PERCENTS", "beside", "convergence", "quantiles", "read_study", "replicas"]
__all__ += ["coefficients", "contrasts"]

PERCENTS = [10, 30, 50, 70, 90]
FEW = 6  # values of a covariate that get a panel each, or levels that are compared in every pair
READING = ("rt", "resp", "unit", "missed", "correct", "error")  # the options that are no model's
NAMES_A_RESPONSE = "resp|choice|key|answer|button|decision|bound"
MEANINGS = {
    kind: {family: parameter.meaning for family, parameter in kind.PARAMETERS.items()}
    for kind in BUILT_IN.values()
}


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
        raise ValueError(f"Set model to {' or '.join(BUILT_IN)}, not {model!r}.")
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


def _from_text(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, with lists, numbers and `false` where a reader typed them."""
    options = {name: value for name, value in options.items() if value not in (None, "")}
    for name in options.keys() & {"vary", "fixed", "formula", "links"}:
        if not isinstance(options[name], Mapping):
            raise ValueError(f'Write {name} in braces, as in -P "vary:{{b: condition}}".')
    for name in options.keys() & {"responses", "missed", "shared", "trimmed"}:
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
        found = [header for header in headers if outcomes.accuracy_by_header(header)]
        if len(found) == 1 and resp not in map(loose, headers):
            resp = found[0]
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
    is_unnamed = not re.search(NAMES_A_RESPONSE, loose(header))
    if is_unnamed and not (model.stimulus or model.IS_RACE) and outcomes.is_yes_or_no(resp):
        raise DataError(
            f"{table.name}, column '{header}': does it say which trials were correct, or which "
            f"response was given? For the first, add -P correct:{header}, or -P error:{header} if "
            f"it flags the errors. For the second, add -P responses:{','.join(spellings(levels(resp)))}."
        )


def coefficients(likelihood: Likelihood) -> pl.DataFrame:
    """Each group mean's name and family, whether it `is_level`, and the `parameter` it bears on."""
    means = likelihood.design.means
    bears_on = np.abs(means.weights[..., means.adjustments :]).max(axis=0).argmax(axis=0)
    effects = pl.DataFrame(means.named).select("name", "family", "is_level")
    return effects.with_columns(parameter=pl.Series(likelihood.parameters)[bears_on])


def contrasts(fit: xr.DataTree, likelihood: Likelihood) -> pl.DataFrame:
    """As `pmwg.contrast`: each slope, and the differences between a family's levels.

    With many levels, each is compared with the first alone.
    """
    expressions = []
    for family in coefficients(likelihood).partition_by("family"):
        own = family.filter("is_level")["name"].to_list()
        pairs = list(combinations(own, 2))[: None if len(own) <= FEW else len(own) - 1]
        expressions += [f"{one} - {other}" for one, other in pairs]
        expressions += family.filter(~pl.col("is_level"))["name"].to_list()
    return pmwg.contrast(fit, *expressions)


def convergence(fit: xr.DataTree) -> pl.DataFrame:
    """The worst R-hat and ESS of each kind of quantity, with headings for a reader."""
    kinds = {"theta_mu": "Group means", "theta_sd": "Group SDs", "alpha": "Subject effects"}
    return pl.concat(
        table.select(Quantities=pl.lit(kinds[name]), Number=pl.len(), **posterior.WORST)
        for name, table in diagnose_by_variable(fit).items()
    )


def replicas(trials: pl.DataFrame, predicted: xr.DataTree) -> pl.DataFrame:
    """The trials once for each draw of `pmwg.predict`, numbered by `replica`."""
    rt, resp = (predicted["posterior_predictive"].dataset[n].values.ravel() for n in ("rt", "resp"))
    replica, row = np.divmod(np.arange(len(rt)), len(trials))
    rt, resp = pl.Series(rt, nan_to_null=True), pl.Series(resp, nan_to_null=True)
    if rt.has_nulls():  # missed trials, for whose sake whole numbers have become floats
        resp = resp.set(rt.is_null(), None).cast(trials["resp"].dtype)
    return trials[row].with_columns(replica=replica, rt=rt, resp=resp)


def quantiles(trials: pl.DataFrame, *by: str) -> pl.DataFrame:
    """`rt` at each `percent`, within each group, of the trials that have one."""
    return posterior.quantiles(trials.drop_nulls("rt"), "rt", by, PERCENTS)
