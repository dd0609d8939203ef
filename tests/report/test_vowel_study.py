"""From a reader's words, contrast, predictors and priors to a model and its answer."""

import numpy as np
import polars as pl
import pytest
from few_tokens import simulated
from hypothesis import given, settings
from hypothesis import strategies as st

from scripts import vowels, words
from scripts.durations import read_durations
from scripts.pmwg.io.columns import DataError
from scripts.posterior import Bands
from scripts.report.tokens.answer import answer
from scripts.report.tokens.study import Study

ROW = pl.int_range(pl.len())
PAIR = pl.col("pair").rank("dense")
PARTNER = pl.col("pair") + pl.col("voicing").replace_strict([0, 1], ["d", "t"])
SAID = words.word_list({"A": 3}, pairs=4, repeats=2).rename({"participant": "speaker"})
SAID = SAID.drop("language").with_columns(
    duration=np.random.default_rng(1).lognormal(4.6, 0.1, len(SAID)).round(1),
    style=(ROW % 2).replace_strict([0, 1], ["casual", "clear"]),
)


def study(changes=None, rename=None, drop=(), priors="wide", slopes="all", **options):
    frame = SAID.with_columns(**changes or {}).drop(drop).rename(rename or {})
    return Study(read_durations(frame, **options), priors, slopes)


def at_row(row, column, value):
    return {column: pl.when(row == ROW).then(pl.lit(value)).otherwise(column)}


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ({}, (8, 4)),
        ({"rename": {"word": "Item", "pair": "item_pair"}}, (8, 4)),
        ({"rename": {"word": "w", "pair": "set"}, "word": "w", "pair": "set"}, (8, 4)),
        ({"drop": "pair"}, (8, 0)),
        ({"pair": None}, (8, 0)),
        ({"drop": "word"}, (8, 4)),  # a pair's two words are known by their voicing
        ({"drop": "word", "rename": {"pair": "item"}, "pair": "item"}, (8, 4)),
        ({"word": None, "pair": None}, (0, 0)),
        ({"changes": {"word": None, "pair": None}}, (0, 0)),
        ({"changes": {"pair": "word"}}, (8, 0)),
        ({"changes": {"pair": pl.when(PAIR > 1).then("pair")}}, (8, 5)),
        ({"changes": at_row(0, "pair", None)}, (8, 4)),
        (
            {"changes": {"pair": PAIR.replace_strict([1, 2, 3, 4], ["1.1", "1.10", "2.1", "2.2"])}},
            (8, 4),
        ),
        ({"changes": {"word": ROW}, "drop": "pair"}, (0, 0)),
        ({"changes": {"word": ROW}}, (4, 0)),
        ({"changes": {"word": ROW.clip(1)}, "drop": "pair"}, (0, 0)),
        ({"changes": {"language": pl.col("speaker") == "A 1"}}, (16, 8)),
        ({"contrast": "style"}, (16, 8)),
        ({"predictors": "voicing*style"}, (16, 4)),
        ({"predictors": "voicing*style", "pair": None}, (16, 8)),
        ({"changes": {"language": pl.col("speaker") == "A 1"}, "pair": None}, (16, 8)),
        ({"changes": {"pair": pl.col("word").last().over("pair")}}, (8, 4)),
        ({"changes": {"pair": PARTNER}}, (8, 4)),
        ({"changes": {"min_pair": PAIR > 1}, "drop": "pair"}, (8, 0)),
        ({"changes": {"item": PAIR}, "drop": ["word", "pair"]}, (8, 4)),
        ({"changes": {"item": ROW}, "drop": ["word", "pair"]}, (0, 0)),
        ({"changes": {"item": (ROW + 2 * (ROW // 16)) % 16}, "drop": ["word", "pair"]}, (0, 0)),
    ],
)
def test_words_and_pairs_are_found(options, counts):
    design = study(**options).design
    assert (len(design.words), len(design.pairs)) == counts


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.permutations(range(len(SAID))))
def test_the_order_of_rows_does_not_matter(order):
    shuffled = Study(read_durations(SAID[order], predictors="style"))
    assert shuffled.tokens.equals(study(predictors="style").tokens)


@pytest.mark.parametrize(
    ("options", "fixed", "own"),
    [
        ({"predictors": "style"}, 3, 3),
        ({"predictors": "style", "slopes": None}, 3, 2),
        ({"predictors": "voicing * Style"}, 4, 4),
        ({"predictors": "[Speaking style]", "rename": {"style": "speaking style"}}, 3, 3),
        *(
            ({"predictors": x, "rename": {"style": x}}, 3, 3)
            for x in ("y", "scale", "2nd", "class")
        ),
        ({"predictors": "place", "changes": {"place": PAIR}}, 3, 3),
        ({"predictors": "C(place), style", "changes": {"place": PAIR}, "slopes": "style"}, 6, 3),
        ({"predictors": "voicing:sex", "changes": {"sex": pl.col("speaker") == "A 1"}}, 4, 2),
        ({"predictors": "style + copy", "changes": {"copy": "style"}}, 3, 3),
    ],
)
def test_predictors_vary_by_speaker_where_they_can(options, fixed, own):
    design = study(**options).design
    assert (len(design.fixed.names), len(design.own.names)) == (fixed, own)


def test_a_contrast_keeps_its_labels_and_compares_those_that_meet():
    language = pl.col("speaker").replace_strict({"A 1": "Thai"}, default="Hindi")
    stop = pl.when(language == "Hindi").then(ROW % 3).otherwise(ROW % 2)
    changes = {"language": language, "stop": stop.replace_strict(range(3), ["p", "b", "bʱ"])}
    assert study(changes, contrast="stop", baseline="p").comparisons.rows() == [
        ("Hindi", "b", "p"),
        ("Thai", "b", "p"),
        ("Hindi", "bʱ", "p"),
        ("Hindi", "bʱ", "b"),
    ]
    crossed = study(predictors="voicing*style").comparisons["context"]
    assert crossed.to_list() == ["All speakers, style casual", "All speakers, style clear"]


def test_each_context_has_its_own_effect_and_keeps_its_speakers():
    language = pl.col("speaker").replace_strict({"A 1": "Thai"}, default="Hindi")
    stop = pl.when(language == "Hindi").then(ROW // 2 % 3).otherwise(1 + ROW // 2 % 2)
    made = study({"language": language, "stop": stop}, contrast="stop", predictors="contrast*style")
    truth = words.draw_prior(made.design, np.random.default_rng(1)).expand_dims(chain=1, draw=2)
    headline = made.headline(made.ratios(truth))
    assert headline["baseline"].values.tolist() == [*"000011"]
    hindi_casual, hindi_clear, thai_casual, thai_clear = np.log(made.ratios(truth)[0, 0, -4:])
    assert hindi_casual - hindi_clear != pytest.approx(thai_casual - thai_clear)
    assert made.own_effects(truth)["speaker"].to_list() == ["A 2", "A 3", "A 2", "A 3", "A 1"]

    between = study({"sex": pl.col("speaker") == "A 1"}, contrast="sex")
    truth = words.draw_prior(between.design, np.random.default_rng(1)).expand_dims(chain=1, draw=2)
    assert between.own_effects(truth).is_empty()


def test_priors_are_set_by_name_or_by_value():
    changes = {"language": pl.col("speaker") == "A 1", "rate": ROW % 5}
    tighter = study(changes, priors="tighter").design
    assert dict(zip(tighter.fixed.names, tighter.priors["prior_sd"], strict=True)) == {
        "language[false]": 0.4,
        "language[true]": 0.4,
        "rate": 0.1,
        "language[false]:voicing[T.voiced]": 0.2,
        "language[true]:voicing[T.voiced]": 0.2,
    }
    own = study(changes, priors="{typical: 80, word: .05, effects: {voicing: 0.3}}").design.priors
    assert own["prior_sd"].tolist() == [1, 1, 1, 0.3, 0.3] and own["prior_word"] == 0.05
    np.testing.assert_allclose(np.exp(own["prior_mean"]), [80, 80, 1, 1, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"changes": at_row(1, "pair", "other")}, "row 2: 'other' is a second pair"),
        ({"changes": at_row(1, "word", "a 1t")}, "differs from 'A 1t' only in case"),
        ({"word": "lemma"}, "no column 'lemma'"),
        ({"predictors": "styel"}, "Did you mean 'style'"),
        ({"predictors": "speaker"}, "cannot be a predictor"),
        ({"predictors": "word"}, "gives 'voicing' away"),
        ({"predictors": "x", "changes": {"x": 1}}, "predicts nothing"),
        ({"predictors": "x", "changes": {"x": ROW.cast(str).replace("5", "five")}}, "not a number"),
        ({"predictors": "C(x)", "changes": {"x": ROW % 30}}, "the limit is 25"),
        ({"slopes": "style"}, "Add it to predictors"),
        ({"contrast": "duration"}, "the limit is 10"),
        ({"contrast": "style", "baseline": "slow"}, "no row has 'slow'"),
        ({"contrast": "style", "voiced": "clear"}, "taken as they are"),
        ({"baseline": "voiced"}, "Set contrast"),
        ({"voicing": "style"}, "set contrast to this column"),
        ({"priors": "flat"}, "Set priors to wide"),
        ({"priors": "{efect: 1}"}, "The names are typical"),
        ({"priors": "{effect: -1}"}, "must be a positive number"),
        ({"priors": "{effects: {vowel: 1}}"}, "must be made of voicing"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_a_remedy(options, message):
    with pytest.raises((DataError, ValueError), match=message):
        study(**options)


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({}, "8 words in “word”, which form 4 pairs"),
        ({"pair": None}, "from ±10.0 points to about ±2.0"),
        ({"drop": ["word", "pair"]}, "these words alone"),
        ({"contrast": "style"}, "each with an effect of its own"),
        ({"predictors": "voicing*style"}, "known better than they seem"),
        ({"changes": {"word": "voicing", "pair": 1}}, "very words the interval is −2.0% to +2.0%"),
    ],
)
def test_the_answer_says_which_words_it_holds_for(options, sentence):
    made = study(**options)
    assert sentence in answered(made, observed=100)


def answered(made, observed):
    """With effects of nothing, and replicas of a quantile that lie from 90 to 110 ms."""
    wide, narrow = (
        made.comparisons.with_columns(median=0.0, low=-x, high=x, ms=0, p_positive=0.5)
        for x in (10.0, 2.0)
    )
    replicas = pl.DataFrame({"replica": range(101), "percent": 50, "ms": np.linspace(90, 110, 101)})
    replicas = replicas.with_columns(ms=pl.col("ms").clip(91, 109))
    check = Bands(pl.DataFrame({"percent": 50, "ms": float(observed)}), replicas, "ms")
    return answer(made, wide, narrow, pl.DataFrame(), pl.DataFrame(), check)


def test_a_failed_check_comes_first():
    assert answered(study(), observed=150).startswith("**The model does not fit these data")
    assert answered(study(), observed=100).startswith("Compared with a vowel")


def log_ratios(frame, **options):
    made = Study(read_durations(frame), **options)
    return np.log(made.ratios(words.fit(made.model, made.tokens, seed=2)["posterior"]))


@pytest.mark.slow
def test_the_default_prior_leaves_one_speakers_large_effect_alone():
    frame = simulated({"A": 1}, ()).drop("language", "syllables", "rate")
    residual = pl.col("duration").log() - pl.col("duration").log().mean().over("voicing")
    frame = frame.with_columns(duration=(4.5 + np.log(1.72) * pl.col("voicing") + residual).exp())
    wide, tighter = (np.expm1(log_ratios(frame, priors=x).median()) for x in ("wide", "tighter"))
    assert tighter < 0.6 < 0.69 < wide < 0.74


@pytest.mark.parametrize(
    "frame",
    [
        simulated({"A": 1}, ()).drop("language", "syllables", "rate"),
        simulated({"A": 3}, ()).with_columns(syllables=1),
        simulated({"A": 3, "B": 2}, ("A", "B")),
        simulated({"A": 3, "B": 2}, ("A",)).with_columns(
            pl.col("syllables") | (pl.col("language") == "B").cast(int)
        ),
    ],
    ids=["one speaker", "monosyllables alone", "all mixed", "mixed beside monosyllables"],
)
@pytest.mark.slow
def test_any_design_is_fitted(frame):
    logs = log_ratios(frame)
    assert (
        logs["context"].values.tolist()
        == vowels.counts(vowels.condense(read_durations(frame).tokens))["Context"].to_list()
    )
    mean, sd = logs.mean(["chain", "draw"]), logs.std(["chain", "draw"])
    assert (abs(mean - np.log(1.2)) < 3 * sd).all() and (sd < 0.16).all()
