"""What the comparisons share: the clock, the table of results, and the way to R."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import polars as pl

from scripts import stan

HERE = Path(__file__).parent
REFERENCE = HERE.parent / "tests" / "reference"
SEEDS = (1, 2, 3)
SCHEMA = pl.Schema(
    dict.fromkeys(["work", "contender"], pl.String)
    | dict.fromkeys(["cpu_s", "compile_s", "ess", "ess_per_s", "rhat"], pl.Float64)
    | {"note": pl.String}
)

type Row = dict[str, Any]


def timed[T](work: Callable[[], T]) -> tuple[T, float]:
    """A result and its CPU seconds, those of child processes included."""
    before = sum(os.times()[:4])
    return work(), sum(os.times()[:4]) - before


def compile_time(program: Path) -> float:
    """CPU seconds to compile a Stan program from nothing."""
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, SFR_HOME=home):
        return timed(partial(stan.build, program))[1]


def score(mixing: pl.DataFrame, seconds: float) -> Row:
    """The least bulk ESS and the largest R-hat in a table, and what they cost."""
    ess, rhat = mixing.select(pl.min("ess_bulk"), pl.max("rhat")).row(0)
    return {"cpu_s": seconds, "ess": ess, "ess_per_s": ess / seconds, "rhat": rhat}


def median(runs: list[Row]) -> Row:
    """The run of median efficiency."""
    return sorted(runs, key=lambda run: run["ess_per_s"])[len(runs) // 2]


def run_r(package: str, script: str, *arguments: object) -> list[str] | None:
    """The words on the last line that a script prints, or None without R and that package."""
    # R compiles with the system's tools, which this environment's would shadow.
    folders = [f for f in os.environ["PATH"].split(os.pathsep) if not f.startswith(sys.prefix)]
    env = {k: v for k, v in os.environ.items() if k in ("HOME", "TMPDIR") or k.startswith("R_")}
    env |= {"PATH": os.pathsep.join(folders), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    rscript = shutil.which("Rscript", path=env["PATH"])
    probe = ["-e", f"stopifnot(nzchar(system.file(package = '{package}')))"]
    if not rscript or subprocess.run([rscript, *probe], env=env, capture_output=True).returncode:
        return None
    command = [rscript, str(HERE / script), *map(str, arguments)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{package} failed:\n{done.stderr[-2000:]}")
    return done.stdout.splitlines()[-1].split()


def skipped(package: str) -> Row:
    return {"note": f"skipped: {package} is not installed"}
