"""Log-likelihoods of 100 particles for 300 trials on one thread, beside R's packages."""

import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import REFERENCE, Row, run_r, skipped
from scripts import nuts, pmwg
from scripts.pmwg.models.options import AnyModel

PARTICLES = 100


def compare() -> pl.DataFrame:
    trials = pmwg.read_trials(REFERENCE / "blog-trials.csv").filter(subject=1)
    lba = [0.07, 0.46, 0.59, 0.05, 0.81, 0.21, -1.75]
    ddm = [0.6, -0.5, 0.0, -0.5, -1.3]
    peers = {"EMC2": "EMC2-likelihood", "rtdists": "rtdists-likelihood"}
    rows = _rows("LBA", nuts.MODEL, trials, lba, peers)
    peers = {"fddm": "fddm-likelihood", "rtdists": "rtdists-diffusion-likelihood"}
    rows += _rows("Diffusion", pmwg.DDM(contaminant=0), trials, ddm, peers)
    full = pmwg.DDM(contaminant=0, free=["sz", "st0"])
    peers = {"rtdists": "rtdists-diffusion-likelihood"}
    rows += _rows("Diffusion with sz and st0", full, trials, [*ddm[:4], -1.0, -2.0, -1.5], peers)
    rdm = pmwg.RDM(vary={"b": "condition"}, contaminant=0)
    rows += _rows("RDM", rdm, trials, lba, {"EMC2": "EMC2-RDM-likelihood"})
    lnr = [-0.2, 0.5, -0.5, -1.75]
    rows += _rows("LNR", pmwg.LNR(contaminant=0), trials, lnr, {"EMC2": "EMC2-LNR-likelihood"})
    return pl.from_dicts(rows, ["work", "contender", "ns_per_trial", "loglik", "note"])


def _rows(
    work: str, model: AnyModel, trials: pl.DataFrame, centre: list[float], peers: dict[str, str]
) -> list[Row]:
    """`loglik`, the sum over particles, shows that the contenders computed the same thing."""
    likelihood = model.bind(trials)
    alpha = np.random.default_rng(1).normal(centre, 0.05, (PARTICLES, 1, len(centre)))
    total, ns = likelihood(alpha).sum(), 1e9 / PARTICLES / len(trials)
    times = timeit.repeat(lambda: likelihood(alpha), timer=time.thread_time, repeat=7, number=100)
    rows: list[Row] = [
        {"contender": "ours", "ns_per_trial": min(times) / 100 * ns, "loglik": total}
    ]
    with tempfile.TemporaryDirectory() as folder:
        trials.write_csv(data := Path(folder, "trials.csv"))
        pl.DataFrame(alpha[:, 0], likelihood.parameters).write_csv(file := Path(folder, "x.csv"))
        for package, job in peers.items():
            row = skipped(package)
            if words := run_r(package, "peers.R", job, data, file):
                seconds, version, loglik = words
                row = {
                    "ns_per_trial": float(seconds) * ns,
                    "loglik": float(loglik),
                    "note": version,
                }
            rows.append({"contender": package} | row)
    return [{"work": work} | row for row in rows]
