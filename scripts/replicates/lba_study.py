"""One replicate of a study of chapter 3's LBA. Chapter 4 shows and explains it."""

from typing import Any

import numpy as np
import polars as pl
import xarray as xr

from scripts import pmwg

MODEL = pmwg.LBA(vary={"b": "condition"}, contaminant=0)
MEDIANS = {"b": 1.2, "A": 1.0, "v1": 3.0, "v2": 1.2, "t0": 0.18}
LOG_MEDIANS = {name: np.log(value).round(2) for name, value in MEDIANS.items()}
PRIOR = pmwg.Prior(mean=LOG_MEDIANS, sd=0.3, scale=0.25, df=10)


def simulate(
    rng: np.random.Generator,
    subjects: int = 10,
    trials: int = 60,
    group: dict[str, Any] | None = None,
) -> tuple[xr.Dataset, pl.DataFrame]:
    row = np.arange(subjects * trials)
    design = pl.DataFrame({"subject": row // trials + 1, "condition": row % 3 + 1})
    truth = pmwg.draw_truth(MODEL, design, seed=rng, **(group or {"prior": PRIOR}))
    return truth, pmwg.simulate(MODEL, design, truth["alpha"], seed=rng)


def fit(trials: pl.DataFrame, seed: int) -> xr.DataTree:
    short: dict[str, Any] = {"chains": 1, "ess": 100, "rhat": 1.05, "limit": 20_000}
    return pmwg.fit(MODEL, trials, prior=PRIOR, seed=seed, checkpoint=False, **short)


def quantities(parameters: xr.Dataset, trials: pl.DataFrame) -> xr.Dataset:
    mu, alpha = parameters["theta_mu"], parameters["alpha"]

    def covariance(one: str, other: str) -> xr.Variable:
        return parameters["theta_sig"].loc[..., one, other].variable

    found: dict[str, Any] = {}
    for name in parameters["parameter"].values:
        found[f"mean of {name}"] = mu.loc[..., name].variable
    for name in ["b1", "v1", "t0"]:
        found[f"SD of {name}"] = covariance(name, name) ** 0.5
    for name in ["b2", "t0"]:
        sds = (covariance("b1", "b1") * covariance(name, name)) ** 0.5
        found[f"correlation, b1 & {name}"] = covariance("b1", name) / sds
    for name in ["b1", "t0"]:
        found[f"one subject's {name}"] = alpha.loc[..., 1, name].variable
    totals = [MODEL.bind(trials)(chain).sum(axis=-1) for chain in alpha.values]
    return xr.Dataset(found | {"log-likelihood": (["chain", "draw"], totals)})
