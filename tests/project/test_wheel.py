"""The sampler, installed by pip in a clean environment far from the project."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT, commit_all, files

USE = """
import shutil
from importlib.util import find_spec

import numpy as np
import pmwg
import polars as pl

assert not any(map(find_spec, ["scripts", "cmdstanpy", "matplotlib", "plotnine", "jupyter_core"]))
assert not shutil.which("quarto")

model = pmwg.LBA()
design = pl.DataFrame({"subject": np.arange(6).repeat(200)})
mu = {"b": 0.0, "A": -0.7, "v1": 1.0, "v2": 0.3, "t0": -1.5}
truth = pmwg.draw_truth(model, design, mu=mu, sigma=0.02 * np.eye(5), seed=1)
pmwg.simulate(model, design, truth["alpha"], seed=2).write_csv("trials.csv")
pmwg.save(pmwg.fit(model, pmwg.read_trials("trials.csv"), seed=3), "fit.nc")

draws = pmwg.load("fit.nc").posterior["theta_mu"]
z = (draws.mean(("chain", "draw")) - truth["theta_mu"]) / draws.std(("chain", "draw"))
assert z.size == 5 and abs(z).max() < 4, z
"""


@pytest.mark.skipif("CI" not in os.environ, reason="installs from PyPI; set CI to run it")
@pytest.mark.slow
def test_the_sampler_installs_alone(tmp_path, shown):
    source, environment = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT / "scripts", source / "scripts", ignore=shutil.ignore_patterns("__pyc*"))
    for name in ("pyproject.toml", "LICENSE"):
        shutil.copy(ROOT / name, source)
    commit_all(source)
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)

    def python(*arguments, cwd=tmp_path, env=None):
        command = [environment / "bin/python", "-I", *arguments]
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def install(command):
        python("-m", "pip", "uninstall", "-y", "pmwg")
        pinned = ["--no-compile", "-c", ROOT / "requirements.txt"]
        python("-m", *shlex.split(command), *pinned, cwd=source)
        (package,) = environment.glob("lib/*/site-packages/pmwg")
        assert files(package) == files(source / "scripts/pmwg")

    python("-m", "pip", "wheel", "--no-deps", source)
    (wheel,) = tmp_path.glob("pmwg-*-py3-none-any.whl")
    install(f"pip install {wheel}")
    install(shown.next())
    install(shown.next({"file:///path/to/simulate-fit-recover": source.as_uri()}))
    python("-c", USE, env={"HOME": str(tmp_path), "PATH": str(environment / "bin")})
