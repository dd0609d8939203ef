"""A posterior predictive check: the trials beside replicas of them, by condition and outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import xarray as xr

from scripts import pmwg, posterior
from scripts.pmwg.io.columns import find_column
from scripts.pmwg.io.outcomes import accuracy_order
from scripts.pmwg.io.sources import Source
from scripts.pmwg.models.likelihood import Likelihood
from scripts.pmwg.models.options import AnyModel, listed
from scripts.pmwg.results import bound
from scripts.posterior import Bands
from scripts.report.trials.study import factors_of

PERCENTS = [10, 30, 50, 70, 90]
REPLICATED_TRIALS = 4_000_000  # in all replicas together, by default
STEPS = 80  # along a distribution function
MISSED = "no response"


@dataclass(frozen=True)
class Check:
    """Trials with a `subject`, a `cell` of the design, an `outcome` and an `rt`.

    `replicated` has the same once for each `replica`.
    """

    observed: pl.DataFrame
    replicated: pl.DataFrame

    @cached_property
    def quantiles(self) -> Bands:
        """Of the times in each cell and outcome, over all subjects."""
        by = "cell", "outcome"
        observed = quantiles(self.observed, *by)
        replicated = quantiles(self.replicated, "replica", *by)
        return Bands(observed, replicated, "rt")

    @cached_property
    def usual(self) -> str:
        """The commonest outcome."""
        return str(self.observed["outcome"].mode().sort()[0])

    @cached_property
    def shares(self) -> Bands:
        """Of the commonest outcome, for each subject in each cell."""
        share, by = (pl.col("outcome") == self.usual).mean(), ("cell", "subject")
        observed = self.observed.group_by(by).agg(share=share).sort(by)
        return Bands(observed, self.replicated.group_by("replica", *by).agg(share=share), "share")

    @property
    def has_failed(self) -> bool:
        """Whether far more quantiles or shares lie outside their bands than a replica's do."""
        return self.quantiles.has_failed or self.shares.has_failed

    @cached_property
    def proportions(self) -> Bands:
        """Of each outcome in each cell, over all subjects."""
        return self._shares_by(np.array([np.inf]))

    @cached_property
    def distributions(self) -> Bands:
        """Defective: the `share` of a cell's trials that have ended so by each `rt`."""
        first, last = np.quantile(self.observed["rt"].drop_nulls(), [0.001, 0.99])
        return self._shares_by(np.linspace(first, last, STEPS))

    def _shares_by(self, times: np.ndarray) -> Bands:
        answered = self.observed.drop_nulls("rt").select("cell", "outcome").unique()
        grid = answered.sort(pl.all()).join(pl.DataFrame({"rt": times}), how="cross")
        sizes = self.observed.group_by("cell").len("size")

        def shares(trials: pl.DataFrame, *by: str) -> pl.DataFrame:
            trials, keys = trials.drop_nulls("rt"), [*by, "cell", "outcome"]
            next_time = np.append(times, np.nan)[np.searchsorted(times, trials["rt"])]
            counts = trials.with_columns(rt=next_time).group_by(*keys, "rt").len()
            every = grid.join(trials.select(by).unique(), how="cross") if by else grid
            every = every.join(counts, [*keys, "rt"], "left").join(sizes, "cell").sort(*keys, "rt")
            so_far = pl.col("len").fill_null(0).cum_sum().over(keys)
            return every.select(*keys, "rt", share=so_far / pl.col("size"))

        return Bands(shares(self.observed), shares(self.replicated, "replica"), "share")


def check(
    model: AnyModel | xr.DataTree | None = None,
    trials: Source | None = None,
    fit: xr.DataTree | None = None,
    *,
    by: str | Sequence[str] | None = None,
    draws: int | None = None,
    seed: int = 0,
) -> Check:
    """Simulate every trial anew from each of some `draws`, for the `plot_` functions to show.

    Call it as you would `pmwg.predict`. The columns `by` make the cells, and are by default the
    model's factors. There are 100 draws, or fewer in a study of over 40,000 trials.
    """
    model, trials, fit, likelihood = bound(model, trials, fit)
    names = factors_of(model, trials) if by is None else listed(by)
    labelled = _labelled(trials, model, likelihood, [find_column(trials.columns, x) for x in names])
    draws = draws or int(np.clip(REPLICATED_TRIALS // len(trials), 8, 100))
    predicted = pmwg.predict(model, trials, fit, draws=draws, seed=seed)

    outcome = pl.format("response {}", "resp")
    if "due" in labelled.columns:
        is_right = pl.col("resp").cast(str) == pl.col("due")
        outcome = pl.when(is_right).then(pl.lit("correct")).otherwise(pl.lit("error"))
    elif accuracy_order(likelihood.responses):
        outcome = pl.col("resp")
    outcome = pl.when(pl.col("rt").is_null()).then(pl.lit(MISSED)).otherwise(outcome)
    return Check(
        labelled.select("subject", "cell", "rt", outcome=outcome),
        replicas(labelled, predicted).select("replica", "subject", "cell", "rt", outcome=outcome),
    )


def _labelled(
    trials: pl.DataFrame, model: AnyModel, likelihood: Likelihood, factors: list[str]
) -> pl.DataFrame:
    """As the model takes them to have been recorded, with any response that was `due`."""
    labels = [pl.format("{}: {}", pl.lit(name), pl.col(name)) for name in factors]
    cell = pl.concat_str(labels, separator=", ") if labels else pl.lit("all trials")
    cells = trials.sort(*factors, "rt").select(cell).to_series().unique(maintain_order=True)
    recording, stimulus = likelihood.recording, getattr(model, "stimulus", None)
    due = {"due": pl.col(find_column(trials.columns, stimulus)).cast(str)} if stimulus else {}
    return trials.with_columns(rt=recording.rt).select(
        "subject",
        pl.when(~pl.Series(recording.is_missed)).then(pl.col("rt", "resp")),
        cell=cell.cast(pl.Enum(cells)),
        **due,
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
