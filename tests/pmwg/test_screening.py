"""What `fit` finds of a deadline, a window or a clock, and that clean trials are left alone."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats

from benchmarks import screening as benchmark
from scripts import pmwg

ROW = np.arange(4800)
DESIGN = pl.DataFrame(
    {"subject": ROW // 300, "stim": np.where(ROW % 2, "left", "right"), "cue": ROW // 2 % 2}
)
MODEL = pmwg.DDM(stimulus="stim", fixed={"z": 0.5, "sv": 0})
TRUTH = {"a": np.log(1.8), "v": 1.0, "t0": np.log(0.3)}
ALPHA = pmwg.draw_truth(MODEL, DESIGN, mu=TRUTH, sigma=0.01 * np.eye(3), seed=1)["alpha"]
CLEAN = pmwg.simulate(MODEL, DESIGN, ALPHA, seed=1).with_columns(pl.col("rt").round(4))
RT, RESP = pl.col("rt"), pl.col("resp")


def missed_as(rt, resp, deadline=1.5):
    """The trials as a file would hold them, with these in the place of a late trial's cells."""
    text = {"rt": RT.cast(str), "resp": RESP}
    codes = {"rt": rt, "resp": resp}
    codes = {
        name: x if isinstance(x, pl.Expr) else pl.lit(x, pl.String) for name, x in codes.items()
    }
    late = pl.when(deadline <= RT)
    return CLEAN.with_columns(**{n: late.then(codes[n]).otherwise(text[n]) for n in text})


JITTERED = (1.5 + RT % 0.016).round(4).cast(str)


@pytest.mark.parametrize(
    ("rt", "resp", "missed"),
    [
        (None, None, ()),
        ("1.5", None, ()),
        ("0", None, ()),
        (None, "None", ()),
        ("-1", "-1", ()),
        ("1.51", "TIMEOUT", ()),
        ("Too slow!", "Too slow!", ()),
        ("1.5", RESP, ()),
        ("999", RESP, ()),
        ("999", "999", ()),
        (JITTERED, "x", ()),
        (JITTERED, RESP, ()),
        ("-1", RESP, [-1]),
        ("gone", RESP, "GONE"),
    ],
    ids=lambda x: str(x)[:9],
)
def test_missed_trials_are_censored_however_they_were_coded(rt, resp, missed, tmp_path):
    missed_as(rt, resp).write_csv(tmp_path / "trials.csv")
    trials = pmwg.read_trials(tmp_path / "trials.csv", missed=missed)
    expected = replace(MODEL, deadline=1.5).bind(CLEAN)([ALPHA])

    told = pmwg.screen(replace(MODEL, deadline=1.5), trials)
    assert told.notes == [] and (told.model.bind(told.trials)([ALPHA]) == expected).all()
    found = pmwg.screen(MODEL, trials)
    assert found.model.deadline == pytest.approx(1.5, abs=0.005) and "deadline=" in found.notes[0]
    assert found.model.bind(found.trials)([ALPHA]) == pytest.approx(
        found.model.bind(CLEAN)([ALPHA])
    )
    assert pmwg.screen(found.model, found.trials).notes == []


def test_a_code_in_one_column_may_be_a_real_value_in_the_other():
    keys = pl.DataFrame({"subject": 1, "rt": [0.4, 0.5, -1], "resp": [-1, 1, -1]})
    assert pmwg.read_trials(keys, missed=-1)["resp"].to_list() == [-1, 1, None]
    ms = pl.DataFrame({"subject": 1, "rt": [400, 999, 1200, 999], "resp": [1, 2, 1, 999]})
    assert pmwg.read_trials(ms, unit="ms", missed=999)["resp"].to_list() == [1, 2, 1, None]


OWN_LIMIT = (RT.mean() + 1.5 * RT.std()).over("subject")
SPOILT = {
    "blank": pmwg.read_trials(missed_as(None, None)),
    "trimmed": CLEAN.filter(RT.is_between(0.55, 1.6)),
    "trimmed by subject": CLEAN.filter(RT < OWN_LIMIT),
    "rounded": CLEAN.with_columns((RT / 0.25).round() * 0.25).filter(RT > 0),
}


@pytest.mark.parametrize("fault", SPOILT)
def test_the_default_fit_gives_the_truth_where_ignoring_the_fault_does_not(fault):
    def error(fit):
        means = fit.posterior["alpha"].mean("subject")
        z = (means.mean(["chain", "draw"]) - ALPHA.mean("subject")) / means.std(["chain", "draw"])
        return abs(z).max()

    with pytest.warns(UserWarning, match="The model has been given"):
        fit = pmwg.fit(MODEL, SPOILT[fault], checkpoint=False)
    naive = replace(MODEL, deadline=False, trimmed=False, resolution=False)
    assert error(fit) < 3.5 < error(pmwg.fit(naive, SPOILT[fault].drop_nulls(), rhat=1.1, ess=50))
    assert pmwg.predict(MODEL, SPOILT[fault], fit, draws=4).identical(pmwg.predict(fit, draws=4))


def test_clean_studies_pass():
    """At most 1% may be flagged; the benchmark has 1,000 others."""
    studies = [benchmark.study(np.random.default_rng([2, number])) for number in range(100)]
    flagged = sum(benchmark.outcome(*study) != "passed" for study in studies)
    assert flagged <= stats.binom.ppf(0.999, len(studies), 0.01)


def test_a_clock_of_screen_refreshes_is_found_through_its_jitter():
    jitter = np.random.default_rng(0).normal(0.001, 0.0002, len(CLEAN))
    trials = CLEAN.with_columns(((RT / 4 * 60).ceil() / 60 + jitter).round(4))
    assert pmwg.screen(MODEL, trials).model.resolution == pytest.approx(1 / 60, rel=0.002)
    assert pmwg.screen(MODEL, CLEAN.with_columns(RT.round(2)).filter(RT > 0)).notes == []


def test_go_no_go_is_recognised():
    trials = CLEAN.with_columns(pl.when(RT < 2, RESP == "right").then(pl.col("rt", "resp")))
    with pytest.raises(pmwg.DataError, match="go/no-go task. Give the model the `deadline`"):
        pmwg.screen(MODEL, trials)
    found = pmwg.screen(replace(MODEL, deadline=2), trials).model
    assert found.withheld == "left"
    named = trials.with_columns(RESP.fill_null("left"), RT.fill_null(2))
    assert pmwg.screen(replace(MODEL, deadline=2), named).model == found
    assert (found.bind(named)([ALPHA]) == found.bind(trials)([ALPHA])).all()


BY_CUE = 1 + 1.5 * pl.col("cue")


@pytest.mark.parametrize(
    ("trials", "message"),
    [
        (missed_as(None, None, BY_CUE), "Within each cue, .* give it as a column"),
        (missed_as(BY_CUE.cast(str), None, BY_CUE), "no one deadline"),
        (CLEAN.with_columns(RT.clip(upper_bound=BY_CUE)), "pile up at 1 s"),
        (CLEAN.with_columns(RT.clip(0.5)), "pile up at 0.5 s"),
        (
            CLEAN.with_columns(pl.when(pl.row_index() % 20 > 0).then(pl.col("rt", "resp"))),
            "deadline=False",
        ),
    ],
)
def test_what_the_trials_do_not_settle_stops_the_fit(trials, message):
    with pytest.raises(pmwg.DataError, match=message):
        pmwg.fit(replace(MODEL, vary={"a": "cue"}), trials)


def test_a_deadline_may_be_a_column():
    trials = pmwg.read_trials(missed_as(None, None, BY_CUE).with_columns(limit=BY_CUE))
    assert pmwg.screen(replace(MODEL, vary={"a": "cue"}, deadline="limit"), trials).notes == []


def test_a_deadline_whose_missed_trials_were_removed_is_a_window():
    found = pmwg.screen(replace(MODEL, deadline=1.5), CLEAN.filter(RT < 1.5)).model
    assert found.deadline is False and found.trimmed[1] == pytest.approx(1.5, abs=0.005)


def test_a_few_lost_responses_and_rows_that_are_no_trials_are_left_out():
    lost = CLEAN.with_columns(pl.when(pl.row_index() % 1000 > 0).then(pl.col("rt", "resp")))
    pauses = pl.DataFrame({"subject": range(16)})
    found = pmwg.screen(MODEL, pl.concat([lost, pauses], how="diagonal"))
    assert found.model == MODEL and found.trials.equals(pmwg.read_trials(lost.drop_nulls()))
    assert [note.split()[2] for note in found.notes] == ["16", "5"]


def test_a_readers_own_model_is_stopped_unless_it_can_allow_for_the_limit():
    own = pmwg.Model(["m"], print)
    with pytest.raises(pmwg.DataError, match="`survival` function.*deadline=False"):
        pmwg.screen(own, SPOILT["blank"])
    assert pmwg.screen(replace(own, survival=print), SPOILT["blank"]).model.deadline


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("Error", [1, 0, 0], {"error": "error"}),
        ("Error", [1, 0, 0], {"resp": "error"}),
        ("key_resp.corr", ["0.0", "1.0", "1.0"], {"resp": "key_resp.corr"}),
        ("ok", [False, True, True], {"correct": "ok"}),
        ("resp", ["Wrong", "Right", "Right"], {}),
    ],
)
def test_with_only_accuracy_the_start_is_in_the_middle_and_upwards_is_correct(
    header, cells, options
):
    trials = pmwg.read_trials(pl.DataFrame({"subject": 1, "rt": 0.6, header: cells}), **options)
    likelihood = pmwg.DDM().bind(trials)
    assert likelihood.parameters == ["a", "v", "sv", "t0"]
    wrong, right, _ = likelihood.pointwise(np.array([[0, 2, -1, -1.0]]))
    assert right > wrong
    with pytest.raises(pmwg.DataError, match="z stays in the middle"):
        pmwg.DDM(formula={"z": "1"}).bind(trials)


def test_an_accuracy_column_holds_nothing_else():
    trials = pl.DataFrame({"subject": 1, "rt": 0.6, "acc": [0, 1, 2]})
    with pytest.raises(pmwg.DataError, match="row 3: '2' is neither 1 nor 0"):
        pmwg.read_trials(trials, correct="acc")
    assert pmwg.read_trials(trials, correct="acc", missed=2)["resp"].to_list() == [
        "error",
        "correct",
        None,
    ]


def blanked(trials, where):
    return trials.with_columns(pl.when(~where).then(pl.col("rt", "resp")))


@pytest.mark.parametrize(
    "options", [{}, {"trimmed": (None, 1.5)}, {"deadline": 1.5}, {"deadline": 3}]
)
@pytest.mark.parametrize("blanks", [1, 35])
def test_a_few_blank_rows_do_not_make_a_window_a_deadline(options, blanks):
    trials = blanked(CLEAN.filter(RT < 1.5), pl.row_index() < blanks)
    found = pmwg.screen(replace(MODEL, **options), trials)
    assert not found.model.deadline and found.model.trimmed[1] == pytest.approx(1.5, abs=0.005)
    assert len(found.trials) == len(trials) - blanks


def test_limits_that_differ_only_a_little_are_not_taken_for_one():
    model, is_late = replace(MODEL, vary={"a": "cue"}), 1.2 + 0.4 * pl.col("cue") < RT
    with pytest.raises(pmwg.DataError, match="times end abruptly, short of"):
        pmwg.screen(model, blanked(CLEAN, is_late))
    assert "cue" in pmwg.screen(model, CLEAN.filter(~is_late)).model.trimmed[1]["within"]


def test_a_given_deadline_must_suit_the_missed_trials():
    with pytest.raises(pmwg.DataError, match="seem to be in ms"):
        pmwg.screen(replace(MODEL, deadline=1500, trimmed=(None, 2)), SPOILT["blank"])
    wrong_keys = SPOILT["blank"].with_columns(pl.when(pl.row_index() % 15 > 0).then("resp"))
    with pytest.raises(pmwg.DataError, match="a time well before the deadline"):
        pmwg.screen(replace(MODEL, deadline=1.5), wrong_keys)


def test_held_out_trials_may_pass_a_limit_that_was_found():
    ordered = CLEAN.filter(RT < 1.5).sort("rt", descending=True)
    with pytest.warns(UserWarning, match="end abruptly"):
        fit = pmwg.fit(MODEL, ordered[1::2], checkpoint=False)
    assert np.isfinite(pmwg.log_likelihood(fit, ordered[::2], draws=4).log_likelihood["rt"]).all()
    with pytest.raises(pmwg.DataError, match="outside `trimmed`"):
        pmwg.log_likelihood(fit, CLEAN, draws=4)


def test_go_no_go_with_true_and_false_is_saved_and_predicted(tmp_path):
    trials = CLEAN[:1200].with_columns(
        stim=pl.col("stim") == "right", resp=(RESP == "right") & (RT < 2)
    )
    with pytest.warns(UserWarning, match="withheld=False"):
        fit = pmwg.fit(replace(MODEL, deadline=2), trials.with_columns(pl.when("resp").then("rt")))
    pmwg.save(fit, tmp_path / "fit.nc")
    predicted = pmwg.predict(pmwg.load(tmp_path / "fit.nc"), draws=4).posterior_predictive
    assert predicted["rt"].notnull().mean() == pytest.approx(trials["resp"].mean(), abs=0.07)


@pytest.mark.parametrize("old", [SPOILT["blank"], CLEAN.with_columns(rt=None, resp=None)])
def test_simulating_ignores_the_times_that_it_replaces(old):
    for model in (MODEL, replace(MODEL, trimmed=(0.5, 1), deadline=1.2)):
        assert pmwg.simulate(model, old, ALPHA)["rt"].equals(
            pmwg.simulate(model, DESIGN, ALPHA)["rt"]
        )
