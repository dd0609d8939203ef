"""Summaries of tokens: the model's sufficient statistics, counts, and quantiles."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from scripts import posterior
from scripts.vowels.terms import CELL, in_words

PERCENTS = [5, 25, 50, 75, 95]


def condense(tokens: pl.DataFrame, cell: Sequence[str] = CELL) -> pl.DataFrame:
    """One row a cell: its count, its means, and its sums of products about the means.

    Sums run in a fixed order and are rounded, so the same tokens give the same cache key.
    """
    rate, y = (pl.col(name) - pl.col(name).mean().over(cell) for name in ("rate", "y"))
    return (
        tokens.sort(*cell, "rate", "y")
        .with_columns(rate_rate=rate * rate, rate_y=rate * y, y_y=y * y)
        .group_by(cell, maintain_order=True)
        .agg(
            pl.len().cast(pl.Int64).alias("n"),
            pl.col("rate", "y").mean().round(10),
            pl.col("rate_rate", "rate_y", "y_y").sum().round(10),
        )
    )


def expand(cells: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Tokens to predict for, with no y: as many as each cell had, with its mean and SD of rate."""
    tokens = cells[np.arange(len(cells)).repeat(cells["n"])]
    z = pl.col("z") - pl.col("z").mean().over(CELL)
    stretch = (pl.col("rate_rate") / (z * z).sum().over(CELL)).sqrt()
    shift = pl.when(pl.col("n") > 1).then(z * stretch).otherwise(0)
    return tokens.with_columns(z=rng.normal(size=len(tokens))).select(*CELL, pl.col("rate") + shift)


def surrogates(cells: pl.DataFrame) -> pl.DataFrame:
    """Made-up tokens that `condense` into these very cells, and so have the real ones' likelihood.

    Within a cell, rates lie on a line, and what rate leaves of y lies on a parabola.
    """
    cell = np.arange(len(cells)).repeat(cells["n"])
    place = pl.int_range(pl.len()).over("cell")

    def unit(x: pl.Expr) -> pl.Expr:
        centred = x - x.mean().over("cell")
        return (centred / (centred**2).sum().over("cell").sqrt()).fill_nan(0)

    slope = (pl.col("rate_y") / pl.col("rate_rate").sqrt()).fill_nan(0)
    rest = (pl.col("y_y") - slope**2).clip(0).sqrt()
    tokens = cells[cell].with_columns(cell=cell).with_columns(line=place - (pl.col("n") - 1) / 2)
    tokens = tokens.with_columns(line=unit(pl.col("line")), parabola=unit(pl.col("line") ** 2))
    return tokens.with_columns(
        (pl.col("rate") + pl.col("rate_rate").sqrt() * pl.col("line")).round(10),
        (pl.col("y") + slope * pl.col("line") + rest * pl.col("parabola")).round(10),
    ).select(cells.drop("n", "rate_rate", "rate_y", "y_y").columns)


def counts(cells: pl.DataFrame) -> pl.DataFrame:
    """Speakers and tokens in each context, with headings for a reader."""
    return (
        in_words(cells.sort("language", "syllables"))
        .group_by(Context="context", maintain_order=True)
        .agg(
            Speakers=pl.col("participant").n_unique(),
            Voiceless=pl.col("n").filter(voicing="voiceless").sum(),
            Voiced=pl.col("n").filter(voicing="voiced").sum(),
        )
    )


def quantiles(tokens: pl.DataFrame, *by: str) -> pl.DataFrame:
    """Quantiles of duration (`ms`, at each `percent`) in each condition, and each value of `by`."""
    durations = tokens.with_columns(ms=pl.col("y").exp())
    groups = [*by, "language", "syllables", "voicing"]
    found = posterior.quantiles(durations, "ms", groups, PERCENTS)
    return found.with_columns(pl.col("ms").round(10))


def predictive_check(observed: pl.DataFrame, replicas: pl.DataFrame) -> pl.DataFrame:
    """Observed `quantiles`, `beside` those of each `draw` of replicated tokens."""
    return posterior.beside(observed, quantiles(replicas, "draw"), "ms")


def spread_check(
    cells: pl.DataFrame, replicas: pl.DataFrame, within: Sequence[str] = ()
) -> pl.DataFrame:
    """Each speaker's `sd` within cells, beside those of the replicated tokens.

    `within` names any further columns by which the cells are split.
    """

    def within_sd(sums: pl.DataFrame, *by: str) -> pl.DataFrame:
        pooled = pl.col("y_y").sum() / (pl.col("n") - 1).sum()
        speakers = sums.group_by(*by, "language", "participant", maintain_order=True)
        return speakers.agg(sd=pooled.sqrt())

    replicated = replicas.group_by("draw", *CELL, *within).agg(
        n=pl.len(), y_y=pl.col("y").var(ddof=0) * pl.len()
    )
    return posterior.beside(within_sd(cells), within_sd(replicated, "draw"), "sd")
