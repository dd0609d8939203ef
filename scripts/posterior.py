"""From either sampler's draws to tidy frames: summaries, truth beside estimate, and predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import polars as pl
import xarray as xr

from scripts.pmwg._numerics.mixing import rhat_and_ess
from scripts.pmwg.diagnostics import elements

type Draws = xr.DataTree | xr.Dataset  # a fit, or its posterior

# The columns of `with_truth` and of a recovery study, whose names a dimension's labels cannot have.
TAKEN = ["variable", "mean", "sd", "q5", "q95", "rhat", "ess_bulk", "ess_tail", "truth", "name"]
TAKEN += ["replicate", "status", "rank", "message"]
WORST = {  # over the rows of a table of diagnostics, with headings for a reader
    "Worst R-hat": pl.max("rhat"),
    "Least bulk ESS": pl.min("ess_bulk").cast(int),
    "Least tail ESS": pl.min("ess_tail").cast(int),
}


def summarise(draws: Draws, names: Sequence[str] | None = None) -> pl.DataFrame:
    """One row a quantity: variable (as `name[label]`), mean, sd, q5, q95, and how well it mixed."""
    posterior, tables = _posterior(draws), []
    for name in names or posterior.data_vars:
        variables, values = elements(posterior[name])
        q5, q95 = np.quantile(values, [0.05, 0.95], axis=(1, 2))
        columns = {
            "variable": variables,
            "mean": values.mean(axis=(1, 2)),
            "sd": values.std(axis=(1, 2), ddof=1),
            "q5": q5,
            "q95": q95,
        }
        tables.append(pl.DataFrame(columns).hstack(rhat_and_ess(values)))
    return pl.concat(tables)


def with_truth(draws: Draws, truth: xr.Dataset) -> pl.DataFrame:
    """`summarise` for the variables in `truth`, with each `truth` matched by label.

    Further columns say what a row is: the variable's `name`, and its label along each dimension.
    """
    posterior, true_values, labels = _posterior(draws), [], []
    for name, value in truth.data_vars.items():
        dims = [str(dim) for dim in posterior[name].dims if dim not in ("chain", "draw")]
        along = {dim: posterior[dim].values for dim in dims}
        labelled = {dim: along[dim] for dim in dims if dim in value.indexes and dim in posterior}
        true_values.append(value.sel(labelled).transpose(*dims).values.ravel())
        rows = [(name, *at) for at in product(*(x.tolist() for x in along.values()))]
        labels.append(pl.DataFrame(rows, ["name", *map(_label_column, dims)], orient="row"))
    summary = summarise(posterior, list(map(str, truth.data_vars)))
    summary = summary.with_columns(truth=np.concat(true_values).astype(float))
    return summary.hstack(pl.concat(labels, how="diagonal_relaxed"))


def quantiles(rows: pl.DataFrame, value: str, by: Sequence[str], at: Sequence[int]) -> pl.DataFrame:
    """A column's quantile at each `percent`, within each group."""
    each = [pl.col(value).quantile(p / 100, "linear").alias(str(p)) for p in at]
    long = rows.group_by(by).agg(each).unpivot(index=by, variable_name="percent", value_name=value)
    return long.cast({"percent": pl.Int64}).sort(*by, "percent")


def beside(observed: pl.DataFrame, replicated: pl.DataFrame, value: str) -> pl.DataFrame:
    """Each observed value with its replicas' median (`predicted`) and central 90% (`low`, `high`).

    Rows are matched on all of `observed`'s other columns.
    """
    keys, limits = observed.drop(value).columns, {"low": 0.05, "predicted": 0.5, "high": 0.95}
    bands = {name: pl.col(value).quantile(p, "linear") for name, p in limits.items()}
    return observed.join(replicated.group_by(keys).agg(**bands), keys, maintain_order="left")


@dataclass(frozen=True)
class Bands:
    """Some observed statistics, and the same in each `replica` of the data."""

    observed: pl.DataFrame
    replicated: pl.DataFrame
    value: str

    @cached_property
    def table(self) -> pl.DataFrame:
        return beside(self.observed, self.replicated, self.value)

    @property
    def inside(self) -> int:
        """How many of the observed values lie in their bands."""
        return self.table.select(self._is_inside.sum()).item()

    @cached_property
    def has_failed(self) -> bool:
        """Whether over a fifth lie outside, and more than do in 19 replicas out of 20.

        The statistics are correlated, so only the replicas can say how many is too many.
        """
        keys = self.observed.drop(self.value).columns
        judged = self.replicated.join(self.table.drop(self.value), keys)
        by_replica = judged.group_by("replica").agg(inside=self._is_inside.mean())["inside"]
        share = self.inside / len(self.table)
        return bool(share < min(0.8, np.quantile(by_replica, 0.05)))

    @property
    def errors(self) -> pl.Series:
        """How far each observed value is from its prediction, as a share of that."""
        return (self.table[self.value] / self.table["predicted"] - 1).abs()

    @property
    def _is_inside(self) -> pl.Expr:
        return pl.col(self.value).is_between("low", "high")


def _posterior(draws: Draws) -> xr.Dataset:
    return draws["posterior"].to_dataset() if isinstance(draws, xr.DataTree) else draws


def _label_column(dim: str) -> str:
    return f"{dim}_label" if dim in TAKEN else dim
