"""The benchmarks measure what they say, and report an absent peer as skipped."""

import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
import xarray as xr

from benchmarks import __main__ as command
from benchmarks import timing
from benchmarks import vowels as benchmark
from scripts import coretta, stan, vowels


def test_the_time_of_a_child_process_counts():
    spin = "import time\nwhile time.process_time() < 0.3: pass"
    assert timing.timed(lambda: subprocess.run([sys.executable, "-c", spin]))[1] >= 0.28


def test_the_worst_variable_sets_the_score():
    draws = np.random.default_rng(1).normal(size=(4, 1000))
    variables = {"free": draws, "sticky": draws[:, :100].repeat(10, axis=1)}
    posterior = xr.Dataset({k: (["chain", "draw"], v) for k, v in variables.items()})
    score = timing.score(stan.mixing(posterior), 2)
    assert score["ess_per_s"] == pytest.approx(400 / 2, rel=0.3)


def test_the_row_by_row_program_runs_at_the_originals_settings(monkeypatch):
    rng = np.random.default_rng(1)
    tokens = vowels.design({"A": 3}, 4, rng, ("A",))
    tokens = vowels.predict(vowels.draw_prior(vowels.TIGHTER_PRIORS, tokens, rng), tokens, rng)
    monkeypatch.setattr(benchmark, "compile_time", lambda program: 1.0)
    monkeypatch.setattr(stan, "run", run := Mock(wraps=stan.run))
    assert benchmark.row_by_row(tokens, 20)["note"].startswith("4 chains of 20 warm-up")
    original = {"chains": 4, "adapt_delta": 0.99, "max_treedepth": 12}
    assert {name: run.call_args.kwargs[name] for name in original} == original


def test_without_r_brms_is_skipped(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert benchmark.brms(pl.DataFrame({"y": [1]}), 10) == {
        "note": "skipped: brms is not installed"
    }


def test_without_the_raw_files_only_the_peers_are_skipped(monkeypatch):
    def count(cells):
        return {"ess": cells["n"].sum(), "note": f"{cells['participant'].n_unique()} speakers"}

    monkeypatch.setattr(coretta, "load", lambda: None)
    monkeypatch.setattr(benchmark, "compile_time", lambda program: 1.0)
    monkeypatch.setattr(benchmark, "ours", count)
    result = benchmark.compare()
    assert result["ess"].to_list() == [3142, None, None, 31420]
    assert result["note"].str.head(7).to_list() == ["32 spea", "skipped", "skipped", "320 spe"]


def test_the_command_writes_a_table(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(command, "HERE", tmp_path)
    monkeypatch.setattr(sys, "argv", ["benchmarks", "likelihood"])
    command.main()
    table = pl.read_csv(tmp_path / "results" / "likelihood.csv")
    assert (table.filter(contender="ours")["ns_per_trial"] > 0).to_list() == [True, True]
    assert table["note"].drop_nulls().str.starts_with("skipped").to_list() == [True] * 3
