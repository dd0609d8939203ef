"""What chapter 3 and a reader's report share: a study from options, and checks of its fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
import xarray as xr

from scripts import posterior
from scripts.pmwg.diagnostics import diagnose_by_variable
from scripts.pmwg.io.columns import find_column, loose
from scripts.pmwg.io.labels import split_labels
from scripts.pmwg.io.sources import Source
from scripts.pmwg.io.tables import Table
from scripts.pmwg.io.trials import trial_table
from scripts.pmwg.models import BUILT_IN
from scripts.pmwg.models.design import PER_RESPONSE
from scripts.pmwg.models.process import Process
from scripts.posterior import beside

__all__ = ["MEANINGS", "PERCENTS", "beside", "convergence", "quantiles", "read_study", "replicas"]

PERCENTS = [10, 30, 50, 70, 90]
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
    fixed: Mapping[str, float] | None,
    responses: list[Any] | str | None,
    contaminant: float,
    **columns: str,
) -> tuple[Table, Process, list[str]]:
    """The trials, the model and its condition columns, from the options of the how-to page."""
    table = trial_table(source, subject=subject or None, **columns)
    headers = table.frame.columns

    def optional(name: str | None, *usual: str) -> str | None:
        """One of the usual columns may be absent; one that the reader named may not."""
        if name == "auto":
            return next((h for wanted in usual for h in headers if loose(h) == wanted), None)
        return find_column(headers, name, table.name) if name else None

    if model.upper() not in BUILT_IN:
        raise ValueError(f"Set model to {' or '.join(BUILT_IN)}, not {model!r}.")
    if not all(isinstance(x, Mapping | None) for x in (vary, fixed)):
        raise ValueError('Write vary and fixed in braces, as in -P "vary:{b: condition}".')
    if isinstance(responses, str):  # typed without its brackets
        responses = split_labels(responses)
    kind, stimulus = BUILT_IN[model.upper()], optional(stimulus, "stim", "stimulus")
    if vary is None:
        threshold, condition = next(iter(kind.PARAMETERS)), optional(condition, "condition")
        vary = {threshold: condition} if condition else {}
    chosen = kind(
        vary=vary,
        fixed=fixed or {},
        stimulus=stimulus,
        responses=responses,
        contaminant=contaminant,
    )
    named = [name for family in vary for name in chosen.factors(family) if name not in PER_RESPONSE]
    factors = list(dict.fromkeys(find_column(headers, name, table.name) for name in named))
    used = [*factors, *filter(None, [stimulus])]
    table = table.require(*used)
    table.refuse_slips(*used)
    if stimulus and responses is None:
        given = table.frame["resp"].unique().cast(pl.String).to_list()
        remedy = (
            "is no response that was given. Set stimulus to the column of correct responses, or to "
            "null. If it is a response that nobody gave, list them all in responses."
        )
        table.refuse(~pl.col(stimulus).cast(pl.String).is_in(given), stimulus, remedy)
    return table, chosen, factors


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
    return trials[row].with_columns(replica=replica, rt=rt, resp=resp)


def quantiles(trials: pl.DataFrame, *by: str) -> pl.DataFrame:
    """`rt` at each `percent`, within each group."""
    return posterior.quantiles(trials, "rt", by, PERCENTS)
