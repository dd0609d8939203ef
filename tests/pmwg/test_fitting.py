"""`pmwg.fit` as users call it: the posterior, the stopping rule, and a reader's own model."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
import xarray as xr
from conftest import ROOT
from few_trials import FEW, REFERENCE, TRIALS, lognormal, quick
from scipy import stats
from sticky import with_sticky_tail

from scripts import nuts, pmwg
from scripts.pmwg import diagnostics
from scripts.pmwg.sampler.start import find_starts

pytestmark = pytest.mark.usefixtures("checkpoints")


def test_the_posts_data_give_the_reference_posterior():
    fit = pmwg.fit(nuts.MODEL, TRIALS, seed=1)
    mixing = pmwg.diagnose(fit)
    assert len(mixing) == 2 * 7 + 20 * 7
    assert mixing["rhat"].max() <= 1.01 and mixing["ess_bulk"].min() >= 400
    assert mixing["ess_tail"].min() >= 400
    assert fit.posterior["alpha"].dims == ("chain", "draw", "subject", "parameter")
    assert fit.posterior["parameter"].values.tolist() == ["b1", "b2", "b3", "A", "v1", "v2", "t0"]

    reference = nuts.read_statistics(REFERENCE / "blog-posterior.csv")

    def largest_gap(fit):
        return nuts.agreement(nuts.group_statistics(fit), reference)["z"].abs().max()

    assert largest_gap(fit) < 4
    mu = fit.posterior["theta_mu"]
    fit.posterior["theta_mu"] = mu - 0.2 * (mu - mu.mean(["chain", "draw"]))  # a fifth too narrow
    assert largest_gap(fit) > 4


@pytest.mark.slow
def test_two_contaminants_move_no_group_mean():
    strays = pl.DataFrame({"subject": [1, 2], "rt": [0.05, 600], "resp": 1, "condition": 1})
    spoilt = pl.concat([TRIALS, strays], how="vertical_relaxed")

    def largest_shift(model, ess):
        clean, dirty = (
            pmwg.fit(model, trials, ess=ess).posterior["theta_mu"] for trials in (TRIALS, spoilt)
        )
        over = ["chain", "draw"]
        return abs((dirty.mean(over) - clean.mean(over)) / clean.std(over)).max()

    assert largest_shift(pmwg.LBA(vary={"b": "condition"}), 800) < 0.3
    assert largest_shift(nuts.MODEL, 400) > 0.3


@pytest.mark.parametrize("share", [0.08, 0.12])
def test_fast_guesses_do_not_trap_t0_below_them(share):
    options = {"stimulus": "stim", "fixed": {"sv": 0, "z": 0.5}, "trimmed": False}
    design = pl.DataFrame({"subject": np.repeat(range(6), 400), "stim": [1, 2] * 1200})
    alpha, rng = [[np.log(1.2), 2, np.log(0.45)]] * 6, np.random.default_rng(0)
    trials = pmwg.simulate(pmwg.DDM(**options, contaminant=0), design, alpha)
    guess = rng.random(len(trials)) < share
    trials = trials.with_columns(
        rt=np.where(guess, rng.uniform(0.2, 0.35, len(trials)), trials["rt"]),
        resp=np.where(guess, rng.integers(1, 3, len(trials)), trials["resp"]),
    )
    fit = pmwg.fit(model := pmwg.DDM(**options), trials, seed=2)
    at_truth = model.bind(trials)(np.array([alpha]))[0]
    assert (fit.sample_stats["loglik"].mean(["chain", "draw"]) > at_truth - 10).all()


@pytest.mark.slow
def test_the_ddm_recovers_its_parameters():
    model, mu = pmwg.DDM(stimulus="stim"), np.array([0.3, 1.5, 0.2, 0.0, -1.2])
    design = pl.DataFrame({"subject": np.repeat(range(12), 400), "stim": [1, 2] * 2400})
    truth = pmwg.draw_truth(model, design, mu=mu, sigma=0.04 * np.eye(5), seed=1)
    alpha = pmwg.fit(model, pmwg.simulate(model, design, truth["alpha"])).posterior["alpha"]
    mean, sd = alpha.mean(["chain", "draw"]), alpha.std(["chain", "draw"])
    assert abs((mean - truth["alpha"]) / sd).max() < 4
    assert abs((mean - truth["alpha"].roll(subject=1)) / sd).max() > 4


def test_threads_and_row_order_leave_the_draws_alone(small):
    for threads in (1, 3):
        xr.testing.assert_identical(quick(FEW, threads=threads), small)
    shuffled = quick(FEW.sample(fraction=1, shuffle=True, seed=1))
    xr.testing.assert_identical(*(fit.drop_nodes("observed_data") for fit in (shuffled, small)))
    assert not quick(FEW, seed=1).posterior["alpha"][:, 0].equals(small.posterior["alpha"][:, 0])


def test_chains_start_further_apart_than_the_posterior_is_wide():
    """One run's four starts, and a quick fit's SDs, are each too noisy to show it."""
    likelihood, rngs = nuts.MODEL.bind(FEW), map(np.random.default_rng, range(20))
    runs = [find_starts(rng, likelihood, pmwg.Prior().bind(likelihood), 4)[1] for rng in rngs]
    variance = np.var([[start.alpha for start in run] for run in runs], axis=1, ddof=1).mean(axis=0)
    posterior = pmwg.fit(nuts.MODEL, FEW, checkpoint=False).posterior["alpha"]
    assert np.median(np.sqrt(variance) / posterior.std(["chain", "draw"])) > 1


@pytest.mark.parametrize(
    "trials",
    [
        FEW.filter(subject="é1"),
        FEW.filter((pl.col("subject") != "é1") | (pl.col("condition") != 2)),
        FEW.filter((pl.col("subject") != "é1") | (pl.col("resp") == 1)),
        FEW.filter((pl.col("subject") != "é1") | (pl.int_range(pl.len()) == 0)),
    ],
    ids=["one subject", "a missing condition", "no errors", "a single trial"],
)
@pytest.mark.slow
def test_awkward_data_converge_by_default(trials):
    assert pmwg.diagnose(pmwg.fit(pmwg.LBA(vary={"b": "condition"}), trials))["rhat"].max() <= 1.01


def test_an_unconverged_fit_raises_and_can_be_continued(checkpoints):
    with pytest.raises(pmwg.ConvergenceError, match=r"Worst: \w+\[.*ESS") as caught:
        quick(FEW, ess=200, limit=1)
    assert caught.value.fit.posterior.sizes["draw"] == 100
    assert not caught.value.fit.attrs["converged"]
    whole = quick(FEW, ess=200, resume=caught.value.fit)
    xr.testing.assert_identical(whole, quick(FEW, ess=200))
    assert not list(checkpoints.glob("*"))


def test_a_slow_tail_keeps_the_chains_running():
    values = np.random.default_rng(1).normal(size=(30, 4, 1000))
    rule = diagnostics.StoppingRule(draws=100, ess=400, rhat=1.01)
    with ThreadPoolExecutor(1) as pool:
        assert rule.is_met(values, pool)
        values[7] = with_sticky_tail()
        assert not rule.is_met(values, pool)


@pytest.mark.parametrize(
    ("shortfall", "rhat_shortfall", "needed"),
    [(3, 1, 3000), (2, 5, 5000), (2, 50, 8000), (0.5, 0.5, 1100)],
    ids=["by ESS", "by R-hat", "R-hat counts only so far", "always some more"],
)
def test_the_sweeps_needed_follow_the_worse_shortfall(shortfall, rhat_shortfall, needed):
    rule = diagnostics.StoppingRule(100, 400, 1.01, "", shortfall, rhat_shortfall)
    assert rule.sweeps_needed(1000) == needed


def test_a_sample_is_hopeless_once_it_has_had_its_chance_and_falls_far_short():
    values = np.random.default_rng(1).normal(size=(30, 4, 100))
    rule, patience = diagnostics.StoppingRule(draws=100, ess=4000, rhat=1.01), diagnostics.PATIENCE
    with ThreadPoolExecutor(1) as pool:
        assert not rule.is_met(values, pool)
    assert rule.shortfall == pytest.approx(4000 / diagnostics.least_ess(values))
    needed = round(patience * rule.shortfall)
    assert rule.is_hopeless(patience, limit=needed // 2)
    assert not rule.is_hopeless(patience - 1, limit=needed // 2)
    assert not rule.is_hopeless(patience, limit=round(0.9 * needed))


def test_a_hopeless_fit_stops_early(monkeypatch):
    monkeypatch.setattr(diagnostics, "PATIENCE", 300)
    with pytest.raises(pmwg.ConvergenceError, match="at this rate will not in 2,000") as caught:
        quick(FEW, ess=10**6, limit=2000)
    assert 300 <= caught.value.fit.posterior.sizes["draw"] < 2000


@pytest.mark.parametrize("slow", [["é2"], ["é1", "é2", "é3"]], ids=["one", "all"])
def test_a_complaint_names_a_subject_who_alone_mixes_badly(small, slow):
    fit = small.copy(deep=True)
    alpha = fit.posterior["alpha"]
    alpha.values[:] = np.random.default_rng(1).normal(size=alpha.shape)
    alpha.loc[{"subject": slow, "parameter": "t0"}] += 10 * alpha["chain"]
    complaint = diagnostics.StoppingRule(100, 50, 1.1).complaint(fit, sampled=100, limit=100)
    if len(slow) == 1:
        assert "Subject é2 mixes far worse than most, above all in t0" in complaint
    else:
        assert "Subject" not in complaint and "fix, share or constrain" in complaint


def test_a_complaint_lists_only_what_fails(small):
    with pytest.raises(pmwg.ConvergenceError) as caught:
        quick(FEW, resume=small, draws=10_000, limit=1)
    assert "of the 10,000 draws" in str(caught.value) and "Worst" not in str(caught.value)

    table = pmwg.diagnose(small)
    rhat, ess = table["rhat"].max() - 1e-9, table["ess_tail"].min() + 1e-9
    with pytest.raises(pmwg.ConvergenceError) as caught:
        quick(FEW, resume=small, rhat=rhat, ess=ess, limit=1)
    figures = re.findall(r"(R-hat|ESS) ([\d.]+)[,)]", str(caught.value))
    assert {kind for kind, _ in figures} == {"R-hat", "ESS"}
    assert all(float(x) > rhat if kind == "R-hat" else float(x) < ess for kind, x in figures)


def test_a_slip_in_a_condition_is_refused_by_any_model_that_uses_it():
    trials = FEW.with_columns(cue=pl.Series(["speed", "accuracy", "Speed"] * 300))
    message = "Column 'cue', trial 3: 'Speed' differs from 'speed' only in case"
    own = pmwg.Model(["m"], lambda x, trials: x["m"] * (trials["cue"] == "speed"))
    for model in (pmwg.LBA(vary={"b": "cue"}), own):
        with pytest.raises(pmwg.DataError, match=message):
            pmwg.fit(model, trials)
    unused = pmwg.Model({"m": "identity", "s": "log"}, lognormal).bind(trials)
    assert np.isfinite(unused(np.zeros((1, 3, 2)))).all()


def test_a_readers_own_model_finds_the_known_answer():
    def simulate(rng, x, trials):
        count = len(trials["subject"])
        return rng.lognormal(x["m"], x["s"], count), ["go"] * count

    model = pmwg.Model({"m": "identity", "s": "log"}, lognormal, simulate)
    design = pl.DataFrame({"subject": ["a", "b", "c"] * 1000})
    trials = pmwg.simulate(model, design, [[-1, -1], [0, -2], [1, -1.5]])
    draws = pmwg.fit(model, trials).posterior["alpha"].sel(parameter="m").values.reshape(-1, 3)
    logs = np.log(trials["rt"].to_numpy()).reshape(-1, 3)  # with so many, the prior barely counts
    z = (draws - logs.mean(axis=0)) / stats.sem(logs)
    assert np.abs(z.mean(axis=0)).max() < 4 / np.sqrt(400)
    assert np.abs(z.std(axis=0) - 1).max() < 4 / np.sqrt(2 * 400)


@pytest.mark.parametrize("calm_calls", [0, 2000], ids=["at once", "in the compiled loop"])
def test_an_exception_in_a_model_names_the_subject(calm_calls):
    calls = iter(range(10**9))

    def broken(x, trials):
        if next(calls) >= calm_calls and trials["subject"][0] == "é2":
            return x["sigma"]
        return lognormal(x, trials)

    with pytest.raises(RuntimeError, match=r"KeyError\('sigma'\) for subject é2"):
        pmwg.fit(pmwg.Model({"m": "identity", "s": "log"}, broken), FEW)


def test_a_model_cannot_change_the_trials_or_return_a_total():
    def shifting(x, trials):
        trials["rt"] -= x["t0"]

    with pytest.raises(RuntimeError, match="read-only"):
        pmwg.fit(pmwg.Model(["t0"], shifting), FEW)
    with pytest.raises(RuntimeError, match="one number a trial"):
        pmwg.fit(pmwg.Model(["t0"], lambda x, trials: 0.0), FEW)
    with pytest.raises(RuntimeError, match=r"\+inf"):
        pmwg.fit(pmwg.Model(["t0"], lambda x, trials: trials["rt"] / 0), FEW)


@pytest.mark.parametrize(
    "setting",
    [{"particles": 1}, {"chains": 0}, {"draws": 1.5}, {"rhat": 1}, {"seed": -1}, {"prior": {}}],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        quick(FEW, **setting)


def test_a_frame_in_milliseconds_is_refused():
    with pytest.raises(pmwg.DataError, match="'ms'"):
        quick(FEW.with_columns(pl.col("rt") * 1000).to_pandas())


@pytest.mark.slow
def test_a_seed_gives_the_same_draws_from_new_code_as_from_code_on_disk(tmp_path):
    program = (
        "from few_trials import TRIALS, quick\n"
        "print(quick(TRIALS, ess=5, rhat=9, checkpoint=False).posterior.alpha.sum().item())"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": f"{ROOT}:{ROOT}/tests"}
    new, from_disk = (
        subprocess.check_output([sys.executable, "-c", program], env=env) for _ in range(2)
    )
    assert any(tmp_path.rglob("*.nbc"))
    assert float(new) == float(from_disk)
