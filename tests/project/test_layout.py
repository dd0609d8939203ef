"""The rules of docs/contributing.qmd, and the import paths that the released manual shows."""

import re
import subprocess
import sys
from collections import Counter
from importlib import import_module

import pytest
from conftest import ROOT

SOURCES = {path: path.read_text() for path in ROOT.glob("scripts/**/*.py")}
RELEASED = {
    "calibration": "check outcomes plot_ranks recovery",
    "coretta": "summaries",
    "durations": "read_durations",
    "helpers": "cached save_result summarise",
    "plots": "few_ticks half_eye long quantile_check",
    "pmwg": "DDM LBA ConvergenceError DataError Model Prior derived diagnose draw_truth fit load "
    "log_likelihood predict read_trials save simulate",
    "replicates": "run streams",
    "report": "Stopped account listed source",
    "response_times": "MEANINGS PERCENTS beside convergence quantiles read_study replicas",
    "stan": "diagnose sample",
    "style": "BLUE GREY Prose table text use_theme",
    "vowels": "MARGINAL POPULATION PRIORS TIGHTER_PRIORS condense counts design draw_prior "
    "in_words lengthening own_ratios predict predictive_check quantiles ratios settings "
    "stan_data voiceless",
}


@pytest.mark.parametrize("module", RELEASED)
def test_a_released_name_keeps_its_import_path(module):
    found = import_module(f"scripts.{module}")
    assert [name for name in RELEASED[module].split() if not hasattr(found, name)] == []


def test_the_helpers_and_stan_load_no_sampler():
    code = "import sys, scripts.helpers, scripts.stan; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert not re.findall(r" numba|pmwg\.(?:sampler|models|group)", loaded)
    assert "scripts.helpers" in loaded


def test_one_module_reads_the_environment():
    readers = [path.name for path, code in SOURCES.items() if re.search(r"os\.(get)?env", code)]
    assert readers == ["paths.py"]


def test_no_folder_holds_more_than_fifteen_modules():
    modules = [*SOURCES, *ROOT.glob("tests/**/*.py"), *ROOT.glob("benchmarks/*.py")]
    sizes = Counter(path.parent for path in modules)
    assert {folder: size for folder, size in sizes.items() if size > 15} == {}
