"""Wall-clock times: what a new process spends on compiling, and what a second core saves."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import polars as pl

from benchmarks.cases import CASES, posts
from benchmarks.timing import HERE, REFERENCE, SEEDS
from scripts import pmwg

FIRST_CALL = """
import sys, time
began = time.perf_counter()
from scripts import pmwg
trials, times = pmwg.read_trials(sys.argv[1]).head(900), [time.perf_counter()]
for _ in range(2):
    pmwg.fit(pmwg.LBA(vary={"b": "condition"}), trials, ess=10, rhat=9, checkpoint=False)
    times.append(time.perf_counter())
print(times[0] - began, (times[1] - times[0]) - (times[2] - times[1]))
"""


def startup() -> pl.DataFrame:
    """How much longer a process's first fit takes than its second."""
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for work in ("First process", "Later processes"):
            command = [sys.executable, "-c", FIRST_CALL, str(REFERENCE / "blog-trials.csv")]
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            words = subprocess.check_output(command, env=env, cwd=HERE.parent).split()
            rows.append((work, *map(float, words)))
    return pl.DataFrame(rows, ["work", "import_s", "compile_s"], orient="row")


def cores() -> pl.DataFrame:
    """The same fits, draw for draw, on one thread and on two. It needs an idle machine."""
    large = "20 subjects by 3,000 trials"
    rows = []
    for work, (model, trials, _) in {"blog-trials.csv": posts(), large: CASES[large]()}.items():
        pmwg.fit(model, trials.head(300), ess=10, rhat=9, checkpoint=False)
        seconds: dict[int, list[float]] = {1: [], 2: []}
        for seed in SEEDS:
            for threads, times in seconds.items():
                began = time.perf_counter()
                pmwg.fit(model, trials, seed=seed, threads=threads, checkpoint=False)
                times.append(time.perf_counter() - began)
        one, two = (statistics.mean(times) for times in seconds.values())
        rows.append((work, one, two, one / two))
    return pl.DataFrame(rows, ["work", "one_core_s", "two_cores_s", "gain"], orient="row")
