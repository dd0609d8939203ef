"""The realistic prior: its ranges, the studies that it imagines, and what a fit keeps of it."""

import numpy as np
import polars as pl
import pytest
from few_trials import FEW
from scipy import stats

from scripts import pmwg
from scripts.pmwg.models import BUILT_IN
from scripts.pmwg.models.links import to_natural

ROW = np.arange(400)
DESIGN = pl.DataFrame({"subject": ROW // 40, "stim": ROW % 2, "cue": ROW // 2 % 2, "x": ROW % 7})
ACCURACY = DESIGN.with_columns(resp=pl.Series(["correct", "error"] * 200))


def ranges(model, design=DESIGN, **given):
    """The central 95% of each coefficient, in natural units."""
    likelihood = model.bind(design)
    prior, means = pmwg.RealisticPrior(given).bind(likelihood), likelihood.design.means
    ends = np.array(stats.norm.interval(0.95, prior.mean, prior.sd))[:, means.adjustments :].copy()
    natural = to_natural(ends, likelihood.design.links(means.named)).T.round(6).tolist()
    return dict(zip(likelihood.coefficients, natural, strict=True))


def test_a_range_follows_the_response_that_a_value_serves():
    found = ranges(pmwg.LBA(vary={"v": "cue"}, stimulus="stim"))
    assert found["v_1_match"] == [1.2, 6] and found["v_0_mismatch"] == [0.2, 3]
    found = ranges(pmwg.LBA(), ACCURACY)
    assert found["v_correct"] == [1.2, 6] and found["v_error"] == [0.2, 3]
    assert ranges(pmwg.LBA(vary={"v": "resp"}, stimulus="stim"))["v0"] == [0.4, 6]
    assert ranges(pmwg.DDM())["v"] == [-4, 4]
    assert (
        ranges(pmwg.DDM(stimulus="stim"))["v"] == ranges(pmwg.DDM(), ACCURACY)["v"] == [-0.5, 4.5]
    )


def test_ranges_follow_the_unit_of_evidence():
    usual, tenths = ranges(pmwg.RDM()), ranges(pmwg.RDM(fixed={"s": 0.1}))
    assert tenths["t0"] == usual["t0"]
    assert tenths["b"] + tenths["v1"] == pytest.approx(np.divide(usual["b"] + usual["v1"], 10))


def test_the_unit_of_evidence_depends_on_which_drift_is_fixed():
    usual = ranges(pmwg.LBA(stimulus="stim"))["b"]
    for name, middle in {"v_match": np.sqrt(1.2 * 6), "v_mismatch": np.sqrt(0.2 * 3)}.items():
        model = pmwg.LBA(stimulus="stim", free="sv", fixed={name: middle})
        assert ranges(model)["b"] == pytest.approx(usual)


def test_it_is_alike_however_a_model_is_written():
    by_formula = ranges(pmwg.LBA(formula={"v": "match"}, stimulus="stim"))
    assert by_formula["v"] == [0.2, 3]
    assert np.mean(by_formula["v_match"]) == pytest.approx(np.log(1.2 * 6 / (0.2 * 3)) / 2, 1e-5)
    ways = [{}, {"vary": {"v": "cue"}}, {"formula": {"v": "cue"}}]
    bound = [pmwg.DDM(stimulus="stim", **way).bind(DESIGN) for way in ways]
    assert len({pmwg.RealisticPrior().on_sampler_scale(x).scale["v"] for x in bound}) == 1
    assert ranges(pmwg.DDM(links={"v": "log"}))["v"] == [0.2, 4]


def test_a_range_may_be_given_by_family_or_by_name():
    found = ranges(pmwg.DDM(vary={"a": "cue"}), a=(1, 2), a1=(3, 4), z=(0.1, 0.6))
    assert (found["a0"], found["a1"], found["z"]) == ([1, 2], [3, 4], [0.1, 0.6])
    assert ranges(pmwg.Model({"rate": "logit"}, print), rate=(0.1, 0.5)) == {"rate": [0.1, 0.5]}


def test_a_slope_is_centred_on_zero_in_any_units():
    model = pmwg.DDM(formula={"a": "x"}, shared="a_x")
    low, high = ranges(model)["a_x"]
    assert low == -high
    tenfold = ranges(model, DESIGN.with_columns(pl.col("x") * 10))
    assert tenfold["a_x"][1] == pytest.approx(high / 10, abs=1e-6)


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (pmwg.DDM(), {"t0": (0, 1)}, "range for t0"),
        (pmwg.DDM(), {"t0": (0.5, 0.2)}, "range for t0"),
        (pmwg.DDM(), {"t0": 0.3}, "range for t0"),
        (pmwg.DDM(), {"b": (1, 2)}, "range for 'b', but"),
        (pmwg.Model(["x"], print), {}, "range for x"),
    ],
)
def test_a_mistake_is_named(model, given, message):
    with pytest.raises(ValueError, match=message):
        ranges(model, **given)


@pytest.mark.parametrize("kind", BUILT_IN.values())
def test_it_imagines_ordinary_studies_and_the_default_does_not(kind):
    model, rng = kind(stimulus="stim"), np.random.default_rng(1)

    def ordinary(prior):
        alpha = pmwg.draw_truth(model, DESIGN, prior=prior, seed=rng)["alpha"]
        trials = pmwg.simulate(model, DESIGN, alpha, seed=rng)
        return (
            0.25 < trials["rt"].median() < 2.5 and (trials["resp"] == trials["stim"]).mean() > 0.5
        )

    for prior, side in {"realistic": "greater", "default": "less"}.items():
        prior = pmwg.RealisticPrior() if prior == "realistic" else pmwg.Prior()
        count = sum(ordinary(prior) for _ in range(60))
        assert stats.binomtest(count, 60, 0.6, side).pvalue < 0.001


def test_a_saved_fit_holds_its_prior_on_the_samplers_scale(tmp_path):
    prior, quick = pmwg.RealisticPrior({"t0": (0.1, 0.4)}), {"ess": 20, "rhat": 1.5}
    fit = pmwg.fit(pmwg.LNR(), FEW, prior=prior, checkpoint=False, **quick)
    pmwg.save(fit, tmp_path / "fit.nc")
    again = pmwg.load(tmp_path / "fit.nc")
    kept = pmwg.prior_of(again)
    assert kept.mean["t0"] == pytest.approx(np.log(0.2))
    resumed = pmwg.fit(pmwg.model_of(again), FEW, resume=again, **quick)
    assert resumed.attrs["run"] == fit.attrs["run"]

    means = fit.posterior["theta_mu"].mean(["chain", "draw"])
    informed = pmwg.fit(pmwg.LNR(), FEW, prior=pmwg.Prior(mean=means), checkpoint=False, **quick)
    assert pmwg.prior_of(informed).mean == means.values.tolist()
    with pytest.raises(ValueError, match="its prior is"):
        pmwg.fit(pmwg.LNR(), FEW, prior=prior, resume=informed)
