"""Sentences that the methods of both reports have."""

from collections.abc import Sequence

import polars as pl
import xarray as xr

from scripts.pmwg.io.tables import Table
from scripts.posterior import WORST, Bands
from scripts.prose import series
from scripts.report.page import listed

SOFTWARE = "the compendium *Simulate, Fit, Recover*"


def aligned(lines: Sequence[str]) -> str:
    """Lines of TeX as one displayed formula."""
    return "$$\n\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}\n$$"


def exclusions(table: Table) -> str:
    reasons = [
        f"{n:,} where {listed([x])} was {reason}" for x, reason, n, _ in table.tally().rows()
    ]
    return f"Of {table.rows_read:,} rows of data, we left out {series(reasons)}." if reasons else ""


def convergence(fit: xr.DataTree, seed: int, mixing: pl.DataFrame) -> str:
    sizes = fit["posterior"].sizes
    rhat, *ess = mixing.select(**WORST).row(0)
    return (
        f"We kept {sizes['draw']:,} draws from each of {sizes['chain']} chains (seed {seed}). The "
        f"greatest R-hat was {rhat:.3f}, and the least effective sample size, in the bulk or the "
        f"tails, was {min(ess):,} [@vehtari2021]."
    )


def checked(quantiles: Bands, has_failed: bool) -> str:
    replicas = quantiles.replicated["replica"].n_unique()
    return (
        f"In a posterior predictive check with {replicas} replicas [@gabry2019], "
        f"{quantiles.inside:,} of {len(quantiles.table):,} observed quantiles lay within the "
        f"replicas' central 90%{', and the model showed systematic misfit' * has_failed}."
    )
