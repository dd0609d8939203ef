"""The cache serves a result only for the content that made it, and loading one runs no code."""

import contextlib
import functools
import io
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from scripts import paths, pmwg
from scripts.cache import store
from scripts.cache.store import read_entry, write_entry
from scripts.helpers import cached, save_result, summarise

QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "CACHE", tmp_path / "cache")
    return paths.CACHE


def fresh(*arguments, **settings):
    """Another value at every call, so that a repeated one can only have come from the cache."""
    return os.urandom(8)


def test_data_settings_seed_and_program_each_refit(tmp_path):
    program = tmp_path / "model.stan"
    program.write_text("model {}")
    data = pl.DataFrame({"y": [1.0, 2.0]})
    first = cached("fit", fresh, program, data, seed=1, chains=4)
    assert cached("fit", fresh, program, data.clone(), chains=4, seed=1) == first
    assert cached("fit", fresh, program, data + 1e-15, seed=1, chains=4) != first
    assert cached("fit", fresh, program, data, seed=2, chains=4) != first
    assert cached("fit", fresh, program, data, seed=1, chains=2) != first
    program.write_text("model { }")
    assert cached("fit", fresh, program, data, seed=1, chains=4) != first


PAGE = """
from scripts import pmwg, replicates, stan, vowels
from scripts.helpers import cached
import os
code = vowels.condense, stan.sample, pmwg.fit, replicates.run
print(cached("x", lambda code: os.urandom(8).hex(), code))
"""


def test_a_moved_project_hits_and_an_edited_module_misses(tmp_path):
    def render(project):
        command = [sys.executable, "-c", PAGE]
        return subprocess.run(command, cwd=project, check=True, capture_output=True).stdout

    project = tmp_path / "here"
    shutil.copytree(paths.ROOT / "scripts", project / "scripts")
    first = render(project)
    project = Path(shutil.move(project, tmp_path / "moved, with spaces" / "and deeper"))
    module = project / "scripts/vowels/terms.py"
    module.write_text(f"# A comment that moves every line.\n{module.read_text()}")
    progress = project / "scripts/pmwg/io/progress.py"
    progress.write_text(progress.read_text().replace('"""Progress bars', '"""Bars'))
    assert render(project) == first
    module.write_text(f"{module.read_text()}\nCELL = CELL[::-1]\n")
    assert render(project) != first
    assert len(list(project.glob("data/cache/x-*.pkl"))) == 2


PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@QUICK
@given(value=PLAIN)
def test_plain_values_come_back_as_they_were(tmp_path_factory, value):
    entry = tmp_path_factory.getbasetemp() / "any.pkl"
    assert repr(write_entry(entry, value)) == repr(read_entry(entry)) == repr(value)


def test_arrays_frames_and_fits_come_back_as_they_were(cache):
    frame = pl.DataFrame(
        {"s": pl.Series(["007", None], dtype=pl.Enum(["007"])), "x": [0.1, np.nan]}
    )
    draws = xr.Dataset({"x": (["chain", "s"], np.eye(2, dtype="f4"))}, {"s": ["007", "é"]})
    tree = xr.DataTree.from_dict({"posterior": draws})
    tree.attrs["seed"] = 1
    write_entry(cache / "a.pkl", [np.eye(2, dtype=bool), frame, tree])
    array, frame_again, tree_again = read_entry(cache / "a.pkl")
    np.testing.assert_array_equal(array, np.eye(2, dtype=bool), strict=True)
    assert_frame_equal(frame_again, frame, check_exact=True)
    xr.testing.assert_identical(tree_again, tree)


@pytest.mark.parametrize("value", [fresh, {1}, [object()], np.array([object()])])
def test_nothing_else_is_stored(cache, value):
    with pytest.raises((TypeError, ValueError)):
        write_entry(cache / "a.pkl", value)
    assert not list(cache.glob("*"))


def test_a_truncated_entry_or_another_format_is_recomputed(cache, monkeypatch):
    seen = {cached("x", fresh)}
    (entry,) = cache.iterdir()
    for length in range(size := entry.stat().st_size):
        entry.write_bytes(entry.read_bytes()[:length])
        seen.add(cached("x", fresh))
    monkeypatch.setattr(store, "FORMAT", store.FORMAT + 1)
    seen |= {cached("x", fresh), cached("x", fresh)}
    assert len(seen) == size + 2


@pytest.mark.parametrize("inside_an_array", [False, True])
def test_loading_runs_no_code(cache, tmp_path, inside_an_array):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.save(array := io.BytesIO(), np.array([MakesAFolder()]), allow_pickle=True)
    value = ("array", array.getvalue()) if inside_an_array else ("plain", MakesAFolder())
    first = cached("x", fresh)
    (entry,) = cache.iterdir()
    entry.write_bytes(pickle.dumps(pickle.loads(entry.read_bytes()) | {"value": value}))
    assert cached("x", fresh) not in (first, None)
    assert not (tmp_path / "ran").exists()
    pickle.loads(pickle.dumps(MakesAFolder()))  # the control: plain pickle does run it
    assert (tmp_path / "ran").exists()


def test_a_write_that_is_cut_off_leaves_the_old_entry(cache, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    write_entry(cache / "a.pkl", "old")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_entry(cache / "a.pkl", "new")
    assert read_entry(cache / "a.pkl") == "old"
    assert [path.name for path in cache.iterdir()] == ["a.pkl"]


def test_the_drafts_of_killed_writers_are_cleared(cache):
    cache.mkdir()
    old, recent = (cache / f".x.pkl.{digit * 32}.tmp" for digit in "01")
    for draft in old, recent:
        draft.touch()
    os.utime(old, (0, 0))
    cached("x", fresh)
    assert not old.exists() and recent.exists()


def test_a_result_survives_a_cache_that_cannot_be_written(cache, monkeypatch):
    cache.touch()
    monkeypatch.setenv("QUARTO_DOCUMENT_FILE", "page.qmd")
    with pytest.warns(UserWarning, match="computed afresh"):
        assert cached("x", sum, [1, 2]) == 3


def test_an_entry_of_the_first_format_is_recomputed(cache):
    cached("x", sum, [1, 2])
    (entry,) = cache.iterdir()
    entry.write_bytes(pickle.dumps({"format": 1, "value": ("plain", "stale")}))
    assert cached("x", sum, [1, 2]) == 3


def test_writers_at_once_never_show_a_reader_part_of_an_entry(cache):
    def write_then_read(number):
        write_entry(cache / "a.pkl", np.full(200_000, number))
        return len(np.unique(read_entry(cache / "a.pkl")))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_then_read, range(60))) == {1}
    assert [path.name for path in cache.iterdir()] == ["a.pkl"]


def test_a_page_notes_its_entries_and_a_report_keeps_its_own(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("QUARTO_DOCUMENT_FILE", "01-page.qmd")
    cached("site", fresh)
    monkeypatch.setenv("SFR_REPORT", str(tmp_path / "report"))
    cached("private", fresh)
    (entry,) = cache.glob("*.pkl")
    assert (cache / "used" / "01-page.txt").read_text() == f"{entry.name}\n"
    assert len(list(tmp_path.glob("report/cache/private-*.pkl"))) == 1


def test_the_summary_of_one_chain_notices_a_drift():
    noise = np.random.default_rng(1).normal(size=(1, 2001, 1))
    values = noise + np.linspace(0, 1, 2001)[:, None] * [0, 3]
    draws = xr.Dataset({"x": (["chain", "draw", "k"], values)}, {"k": ["steady", "drifting"]})
    steady, drifting = summarise(draws).rows(named=True)
    assert steady["variable"] == "x[steady]"
    assert steady["q95"] == np.quantile(noise, 0.95)
    assert steady["rhat"] < 1.01 and drifting["rhat"] > 1.1


def test_labels_in_a_result_cannot_run_as_formulas(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "RESULTS", tmp_path)
    save_result(pl.DataFrame({"@who": ["=1+1", "-1", "s2"], "x": [1 / 3, -1.0, None]}), "t")
    expected = ["'@who,x", f"'=1+1,{1 / 3}", "-1,-1.0", "s2,"]
    assert (tmp_path / "t.csv").read_text().splitlines() == expected


def write_trials(rt):
    trials = pl.DataFrame({"subject": ["a"], "rt": [rt], "resp": [1]})
    Path("raw").mkdir(exist_ok=True)
    trials.write_csv("raw/t.csv")
    trials.write_excel("t.xlsx")
    xr.Dataset({"rt": ("trial", [rt])}).to_netcdf("t.nc", engine="h5netcdf")


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(home)
    return home


def first_time(read, *arguments):
    return float(np.asarray(read(*arguments)["rt"])[0]), os.urandom(8)


@functools.cache
def remembering():
    return pl.read_csv("raw/t.csv")


def in_raw():
    with contextlib.chdir("raw"):
        return pl.read_csv("t.csv")


READERS = {
    "a name": (pmwg.read_trials, "raw/t.csv"),
    "a tilde": (pmwg.read_trials, "~/raw/t.csv"),
    "a tilde in a Path": (pmwg.read_trials, Path("~/raw/t.csv")),
    "a lazy frame": (pmwg.read_trials, pl.scan_csv("raw/t.csv")),
    "a list": (lambda names: pl.read_csv(names[0]), ["raw/t.csv"]),
    "a folder": (lambda folder: pl.read_csv(folder / "t.csv"), Path("raw")),
    "a pattern": (pl.read_csv, "raw/*.csv"),
    "a name in the code": (lambda: pmwg.read_trials("raw/t.csv"),),
    "a name put together, for polars": (lambda stem: pl.read_csv(f"raw/{stem}.csv"), "t"),
    "for a scan": (lambda stem: pl.scan_csv(f"raw/{stem}*.csv").collect(), "t"),
    "a folder with its slash": (lambda: pl.scan_csv("raw/").collect(),),
    "for pandas": (lambda stem: pd.read_csv(f"raw/{stem}.csv"), "t"),
    "for a workbook": (lambda stem: pmwg.read_trials(f"{stem}.xlsx"), "t"),
    "for netCDF": (lambda stem: xr.load_dataset(f"{stem}.nc", engine="h5netcdf"), "t"),
    "by a loader that remembers": (remembering,),
    "in another folder": (in_raw,),
    "by a cached call": (lambda: cached("inner", lambda: pl.read_csv("raw/t.csv")),),
}


@pytest.mark.parametrize("how", READERS)
def test_a_result_lasts_as_long_as_the_file_that_it_read(home, how):
    for rt in (0.5, 0.7):
        write_trials(rt)
        result = cached("read", first_time, *READERS[how])
        assert result[0] == rt
        assert cached("read", first_time, *READERS[how]) == result


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="no disk in memory")
def test_a_file_on_the_disk_in_memory_is_data():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, contextlib.chdir(folder):
        for rt in (0.5, 0.7):
            write_trials(rt)
            assert cached("read", lambda: pl.read_csv("raw/t.csv"))["rt"][0] == rt


def test_a_file_that_joins_a_folder_counts(home):
    def count():
        return len(list(Path("raw").glob("*.csv")))

    write_trials(0.5)
    named, label = cached("named", fresh, "./raw"), cached("label", fresh, "raw")
    assert cached("count", count) == 1
    (home / "raw/u.csv").touch()
    assert cached("count", count) == 2 and cached("named", fresh, "./raw") != named
    assert cached("label", fresh, "raw") == label


def test_a_file_that_was_looked_for_counts_once_it_is_there(home):
    def excluded():
        return [Path("a").exists(), os.path.isfile("b")]

    assert cached("x", excluded) == [False, False]
    Path("a").touch()
    assert cached("x", excluded) == [True, False]
    Path("b").touch()
    assert cached("x", excluded) == [True, True]


def test_numba_does_not_store_an_old_value_under_a_new_key():
    page = {"__name__": "__main__", "numba": numba, "SD": 1.0}
    exec("inner = numba.njit(lambda: SD)\nouter = numba.njit(lambda: inner())", page)
    assert page["outer"]() == 1
    page["SD"] = 2.0
    assert cached("x", page["outer"]) == 2


def test_what_another_program_gives_is_computed_afresh(cache):
    with pytest.warns(UserWarning, match="another program"):
        assert cached("x", lambda: subprocess.check_output(["echo", "a"])) == b"a\n"
    assert not cache.exists()


def test_a_file_that_is_only_written_does_not_count(home):
    def work(number):
        with open("log", "a") as log:
            log.write("ran\n")
        pl.DataFrame({"x": [number]}).write_csv("table.csv")
        Path("notes").write_text(str(number))
        return Path("notes").read_text()

    assert [cached("work", work, number) for number in (1, 2, 1, 2)] == ["1", "2", "1", "2"]
    assert Path("log").read_text() == "ran\n" * 2


def test_a_copied_project_counts_its_own_file(home, monkeypatch):
    def read():
        return first_time(pl.read_csv, Path.cwd() / "raw/t.csv")

    write_trials(0.5)
    first = cached("read", read)
    monkeypatch.chdir(shutil.copytree(home, home.with_name("copy")))
    assert cached("read", read) == first
    write_trials(0.7)
    assert cached("read", read)[0] == 0.7


@pytest.mark.parametrize(
    "argument",
    [
        threading.Lock(),
        (x for x in "ab"),
        np.frompyfunc(lambda x: x, 1, 1),
        pl.col("x").map_elements(fresh),
        "https://example.org/trials.csv",
        lambda: eval("QUICK"),
    ],
    ids=["lock", "generator", "ufunc", "expression", "address", "eval"],
)
def test_what_cannot_be_accounted_for_is_computed_afresh(cache, argument):
    with pytest.warns(UserWarning, match="computed afresh"):
        assert cached("x", fresh, argument) != cached("x", fresh, argument)
    assert not cache.exists()


def test_reading_is_seen_while_a_module_is_being_imported(home, monkeypatch):
    monkeypatch.syspath_prepend(home)
    code = "import polars as pl; from scripts.helpers import cached\n"
    Path("analysis.py").write_text(f"{code}trials = cached('x', lambda: pl.read_csv('raw/t.csv'))")
    for rt in (0.5, 0.7):
        write_trials(rt)
        assert __import__("analysis").trials["rt"][0] == rt
        del sys.modules["analysis"]


def test_a_generator_moves_on_whether_or_not_the_result_was_cached(cache):
    def three_draws():
        rng = np.random.default_rng(1)
        return [cached("x", lambda rng: rng.normal(), rng) for _ in range(2)] + [rng.normal()]

    assert three_draws() == three_draws() == np.random.default_rng(1).normal(size=3).tolist()
    assert len(list(cache.iterdir())) == 2
