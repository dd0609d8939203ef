"""What many replicates say: whether ranks are uniform, and how well the truth is recovered.

Each function takes a frame from `replicates.run`, and the columns that tell its designs apart.
An unconverged replicate counts like any other. A failed one has no estimates; `outcomes` shows it.
"""

import math
from collections.abc import Mapping
from functools import cache
from textwrap import fill
from typing import Literal

import numpy as np
import polars as pl
from great_tables import GT
from plotnine import (
    aes,
    facet_wrap,
    geom_hline,
    geom_line,
    geom_ribbon,
    ggplot,
    labs,
    scale_colour_manual,
    scale_linetype_manual,
    scale_x_continuous,
    theme,
)
from scipy.stats import binom

from scripts.prose import Prose, series, text
from scripts.replicates.runner import RANKED, STATUSES
from scripts.style import BLUE, GREY, LIGHT_GREY, RED, table

POINTS = np.arange(1, RANKED + 1) / (RANKED + 1)  # here a uniform rank's ECDF is exactly binomial
SIMULATIONS = 20_000
BAND = 0.95


def outcomes(results: pl.DataFrame, *by: str) -> pl.DataFrame:
    """How many `replicates` there were, and how many converged, did not, or failed."""
    keys = {*by, *results.columns[: results.columns.index("replicate") + 1]}
    once = results.unique(keys, maintain_order=True)
    counts = {status: (pl.col("status") == status).sum() for status in STATUSES}
    if not by:
        return once.select(replicates=pl.len(), **counts)
    return once.group_by(by, maintain_order=True).agg(replicates=pl.len(), **counts)


def rank_ecdf(results: pl.DataFrame, *by: str) -> pl.DataFrame:
    """Each variable's ECDF of ranks minus the uniform one: `difference` at each `fraction`.

    Uniform ranks stay between `low` and `high` all the way, in 95% of studies. `p` is the share
    of such studies that stray as far as this one (Säilynoja, Bürkner and Vehtari, 2022).
    """
    curves = []
    for group in results.drop_nulls("variable").partition_by(*by, "variable"):
        n = len(group)
        counts = np.bincount(group["rank"], minlength=RANKED + 1).cumsum()[:-1]
        chances, tails, null = _null(n)
        least = tails[counts, np.arange(RANKED)].min()
        # Just inside the quantile, so that a curve leaves the band when p is at most 1 - BAND.
        pointwise = 1 - 2 * np.quantile(null, 1 - BAND, method="lower") * (1 - 1e-6)
        low, high = np.divide(binom.interval(pointwise, n, POINTS), n)
        lines = {"difference": counts / n, "low": np.nan_to_num(low), "high": np.nan_to_num(high)}
        less_uniform = {name: np.pad(ecdf - POINTS, 1) for name, ecdf in lines.items()}
        curve = pl.DataFrame({"fraction": np.r_[0, POINTS, 1]} | less_uniform)
        # No simulated p is below 1 / SIMULATIONS. The sum over points is a bound that goes lower.
        simulated = (1 + (null <= least).sum()) / (1 + SIMULATIONS)
        p = min(simulated, chances[tails <= least].sum())
        curves.append(group[0, [*by, "variable"]].join(curve.with_columns(p=p), how="cross"))
    return pl.concat(curves)


@cache
def _null(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each count's probability and tail probability at each point; uniform ECDFs' least tails."""
    count = np.arange(n + 1)[:, None]
    tails = np.minimum(binom.cdf(count, n, POINTS), binom.sf(count - 1, n, POINTS))
    uniform = np.full(RANKED + 1, 1 / (RANKED + 1))
    counts = np.random.default_rng(0).multinomial(n, uniform, SIMULATIONS).cumsum(axis=1)[:, :-1]
    return binom.pmf(count, n, POINTS), tails, tails[counts, np.arange(RANKED)].min(axis=1)


def check(results: pl.DataFrame, *by: str) -> pl.DataFrame:
    """For each variable: the `coverage90` of its intervals, and `p` for the ranks' uniformity.

    `uniform` allows for testing all the variables of a design at once: a correct fit fails one
    or more in at most 5% of studies.
    """
    keys = [*by, "variable"]
    tests = rank_ecdf(results, *by).group_by(keys).agg(pl.col("p").first())
    uniform = pl.col("p") > (1 - BAND) / (pl.len().over(by) if by else pl.len())
    return (
        recovery(results, *by)
        .select(*keys, "replicates", "coverage90", "coverage90_se")
        .join(tests, keys, maintain_order="left")
        .with_columns(uniform=uniform)
    )


def verdict(results: pl.DataFrame) -> Prose:
    """What `plot_ranks` shows and `check` concludes, in a sentence or two."""
    tests = check(results)
    outside, failing = tests.filter(pl.col("p") <= 1 - BAND), tests.filter(~pl.col("uniform"))
    if outside.is_empty():
        return Prose(f"All {len(tests)} curves stay inside their bands.")
    verb = "leaves" if len(outside) == 1 else "leave"
    count = f"Of the {len(tests)} curves, {len(outside)} {verb} the band"
    if failing.is_empty():
        return Prose(
            f"{count}: {named(outside)}. One in twenty should, and the smallest p-value, "
            f"{tests['p'].sort()[0]:.3f}, is within chance for so many tests."
        )
    return Prose(f"{count}. Allowing for so many tests, **the fit fails** for {named(failing)}.")


def named(rows: pl.DataFrame) -> Prose:
    """The variables in some rows, as in “x”, “y” and “z”."""
    return Prose(series([f"“{text(name)}”" for name in rows["variable"]] or ["none"]))


def share(event: pl.Expr, name: str) -> list[pl.Expr]:
    """The proportion of replicates in which something happens, and `<name>_se`.

    The error adds two successes and two failures, so that it is not zero at 0% or 100%.
    """
    adjusted = (event.sum() + 2) / (pl.len() + 4)
    error = (adjusted * (1 - adjusted) / (pl.len() + 4)).sqrt()
    return [event.mean().alias(name), error.alias(f"{name}_se")]


def average(value: pl.Expr, name: str) -> list[pl.Expr]:
    """The mean over replicates, and its Monte Carlo standard error `<name>_se`."""
    return [value.mean().alias(name), (value.std() / pl.len().sqrt()).alias(f"{name}_se")]


def root_average(square: pl.Expr, name: str) -> list[pl.Expr]:
    """The root of the mean over replicates, and `<name>_se` by the delta method."""
    mean, error = average(square, name)
    return [mean.sqrt(), error / (2 * mean.sqrt())]


def recovery(
    results: pl.DataFrame, *by: str, prior_sd: Mapping[str, float] | None = None
) -> pl.DataFrame:
    """For each variable: bias, rmse, sd, coverage90 and shrinkage, each with its `_se`.

    Errors are those of the posterior mean, and `sd` is the average posterior SD. Shrinkage is the
    share of the prior's variance that the data remove; it is null for a variable not in `prior_sd`.
    The Monte Carlo errors are those of Morris, White and Crowther (2019).
    """
    error = pl.col("mean") - pl.col("truth")
    before = pl.col("variable").replace_strict(
        prior_sd or {}, default=None, return_dtype=pl.Float64
    )
    return (
        results.drop_nulls("variable")
        .with_columns(shrinkage=1 - (pl.col("sd") / before) ** 2)
        .group_by(*by, "variable", maintain_order=True)
        .agg(
            pl.len().alias("replicates"),
            pl.col("truth").mean(),
            *average(error, "bias"),
            *root_average(error**2, "rmse"),
            *average(pl.col("sd"), "sd"),
            *share(pl.col("truth").is_between("q5", "q95"), "coverage90"),
            *average(pl.col("shrinkage"), "shrinkage"),
        )
    )


def recovery_table(rows: pl.DataFrame) -> GT:
    """The result of `recovery` for a page, with the Monte Carlo errors in brackets."""
    measures = {"bias": "Bias", "rmse": "RMSE", "coverage90": "Coverage", "shrinkage": "Shrinkage"}
    errors = [f"{name}_se" for name in measures]
    shown = table(rows.select("variable", "truth", *measures, *errors), decimals=3)
    shown = shown.fmt_number(["coverage90", "coverage90_se"], decimals=2)
    for name, error in zip(measures, errors, strict=True):
        shown = shown.cols_merge([name, error], pattern="{0} ({1})")
    return shown.cols_label(dict(measures), variable="", truth="Truth")


def plot_ranks(
    results: pl.DataFrame, ncol: int = 3, scales: Literal["fixed", "free_y"] = "fixed"
) -> ggplot:
    """A panel for each variable: its ECDF difference over the simultaneous band."""
    verdicts = ["stays inside the 95% band", "leaves it"]
    curves = rank_ecdf(results)
    names = curves["variable"].unique(maintain_order=True)
    inside = pl.col("p") > 1 - BAND
    curves = curves.with_columns(
        pl.col("variable").cast(pl.Enum(names)),
        verdict=inside.replace_strict([True, False], verdicts, return_dtype=pl.Enum(verdicts)),
    )
    return (
        ggplot(curves, aes("fraction"))
        + geom_ribbon(aes(ymin="low", ymax="high"), fill=LIGHT_GREY)
        + geom_hline(yintercept=0, colour=GREY, size=0.3)
        + geom_line(aes(y="difference", colour="verdict", linetype="verdict"), size=0.7)
        + facet_wrap("variable", ncol=ncol, scales=scales, labeller=_wrap)  # type: ignore[arg-type]
        + scale_colour_manual(dict(zip(verdicts, (BLUE, RED), strict=True)))
        + scale_linetype_manual(dict(zip(verdicts, ("solid", (0, (3, 1))), strict=True)))
        + scale_x_continuous(breaks=[0, 0.5, 1], labels=["0", "0.5", "1"])
        + labs(x="Rank of the truth, as a fraction", y="ECDF − uniform", colour="", linetype="")
        + theme(figure_size=(7, 1.2 + 1.4 * math.ceil(len(names) / ncol)))
    )


def _wrap(title: str) -> str:
    return fill(title, 22)
