"""A fit is returned only when it has converged, and a cached one compiles nothing."""

import numpy as np
import pytest
import xarray as xr

from scripts import coretta, helpers, stan, vowels

CELLS = coretta.summaries()[0].filter(language="Polish")
DATA = vowels.stan_data(CELLS) | vowels.TIGHTER_PRIORS
SHORT = vowels.settings(CELLS) | {"seed": 1, "chains": 2}


def pretend(monkeypatch, *runs):
    """Make `stan.run` give these (draws, divergences) in turn; return the settings it is given."""
    calls = []

    def run(program, data, **settings):
        draws, divergences = runs[min(len(calls), len(runs) - 1)]
        calls.append(settings)
        diverging = np.arange(draws.size).reshape(draws.shape) < divergences
        groups = {"posterior": {"x": draws}, "sample_stats": {"diverging": diverging}}
        return stan.azb.from_dict(groups)

    monkeypatch.setattr(stan, "run", run)
    return calls


GOOD = np.random.default_rng(1).normal(size=(4, 1000))
FAULTS = {
    "a divergence": (GOOD, 1),
    "chains apart": (GOOD + np.arange(4)[:, None], 0),
    "one chain that drifts": (GOOD[:1] + np.linspace(0, 2, 1000), 0),
    "too few draws": (GOOD[:, :50], 0),
    "stuck": (np.ones((4, 1000)), 0),
    "not a number": (np.where(GOOD > 3, np.nan, GOOD), 0),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_fit_is_never_returned(monkeypatch, fault):
    pretend(monkeypatch, FAULTS[fault])
    with pytest.raises(stan.NotConverged, match="in 4 attempts") as error:
        stan.sample(vowels.MARGINAL, {}, seed=1)
    assert error.value.fit["posterior"]["x"].shape == FAULTS[fault][0].shape


def test_each_fault_has_its_remedy(monkeypatch):
    calls = pretend(monkeypatch, FAULTS["a divergence"], FAULTS["chains apart"], (GOOD, 0))
    fit = stan.sample(vowels.MARGINAL, {}, seed=1, adapt_delta=0.9)
    tried = [(call["adapt_delta"], call["iter_sampling"]) for call in calls]
    assert tried == [(0.9, 1000), (0.95, 1000), (0.95, 2000)]
    assert fit.attrs["attempts"] == 3


def test_a_real_run_that_is_too_short_names_its_worst_variables():
    with pytest.raises(stan.NotConverged, match=r"\w+\[.*\] \(R-hat \d\.\d+, ESS \d+\)"):
        stan.sample(vowels.MARGINAL, DATA, iter_sampling=20, attempts=1, **SHORT)


def test_a_cached_fit_is_the_same_and_compiles_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(helpers, "CACHE", tmp_path / "cache")
    first = helpers.cached("fit", stan.sample, vowels.MARGINAL, DATA, **SHORT)
    monkeypatch.setenv("SFR_HOME", str(tmp_path / "home"))
    again = helpers.cached("fit", stan.sample, vowels.MARGINAL, DATA, **SHORT)
    xr.testing.assert_identical(first, again)
    assert not (tmp_path / "home").exists()
    assert first["posterior"]["participant"].values.tolist() == vowels.coords(CELLS)["participant"]


def test_a_file_and_its_text_share_one_executable():
    assert stan.build(vowels.MARGINAL).exe_file == stan.build(vowels.MARGINAL.read_text()).exe_file
