"""Chapter 3's model fitted by Stan's NUTS, and the comparison of two samplers' posteriors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import arviz_stats as azs
import numpy as np
import polars as pl
import xarray as xr

from scripts import pmwg, stan

PROGRAM = Path(__file__).with_name("lba.stan")
MODEL = pmwg.LBA(vary={"b": "condition"}, contaminant=0)
DIMS = {
    "theta_mu": ["parameter"],
    "theta_sig": ["parameter", "parameter2"],
    "alpha": ["parameter", "subject"],
}


def fit(trials: pl.DataFrame, prior: pmwg.Prior, **settings: Any) -> xr.DataTree:
    """One unchecked run, labelled as `pmwg.fit`'s. Conditions and responses count from 1."""
    trials = trials.sort("subject")
    likelihood = MODEL.bind(trials)
    names = ["t0", "v1", "v2", "A", *likelihood.parameters[:-4]]
    order = [likelihood.parameters.index(name) for name in names]
    mean, sd, scale, df, _ = prior.bind(likelihood)
    counts = np.bincount(likelihood.subject_of_trial)
    centred = int(counts.mean() > 100)
    data = {
        **{name: trials[name].to_numpy() for name in ("rt", "resp", "condition")},
        "S": len(counts),
        "C": len(names) - 4,
        "N": len(trials),
        "first": np.r_[0, counts.cumsum()] + 1,
        "prior_mean": mean[order],
        "prior_sd": sd[order],
        "prior_scale": scale[order],
        "df": df,
        "centred": centred,
    }
    guess = likelihood.guesses[0][:, order]
    start = {
        "theta_mu": guess.min(axis=0),
        "t0": centred * guess[:, 0],
        "v1": centred * guess[:, 1],
        "a": np.full(len(names), 30.0),
        "unscaled": np.eye(len(names)),
    }
    tree = stan.run(
        PROGRAM,
        data,
        dims=DIMS,
        coords={"parameter": names, "parameter2": names, "subject": likelihood.subjects},
        inits=start,
        **settings,
    )
    draws = tree["posterior"].to_dataset().transpose("chain", "draw", "subject", ...)
    tree["posterior"] = draws.sel(parameter=likelihood.parameters, parameter2=likelihood.parameters)
    return tree


def group_statistics(fit: xr.DataTree) -> pl.DataFrame:
    """`statistics` of each group mean and SD."""
    draws, found = fit["posterior"].to_dataset(), {}
    for i, name in enumerate(draws["parameter"].values):
        found[f"mu_{name}"] = draws["theta_mu"].values[..., i]
        found[f"sd_{name}"] = np.sqrt(draws["theta_sig"].values[..., i, i])
    return statistics(found)


def statistics(draws: Mapping[str, np.ndarray]) -> pl.DataFrame:
    """The mean, SD and tail quantiles of draws by chain, with their Monte Carlo errors."""
    rows = []
    for variable, x in draws.items():
        rows += [
            (variable, "mean", x.mean(), azs.mcse(x, method="mean")),
            (variable, "sd", x.std(ddof=1), azs.mcse(x, method="sd")),
            (variable, "q5", np.quantile(x, 0.05), azs.mcse(x, method="quantile", prob=0.05)),
            (variable, "q95", np.quantile(x, 0.95), azs.mcse(x, method="quantile", prob=0.95)),
        ]
    rows = [(variable, kind, float(value), float(error)) for variable, kind, value, error in rows]
    return pl.DataFrame(rows, ["variable", "statistic", "value", "mcse"], orient="row")


def agreement(one: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    """Two tables of `statistics` side by side, and `z`: their gap in Monte Carlo errors."""
    both = one.join(other, ["variable", "statistic"], suffix="_other", maintain_order="left")
    error = (pl.col("mcse") ** 2 + pl.col("mcse_other") ** 2).sqrt()
    return both.with_columns(z=(pl.col("value") - pl.col("value_other")) / error)


def read_statistics(path: Path) -> pl.DataFrame:
    """As `group_statistics`, from a table of variable, mean, sd, mcse_mean and mcse_sd."""
    table = pl.read_csv(path)
    return pl.concat(
        table.select("variable", statistic=pl.lit(kind), value=kind, mcse=f"mcse_{kind}")
        for kind in ("mean", "sd")
    )
