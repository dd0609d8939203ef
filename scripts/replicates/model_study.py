"""One replicate of a study of model recovery. Chapter 4 shows and explains it."""

from typing import Any

import numpy as np
import polars as pl

from scripts import pmwg

OPTIONS: dict[str, Any] = {"stimulus": "stim", "trimmed": False, "resolution": False}
MODELS = {"LBA": pmwg.LBA(**OPTIONS), "RDM": pmwg.RDM(**OPTIONS), "DDM": pmwg.DDM(**OPTIONS)}
PRIOR = pmwg.RealisticPrior()


def simulate(
    rng: np.random.Generator, source: str, subjects: int = 8, trials: int = 100
) -> pl.DataFrame:
    row = np.arange(subjects * trials)
    design = pl.DataFrame({"subject": row // trials, "stim": row % 2})
    truth = pmwg.draw_truth(MODELS[source], design, prior=PRIOR, seed=rng)
    return pmwg.simulate(MODELS[source], design, truth["alpha"], seed=rng)


def weigh(trials: pl.DataFrame, seed: int) -> pl.DataFrame:
    short: dict[str, Any] = {"chains": 2, "draws": 600, "ess": 100, "rhat": 1.05}
    rows = []
    for name, model in MODELS.items():
        fit = pmwg.fit(model, trials, prior=PRIOR, seed=seed, checkpoint=False, **short)
        rows.append(pmwg.evidence(fit, seed=seed).with_columns(model=pl.lit(name)))
    return pl.concat(rows)
