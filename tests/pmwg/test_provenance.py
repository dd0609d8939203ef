"""A fit holds its model and its trials, nothing else of a reader's, and knows others from them."""

import datetime
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest
import xarray as xr
from few_trials import FEW, lognormal, quick
from polars.testing import assert_frame_equal

from scripts import helpers, nuts, paths, pmwg
from scripts.pmwg import provenance

pytestmark = pytest.mark.usefixtures("checkpoints")

rough = partial(pmwg.fit, ess=10, rhat=9, chains=2, burn=10, adapt=1)
SCALES = {"m": "identity", "s": "log"}
AWKWARD = FEW[::4].select(
    "subject",
    "rt",
    pl.col("resp").replace_strict({1: "left", 2: "right"}),
    pl.col("condition").alias("block/trial"),
    trial=pl.col("condition") > 1,
    draw=pl.Series(["left", "right", "right"] * 75),
    email=pl.lit("secret@example.org"),
)
DDM = pmwg.DDM(
    vary={"a": "Block/Trial", "v": ("trial",)},
    fixed={"sv": np.int64(0), "z": np.float32(0.5)},
    stimulus="draw",
    responses=np.array(["left", "right"]),
)


@pytest.fixture(scope="module")
def fit():
    return rough(DDM, AWKWARD, checkpoint=False)


def test_a_saved_or_cached_fit_needs_nothing_else_and_holds_no_unused_column(
    fit, tmp_path, monkeypatch
):
    monkeypatch.setattr(paths, "CACHE", tmp_path)
    pmwg.save(fit, file := tmp_path / "fit.nc")
    assert b"secret" not in file.read_bytes() and b"email" not in file.read_bytes()
    for kept in (fit, pmwg.load(file), helpers.cached("fit", pmwg.load, file)):
        assert_frame_equal(pmwg.trials_of(kept), AWKWARD.drop("email"), check_column_order=False)
        for call in (pmwg.predict, pmwg.log_likelihood):
            xr.testing.assert_identical(call(kept, draws=4), call(DDM, AWKWARD, fit, draws=4))


def test_other_trials_are_predicted_and_the_fits_own_are_kept(fit, tmp_path):
    pmwg.save(pmwg.predict(fit, AWKWARD.head(100), draws=4), file := tmp_path / "fit.nc")
    predicted = pmwg.load(file)
    assert predicted.observed_data.sizes["trial"] == 100
    assert pmwg.trials_of(predicted).equals(pmwg.trials_of(fit))
    assert pmwg.predict(predicted, draws=4).observed_data.equals(fit.observed_data)


def test_any_of_its_conditions_can_be_predicted_and_no_other(small):
    last = pmwg.log_likelihood(small, draws=4).log_likelihood["rt"][..., 2::3]
    assert FEW[2::3]["condition"].unique().to_list() == [3]
    for trials in (FEW[2::3], FEW.with_columns(condition=3)):
        found = pmwg.log_likelihood(fit=small, trials=trials, draws=4).log_likelihood["rt"]
        np.testing.assert_allclose(found if len(trials) == 300 else found[..., 2::3], last)
    with pytest.raises(ValueError, match="no parameter 'b4'"):
        pmwg.predict(small, FEW.with_columns(condition=4))


def test_a_selection_of_a_fits_subjects_is_predicted(small):
    predicted = pmwg.predict(small.sel(subject=["é2"]), FEW.filter(subject="é2"), draws=4)
    assert predicted.posterior_predictive.sizes["trial"] == 300


def test_a_fit_without_its_trials_holds_none_and_takes_no_others_for_them(fit):
    predicted = pmwg.predict(fit, AWKWARD.head(100), draws=4)
    bare = predicted.drop_nodes(["observed_data", "posterior_predictive"])
    assert not [node.path for node in bare.subtree if "rt" in node]
    again = pmwg.predict(pmwg.predict(bare, AWKWARD[1:], draws=4), AWKWARD[1:], draws=4)
    with pytest.raises(ValueError, match="does not hold all of its trials"):
        pmwg.trials_of(again)
    with pytest.raises(ValueError, match="not of this model"):
        pmwg.predict(replace(DDM, responses=["right", "left"]), AWKWARD[1:], bare)


def test_another_model_is_refused_on_other_trials_too(small):
    some = FEW.head(500)
    same = pmwg.LBA(vary={"b": ["Condition"]}, fixed={"sv": 1}, responses=[1, 2], contaminant=0)
    assert pmwg.predict(same, some, small).identical(pmwg.predict(small, some))
    with pytest.raises(ValueError, match="not of this model"):
        pmwg.predict(pmwg.LBA(vary={"b": "condition"}), some, small)


def test_relabelled_responses_cannot_swap_a_diffusion_models_boundaries():
    fit = rough(pmwg.DDM(), FEW[::4])
    swapped = FEW[::4].with_columns(pl.col("resp").replace_strict({1: "word", 2: "nonword"}))
    for trials in (swapped, swapped[1:]):
        with pytest.raises(ValueError, match="Use the same labels"):
            pmwg.log_likelihood(fit, trials)


def test_a_refusal_to_continue_says_what_differs(small):
    with pytest.raises(ValueError, match="its trials differ"):
        quick(FEW[1:], resume=small)
    with pytest.raises(ValueError, match='its model is .*"contaminant": 0'):
        pmwg.fit(pmwg.LBA(vary={"b": "condition"}), FEW, resume=small)


@pytest.mark.parametrize(
    "read",
    [lambda t: t["weight"], lambda t: t.get("weight"), lambda t: (lambda weight, **_: weight)(**t)],
    ids=["by name", "get", "as a whole"],
)
def test_a_readers_model_is_checked_on_the_columns_that_it_read(read):
    def weighted(power):
        return pmwg.Model(SCALES, lambda x, t: lognormal(x, t) * read(t) ** power)

    trials = FEW[::30].with_columns(weight=pl.col("condition") / 2, email=pl.lit("secret"))
    fit = rough(weighted(1), trials)
    assert pmwg.trials_of(fit).equals(trials["subject", "rt", "resp", "weight"])
    assert "log_likelihood" in pmwg.log_likelihood(weighted(1), trials[1:], fit)
    with pytest.raises(ValueError, match="not of this model"):
        pmwg.log_likelihood(weighted(2), trials[1:], fit)
    assert "log_likelihood" in pmwg.log_likelihood(fit)
    provenance._own_models.clear()  # as in another process
    with pytest.raises(ValueError, match="model of your own"):
        pmwg.log_likelihood(fit)


def test_a_column_that_netcdf_cannot_hold_stops_no_fit(tmp_path):
    trials = FEW[::4].with_columns(day=datetime.date(2020, 1, 1) + pl.duration(days="condition"))
    pmwg.save(rough(pmwg.LBA(vary={"b": "day"}), trials), file := tmp_path / "fit.nc")
    assert "posterior_predictive" in pmwg.predict(pmwg.load(file), trials)
    with pytest.raises(ValueError, match="does not hold all of its trials"):
        pmwg.predict(pmwg.load(file))


def test_a_named_checkpoint_keeps_its_own_order_of_trials(small, tmp_path):
    pmwg.save(small, file := tmp_path / "fit.nc")
    pmwg.fit(nuts.MODEL, FEW.reverse(), ess=50, rhat=1.1, draws=400, checkpoint=file)
    assert pmwg.load(file).observed_data.identical(small.observed_data)
    renamed = replace(nuts.MODEL, vary={"b": "cue"}), FEW.rename({"condition": "cue"})
    pmwg.fit(*renamed, ess=50, rhat=1.1, checkpoint=file)
    assert "posterior_predictive" in pmwg.predict(pmwg.load(file), draws=4)
