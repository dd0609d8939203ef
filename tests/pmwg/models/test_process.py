"""Models: their parameters, their likelihoods on awkward designs, and their messages."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy import stats
from test_ddm import density as ddm_density
from test_lba import density as lba_density

from scripts import pmwg
from scripts.pmwg.models import BUILT_IN

DESIGN = pl.DataFrame(
    {
        "subject": ["s10", "s2", "é"] * 40,
        "cue": ["speed"] * 60 + ["accuracy"] * 60,
        "level": [1, 2] * 60,
        "stim": ["left", "left", "right", "right"] * 30,
    }
)
KINDS = BUILT_IN | {"full DDM": partial(pmwg.DDM, free=["sz", "st0"])}
THREE = DESIGN.with_columns(stim=pl.Series(["a", "a", "b", "b", "c"] * 24))


def simulated(model, design=DESIGN):
    blank = model.bind(design)
    alpha = np.random.default_rng(1).normal(blank.guesses[0], 0.2)
    trials = pmwg.simulate(model, design, alpha, seed=2)
    return trials, model.bind(trials), alpha


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (pmwg.LBA(vary={"b": "level"}), "b1 b2 A v1 v2 t0"),
        (pmwg.LBA(vary={"t0": "level"}, fixed={"A": 0}), "b v1 v2 t0_1 t0_2"),
        (
            pmwg.LBA(vary={"b": ["cue", "resp"]}, stimulus="stim", fixed={"b_speed_left": 1}),
            "b_accuracy_left b_accuracy_right b_speed_right A v_match v_mismatch t0",
        ),
        (
            pmwg.LBA(vary={"sv": "match"}, stimulus="stim", fixed={"sv_mismatch": 1}),
            "b A v_match v_mismatch sv_match t0",
        ),
        (pmwg.DDM(vary={"v": "Level"}, fixed={"sv": 0, "z": 0.5}), "a v1 v2 t0"),
    ],
)
def test_parameters_are_named_for_what_they_vary_by(model, names):
    assert model.bind(DESIGN).parameters == names.split()


def test_lba_likelihood_with_three_responses_row_by_row():
    model = pmwg.LBA(vary={"b": "cue", "A": "resp"}, stimulus="stim", contaminant=0.05)
    trials, likelihood, alpha = simulated(model, THREE)
    expected = []
    for row in trials.rows(named=True):
        own = np.exp(alpha[likelihood.subjects.index(row["subject"])])
        x = dict(zip(likelihood.parameters, own, strict=True))
        race = [
            (
                x[f"A_{r}"],
                x[f"b_{row['cue']}"],
                x["v_match" if r == row["stim"] else "v_mismatch"],
                1,
            )
            for r in "abc"
        ]
        raced = lba_density(row["rt"], "abc".index(row["resp"]), race, x["t0"])[0]
        expected.append(np.log(0.95 * raced + 0.05 / 3 / (1 + row["rt"]) ** 2))
    np.testing.assert_allclose(likelihood.pointwise(alpha), expected, rtol=0, atol=1e-10)
    totals = np.bincount(likelihood.subject_of_trial, expected)
    np.testing.assert_allclose(likelihood(alpha[None])[0], totals, rtol=1e-10)


def test_ddm_drift_runs_towards_the_stimulus():
    trials, likelihood, alpha = simulated(pmwg.DDM(stimulus="stim", contaminant=0))
    expected = []
    for row in trials.rows(named=True):
        a, v, z, sv, t0 = alpha[likelihood.subjects.index(row["subject"])]
        v *= 1 if row["stim"] == "right" else -1
        values = np.exp(a), v, stats.logistic.cdf(z), np.exp(sv), np.exp(t0)
        expected.append(np.log(ddm_density(row["rt"], row["resp"] == "right", *values)[0]))
    np.testing.assert_allclose(likelihood.pointwise(alpha), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_simulated_trials_have_zero_mean_score(kind):
    """True only where simulator and likelihood agree, contaminants included."""
    model, design = kind(stimulus="stim", contaminant=0.1), pl.concat([DESIGN] * 200)
    trials, likelihood, alpha = simulated(model, design)

    def largest_z(likelihood):
        steps = 1e-6 * np.eye(alpha.shape[1])
        scores = [likelihood.pointwise(alpha + h) - likelihood.pointwise(alpha - h) for h in steps]
        return np.abs(np.mean(scores, axis=1) / stats.sem(scores, axis=1)).max()

    assert largest_z(likelihood) < 3.7 < largest_z(kind(stimulus="stim").bind(trials))


def test_without_contaminants_t0_cannot_pass_the_fastest_response():
    trials, likelihood, alpha = simulated(pmwg.LBA(contaminant=0))
    alpha[0, -1] = np.log(trials.filter(subject="s2")["rt"].min() * 1.001)
    assert np.isfinite(likelihood(alpha[None])[0]).tolist() == [False, True, True]


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_wild_parameters_never_give_nan_or_a_better_fit_than_the_truth(kind):
    _, likelihood, alpha = simulated(kind())
    rng, shape = np.random.default_rng(3), (30_000, *alpha.shape)
    wild = likelihood(rng.standard_normal(shape) * 10 ** rng.uniform(0, 4, shape))
    assert np.isfinite(wild).all() and (wild < likelihood(alpha[None]) + 15).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pmwg.LBA(vary={"B": "cue"}), "vary names 'B'"),
        (lambda: pmwg.LBA(vary={"b": "cuee"}), "cuee"),
        (lambda: pmwg.LBA(vary={"t0": "resp"}), "cannot depend on the response"),
        (lambda: pmwg.LBA(vary={"b": "match"}), "stimulus"),
        (lambda: pmwg.LBA(vary={"sv": "cue"}), "scale"),
        (lambda: pmwg.LBA(fixed={"t1": 0.2}), "fixed names 't1'"),
        (lambda: pmwg.LBA(fixed={"t0": -2}), "natural units"),
        (lambda: pmwg.LBA(stimulus="stim", responses=[1, 2]), "same labels"),
        (lambda: pmwg.RDM(free="s"), "scale"),
        (lambda: pmwg.RDM(fixed={"v": -1}), "natural units"),
        (lambda: pmwg.DDM(free="s0"), "free names 's0'"),
        (lambda: pmwg.DDM(free="sz", fixed={"sz": 0.1}), "both free and fixed"),
        (lambda: pmwg.DDM(fixed={"sz": 1.2}), "natural units"),
        (lambda: pmwg.LBA(contaminant=5), "share"),
        (lambda: pmwg.DDM(responses=[1, 2, 3]), "two responses"),
        (lambda: pmwg.Model({"x": "logg"}, print), "logg"),
        (lambda: pmwg.Model(["x", "x"], print), "different names"),
        (lambda: pmwg.Model([f"x{i}" for i in range(41)], print), "1 to 40"),
    ],
)
def test_a_mistake_in_a_model_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make().bind(DESIGN)


def test_too_many_subject_effects_are_refused():
    with pytest.raises(ValueError, match="20,000"):
        pmwg.LBA().bind(pl.DataFrame({"subject": range(4001)}))


def test_priors_by_name_and_by_family():
    likelihood = pmwg.LBA(vary={"b": "level"}).bind(DESIGN)
    prior = pmwg.Prior(mean={"b": 1, "b2": 2}, sd={"t0": 0.5}).bind(likelihood)
    assert prior.mean.tolist() == [1, 2, 0, 0, 0, 0]
    assert prior.sd.tolist() == [3, 3, 3, 3, 3, 0.5]
    with pytest.raises(ValueError, match="'b3'"):
        pmwg.Prior(mean={"b3": 1}).bind(likelihood)


def test_labelled_subject_effects_are_matched_by_label():
    model = pmwg.LBA()
    truth = pmwg.draw_truth(model, DESIGN, prior=pmwg.Prior(sd=0.3, scale=0.3))
    backwards = truth["alpha"].T[::-1, ::-1]
    assert pmwg.simulate(model, DESIGN, backwards).equals(pmwg.simulate(model, DESIGN, truth.alpha))
    with pytest.raises(ValueError, match="no subject 'é'"):
        pmwg.simulate(model, DESIGN, truth["alpha"].sel(subject=["s2", "s10"]))


def test_a_design_is_labelled_as_its_trials_will_be():
    model, prior = pmwg.LBA(vary={"b": "level"}), pmwg.Prior(sd=0.3, scale=0.3)
    design = pl.DataFrame(
        {"subject": ["1", "2"] * 20, "level": [1.0] * 20 + [2.0] * 20}
    ).to_pandas()
    truth = pmwg.draw_truth(model, design, prior=prior)
    fitted = model.bind(pmwg.read_trials(pmwg.simulate(model, design, truth["alpha"])))
    assert truth["subject"].values.tolist() == fitted.subjects == [1, 2]
    assert truth["parameter"].values.tolist() == fitted.parameters


@pytest.mark.parametrize(
    ("resp", "stim", "responses"),
    [
        (["-0.5", "0.5"], [-0.5, 0.5], None),
        (["1", "x"], [1, 1], None),
        ([1, 2], ["1", "2"], np.array(["1", "2"])),
    ],
)
def test_responses_and_stimuli_match_however_each_is_typed(resp, stim, responses):
    trials = pl.DataFrame({"subject": 1, "rt": 0.6, "resp": resp, "stim": stim})
    likelihood = pmwg.LBA(stimulus="stim", responses=responses).bind(trials)
    first, second = likelihood.pointwise(np.log([[1, 1, 3, 0.5, 0.2]]))
    assert (first == second) == (stim != [1, 1]) and first >= second


def test_mistakes_that_only_the_trials_show():
    trials = simulated(pmwg.LBA())[0]
    with pytest.raises(ValueError, match="above 100% of the times"):
        pmwg.LBA(fixed={"t0": 200}).bind(trials)
    with pytest.raises(ValueError, match="Rename that column"):
        pmwg.LBA(vary={"b": "match"}, stimulus="stim").bind(trials.rename({"cue": "match"}))


def test_a_trial_before_t0_is_a_sure_contaminant():
    trials, _, alpha = simulated(model := pmwg.LBA())
    rt = trials["rt"].clone().scatter(7, 0.01)
    chance = model.bind(trials.with_columns(rt=rt)).stray_chance(alpha)
    assert chance[7] == pytest.approx(1) and np.median(chance) < 0.05
