"""A fit that a released version saved still opens, predicts and extends."""

import numpy as np
import polars as pl
import pytest
import xarray as xr
from conftest import ROOT

from scripts import pmwg

# Version 1.0.0 saved this fit of the model, trials and prior below, with `seed=1, chains=2, ess=30,
# rhat=1.1`. It must never be made anew. One label is spelt with a combining accent.
FILE = ROOT / "tests/reference/fit-format-1.nc"
MODEL, PRIOR = pmwg.LBA(fixed={"A": 1.5, "v2": 1.3}), pmwg.Prior(sd=2)
TRIALS = (
    pl.read_csv(ROOT / "tests/reference/blog-trials.csv")
    .filter(pl.col("subject") <= 2)
    .with_columns(pl.col("subject").replace_strict({1: "E\u0301va", 2: "Zoe"}))
)


def test_it_opens_whole():
    fit = pmwg.load(FILE)
    xr.testing.assert_identical(fit, xr.load_datatree(FILE, engine="h5netcdf"))
    medians = np.log(pmwg.derived(fit)["median"]).mean(["chain", "draw"])
    assert medians.values == pytest.approx([0.38033347, 0.73613505, -2.59174926])


def test_it_predicts_each_subjects_own_trials():
    predicted = pmwg.predict(MODEL, TRIALS, pmwg.load(FILE), draws=100)
    simulated = predicted.posterior_predictive["rt"].values.reshape(100, 2, -1)
    medians = np.median(simulated, axis=2)
    observed = np.median(TRIALS["rt"].to_numpy().reshape(2, -1), axis=1)
    assert (abs(medians.mean(axis=0) - observed) < 3 * medians.std(axis=0)).all()
    assert (abs(medians.mean(axis=0) - observed[::-1]) > 3 * medians.std(axis=0)).all()


def test_it_extends():
    old = pmwg.load(FILE)
    new = pmwg.fit(MODEL, TRIALS, prior=PRIOR, resume=FILE, draws=400, ess=30, rhat=1.1)
    assert new.posterior.sizes["draw"] >= 400
    assert new.posterior["theta_mu"][:, :200].equals(old.posterior["theta_mu"])
    with pytest.raises(ValueError, match="cannot be continued"):
        pmwg.fit(MODEL, TRIALS, resume=FILE)


def test_it_gains_its_model_and_trials_when_extended_in_place(tmp_path):
    old = pmwg.load(FILE)
    with pytest.raises(ValueError, match="version 1.0.0.* Pass the model"):
        pmwg.predict(old)
    old["observed_data"] = mine = xr.Dataset({"rt": ("row", [432.0, 610.0])})
    pmwg.save(old, file := tmp_path / "fit.nc")
    pmwg.fit(MODEL, TRIALS, prior=PRIOR, seed=1, chains=2, ess=30, rhat=1.1, checkpoint=file)
    new = pmwg.load(file)
    assert new.posterior["theta_mu"][:, :200].equals(old.posterior["theta_mu"])
    assert pmwg.model_of(new) == MODEL and pmwg.trials_of(new)["rt"].equals(TRIALS["rt"])
    assert new[f"observed_data_after_block_{old.attrs['blocks']}"].to_dataset().equals(mine)
