"""`compare`: its columns, the model that it prefers, and the fits that it refuses."""

from dataclasses import replace
from functools import cache

import arviz as az
import numpy as np
import polars as pl
import pytest

from scripts import pmwg
from scripts.pmwg.comparison.loo import loo

ROW = np.arange(12 * 60)
DESIGN = pl.DataFrame({"subject": ROW // 60, "group": ROW // 60 % 2, "stim": ROW % 2})
NEITHER = pmwg.DDM(stimulus="stim", fixed={"z": 0.5, "sv": 0}, trimmed=False)
BY_A, BY_T0 = (replace(NEITHER, vary={family: "group"}) for family in ("a", "t0"))
TRUTH = pmwg.draw_truth(BY_A, DESIGN, mu=[0.1, 0.8, 1.5, -1.2], sigma=0.01 * np.eye(3), seed=1)
TRIALS = pmwg.simulate(BY_A, DESIGN, TRUTH["alpha"], seed=1)


def fit(model, trials=TRIALS):
    return pmwg.fit(model, trials, prior=pmwg.RealisticPrior(), checkpoint=False)


@cache
def fits():
    return {"neither": fit(NEITHER), "t0": fit(BY_T0, TRIALS.reverse()), "a": fit(BY_A)}


@cache
def table():
    return pmwg.compare(fits())


def test_it_tells_which_parameter_differs_between_groups():
    """Each of the two fits lets every parameter differ, but its evidence is as it was named."""
    best, *others = table().rows(named=True)
    assert best["model"] == "a" and best["log_bayes_factor"] == best["log_bayes_factor_se"] == 0
    for row in others:
        assert row["log_bayes_factor"] == row["log_evidence"] - best["log_evidence"] < -5
        assert row["log_bayes_factor_se"] == pytest.approx(np.hypot(row["se"], best["se"]))
    ratio = others[0]["probability"] / best["probability"]
    assert np.log(ratio) == pytest.approx(others[0]["log_bayes_factor"])
    assert table()["probability"].sum() == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_loo_is_that_of_arviz_in_any_order_of_the_rows():
    loos = {name: az.loo(pmwg.log_likelihood(x), pointwise=True) for name, x in fits().items()}
    by_trial = {name: x.elpd_i.values[:: -1 if name == "t0" else 1] for name, x in loos.items()}
    best = max(by_trial.values(), key=sum)
    for row in table().rows(named=True):
        behind = by_trial[row["model"]] - best
        assert row["elpd_loo"] == pytest.approx(loos[row["model"]].elpd, abs=0.05)
        assert row["elpd_diff"] == pytest.approx(behind.sum(), abs=0.05)
        assert row["elpd_diff_se"] == pytest.approx(behind.std() * np.sqrt(len(ROW)), abs=0.01)


@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_smoothing_is_that_of_arviz_however_heavy_the_tails():
    rng = np.random.default_rng(1)
    values = -np.geomspace(1e-3, 3, 250) * rng.standard_exponential((2, 500, 250))
    tree = az.from_dict({"posterior": {"x": values[..., 0]}, "log_likelihood": {"rt": values}})
    theirs, ours = az.loo(tree, pointwise=True, reff=1), loo(values.reshape(1000, -1).T)
    np.testing.assert_allclose(ours.elpd, theirs.elpd_i, rtol=1e-8)
    assert ours.is_unreliable.tolist() == (theirs.pareto_k > theirs.good_k).values.tolist()
    assert 0 < ours.is_unreliable.mean() < 1


@pytest.mark.parametrize(
    ("options", "trials", "message"),
    [
        ({}, TRIALS.head(-1), "same trials, with the same labels.* 720 and 719"),
        ({}, TRIALS.with_columns(pl.col("resp").reverse()), "same trials, with the same labels"),
        ({}, TRIALS.with_columns(pl.col("rt") + 0.001), "same trials, with the same labels"),
        ({"deadline": 1.5}, TRIALS, "recorded differently.*against"),
        ({"trimmed": (0.01, None)}, TRIALS, "recorded differently.*against"),
    ],
)
def test_it_refuses_fits_of_different_trials(options, trials, message):
    with pytest.raises(ValueError, match=f"one and other cannot be compared.*{message}"):
        pmwg.compare({"one": fits()["neither"], "other": fit(replace(NEITHER, **options), trials)})


def test_it_names_a_fit_whose_evidence_is_refused():
    whole = fits()["neither"]
    with pytest.raises(pmwg.EvidenceError, match="short: The fit has too few draws"):
        pmwg.compare({"short": pmwg.predict(whole, draws=40), "whole": whole})
    with pytest.raises(ValueError, match="two or more fits by name"):
        pmwg.compare(whole)
    with pytest.raises(ValueError, match="2: Give a fit alone, or"):
        pmwg.compare({1: whole, 2: (NEITHER, whole)})


def test_trials_with_the_same_time_are_paired_by_their_conditions():
    coarse = replace(NEITHER, resolution=0.1, fixed={"sv": 0, "z": 0.5}, vary={"a": "cue"})
    design = DESIGN.head(240).with_columns(cue=pl.int_range(240) // 2 % 2)
    trials = pmwg.simulate(coarse, design, [[-0.2, 0.7, 1.5, -1.2]] * 4)
    twice = pmwg.compare({"one": fit(coarse, trials), "other": fit(coarse, trials.reverse())})
    assert twice["elpd_diff_se"].max() < 1e-6
