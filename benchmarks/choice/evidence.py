"""The evidence: its error over repeated fits of the post's data, and its cost on real trials."""

from functools import partial
from typing import Any

import polars as pl

from benchmarks.real import files
from benchmarks.timing import REFERENCE, Row, timed
from scripts import nuts, pmwg
from scripts.pmwg.models.options import AnyModel

REPEATS = 30
BY_CUE = {
    "LBA": pmwg.LBA(vary={"b": "condition"}, stimulus="stim"),
    "RDM": pmwg.RDM(vary={"b": "condition"}, stimulus="stim"),
    "LNR": pmwg.LNR(vary={"m": "condition"}, stimulus="stim"),
    "DDM": pmwg.DDM(vary={"a": "condition"}, stimulus="stim"),
    "DDM with sz and st0": pmwg.DDM(vary={"a": "condition"}, stimulus="stim", free=["sz", "st0"]),
}


def repeated() -> pl.DataFrame:
    """Each run has a fit of its own. The first, which compiles, is left out."""
    trials = pmwg.read_trials(REFERENCE / "blog-trials.csv")
    runs = [{"seed": seed} | _run(nuts.MODEL, trials, seed) for seed in range(REPEATS + 1)]
    return pl.DataFrame(runs[1:])


def of_each_model() -> pl.DataFrame:
    """Forstmann's trials, at the defaults and under the realistic prior."""
    if note := files.absent("forstmann"):
        return pl.DataFrame([note])
    trials, rows = files.read("forstmann"), []
    for name, model in BY_CUE.items():
        _run(model, trials.filter(pl.col("subject") <= 2), 0, prior=pmwg.RealisticPrior())
        for label, prior in {"default": None, "realistic": pmwg.RealisticPrior()}.items():
            rows.append({"model": name, "prior": label} | _run(model, trials, 1, prior=prior))
    return pl.DataFrame(rows)


def _run(model: AnyModel, trials: pl.DataFrame, seed: int, **options: Any) -> Row:
    fit, fit_s = timed(partial(pmwg.fit, model, trials, seed=seed, threads=1, **options))
    found, evidence_s = timed(partial(pmwg.evidence, fit, seed=seed, threads=1))
    return found.row(0, named=True) | {"fit_s": fit_s, "evidence_s": evidence_s}
