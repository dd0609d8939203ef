"""The vowel model: the marginal program beside the row-by-row one and brms."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xarray as xr

from benchmarks.timing import SCHEMA, SEEDS, Row, compile_time, median, run_r, score, skipped, timed
from scripts import coretta, stan, vowels

REAL, LARGE = "Vowel model on the real data", "Vowel study ten times the size"
MEASURED = [*vowels.COEFFICIENTS, "sigma", "sigma_participant", "r_participant"]  # as in brms.R


def compare(iterations: int = 1000) -> pl.DataFrame:
    """A row for each contender. Slow ones draw `iterations` a chain, after as much warm-up."""
    cells, _ = coretta.summaries()
    tokens = coretta.load()
    marginal = {"contender": "ours", "compile_s": compile_time(vowels.MARGINAL)}
    rows = [{"work": REAL} | marginal | ours(cells)]
    for name, contender in {"row-by-row Stan": row_by_row, "brms": brms}.items():
        absent: Row = {"note": "skipped: the raw files are not in data/raw"}
        result = absent if tokens is None else contender(tokens, iterations)
        rows.append({"work": REAL, "contender": name} | result)
    rows.append({"work": LARGE} | marginal | ours(ten_times(cells)))
    return pl.DataFrame(rows, SCHEMA)


def ours(cells: pl.DataFrame) -> Row:
    """The run of median efficiency among three seeds, each timed with its convergence checks."""
    stan.build(vowels.MARGINAL)
    runs = []
    for seed in SEEDS:
        fit, seconds = timed(partial(_fit, cells, seed))
        runs.append(score(stan.mixing(fit["posterior"].to_dataset()[MEASURED]), seconds))
    speakers, tokens = cells["participant"].n_unique(), cells["n"].sum()
    note = f"{speakers} speakers, {tokens:,} tokens; 4 chains; median of {len(SEEDS)} seeds"
    return median(runs) | {"note": note}


def row_by_row(tokens: pl.DataFrame, iterations: int) -> Row:
    """`bm-1.stan` at the original's settings."""
    stan.build(vowels.ROW_BY_ROW)
    fit, seconds = timed(
        lambda: stan.run(
            vowels.ROW_BY_ROW,
            vowels.stan_data(tokens) | vowels.PRIORS,
            dims=vowels.DIMS,
            seed=2183,
            chains=4,
            iter_warmup=iterations,
            iter_sampling=iterations,
            adapt_delta=0.99,
            max_treedepth=12,
        )
    )
    divergences = fit["sample_stats"]["diverging"].sum()
    note = f"4 chains {_schedule(iterations, divergences, "the original's settings")}"
    return score(stan.mixing(fit["posterior"].to_dataset()[MEASURED]), seconds) | {
        "compile_s": compile_time(vowels.ROW_BY_ROW),
        "note": note,
    }


def brms(tokens: pl.DataFrame, iterations: int) -> Row:
    """The same model and priors in brms, at its default settings."""
    with tempfile.TemporaryDirectory() as folder:
        tokens.write_csv(data := Path(folder, "tokens.csv"))
        words = run_r("brms", "brms.R", data, output := Path(folder, "draws.csv"), iterations)
        if words is None:
            return skipped("brms")
        draws = pl.read_csv(output).to_numpy()[None]
    compiling, sampling, divergences, version = words
    posterior = xr.Dataset({"measured": (["chain", "draw", "variable"], draws)})
    schedule = _schedule(iterations, divergences, f"the defaults of brms {version}")
    note = f"one chain {schedule}; R-hat of its halves"
    return score(stan.mixing(posterior), float(sampling)) | {
        "compile_s": float(compiling),
        "note": note,
    }


def ten_times(cells: pl.DataFrame) -> pl.DataFrame:
    """Ten new speakers for each real one, simulated from the real data's posterior means."""
    rng = np.random.default_rng(1)
    truth = _fit(cells, 1)["posterior"].to_dataset()[vowels.POPULATION].mean(["chain", "draw"])
    copies = pl.concat(cells.with_columns(pl.col("participant") + f"-{n}") for n in range(10))
    tokens = vowels.expand(copies, rng)
    return vowels.condense(vowels.predict(vowels.recruit(truth, tokens, rng), tokens, rng))


def _fit(cells: pl.DataFrame, seed: int) -> xr.DataTree:
    data = vowels.stan_data(cells) | vowels.PRIORS
    return stan.sample(vowels.MARGINAL, data, seed=seed, chains=4, **vowels.settings(cells))


def _schedule(iterations: int, divergences: Any, settings: str) -> str:
    return (
        f"of {iterations:,} warm-up and {iterations:,} draws at {settings}; "
        f"{int(divergences)} divergent"
    )
