"""A reader's trials and options give the model they meant."""

import numpy as np
import polars as pl
import pytest

from scripts import pmwg, response_times
from scripts.report.messages import Stopped, converging, explain
from scripts.report.trials import answer
from scripts.report.trials.models import Study

OPTIONS = {"subject": "subject", "condition": "auto", "stimulus": "auto", "model": "LBA"}
OPTIONS |= {"vary": None, "fixed": None, "responses": None, "contaminant": 0.01}
LABELS = ["<b>x</b>", "$x$", "=1+1"]


@pytest.fixture(scope="module")
def trials():
    design = pl.DataFrame(
        {
            "subject": np.repeat(["007", "7", "=é"], 240),
            "condition": LABELS * 240,
            "stim": ["left", "right"] * 360,
        }
    )
    model = pmwg.LBA(vary={"b": "condition"}, stimulus="stim")
    threshold = dict(zip([f"b_{label}" for label in LABELS], [1.5, 0.5, 1.5], strict=True))
    values = [threshold[name] for name in model.bind(design).parameters[:3]] + [0.7, 3, 1.2, 0.2]
    return pmwg.simulate(model, design, np.log([values] * 3))


def parameters(frame, **options):
    table, model, _ = response_times.read_study(frame, **OPTIONS | options)
    return [name.split("_")[0] for name in model.bind(table.frame).parameters], model


def test_the_usual_columns_are_used_where_they_exist(trials):
    renamed = trials.rename({"stim": "Stimulus", "condition": "CONDITION "})
    assert parameters(renamed)[0] == ["b"] * 3 + ["A"] + ["v"] * 6 + ["t0"]
    assert parameters(renamed)[1].stimulus == "Stimulus"
    assert parameters(trials, model="ddm")[0] == ["a"] * 3 + ["v"] * 3 + ["z", "sv", "t0"]
    for bare in (
        parameters(trials.drop("stim", "condition")),
        parameters(trials, condition=None, stimulus=None),
    ):
        assert bare[0] == ["b", "A", "v", "v", "t0"] and bare[1].stimulus is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"condition": "cue"}, "cue"),
        ({"vary": {"b": "conditon"}}, "conditon"),
        ({"stimulus": "stimulus"}, "stimulus"),
        ({"stimulus": "condition"}, "row .* or to null"),
        ({"vary": "b"}, "braces"),
        ({"model": "LCA"}, "one of LBA, DDM, RDM, LNR"),
    ],
)
def test_a_mistaken_option_is_named(trials, options, message):
    with pytest.raises(ValueError, match=message):
        parameters(trials, **options)


def test_replicas_keep_each_trials_design(trials):
    fit = pmwg.fit(model := pmwg.LBA(stimulus="stim"), trials, ess=20, rhat=2, checkpoint=False)
    predicted = pmwg.predict(model, trials, fit, draws=8)
    last = response_times.replicas(trials, predicted).filter(replica=7)
    assert last.select("subject", "stim").equals(trials.select("subject", "stim"))
    assert last["rt"].to_list() == predicted.posterior_predictive["rt"][-1, -1].values.tolist()
    assert (last["resp"] == last["stim"]).mean() > 0.7


def test_options_are_read_as_a_reader_types_them(trials):
    typed = {"formula": {"b": "Condition + x"}, "shared": "b_x", "missed": "late,-1"}
    typed |= {"trimmed": "0.01,null", "deadline": 99, "resolution": "false", "withheld": ""}
    frame = trials.with_columns(x=pl.row_index())
    _, model, factors = response_times.read_study(frame, **OPTIONS | typed)
    expected = {"trimmed": (0.01, None), "deadline": 99, "resolution": False, "stimulus": "stim"}
    assert model == pmwg.LBA(formula=typed["formula"], shared=["b_x"], **expected)
    assert factors == ["condition"]


def test_accuracy_is_recognised_by_its_header_or_asked_about(trials):
    wrong = (pl.col("resp") != pl.col("stim")).cast(int)
    scored, no_bias = trials.with_columns(Error=wrong).drop("resp"), ["a", "v", "sv", "t0"]
    ddm = {"model": "DDM", "condition": None}
    assert parameters(scored, **ddm)[0] == parameters(scored, resp="Error", **ddm)[0] == no_bias

    unnamed, ddm = scored.rename({"Error": "score"}), ddm | {"stimulus": None}
    with pytest.raises(pmwg.DataError) as raised:
        parameters(unnamed, resp="score", **ddm)
    assert "  -P correct:score\n  -P error:score\n  -P responses:0,1" in explain(raised.value)
    assert parameters(unnamed, error="score", **ddm)[0] == no_bias
    assert "z" in parameters(unnamed, resp="score", responses="0,1", **ddm)[0]
    with pytest.raises(pmwg.DataError, match="no column 'resp'"):
        parameters(scored.with_columns(response=1), **ddm)


def test_stimuli_with_labels_of_their_own_are_given_the_mapping_that_the_responses_suggest(trials):
    coloured = trials.with_columns(pl.col("stim").replace({"left": "red", "right": "blue"}))
    with pytest.raises(pmwg.DataError) as raised:
        parameters(coloured)
    assert '-P "labels:{stim: {blue: right, red: left}}"' in explain(raised.value)
    table, *_ = response_times.read_study(coloured, **OPTIONS | raised.value.remedies[0])
    assert table.frame["stim"].equals(trials["stim"])


def test_with_many_conditions_only_the_threshold_varies(trials):
    assert parameters(trials.with_columns(condition=pl.row_index() % 7))[1].vary == {
        "b": "condition"
    }


def study(frame, compare, **options):
    table, model, _ = response_times.read_study(frame, **OPTIONS | options)
    return Study(table, model, compare=compare)


def test_a_second_model_differs_only_as_it_is_told_to_and_gets_the_same_trials(trials):
    trials = trials.with_columns(cue=pl.when(pl.row_index() > 0).then(pl.row_index() % 2))
    typed = ["ddm", {"vary": {"t0": "cue"}}]
    found = study(trials, typed, vary={"b": "condition"}, fixed={"A": 0.5}, window="0.3,null")
    same = {"stimulus": "stim", "trimmed": (0.3, None), "deadline": False, "resolution": False}
    assert list(found.candidates) == ["LBA 1", "DDM 2", "LBA 3"]
    assert found.candidates["DDM 2"].model == pmwg.DDM(vary={"a": "condition"}, **same)
    assert found.candidates["LBA 3"].model == pmwg.LBA(vary={"t0": "cue"}, fixed={"A": 0.5}, **same)
    assert found.factors == ["condition", "cue"]
    assert len(found.trials) == len(found.table.frame) == len(trials) - len(found.table.left_out)
    assert not found.trials["cue"].has_nulls()


@pytest.mark.parametrize(
    ("compare", "message"),
    [("LBA", "already"), ({"v": "condition"}, "and not v"), ("DDM", "nothing that stands for A")],
)
def test_a_mistaken_second_model_is_refused(trials, compare, message):
    with pytest.raises(Stopped, match=message):
        study(trials, compare, vary={"A": "condition"})


def test_the_verdict_is_about_the_reports_own_model(trials):
    found, names = study(trials, ["DDM", "RDM"], vary={"b": "condition"}), ["DDM", "RDM", "LBA"]
    factors = pl.DataFrame(
        {"model": names, "log_bayes_factor": [0.0, -0.4, -250.0], "log_bayes_factor_se": 0.1}
    )
    assert "clearly favour DDM (a by condition) over LBA" in answer._comparison(found, factors)
    loo = pl.DataFrame({"model": names, "elpd_diff": [0.0, -0.4, -0.5], "elpd_diff_se": 0.1})
    assert "hardly favour DDM" in answer._comparison(found, loo)


def test_a_fit_that_does_not_converge_is_offered_simpler_models(trials):
    found = study(trials, None)
    with pytest.raises(Stopped) as raised, converging(*found.simpler()):
        pmwg.fit(found.model, found.trials, limit=1, checkpoint=False)
    message = explain(raised.value)
    assert "resume" not in message and '-P "vary:{v: condition}"\n  -P model:DDM' in message


def test_a_miss_that_the_model_leaves_out_is_counted(trials):
    found = study(trials.with_columns(pl.when(pl.row_index() > 0).then(pl.col("rt", "resp"))), None)
    assert found.table.tally().rows() == [("resp", "missing", 1, "1")]


def test_the_prior_is_realistic_unless_another_is_typed():
    read = response_times.read_prior
    assert read(None) == pmwg.RealisticPrior() and read("vague") == pmwg.Prior()
    assert read({"sd": 1}) == pmwg.Prior(sd=1)
    likelihood = pmwg.LNR().bind(pl.DataFrame({"subject": [1]}))
    typed = read({"t0": ["0.3", "1.2"]}).on_sampler_scale(likelihood)
    assert typed.mean["t0"] == pytest.approx(np.log(0.6))
    with pytest.raises(ValueError, match="Set prior to vague, or"):
        read("tight")


def test_an_estimate_beyond_its_priors_range_is_named(small):
    likelihood = pmwg.model_of(small).bind(pmwg.trials_of(small))
    assert response_times.unexpected(small, likelihood) == []
    surprised = small.copy()
    surprised.attrs = small.attrs | {"prior": '{"mean": {"t0": 8}}'}
    assert response_times.unexpected(surprised, likelihood) == ["t0"]
