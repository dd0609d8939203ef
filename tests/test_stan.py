"""A fit is returned only when it has converged, and a cached one compiles nothing."""

import arviz_base as azb
import arviz_stats as azs
import numpy as np
import pytest
import xarray as xr
from scipy import signal
from sticky import with_sticky_tail

from scripts import coretta, helpers, paths, stan, vowels
from scripts.pmwg import ConvergenceError

CELLS = coretta.summaries()[0].filter(language="Polish")
DATA = vowels.stan_data(CELLS) | vowels.TIGHTER_PRIORS
SHORT = vowels.settings(CELLS) | {"seed": 1, "chains": 2}


def in_turn(*runs):
    """A run that gives these (draws, divergences) in turn, and the settings that it is given."""
    calls = []

    def run(**settings):
        draws, divergences = runs[min(len(calls), len(runs) - 1)]
        calls.append(settings)
        diverging = np.arange(draws.size).reshape(draws.shape) < divergences
        groups = {"posterior": {"x": draws}, "sample_stats": {"diverging": diverging}}
        return azb.from_dict(groups)

    return run, calls


GOOD = np.random.default_rng(1).normal(size=(4, 1000))
FAULTS = {
    "a divergence": (GOOD, 1),
    "chains apart": (GOOD + np.arange(4)[:, None], 0),
    "one chain that drifts": (GOOD[:1] + np.linspace(0, 2, 1000), 0),
    "too few draws": (GOOD[:, :50], 0),
    "a slow tail": (with_sticky_tail(), 0),
    "stuck": (np.ones((4, 1000)), 0),
    "not a number": (np.where(GOOD > 3, np.nan, GOOD), 0),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_fit_is_never_returned(fault):
    with pytest.raises(ConvergenceError, match="in 4 attempts") as error:
        stan.until_converged(in_turn(FAULTS[fault])[0])
    assert error.value.fit["posterior"]["x"].shape == FAULTS[fault][0].shape
    assert ("x (tail ESS" in str(error.value)) == (fault == "a slow tail")  # and nothing else


def test_each_fault_has_its_remedy():
    run, calls = in_turn(FAULTS["a divergence"], FAULTS["chains apart"], (GOOD, 0))
    fit = stan.until_converged(run, adapt_delta=0.9)
    tried = [(call["adapt_delta"], call["iter_sampling"]) for call in calls]
    assert tried == [(0.9, 1000), (0.95, 1000), (0.95, 2000)]
    assert fit.attrs["attempts"] == 3


@pytest.mark.parametrize("chains, draws", [(4, 1000), (3, 101), (1, 300), (2, 14), (2, 7), (2, 4)])
def test_the_diagnostics_are_those_of_arviz(chains, draws):
    rng = np.random.default_rng(draws)
    noise = rng.normal(size=(chains, draws, 20))
    memory = [signal.lfilter([1], [1, -a], noise[..., 0]) for a in np.linspace(-0.95, 1, 20)]
    kinds = {
        "free": noise,
        "correlated": np.stack(memory, axis=-1),
        "tied": noise.round(1),
        "apart": noise + np.arange(chains)[:, None, None],
        "unequal": noise * np.arange(1, chains + 1)[:, None, None],
    }
    posterior = xr.Dataset({name: (["chain", "draw", "at"], x) for name, x in kinds.items()})
    values = np.concat(list(kinds.values()), axis=-1).transpose(2, 0, 1)
    several = values.reshape(len(values), 2, -1) if chains == 1 else values
    axes = {"chain_axis": 1, "draw_axis": 2}
    for found in (stan.mixing(posterior), helpers.summarise(posterior)):
        np.testing.assert_allclose(found["rhat"], azs.rhat(several, **axes), rtol=1e-9)
        np.testing.assert_allclose(found["ess_bulk"], azs.ess(values, **axes), rtol=1e-9)
        tail = azs.ess(values, method="tail", prob=(0.05, 0.95), **axes)
        np.testing.assert_allclose(found["ess_tail"], tail, rtol=1e-9)


def test_only_the_constant_elements_of_a_moving_variable_go_unchecked():
    one = np.ones_like(GOOD)
    elements = {"factor": [one, GOOD], "stuck": [one, one]}
    posterior = xr.Dataset({name: (["at", "chain", "draw"], x) for name, x in elements.items()})
    found = stan.mixing(posterior)
    assert found["variable"].to_list() == ["factor[1]", "stuck[0]", "stuck[1]"]
    assert found["rhat"].is_infinite().to_list() == [False, True, True]


def test_a_real_run_that_is_too_short_names_its_worst_variables():
    with pytest.raises(ConvergenceError, match=r"\w+\[.*\] \(R-hat \d\.\d+, bulk ESS \d+"):
        stan.sample(vowels.MARGINAL, DATA, attempts=1, **SHORT | {"iter_sampling": 20})


def test_a_cached_fit_is_the_same_and_compiles_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "CACHE", tmp_path / "cache")
    first = helpers.cached("fit", stan.sample, vowels.MARGINAL, DATA, **SHORT)
    monkeypatch.setenv("SFR_HOME", str(tmp_path / "home"))
    again = helpers.cached("fit", stan.sample, vowels.MARGINAL, DATA, **SHORT)
    xr.testing.assert_identical(first, again)
    assert not (tmp_path / "home").exists()
    (entry,) = paths.CACHE.iterdir()
    assert str(paths.ROOT).encode() not in entry.read_bytes()  # it may be published
    assert first["posterior"]["participant"].values.tolist() == vowels.coords(CELLS)["participant"]


def test_a_name_is_a_file_and_a_text_that_ends_in_one_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "all.stan").write_text(vowels.MARGINAL.read_text())
    assert stan.build("all.stan").exe_file == stan.build(vowels.MARGINAL).exe_file
    with pytest.raises(ValueError, match="Syntax error"):
        stan.build("not Stan {\n#include all.stan")


def test_a_file_and_its_text_share_one_executable():
    assert stan.build(vowels.MARGINAL).exe_file == stan.build(vowels.MARGINAL.read_text()).exe_file


PROGRAM = """
// #include absent.stan
#include "my parts/data.stan"
parameters { vector[2] mu; }
model { for (n in 1:N) y[n] ~ normal(mu[group[n]], 1); }
"""


def test_a_readers_program_may_include_files_and_has_its_indexes_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "CACHE", tmp_path / "cache")
    (program := tmp_path / "groups.stan").write_text(PROGRAM)
    (part := tmp_path / "my parts/data.stan").parent.mkdir()
    part.write_text("data { int N; vector[N] y; array[N] int group; }")
    data = {"N": 200, "y": [0, 10] * 100, "group": [1, 2] * 100}
    fit = helpers.cached("groups", stan.sample, program, data, seed=1)
    means = fit["posterior"]["mu"].mean(["chain", "draw"]).values
    assert means == pytest.approx([0, 10], abs=4 * 0.1 / np.sqrt(400))
    with pytest.raises(RuntimeError, match="index 0 out of range"):
        stan.sample(program, data | {"group": [0, 1] * 100}, seed=1)

    part.write_text("data { no longer Stan }")
    with pytest.raises(ValueError, match="Syntax error"):
        helpers.cached("groups", stan.sample, program, data, seed=1)
