"""Pictures of a predictive check. Each function takes what `check` returns, and gives a ggplot."""

import polars as pl
from plotnine import (
    aes,
    geom_abline,
    geom_line,
    geom_linerange,
    geom_point,
    geom_pointrange,
    geom_ribbon,
    geom_segment,
    ggplot,
    labs,
    scale_x_continuous,
)

from scripts.lettering import wrapped
from scripts.plots import few_ticks, key, key_height, panels
from scripts.posterior import Bands
from scripts.response_times.predictive import PERCENTS, Check
from scripts.style import BLUE, GREY

FEWEST = 5  # trials, whose quantiles are worth a place in the quantile-probability plot


def plot_distributions(check: Check) -> ggplot:
    """Defective distribution functions: the share of trials that have ended each way by each time.

    Lines are observed, and bands hold the central 90% of the replicas.
    """
    return (
        _bands_by_outcome(check.distributions, "rt", alpha=0.35)
        + geom_line(size=0.5)
        + scale_x_continuous(breaks=few_ticks(4))
        + labs(x="Response time (s)", y="Share of trials")
    )


def plot_quantile_probability(check: Check) -> ggplot:
    """Five quantiles of time against how often an outcome occurs, for each cell and outcome.

    Points are observed. Crosses are predicted, and a line joins each point to its cross.
    """
    shares = check.proportions.table.select("cell", "outcome", "share", expected="predicted")
    enough = check.observed.group_by("cell", "outcome").len().filter(pl.col("len") >= FEWEST)
    rows = check.quantiles.table.join(shares, ["cell", "outcome"], maintain_order="left")
    rows = rows.join(enough, ["cell", "outcome"], "semi", maintain_order="left")
    return (
        ggplot(rows, aes("share", "rt", colour="cell"))
        + geom_linerange(aes("expected", ymin="low", ymax="high"), alpha=0.3, size=2)
        + geom_segment(aes(xend="expected", yend="predicted"), size=0.4)
        + geom_point(aes("expected", "predicted"), shape="x", size=2.2, show_legend=False)
        + geom_point(size=2.2)
        + key(rows["cell"], "colour")
        + panels(rows["outcome"], height=3.4, above=key_height(rows["cell"]), scales="free_x")
        + scale_x_continuous(breaks=few_ticks(4), expand=(0.08, 0))
        + labs(x="Share of the condition's trials with that outcome", y="Response time (s)")
    )


def plot_quantiles(check: Check) -> ggplot:
    """Observed quantiles of time as points, over the central 90% of the replicated ones."""
    return (
        _bands_by_outcome(check.quantiles, "percent", alpha=0.3)
        + geom_point(size=2)
        + scale_x_continuous(breaks=PERCENTS)
        + labs(x="Quantile (%)", y="Response time (s)")
    )


def _bands_by_outcome(bands: Bands, x: str, alpha: float) -> ggplot:
    """The replicas' central 90%, in a panel for each cell, for the observed values to go over."""
    rows = bands.table
    return (
        ggplot(rows, aes(x, bands.value, colour="outcome", fill="outcome"))
        + geom_ribbon(aes(ymin="low", ymax="high"), colour="none", alpha=alpha)
        + panels(rows["cell"], height=2.1, above=0.4)
        + key(rows["outcome"], "colour", "fill")
    )


def plot_shares(check: Check) -> ggplot:
    """Each subject's share of the commonest outcome, against the central 90% of their replicas'."""
    rows = check.shares.table
    return (
        ggplot(rows, aes("share", "predicted", ymin="low", ymax="high"))
        + geom_abline(colour=GREY, linetype="dashed")
        + geom_pointrange(colour=BLUE, size=0.3)
        + panels(rows["cell"], height=2.1)
        + scale_x_continuous(breaks=few_ticks(4))
        + labs(x=f"Observed share ({wrapped(check.usual, 50, 1)})", y="Predicted")
    )
