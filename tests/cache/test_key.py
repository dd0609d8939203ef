"""A fingerprint changes with whatever can change a result, and with nothing else."""

import os
import subprocess
import sys
from collections import defaultdict
from functools import partial

import numpy as np
import polars as pl
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from scripts import stan, vowels
from scripts.cache.key import fingerprint
from scripts.paths import ROOT

CHUNK = '''
import numba
import numpy as np
import polars as pl
import xarray as xr
from dataclasses import dataclass
from enum import Enum
from functools import cache, singledispatch, wraps
from typing import NamedTuple
from scipy.stats import gamma, norm

SCALE = 2.0
PRIORS = {"sd": np.array([1.0, 3.0]), "names": {"a", "b", "c"}}
TRUTH = xr.Dataset({"mu": ("k", [0.25, 0.5])}, {"k": ["u", "w"]})
SLOW = pl.col("rt") > 0.8
replicates = 100
mean = "a name that the model uses only as an attribute"

def helper(x, power=2):
    return x**power + helper(x - 1) if x > 0 else 0

@numba.njit
def kernel(x):
    return x * 0.125

@dataclass
class Link:
    floor: float = 1e-10
    def apply(self, x):
        return np.exp(x) + self.floor

class Bounds(NamedTuple):
    low: float = -3.5
    def width(self):
        return 17 - self.low

class Side(Enum):
    LEFT = 41

WIDE, FROZEN = Bounds(-9.0), gamma(2.75)

@wraps(np.log)
def log(x):
    return np.log(x + 1e-30)

@cache
@np.errstate(divide="ignore")
def quiet(x):
    return norm.logpdf(x, 43) + FROZEN.pdf(x)

@np.vectorize
def each(x):
    return x + 47

@numba.vectorize
def fast(x):
    return x + 53

@singledispatch
def tuned(x):
    return gained(x).query("x < @LIMIT")
LIMIT = 61

def gained(x):
    return gained.gain * x
gained.gain = 59

def make(offset):
    def model(rt, theta):
        """One subject."""
        # The density.
        rt = log(quiet(each(fast(tuned(rt))))) + Bounds().low + WIDE.width() + Side.LEFT.value
        terms = [helper(t) * SCALE + kernel(t) for t in rt]
        return Link().apply(np.mean(terms) - theta + offset) * PRIORS["sd"], TRUTH, SLOW
    return model

model = make(7)
'''


def of_chunk(code, file="cell-1"):
    page = {"__name__": "__main__"}
    exec(compile(code, file, "exec"), page)
    return fingerprint(page["model"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("- theta", "+ theta"),
        ("np.mean", "np.median"),
        ("(rt, theta)", "(theta, rt)"),
        ("SCALE = 2.0", "SCALE = 2.5"),
        ("[1.0, 3.0]", "[1.0, 4.0]"),
        ('"c"}', '"d"}'),
        ("0.25", "0.35"),
        ('"w"', '"v"'),
        ("0.8", "0.9"),
        ("x**power", "x*power"),
        ("power=2", "power=3"),
        ("0.125", "0.126"),
        ("1e-10", "1e-12"),
        ("np.exp", "np.expm1"),
        ("make(7)", "make(8)"),
        ("-3.5", "-3.25"),
        ("17 - ", "18 - "),
        ("1e-30", "1e-20"),
        ("2.75", "2.5"),
        ("norm.logpdf", "gamma.logpdf"),
        ('"ignore"', '"raise"'),
        *((str(number), "0") for number in (41, 43, 47, 53, 59, 61)),
    ],
)
def test_editing_a_chunks_function_or_what_it_uses_changes_it(old, new):
    assert CHUNK.count(old) == 1
    assert of_chunk(CHUNK.replace(old, new)) != of_chunk(CHUNK)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# The density.", "# The density,\n\n        # in other words."),
        ("One subject.", "One person."),
        ("model = make(7)", "model = make(7); quiet(1.0); each(1.0); norm.rvs(); Side(41)"),
        ("import numba", "\n\n\nimport numba"),
        ("replicates = 100", "replicates = 1000"),
        ("only as an attribute", "and that is no concern of it"),
        ("model = make(7)", "model = make(7); TRUTH['mu'].sel(k='u'); kernel(1.0)"),
    ],
)
def test_comments_places_and_unrelated_names_do_not(old, new):
    assert CHUNK.count(old) == 1
    assert of_chunk(CHUNK.replace(old, new), "cell-2") == of_chunk(CHUNK)


def test_it_is_the_same_in_another_process():
    code = f"{CHUNK}\nfrom scripts.cache.key import fingerprint\nprint(fingerprint(model))"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=environment)
    assert printed.decode().strip() == of_chunk(CHUNK)


@pytest.mark.parametrize(
    "chunk",
    [
        "import race\ndef model(): return race.density()",
        "from race import density as model",
        "def model():\n    from race import density\n    return density()",
    ],
)
def test_a_readers_modules_count_with_what_they_import(tmp_path, monkeypatch, chunk):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "race.py").write_text("def density():\n    import noise\n    return noise.SD")
    (tmp_path / "noise.py").write_text("SD = 1")
    first = of_chunk(chunk)
    (tmp_path / "noise.py").write_text("SD = 1  # by convention")
    same = of_chunk(chunk)
    (tmp_path / "noise.py").write_text("SD = 2")
    edited = of_chunk(chunk)
    del sys.modules["race"], sys.modules["noise"]
    assert first == same != edited


@pytest.mark.parametrize(
    "chunk",
    [
        "import settings\ndef model(): return settings.SD",
        "import settings\ndef model(): return getattr(settings, 'SD')",
        "from settings import spread as model",
        "def model():\n    from settings import SD\n    return SD",
    ],
)
def test_a_value_set_in_a_module_at_run_time_counts(tmp_path, monkeypatch, chunk):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "settings.py").write_text("SD = 1\ndef spread(): return SD")
    first = of_chunk(chunk)
    sys.modules["settings"].SD = 2
    changed = of_chunk(chunk)
    sys.modules["settings"].SD = 1
    assert of_chunk(chunk) == first != changed
    del sys.modules["settings"]


def test_a_setting_of_ours_or_of_the_environment_counts(monkeypatch):
    def scale():
        return os.environ["SCALE"]

    seen = {fingerprint(vowels.design, scale)}
    monkeypatch.setitem(vowels.PRIORS, "prior_df", 3)
    seen.add(fingerprint(vowels.design, scale))
    for value in "12":
        monkeypatch.setenv("SCALE", value)
        seen.add(fingerprint(vowels.design, scale))
    assert len(seen) == 4


@pytest.mark.parametrize("library", ["numpy", "numba", "xarray"])
def test_another_version_of_a_library_counts(tmp_path, monkeypatch, library):
    before = of_chunk(CHUNK)
    (installed := tmp_path / f"{library}-99.dist-info").mkdir()
    (installed / "METADATA").write_text(f"Name: {library}\nVersion: 99")
    monkeypatch.syspath_prepend(tmp_path)
    assert of_chunk(CHUNK) != before


def test_another_cmdstan_counts_for_stan_fits_alone(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/stanc").touch()
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    seen = []
    for release in ("2.39.0", "2.39.1"):
        (tmp_path / "makefile").write_text(f"CMDSTAN_VERSION := {release}\n")
        seen.append((fingerprint(stan.sample), fingerprint(vowels.design)))
    assert [len(set(keys)) for keys in zip(*seen, strict=True)] == [2, 1]


def test_a_module_edited_after_import_cannot_pass_for_the_new_one(tmp_path, monkeypatch):
    code = "from scripts.cache.key import fingerprint\nimport late; print(fingerprint(late))"
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "late.py").write_text("SD = 1")
    import late

    fingerprint(late)
    (tmp_path / "late.py").write_text("SD = 22")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=environment)
    assert late.SD == 1 and fingerprint(late) != printed.decode().strip()


def test_files_count_by_bytes_and_folders_by_their_place_in_the_project(tmp_path, monkeypatch):
    seen = set()
    for project in tmp_path / "one", tmp_path / "another":
        project.mkdir()
        monkeypatch.chdir(project)
        (project / "model.stan").write_text("model {}")
        seen.add(fingerprint(project, project / "model.stan"))
    assert len(seen) == 1


def test_look_alikes_differ():
    things = [1, 1.0, True, "1", b"1", [1], (1,), {1}, [[1]], ["a", "b"], ["ab"], None, {}, []]
    things += [np.zeros(shape, kind) for shape in [(2, 3), (3, 2)] for kind in ("i8", "f8")]
    things += [pl.DataFrame({"x": [0.5, x]}) for x in (None, 0.0, np.nan, np.inf, -np.inf)]
    things += [pl.DataFrame({"x": [1]}), pl.DataFrame({"y": [1]}), pl.DataFrame({"x": ["1"]})]
    things += [np.sin, np.cos, partial(max, 1), partial(max, 2), partial(min, 1)]
    things += [np.random.default_rng(1), np.random.default_rng(2), xr.DataArray([1], dims="a")]
    things += [np.ma.array([1, 2], mask=mask) for mask in ([0, 1], [1, 0])]
    things += [defaultdict(int), defaultdict(list), pl.LazyFrame({"x": [2]})]
    things += [pl.DataFrame({"x": [x]}) for x in (b"a", b"b", [np.nan], [np.inf])]
    assert len(set(map(fingerprint, things))) == len(things)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(), min_size=2, max_size=8))
def test_data_count_by_value_and_not_by_their_layout_in_memory(values):
    array = np.outer([1, -1], values)
    assert fingerprint(array) == fingerprint(np.asfortranarray(array))
    frame = pl.DataFrame({"x": values})
    assert fingerprint(frame) == fingerprint(pl.concat([frame[:1], frame[1:]], rechunk=False))
    assert fingerprint(frame) != fingerprint(frame[1:])
