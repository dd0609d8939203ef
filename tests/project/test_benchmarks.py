"""The benchmarks measure what they say, and report an absent peer as skipped."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import xarray as xr
from conftest import copy_of, shell
from scipy import stats

from benchmarks import published, ranks, timing, vowel_ranks
from benchmarks import vowels as benchmark
from benchmarks.real import diffusion, files, fits
from scripts import paths, stan, words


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
    design = words.Design(words.Model("voicing"), words.word_list({"A": 2}, 2, 1).with_columns(y=1))
    assert benchmark.brms(design, 10) == ({"note": "skipped: brms is not installed"}, None)


@pytest.mark.slow
def test_the_command_writes_a_table(tmp_path, shown):
    project = copy_of(tmp_path, "benchmarks", "tests/reference")
    (file := project / "benchmarks/results/likelihood.csv").unlink()
    shell(project, shown.next())
    for work in pl.read_csv(file).partition_by("work"):
        ours, *peers = work.rows(named=True)
        assert ours["ns_per_trial"] > 0
        precision = 1e-3 if "sz" in ours["work"] else 1e-6  # the first is rtdists's default
        for peer in peers:
            expected = pytest.approx(ours["loglik"], rel=precision)
            assert "skipped" in peer["note"] or peer["loglik"] == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "study", ["Mixed design with a covariate", "Deadline", "Window", "RDM", "LNR"]
)
def test_ranks_are_uniform_for_the_right_model_alone(study, monkeypatch, tmp_path):
    """The clock is left to the benchmark, since its control is slow to converge."""
    monkeypatch.setattr(paths, "CACHE", tmp_path)
    right, control = (ranks.verdict(study, 30, is_control) for is_control in (False, True))
    assert right["failed"] == control["failed"] == 0
    assert right["least_p"] > 0.002 / right["quantities"] > control["least_p"]


def test_a_published_comparison_is_skipped_without_its_file(monkeypatch, tmp_path):
    monkeypatch.setattr(files, "RAW", tmp_path)
    assert published.compare()["note"].str.starts_with("skipped").to_list() == [True] * 4
    for table in (fits.compare(), fits.subsets(), diffusion.compare()):
        assert table["note"].str.starts_with("skipped").all()


def test_runs_that_miss_a_tail_stand_out_against_a_long_one():
    rng = np.random.default_rng(1)
    runs, long = rng.normal(size=(5, 50, 4, 200)), rng.normal(size=(50, 4, 2000))
    assert fits.against(list(runs), long)["z_rms"] == pytest.approx(1, abs=4 / np.sqrt(2 * 100))
    assert fits.against(list(runs), long)["z_max"] < 4.2
    runs[:, 0] *= 0.8
    assert fits.against(list(runs), long)["z_max"] > 4.2


@pytest.mark.slow
def test_ranks_with_words_are_uniform_for_the_right_model_alone(monkeypatch, tmp_path):
    monkeypatch.setattr(paths, "CACHE", tmp_path)
    right, control = vowel_ranks.with_words(40, 12).partition_by("study")
    assert right["replicates"].min() == 40
    assert right["p"].min() > 0.002 / len(right) > control["p"].min()


@pytest.mark.slow
def test_the_report_finds_no_effect_that_is_only_words(monkeypatch, tmp_path):
    monkeypatch.setattr(paths, "CACHE", tmp_path)
    with_words, without = 20 * vowel_ranks.null_studies(20)["excluded"]
    assert with_words <= stats.binom(20, 0.1).isf(0.002) < without
