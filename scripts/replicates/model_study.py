"""One replicate of a study of model recovery. Chapter 4 shows and explains it."""

from typing import Any

import numpy as np
import polars as pl

from scripts import pmwg

MODELS = {
    kind.__name__: kind(stimulus="stim", trimmed=False, resolution=False)
    for kind in (pmwg.LBA, pmwg.RDM, pmwg.DDM)
}
PRIOR = pmwg.RealisticPrior()


def simulate(
    rng: np.random.Generator, source: str, subjects: int = 8, trials: int = 100
) -> pl.DataFrame:
    row = np.arange(subjects * trials)
    design = pl.DataFrame({"subject": row // trials, "stim": row % 2})
    truth = pmwg.draw_truth(MODELS[source], design, prior=PRIOR, seed=rng)
    return pmwg.simulate(MODELS[source], design, truth["alpha"], seed=rng)


def weigh(trials: pl.DataFrame, seed: int) -> pl.DataFrame:
    short: dict[str, Any] = {"chains": 2, "ess": 100, "rhat": 1.05}
    short |= {"draws": 600, "checkpoint": False}
    rows = []
    for name, model in MODELS.items():
        fit = pmwg.fit(model, trials, prior=PRIOR, seed=seed, **short)
        evidence = pmwg.evidence(fit, seed=seed)
        rows.append(evidence.with_columns(model=pl.lit(name)))
    return pl.concat(rows)


def winners(weighed: pl.DataFrame) -> pl.DataFrame:
    """Each replicate's best `model`, with its posterior `probability`."""
    log_evidence = pl.col("log_evidence")
    return (
        weighed.filter(status="done")
        .group_by("source", "replicate", maintain_order=True)
        .agg(
            model=pl.col("model").get(log_evidence.arg_max()),
            probability=1 / (log_evidence - log_evidence.max()).exp().sum(),
        )
    )


def tally(weighed: pl.DataFrame) -> pl.DataFrame:
    """For each source of the trials, how often each model won, with headings for a reader."""
    every = weighed.select("source", "replicate").unique(maintain_order=True)
    picked = every.join(winners(weighed), every.columns, "left", maintain_order="left")
    counts = {f"{name} picked": (pl.col("model") == name).sum() for name in MODELS}
    counts["No answer"] = pl.col("model").null_count()
    return picked.group_by(Truth="source", maintain_order=True).agg(**counts)
