"""The benchmarks measure what they say, and report an absent peer as skipped."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import xarray as xr
from conftest import copy_of, shell

from benchmarks import published, ranks, timing
from benchmarks import vowels as benchmark
from scripts import paths, stan


def test_the_time_of_a_child_process_counts():
    spin = "import time\nwhile time.process_time() < 0.3: pass"
    assert timing.timed(lambda: subprocess.run([sys.executable, "-c", spin]))[1] >= 0.28


def test_the_worst_variable_sets_the_score():
    draws = np.random.default_rng(1).normal(size=(4, 1000))
    variables = {"free": draws, "sticky": draws[:, :100].repeat(10, axis=1)}
    posterior = xr.Dataset({k: (["chain", "draw"], v) for k, v in variables.items()})
    score = timing.score(stan.mixing(posterior), 2)
    assert score["ess_per_s"] == pytest.approx(400 / 2, rel=0.3)


def test_without_r_brms_is_skipped(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert benchmark.brms(pl.DataFrame({"y": [1]}), 10) == {
        "note": "skipped: brms is not installed"
    }


@pytest.mark.slow
def test_the_command_writes_a_table(tmp_path, shown):
    project = copy_of(tmp_path, "benchmarks", "tests/reference")
    (file := project / "benchmarks/results/likelihood.csv").unlink()
    shell(project, shown.next())
    for work in pl.read_csv(file).partition_by("work"):
        ours, *peers = work.rows(named=True)
        assert ours["ns_per_trial"] > 0
        for peer in peers:
            assert "skipped" in peer["note"] or peer["loglik"] == pytest.approx(ours["loglik"])


@pytest.mark.slow
@pytest.mark.parametrize("study", ["Mixed design with a covariate", "Deadline", "Window"])
def test_ranks_are_uniform_for_the_right_model_alone(study, monkeypatch, tmp_path):
    """The clock is left to the benchmark, since its control is slow to converge."""
    monkeypatch.setattr(paths, "CACHE", tmp_path)
    right, control = (ranks.verdict(study, 30, is_control) for is_control in (False, True))
    assert right["failed"] == control["failed"] == 0
    assert right["least_p"] > 0.002 / right["quantities"] > control["least_p"]


def test_a_published_comparison_is_skipped_without_its_file(monkeypatch, tmp_path):
    monkeypatch.setattr(published, "RAW", tmp_path)
    assert published.compare()["note"].str.starts_with("skipped").to_list() == [True] * 4
