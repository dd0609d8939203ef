"""Simulation-based calibration for each model, a mixed design and each way of recording."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import xarray as xr

from scripts import calibration, pmwg, replicates
from scripts.replicates import lba_study

REPLICATES, CONTROL_REPLICATES = 500, 100
ROW = np.arange(10 * 60)
DESIGN = pl.DataFrame(  # the first subject lacks a condition
    {
        "subject": ROW // 60,
        "group": np.where(ROW // 60 % 2, "young", "old"),
        "cue": np.where((ROW // 2 % 2 == 1) | (ROW < 60), "speed", "accuracy"),
        "stim": ROW % 2,
        "x": np.random.default_rng(0).normal(size=len(ROW)),
    }
)
AS_STATED: dict[str, Any] = {"deadline": False, "trimmed": False, "resolution": False}
DDM = pmwg.DDM(stimulus="stim", fixed={"z": 0.5, "sv": 0}, **AS_STATED)
LBA = pmwg.LBA(stimulus="stim", **AS_STATED)
MEANS: dict[type, dict[str, float]] = {
    pmwg.DDM: {"a": 0.5, "v": 1.0, "t0": -1.2},
    pmwg.LBA: {"b": -0.2, "A": -0.4, "v_match": 1.1, "v_mismatch": 0.2, "t0": -1.6},
    pmwg.RDM: {"b": 0.0, "A": -0.7, "v_match": 1.1, "v_mismatch": 0.2, "t0": -1.6},
    pmwg.LNR: {"m_match": -0.9, "m_mismatch": -0.2, "s": -0.5, "t0": -1.4},
}


@dataclass(frozen=True)
class Study:
    model: Any
    mistake: dict[str, Any]  # the options of a control, which must fail

    @property
    def prior(self) -> pmwg.Prior:
        means = MEANS[type(self.model)] | ({"sz": -0.5, "st0": -1.9} if self.model.free else {})
        return pmwg.Prior(mean=means, sd=0.2, scale=0.2, df=10)

    def simulate(self, rng: np.random.Generator) -> tuple[xr.Dataset, pl.DataFrame]:
        truth = pmwg.draw_truth(self.model, DESIGN, prior=self.prior, seed=rng)
        return truth, pmwg.simulate(self.model, DESIGN, truth["alpha"], seed=rng)

    def fit(self, trials: pl.DataFrame, seed: int, **mistake: Any) -> xr.DataTree:
        model = replace(self.model, **mistake)
        kept = trials if model.deadline else trials.drop_nulls("resp")
        short: dict[str, Any] = {"chains": 1, "ess": 100, "rhat": 1.05, "limit": 20_000}
        return pmwg.fit(model, kept, prior=self.prior, seed=seed, checkpoint=False, **short)

    def fit_wrongly(self, trials: pl.DataFrame, seed: int) -> xr.DataTree:
        return self.fit(trials, seed, **self.mistake)


STUDIES = {
    "Mixed design with a covariate": Study(
        replace(DDM, formula={"a": "group * cue", "v": "x", "t0": "x"}, shared="t0_x"),
        {"formula": {"a": "group * C(cue, contr.sum)", "v": "x", "t0": "x"}},
    ),
    "Deadline": Study(replace(DDM, deadline=1.2), {"deadline": False}),
    "Window": Study(replace(LBA, trimmed=(0.35, 0.9)), {"trimmed": False}),
    "Coarse clock": Study(replace(LBA, resolution=0.1), {"resolution": False}),
}
OTHER_MODELS = {
    "RDM": Study(pmwg.RDM(stimulus="stim", **AS_STATED), {"fixed": {"s": 1.2}}),
    "LNR": Study(pmwg.LNR(stimulus="stim", **AS_STATED), {"contaminant": 0}),
    "DDM with sz and st0": Study(replace(DDM, fixed={}, free=["sz", "st0"]), {"contaminant": 0}),
}


def quantities(parameters: xr.Dataset, trials: pl.DataFrame) -> xr.Dataset:
    """Every group mean, and the SD and first subject's value of the first three parameters."""
    found = {f"mean {k}": x for k, x in enumerate(_along_last(parameters["theta_mu"]))}
    for i in range(3):
        found[f"SD {i}"] = parameters["theta_sig"].variable[..., i, i] ** 0.5
        found[f"subject's {i}"] = parameters["alpha"].variable[..., 0, i]
    return xr.Dataset(found)


def _along_last(values: xr.DataArray) -> list[xr.Variable]:
    return [values.variable[..., k] for k in range(values.shape[-1])]


def verdict(name: str, count: int, is_control: bool, workers: int | None = None) -> dict[str, Any]:
    study = (STUDIES | OTHER_MODELS)[name]
    fit = study.fit_wrongly if is_control else study.fit
    results = replicates.run(
        "ranks", study.simulate, fit, quantities, replicates=count, seed=1, workers=workers
    )
    checks = calibration.check(results).select(
        quantities=pl.len(),
        least_coverage=pl.min("coverage90"),
        most_coverage=pl.max("coverage90"),
        least_p=pl.min("p"),
        uniform=pl.all("uniform"),
    )
    counts = calibration.outcomes(results).row(0, named=True)
    return {"study": name, "is_control": is_control} | counts | checks.row(0, named=True)


def new_lba_studies() -> pl.DataFrame:
    """Chapter 4's longer run of the LBA again, on other data sets."""
    steps = lba_study.simulate, lba_study.fit, lba_study.quantities
    return calibration.check(replicates.run("04-lba", *steps, replicates=1000, seed=3))


def compare(studies: Iterable[str] = STUDIES) -> pl.DataFrame:
    counts = {False: REPLICATES, True: CONTROL_REPLICATES}
    return pl.DataFrame(
        verdict(name, n, control) for name in studies for control, n in counts.items()
    )
