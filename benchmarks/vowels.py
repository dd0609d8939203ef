"""The vowel model: the marginal program beside the row-by-row one and brms."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl
import xarray as xr

from scripts import coretta, stan, vowels

SCHEMA = pl.Schema(
    dict.fromkeys(["work", "contender"], pl.String)
    | dict.fromkeys(["cpu_s", "compile_s", "ess", "ess_per_s", "rhat"], pl.Float64)
    | {"note": pl.String}
)
REAL, LARGE = "Vowel model on the real data", "Vowel study ten times the size"
MEASURED = [*vowels.COEFFICIENTS, "sigma", "sigma_participant", "r_participant"]  # as in brms.R
SEEDS = (1, 2, 3)

type Row = dict[str, Any]


def compare(iterations: int = 1000) -> pl.DataFrame:
    """A row for each contender. Slow ones run one chain, of `iterations` after as much warm-up."""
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
        runs.append(score(fit["posterior"].to_dataset()[MEASURED], seconds))
    speakers, tokens = cells["participant"].n_unique(), cells["n"].sum()
    note = f"{speakers} speakers, {tokens:,} tokens; 4 chains; median of {len(SEEDS)} seeds"
    return sorted(runs, key=lambda run: run["ess_per_s"])[len(runs) // 2] | {"note": note}


def row_by_row(tokens: pl.DataFrame, iterations: int) -> Row:
    """`bm-1.stan` at the original's settings."""
    stan.build(vowels.ROW_BY_ROW)
    fit, seconds = timed(
        lambda: stan.run(
            vowels.ROW_BY_ROW,
            vowels.stan_data(tokens) | vowels.PRIORS,
            dims=vowels.DIMS,
            seed=2183,
            chains=1,
            iter_warmup=iterations,
            iter_sampling=iterations,
            adapt_delta=0.99,
            max_treedepth=12,
        )
    )
    note = _one_chain("the original's settings", iterations, fit["sample_stats"]["diverging"].sum())
    return score(fit["posterior"].to_dataset()[MEASURED], seconds) | {
        "compile_s": compile_time(vowels.ROW_BY_ROW),
        "note": note,
    }


def brms(tokens: pl.DataFrame, iterations: int) -> Row:
    """The same model and priors in brms, at its default settings."""
    # R compiles with the system's tools, which this environment's would shadow.
    folders = [f for f in os.environ["PATH"].split(os.pathsep) if not f.startswith(sys.prefix)]
    env = {k: v for k, v in os.environ.items() if k in ("HOME", "TMPDIR") or k.startswith("R_")}
    env["PATH"] = os.pathsep.join(folders)
    rscript = shutil.which("Rscript", path=env["PATH"])
    probe = ["-e", "stopifnot(nzchar(system.file(package = 'brms')))"]
    if not rscript or subprocess.run([rscript, *probe], env=env, capture_output=True).returncode:
        return {"note": "skipped: brms is not installed"}
    with tempfile.TemporaryDirectory() as folder:
        tokens.write_csv(data := Path(folder, "tokens.csv"))
        script, output = Path(__file__).with_name("brms.R"), Path(folder, "draws.csv")
        command = [rscript, str(script), str(data), str(output), str(iterations)]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"brms failed:\n{done.stderr[-2000:]}")
        draws = pl.read_csv(output).to_numpy()[None]
    compiling, sampling, divergences, version = done.stdout.split()[-4:]
    posterior = xr.Dataset({"measured": (["chain", "draw", "variable"], draws)})
    note = _one_chain(f"the defaults of brms {version}", iterations, divergences)
    return score(posterior, float(sampling)) | {"compile_s": float(compiling), "note": note}


def ten_times(cells: pl.DataFrame) -> pl.DataFrame:
    """Ten new speakers for each real one, simulated from the real data's posterior means."""
    rng = np.random.default_rng(1)
    truth = _fit(cells, 1)["posterior"].to_dataset()[vowels.POPULATION].mean(["chain", "draw"])
    copies = pl.concat(cells.with_columns(pl.col("participant") + f"-{n}") for n in range(10))
    tokens = vowels.expand(copies, rng)
    return vowels.condense(vowels.predict(vowels.recruit(truth, tokens, rng), tokens, rng))


def score(draws: xr.Dataset, seconds: float) -> Row:
    """The least bulk ESS and the largest R-hat of some draws, and what they cost."""
    ess, rhat = stan.mixing(draws).select(pl.min("ess_bulk"), pl.max("rhat")).row(0)
    return {"cpu_s": seconds, "ess": ess, "ess_per_s": ess / seconds, "rhat": rhat}


def compile_time(program: Path) -> float:
    """CPU seconds to compile from nothing."""
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, SFR_HOME=home):
        return timed(partial(stan.build, program))[1]


def timed[T](work: Callable[[], T]) -> tuple[T, float]:
    """A result and its CPU seconds, those of child processes included."""
    before = sum(os.times()[:4])
    return work(), sum(os.times()[:4]) - before


def _fit(cells: pl.DataFrame, seed: int) -> xr.DataTree:
    data = vowels.stan_data(cells) | vowels.PRIORS
    return stan.sample(vowels.MARGINAL, data, seed=seed, chains=4, **vowels.settings(cells))


def _one_chain(settings: str, iterations: int, divergences: Any) -> str:
    return (
        f"one chain of {iterations:,} warm-up and {iterations:,} draws at {settings}; "
        f"{int(divergences)} divergent; R-hat of its halves"
    )
