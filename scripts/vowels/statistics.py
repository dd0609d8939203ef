"""Summaries of tokens: the model's sufficient statistics, counts, and quantiles."""

import numpy as np
import polars as pl

from scripts import posterior
from scripts.vowels.terms import CELL, in_words

PERCENTS = [5, 25, 50, 75, 95]


def condense(tokens: pl.DataFrame) -> pl.DataFrame:
    """One row a cell: its count, its means, and its sums of products about the means.

    Sums run in a fixed order and are rounded, so the same tokens give the same cache key.
    """
    rate, y = (pl.col(name) - pl.col(name).mean().over(CELL) for name in ("rate", "y"))
    return (
        tokens.sort(*CELL, "rate", "y")
        .with_columns(rate_rate=rate * rate, rate_y=rate * y, y_y=y * y)
        .group_by(CELL, maintain_order=True)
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
    found = posterior.quantiles(
        durations, "ms", [*by, "language", "syllables", "voicing"], PERCENTS
    )
    return found.with_columns(pl.col("ms").round(10))


def predictive_check(observed: pl.DataFrame, replicas: pl.DataFrame) -> pl.DataFrame:
    """Observed `quantiles`, `beside` those of each `draw` of replicated tokens."""
    return posterior.beside(observed, quantiles(replicas, "draw"), "ms")
