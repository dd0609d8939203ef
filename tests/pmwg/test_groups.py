"""Fits with groups, covariates and shared slopes, and what follows from them."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import xarray as xr

from scripts import pmwg
from scripts.pmwg.models.design import Design

ROW = np.arange(24 * 120)
DESIGN = pl.DataFrame(
    {
        "subject": ROW // 120,
        "group": np.where(ROW // 120 % 2, "young", "old"),
        "cue": np.where(ROW // 2 % 2, "speed", "accuracy"),
        "stim": ROW % 2,
        "x": np.random.default_rng(0).normal(500, 100, len(ROW)),
    }
)
PLAIN = pmwg.DDM(stimulus="stim", fixed={"z": 0.5, "sv": 0})
MIXED = replace(
    PLAIN,
    vary={"a": ["group", "cue"]},
    formula={"v": "center(x)"},
    shared="v_center(x)",
    deadline=2,
)
MU = {"a_old_accuracy": 0.7, "a_old_speed": 0.4, "a_young_accuracy": 0.4, "a_young_speed": 0.3}
MU |= {"v": 1.2, "t0": -1.2, "v_center(x)": 0.003}


@pytest.fixture(scope="module")
def mixed():
    truth = pmwg.draw_truth(MIXED, DESIGN, mu=MU, sigma=0.01 * np.eye(4), seed=1)
    trials = pmwg.simulate(MIXED, DESIGN, truth["alpha"], seed=1)
    return truth, trials, pmwg.fit(MIXED, trials, checkpoint=False)


def test_a_mixed_design_is_recovered(mixed):
    truth, _, fit = mixed
    found = pmwg.contrast(fit, *MU)
    assert (abs(found["mean"] - pl.Series(MU.values())) < 4 * found["sd"]).all()
    assert (found["mean"].abs() > 4 * found["sd"]).all()
    assert fit.posterior["theta_mu"].dims[-1] == truth["theta_mu"].dims[-1] == "coefficient"
    slope = fit.posterior["alpha"].sel(parameter="v_center(x)")
    np.testing.assert_allclose(slope - fit.posterior["theta_mu"][..., -1], 0, atol=1e-12)
    assert pmwg.diagnose(fit)["rhat"].max() <= 1.01
    medians = pmwg.derived(fit)["median"] / fit.posterior["theta_mu"]
    assert (medians.sel(coefficient=["v", "v_center(x)"]) == 1).all()


def test_it_is_saved_and_extended(mixed, tmp_path):
    _, trials, fit = mixed
    pmwg.save(fit, tmp_path / "fit.nc")
    assert pmwg.model_of(again := pmwg.load(tmp_path / "fit.nc")) == MIXED
    assert pmwg.trials_of(again)["rt"].equals(trials["rt"])
    draws = fit.posterior.sizes["draw"] + 100
    longer = pmwg.fit(MIXED, trials, resume=again, draws=draws, checkpoint=False)
    at_once = pmwg.fit(MIXED, trials, draws=draws, checkpoint=False)
    kept = min(longer.posterior.sizes["draw"], at_once.posterior.sizes["draw"])
    xr.testing.assert_equal(
        longer.posterior["alpha"][:, :kept], at_once.posterior["alpha"][:, :kept]
    )
    regrouped = trials.with_columns(group=pl.col("group").replace({"old": "young", "young": "old"}))
    with pytest.raises(ValueError, match="cannot be continued"):
        pmwg.fit(MIXED, regrouped, resume=again)


def test_other_trials_keep_the_fits_centres_and_groups(mixed):
    _, trials, fit = mixed
    is_chosen = (trials["x"] > 550) & (trials["cue"] == "speed") & (trials["group"] == "old")
    whole = pmwg.log_likelihood(fit, draws=8).log_likelihood["rt"].values
    part = pmwg.log_likelihood(fit, trials.filter(is_chosen), draws=8).log_likelihood["rt"].values
    np.testing.assert_allclose(part, whole[..., is_chosen.to_numpy()], atol=1e-8)


def test_predictions_miss_the_deadline_as_often_as_the_trials_do(mixed):
    _, trials, fit = mixed
    rt, resp = pmwg.predict(fit).posterior_predictive.dataset.values()
    assert (rt.isnull() == resp.isnull()).all() and rt.max() < 2
    missed = rt.isnull().sum("trial")
    assert abs(missed.mean() - trials["rt"].null_count()) < 4 * missed.std() < missed.mean()


def test_contrasts_are_expressions_in_the_draws(mixed):
    fit = mixed[2]
    mu, draws = fit.posterior["theta_mu"].values, pmwg.derived(fit)
    expected = {
        "a_old_speed - a_young_speed": mu[..., 1] - mu[..., 3],
        "100*v_center(x)/`v`": 100 * mu[..., 6] / mu[..., 4],
        "1000 * exp(t0)": 1000 * np.exp(mu[..., 5]),
        "sd(v) > sd(t0)": draws["theta_sd"][..., 2] > draws["theta_sd"][..., 3],
        "-cor(v, t0)": -draws["theta_cor"][..., 2, 3],
    }
    table = pmwg.contrast(fit, *expected)
    assert table.columns == ["contrast", "mean", "sd", "q5", "q95", "p_positive"]
    np.testing.assert_allclose(table["mean"], [np.mean(x) for x in expected.values()])
    np.testing.assert_allclose(table["p_positive"], [np.mean(x > 0) for x in expected.values()])
    for mistake in ("a_old - a_young", "sd(v_center(x))", "1", "v.real", "open('x')", "v -"):
        with pytest.raises(ValueError, match="arithmetic in the group's a_old_accuracy"):
            pmwg.contrast(fit, mistake)
    with pytest.raises(ValueError, match="not finite"):
        pmwg.contrast(fit, "log(t0)")
    unconverged = fit.copy()
    unconverged.attrs["converged"] = 0
    with pytest.raises(pmwg.ConvergenceError):
        pmwg.contrast(unconverged, "v")


def test_a_difference_that_the_model_leaves_out_does_not_leak_into_another(monkeypatch):
    """The groups differ in t0 alone, which is correlated with a. Only a may differ in the model."""
    sigma = 0.02 * np.array([[1, 0, 0.8], [0, 1, 0], [0.8, 0, 1]])
    mu = {"a": 0.5, "v": 1.2, "t0_old": -0.8, "t0_young": -1.3}
    maker = replace(PLAIN, vary={"t0": "group"})
    alpha = pmwg.draw_truth(maker, DESIGN, mu=mu, sigma=sigma, seed=2)["alpha"]
    trials = pmwg.simulate(maker, DESIGN, alpha, seed=2)
    in_sample = (alpha[::2, 0].mean() - alpha[1::2, 0].mean()).item()

    def difference():
        fit = pmwg.fit(replace(PLAIN, vary={"a": "group"}), trials, checkpoint=False)
        return pmwg.contrast(fit, "a_old - a_young")["mean", "sd"].row(0)

    mean, sd = difference()
    monkeypatch.setattr(Design, "_adjustments", lambda *_: ([], []))
    assert abs(mean - in_sample) < 2 * sd < abs(difference()[0] - in_sample)


@pytest.mark.parametrize("contaminant", [0, 0.01])
def test_a_whole_parameter_may_be_shared(contaminant):
    model = replace(PLAIN, shared="t0", contaminant=contaminant)
    truth = pmwg.draw_truth(model, DESIGN[:960], mu=[0.4, 1, -1.2], sigma=0.02 * np.eye(2))
    fit = pmwg.fit(model, pmwg.simulate(model, DESIGN[:960], truth["alpha"]), checkpoint=False)
    mean, sd = pmwg.contrast(fit, "t0")["mean", "sd"].row(0)
    assert abs(mean + 1.2) < 4 * sd < 0.1


def test_a_readers_own_model_has_groups_and_covariates():
    model = pmwg.Model(
        ["m"],
        lambda p, trials: -0.5 * ((np.log(trials["rt"]) - p["m"]) / 0.3) ** 2,
        lambda rng, p, trials: (rng.lognormal(p["m"], 0.3), trials["stim"]),
        formula={"m": "group + scale(x)"},
        shared="m_scale(x)",
    )
    design, mu = DESIGN[::4][:240], {"m": -0.5, "m_group_young": -0.6, "m_scale(x)": 0.2}
    truth = pmwg.draw_truth(model, design, mu=mu, sigma=[[0.01]])
    fit = pmwg.fit(model, pmwg.simulate(model, design, truth["alpha"]), checkpoint=False)
    found = pmwg.contrast(fit, *mu)
    assert (abs(found["mean"] - pl.Series(mu.values())) < 4 * found["sd"]).all()
    assert (found["q5"] * found["q95"] > 0).all()
