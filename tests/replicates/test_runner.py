"""The runner gives the same rows however the work is divided, interrupted or added to."""

import os
import signal
import socket
import subprocess
import sys
import time
import tracemalloc
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import conjugate
import numpy as np
import polars as pl
import pytest
import xarray as xr
from conjugate import fit, simulate
from polars.testing import assert_frame_equal

from scripts import helpers, paths, replicates, vowels
from scripts.cache.store import write_entry
from scripts.replicates import runner, workers


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "CACHE", tmp_path / "cache")
    return paths.CACHE


def run(fit=fit, count=6, **options):
    return replicates.run("toy", simulate, fit, **{"replicates": count, "seed": 1} | options)


def written(cache):
    return {path: path.stat().st_mtime_ns for path in cache.glob("*.pkl")}


def empty(cache):
    for path in cache.glob("*.pkl"):
        path.unlink()


def test_a_row_is_what_replaying_the_replicate_gives():
    results = run(vary={"n": [4, 9]})
    assert results.columns == ["n", "replicate", *runner.COLUMNS]
    assert results["truth"].n_unique() == len(results) == 2 * 6 * 2
    rng, seed = replicates.streams(1, 3, n=9)
    truth, y = simulate(rng, n=9)
    row = results.filter(n=9, replicate=3, variable="mu[b]").row(0, named=True)
    assert row["truth"] == truth["mu"].sel(group="b")
    assert row["mean"] == pytest.approx(fit(y, seed)["posterior"]["mu"].sel(group="b").mean())
    assert set(run(seed=2, vary={"n": [4]})["truth"]).isdisjoint(results["truth"])


def test_only_new_replicates_are_computed_and_all_are_claimed(cache, monkeypatch):
    few = run(count=3, vary={"n": [9]})
    before = written(cache)
    monkeypatch.setenv("QUARTO_DOCUMENT_FILE", "page.qmd")
    more = run(count=5, vary={"n": np.array([4, 9])})
    assert_frame_equal(more.filter(pl.col("replicate") < 3, n=9), few, check_exact=True)
    assert before.items() < written(cache).items()
    assert sorted((cache / "used/page.txt").read_text().split()) == sorted(
        path.name for path in written(cache)
    )
    assert len(written(cache)) == 10


def test_an_edited_fit_is_not_served_from_the_cache():
    assert (run(partial(fit, width=2))["sd"] > 1.5 * run(partial(fit, width=1))["sd"]).all()


def test_a_file_that_a_replicate_reads_counts(tmp_path, cache):
    name = str(tmp_path / "width.txt")

    def fit_by_file(y, seed):
        return fit(y, seed, width=float(Path(name).read_text()))

    Path(name).write_text("1")
    narrow, before = run(fit_by_file), written(cache)
    assert run(fit_by_file).equals(narrow) and written(cache) == before
    Path(name).write_text("2")
    assert (helpers.cached("study", run, fit_by_file)["sd"] > 1.5 * narrow["sd"]).all()
    Path(name).write_text("1")
    assert helpers.cached("study", run, fit_by_file).equals(narrow)


def test_workers_use_the_values_that_were_set_at_run_time(monkeypatch):
    def fit_by_setting(y, seed):
        width = conjugate.WIDTH * vowels.PRIORS["prior_df"] * int(os.environ["WIDTH"])
        return fit(y, seed, width=width)

    monkeypatch.setattr(conjugate, "WIDTH", 2, raising=False)
    monkeypatch.setitem(vowels.PRIORS, "prior_df", 3)
    for factor in (1, 5):
        monkeypatch.setenv("WIDTH", str(factor))
        assert run(fit_by_setting).equals(run(partial(fit, width=6 * factor)))


def test_quantities_apply_to_truth_and_posterior_alike():
    def gap(parameters, y):
        return xr.Dataset({"gap": parameters["mu"].diff("group").squeeze("group", drop=True)})

    both = (
        run().group_by("replicate", maintain_order=True).agg(pl.col("truth", "mean").diff().sum())
    )
    assert_frame_equal(run(quantities=gap).select(both.columns), both)


def test_ties_in_a_rank_are_broken_at_random():
    draws, rng = (
        xr.Dataset({"x": (["k", "chain", "draw"], np.zeros((2, 2, 50)))}),
        np.random.default_rng(1),
    )
    tied, above = np.array([runner.rank(pl.Series([0.0, 1.0]), draws, rng) for _ in range(20)]).T
    assert set(above) == {runner.RANKED} and len(set(tied)) > 10


def test_labels_come_as_columns_on_request(cache):
    plain, entries = run(unreliable, 8), written(cache)
    labelled = run(unreliable, 8, labels=True)
    assert labelled.drop("name", "group").equals(plain) and written(cache) == entries
    rebuilt = labelled.select(variable=pl.format("{}[{}]", "name", "group")).to_series()
    assert rebuilt.equals(plain["variable"])


def unreliable(y, seed):
    """By its seed: fails, gives up with its draws, returns a chain that drifts, or succeeds."""
    fitted = fit(y, seed)
    if seed % 4 == 0:
        raise ZeroDivisionError("no luck")
    if seed % 4 == 1:
        error = RuntimeError("gave up")
        error.fit = fitted
        raise error
    if seed % 4 == 2:
        fitted["posterior"]["mu"] += np.arange(400)[:, None] / 10
    return fitted


def test_every_replicate_is_accounted_for_and_failures_are_tried_again(cache):
    results = run(unreliable, 16)
    kinds = [replicates.streams(1, number)[1] % 4 for number in range(16)]
    assert set(kinds) == {0, 1, 2, 3}
    statuses = ["failed", "unconverged", "unconverged", "converged"]
    messages = ["ZeroDivisionError in unreliable: no luck", "gave up", "R-hat", ""]
    for kind, rows in zip(kinds, results.partition_by("replicate"), strict=True):
        assert set(rows["status"]) == {statuses[kind]}
        assert messages[kind] in (rows["message"][0] or "")
        assert rows["rank"].count() == (2 if kind else 0)
    assert len(written(cache)) == 16 - kinds.count(0)


def test_a_stuck_chain_is_unconverged_but_a_fixed_parameter_is_not():
    assert set(run(lambda y, seed: fit(0 * y, seed, width=0), 2)["status"]) == {"unconverged"}
    fixed = run(quantities=lambda parameters, y: parameters.assign(one=0 * parameters["mu"] + 1))
    assert set(fixed["status"]) == {"converged"}


def test_mistakes_in_the_study_are_named():
    with pytest.raises(RuntimeError, match="Every replicate .* needs 99 draws"):
        run(partial(fit, draws=50), 2)
    with pytest.raises(RuntimeError, match="Every replicate .* not finite"):
        run(partial(fit, width=np.nan), 2)
    with pytest.raises(ValueError, match="'sd' is a column"):
        run(vary={"sd": [1, 2]})
    for options in {"count": 0}, {"vary": {"n": []}}, {"vary": {"n": [4, 4]}}:
        with pytest.raises(ValueError, match="at least one replicate"):
            run(**options)


def test_draws_stay_in_the_worker(cache):
    def large(y, seed):
        fitted = fit(y, seed)
        fitted["posterior"]["ballast"] = ("many", np.ones(2_500_000))  # 20 MB
        return fitted

    tracemalloc.start()
    run(large, 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
    assert max(path.stat().st_size for path in written(cache)) < 5_000


def test_a_local_worker_has_one_thread():
    def threads():
        import numba
        from threadpoolctl import threadpool_info

        pools = [pool["num_threads"] for pool in threadpool_info()]
        return os.getpid(), {*pools, pl.thread_pool_size(), numba.config.NUMBA_NUM_THREADS}

    seen = [result for _, result in workers.each(threads, dict.fromkeys(range(8), ()))]
    assert all(counts == {1} for _, counts in seen)
    assert len({pid for pid, _ in seen}) <= os.process_cpu_count()


def test_an_interrupted_study_resumes_on_another_number_of_workers(cache, monkeypatch):
    whole = run(count=8)
    empty(cache)

    def interrupt_at_the_fourth(path, *entry):
        if len(written(cache)) == 3:
            raise KeyboardInterrupt
        return write_entry(path, *entry)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runner, "write_entry", interrupt_at_the_fourth)
        run(count=8)
    before = written(cache)
    assert_frame_equal(run(count=8, workers=1), whole, check_exact=True)
    assert len(before) == 3 and before.items() < written(cache).items()


SCHEDULER = "./run dask scheduler --host 127.0.0.1 --port 8786"
WORKER = "./run dask worker tcp://127.0.0.1:8786 --host 127.0.0.1 --nthreads 1"


@contextmanager
def cluster(folder, scheduler=SCHEDULER, worker=WORKER, delay=0):
    """A scheduler and two workers on loopback, in a folder from which `scripts` cannot be found."""
    folder.mkdir()
    (folder / "run").symlink_to(paths.ROOT / "run")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    popen = partial(subprocess.Popen, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
    assert popen([sys.executable, "-c", "import scripts"]).wait() == 1
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def start(command, delay=0):
        quiet = "--no-dashboard --dashboard-address 127.0.0.1:0"
        return popen(
            f"sleep {delay}; exec {command.replace('8786', str(port))} {quiet}", shell=True
        )

    processes = [start(f"{scheduler} --scheduler-file ready")]
    processes += [start(f"{worker} --no-nanny --local-directory {name}", delay) for name in "ab"]
    try:
        deadline = time.monotonic() + 120
        while not (folder / "ready").exists():
            assert time.monotonic() < deadline
            time.sleep(0.1)
        yield f"tcp://127.0.0.1:{port}", processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_results(tmp_path, cache, shown):
    width = tmp_path / "width.txt"
    width.write_text("2")
    project, marker = str(paths.ROOT), str(tmp_path / "killed")

    def fit_or_die(y, seed, file=width):
        if not helpers.__file__.startswith(project):
            assert str(file) != marker.replace("killed", "width.txt")  # it is the worker's copy
            if seed == replicates.streams(1, 10)[1] and not Path(marker).exists():
                Path(marker).touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return fit(y, seed, width=float(file.read_text()))

    local = run(fit_or_die, 24)
    empty(cache)
    with cluster(tmp_path / "elsewhere", shown.next(), shown.next()) as (address, processes):
        page = {"replicates": replicates, "simulate": simulate, "fit": fit_or_die}
        exec(shown.next({"1000": 24, "tcp://127.0.0.1:8786": address}), page)
        assert_frame_equal(page["results"], local, check_exact=True)
        assert {process.poll() for process in processes} == {None, -signal.SIGKILL}
        assert len(written(cache)) == 24


def test_workers_that_join_late_run_the_present_version_of_a_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    module = tmp_path / "readers_model.py"
    module.write_text("def answer(): return 1")
    import readers_model

    with cluster(tmp_path / "elsewhere", delay=2) as (address, _):
        for answer in (1, 22):
            module.write_text(f"def answer(): return {answer}")
            results = workers.each(readers_model.answer, {"task": ()}, scheduler=address)
            assert dict(results) == {"task": answer}


def test_any_analysis_can_be_repeated_and_its_failures_are_kept():
    def simulate(rng, sd):
        return rng.normal(0, sd, 50)

    def analyse(data, seed):
        if data.std() > 5:
            raise ValueError("too wide")
        return pl.DataFrame({"sd": data.std(), "status": "mine"})

    repeat = partial(replicates.repeat, "any", simulate, analyse, seed=1, vary={"sd": [1, 10]})
    rows = repeat(replicates=3)
    assert rows["status"].to_list() == ["done"] * 3 + ["failed"] * 3
    assert rows["message"][-1] == "ValueError in analyse: too wide"
    assert rows["sd_result"][1] == simulate(replicates.streams(1, 1, sd=1)[0], 1).std()
    assert rows["status_result"][0] == "mine"
    assert repeat(replicates=2).equals(rows.filter(pl.col("replicate") < 2))
