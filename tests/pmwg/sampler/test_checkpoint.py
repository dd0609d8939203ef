"""Saving and checkpoints lose no work, and replace nothing that is not ours."""

import os
import resource
import signal
import subprocess
import sys
import time
from functools import partial

import arviz as az
import polars as pl
import pytest
import xarray as xr
from conftest import ROOT
from few_trials import FEW, lognormal, quick

from scripts import nuts, pmwg
from scripts.pmwg.io import saving
from scripts.pmwg.sampler import adaptation, chains, checkpoint

pytestmark = pytest.mark.usefixtures("checkpoints")


def test_a_saved_fit_opens_and_extends(small, tmp_path):
    pmwg.save(small, tmp_path / "my fit.nc")
    opened = pmwg.load(tmp_path / "my fit.nc")
    xr.testing.assert_identical(opened, small)
    assert az.from_netcdf(tmp_path / "my fit.nc").posterior["subject"][0] == "é1"
    longer = quick(FEW, resume=opened, draws=small.posterior.sizes["draw"] + 200)
    start = longer.posterior.to_dataset().head(draw=small.posterior.sizes["draw"])
    assert longer.posterior.sizes["draw"] > start.sizes["draw"]
    xr.testing.assert_equal(start, small.posterior.to_dataset())


@pytest.mark.parametrize(
    "change",
    [
        {"trials": FEW.with_columns(pl.col("rt") + 0.001)},
        {"prior": pmwg.Prior(sd=2)},
        {"model": pmwg.LBA(vary={"b": "condition"})},
        {"seed": 5},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_runs_checkpoint_is_refused_and_kept(small, tmp_path, change):
    pmwg.save(small, file := tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="cannot be continued"):
        pmwg.fit(**{"model": nuts.MODEL, "trials": FEW} | change, checkpoint=file)
    xr.testing.assert_identical(pmwg.load(file), small)


def test_a_fit_resumes_from_every_one_of_its_checkpoints(small, tmp_path, monkeypatch):
    files, write, stage_of = [], saving.write, {}

    def keep(fit, path, private):
        stage = fit.attrs["blocks"], "block_posterior" in fit
        if stage_of.setdefault(stage, fit) is fit:
            files.append(tmp_path / f"{len(files)}.nc")
            write(fit, files[-1])

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "SECONDS", -1)
        patch.setattr(saving, "write", keep)
        quick(FEW)
    assert {(0, False), (0, True), (1, False), (1, True), (2, True)} <= set(stage_of)
    for file in files:
        with pytest.raises(ValueError, match="has not converged"):
            pmwg.load(file)
        xr.testing.assert_identical(quick(FEW, checkpoint=file), small)


def test_a_file_that_is_no_fit_is_not_overwritten(tmp_path):
    (file := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="not a saved fit"):
        quick(FEW, checkpoint=file)
    assert file.read_text() == "mine"


LONG_FIT = """
import pathlib, sys
from scripts import nuts, pmwg
from scripts.pmwg.sampler import checkpoint
checkpoint.SECONDS = 0
checkpoint.user_cache_path = lambda name: pathlib.Path(sys.argv[2])
pmwg.fit(nuts.MODEL, pmwg.read_trials(sys.argv[1]), ess=50, rhat=1.1, draws=300)
"""


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill"])
def test_an_interrupted_fit_resumes_to_the_same_draws(blow, tmp_path, checkpoints, monkeypatch):
    FEW.write_csv(data := tmp_path / "trials.csv")
    command = [sys.executable, "-c", LONG_FIT, data, checkpoints]
    allow = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL, preexec_fn=allow) as child:
        while child.poll() is None and not list(checkpoints.glob("[!.]*.nc")):
            time.sleep(0.01)
        child.send_signal(blow)
    assert child.returncode != 0
    whole = quick(FEW, draws=300, checkpoint=False)
    monkeypatch.delattr(adaptation.Adaptation, "start")  # so it cannot begin again
    xr.testing.assert_identical(quick(FEW, draws=300), whole)


def test_ctrl_c_within_a_block_keeps_its_sweeps(monkeypatch):
    calls = 0

    def density(x, trials):
        nonlocal calls
        calls += 1
        if calls == interrupt_at:
            raise KeyboardInterrupt
        return lognormal(x, trials)

    def calls_to_finish():
        nonlocal calls
        calls = 0
        model = pmwg.Model({"m": "identity", "s": "log"}, density)
        return pmwg.fit(model, FEW[::30], chains=1, burn=1000, ess=10, rhat=2), calls

    monkeypatch.setattr(chains, "STEP_SECONDS", 0.02)
    interrupt_at = None
    whole, all_calls = calls_to_finish()
    interrupt_at = all_calls // 3
    with pytest.raises(KeyboardInterrupt):
        calls_to_finish()
    (file,) = checkpoint.user_cache_path("pmwg").iterdir()
    assert pmwg.load(file, unconverged=True).attrs["blocks"] == 0
    interrupt_at = None
    resumed, further_calls = calls_to_finish()
    xr.testing.assert_identical(resumed, whole)
    assert further_calls < 0.8 * all_calls


@pytest.mark.parametrize("name", ["trials.csv", "other.nc"])
def test_save_replaces_a_fit_and_nothing_else(small, tmp_path, name):
    FEW.write_csv(tmp_path / "trials.csv")
    xr.Dataset(attrs={"format": 1}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    before = (tmp_path / name).read_bytes()
    with pytest.raises(FileExistsError, match="left alone"):
        pmwg.save(small, tmp_path / name)
    assert (tmp_path / name).read_bytes() == before

    pmwg.save(pmwg.predict(nuts.MODEL, FEW, small, draws=4), file := tmp_path / "fit.nc")
    file.chmod(0o640)
    (link := tmp_path / "latest.nc").symlink_to(file)
    pmwg.save(small, link)
    assert pmwg.load(file).identical(small) and file.stat().st_mode & 0o777 == 0o640


def test_a_tilde_is_the_home_folder(small, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    pmwg.save(small, "~/fits/saved.nc")
    quick(FEW, resume="~/fits/saved.nc", checkpoint="~/kept.nc")
    assert pmwg.load("~/kept.nc").identical(small)
    made = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")}
    assert made == {"home", "home/fits", "home/fits/saved.nc", "home/kept.nc"}


def test_a_named_checkpoint_keeps_what_was_added_to_it(small, tmp_path):
    mine = small.copy(deep=True)
    mine.attrs["note"] = "pilot"
    mine["ages"] = xr.Dataset({"age": ("person", [20, 30, 40])})
    mine["posterior/weight"] = xr.DataArray([1.0, 2.0, 3.0], dims="subject")
    mine["posterior/twice"] = 2 * mine["posterior/theta_mu"]
    mine["posterior/more"] = xr.DataTree(xr.Dataset({"thrice": 3 * mine["posterior/theta_mu"]}))
    mine["posterior/alpha"].attrs["units"] = "log"
    pmwg.save(mine, file := tmp_path / "fit.nc")
    written = file.stat().st_mtime_ns
    quick(FEW, checkpoint=file)
    assert file.stat().st_mtime_ns == written

    longer = quick(FEW, checkpoint=file, draws=small.posterior.sizes["draw"] + 100)
    kept = pmwg.load(file)
    assert kept["posterior/alpha"].equals(longer["posterior/alpha"])
    assert kept.attrs["note"] == "pilot" and kept["posterior/alpha"].attrs == {"units": "log"}
    assert all(kept[name].identical(mine[name]) for name in ("ages", "posterior/weight"))
    earlier = kept[f"posterior_after_block_{small.attrs['blocks']}"]
    assert earlier["twice"].identical(mine["posterior/twice"])
    assert earlier["more/thrice"].identical(mine["posterior/more/thrice"])
    assert pmwg.predict(nuts.MODEL, FEW, kept, draws=8).posterior.sizes["draw"] == 2


def test_a_named_checkpoints_folder_is_tried_before_the_fit(tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    monkeypatch.delattr(adaptation.Adaptation, "start")
    with pytest.raises(OSError, match="No checkpoint can be written"):
        quick(FEW, checkpoint=tmp_path / "a file/fit.nc")


@pytest.mark.parametrize("fault", ["unwritable", "full", "full, and named"])
def test_a_fit_outlives_its_checkpoint(small, checkpoints, monkeypatch, fault):
    monkeypatch.setattr(checkpoint, "SECONDS", -1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    if fault == "unwritable":
        checkpoints.touch()
    else:
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.warns(UserWarning, match="its checkpoint failed") as caught:
            fit = quick(FEW, checkpoint=checkpoints / "fit.nc" if "named" in fault else True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert fit.identical(small) and len(caught) == 1
    assert not list(checkpoints.glob("*"))


def test_automatic_checkpoints_are_private_and_neither_linger_nor_block(
    small, checkpoints, monkeypatch
):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(chains.Chains, "step", interrupt)
        quick(FEW)
    (file,) = checkpoints.iterdir()
    assert file.stat().st_mode & 0o077 == checkpoints.stat().st_mode & 0o077 == 0

    file.write_bytes(file.read_bytes()[:5000])
    key = "0" * 32
    for name in (f"{key}.nc", f".{key}.nc.{key}.tmp", f".{key}.nc.{key}.nc", "mine.nc"):
        (checkpoints / name).touch()
        os.utime(checkpoints / name, (0, 0))
    (recent := checkpoints / f"{'1' * 32}.nc").touch()
    assert quick(FEW).identical(small)
    assert set(checkpoints.iterdir()) == {recent, checkpoints / "mine.nc"}
