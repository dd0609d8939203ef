"""A reader's durations give the clean file's tokens or one message."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scripts import durations
from scripts.durations import read_durations
from scripts.pmwg.io.columns import DataError

CLEAN = pl.DataFrame(
    {
        "language": ["Ewe"] * 4 + ["Thai"] * 4,
        "speaker": ["s10", "s10", "s2", "s2", "007", "007", "s2", "7"],
        "voicing": ["voiced", "voiceless"] * 4,
        "syllables": ["mono", "mono", "di", "di", "di", "di", "di", "di"],
        "rate": [4.0, 5.0, 6.0, 5.0, 3.0, 7.0, 5.5, 4.5],
        "duration": [150.5, 110.0, 120.0, 100.0, 90.0, 81.0, 70.0, 65.0],
    }
)
VOICED, MONO = pl.col("voicing") == "voiced", pl.col("syllables") == "mono"


def recode(condition, yes, no):
    return pl.when(condition).then(pl.lit(yes)).otherwise(pl.lit(no))


def at_row(row, column, value):
    return {column: pl.when(pl.int_range(8) == row).then(pl.lit(value)).otherwise(column)}


@pytest.fixture
def read(tmp_path):
    def read(changes=None, rename=None, **options):
        CLEAN.with_columns(**changes or {}).rename(rename or {}).write_csv(tmp_path / "vowels.csv")
        return read_durations(tmp_path / "vowels.csv", **options)

    return read


def test_speakers_are_told_apart_and_keep_their_labels(read):
    tokens = read().tokens
    people = tokens.unique("participant", maintain_order=True)
    assert people["language"].to_list() == ["Ewe", "Ewe", "Thai", "Thai", "Thai"]
    assert people["speaker"].to_list() == ["s2", "s10", "007", "7", "s2"]
    token = tokens.filter(syllables=1, voicing=1).row(0, named=True)
    assert np.exp(token["y"]) == pytest.approx(150.5)
    assert token["rate"] == pytest.approx(-1 / CLEAN["rate"].std())


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"voicing": recode(VOICED, 1, 0)}, {}),
        ({"voicing": recode(VOICED, 1.0, -1.0)}, {}),
        ({"voicing": recode(VOICED, "Voiced", "UNVOICED")}, {}),
        ({"voicing": VOICED}, {}),
        ({"voicing": recode(VOICED, 2, 1)}, {"voiced": 2}),
        ({"voicing": recode(VOICED, "No", "Yes")}, {"voiced": False}),
        ({"voicing": pl.Series(list("bpdtgkdt"))}, {"voiced": "b, d,g"}),
        ({"voicing": pl.Series(list("bpdtgkdt"))}, {"voiced": ["b", "d", "g"]}),
        ({"voicing": pl.Series(list("bpdtgkdt"))}, {"voiced": "[b, d, g]"}),
        ({"voicing": pl.Series(list("bpdtgkdt"))}, {"voiced": "['b','d', 'g']"}),
        ({"voicing": pl.Series(list("bpdtgkdt"))}, {"voiceless": "p,t,k"}),
        ({"voicing": pl.Series(list("BxDyByDx"))}, {"voiced": "B,D", "voiceless": "x,y"}),
        ({"voicing": pl.Series(["b:", "pʰ", "b:", "tʃ"] * 2)}, {"voiced": "b:"}),
        ({"voicing": recode(VOICED, "01", "02")}, {"voiced": "01"}),
        ({"voicing": recode(VOICED, "[+voice]", "[-voice]")}, {}),
        ({"voicing": recode(VOICED, "[+slack]", "[-slack]")}, {"voiced": "[+slack]"}),
        ({"voicing": VOICED}, {"rename": {"voicing": "isVoiced"}, "voicing": "isVoiced"}),
        ({"voicing": ~VOICED}, {"rename": {"voicing": "C2 voiceless"}, "voicing": "C2 voiceless"}),
        ({}, {"rename": {"voicing": "aspiration"}, "voicing": "aspiration"}),
        (
            {"syllables": recode(MONO, 0, 1)},
            {"rename": {"syllables": "disyllabic"}, "syllables": "disyllabic"},
        ),
        (
            {"syllables": recode(MONO, 1, 2)},
            {"rename": {"syllables": "num_syl"}, "syllables": "num_syl"},
        ),
        ({"syllables": recode(MONO, 1, 2)}, {}),
        ({"syllables": recode(MONO, 1, 0)}, {}),
        ({"syllables": pl.Series([1, 1, 2, 3, 2, 2, 4, 2])}, {"monosyllable": 1}),
        ({"duration": pl.col("duration") / 1000}, {"unit": "s"}),
        ({}, {"rename": {"duration": "V1 Duration"}, "duration": "v1_duration"}),
    ],
)
def test_other_codings_give_the_same_tokens(read, changes, options):
    assert read(changes, **options).tokens.equals(read().tokens)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.permutations(range(8)))
def test_the_order_of_rows_does_not_matter(order):
    assert read_durations(CLEAN[order].to_pandas()).tokens.equals(read_durations(CLEAN).tokens)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"duration": pl.col("duration") / 1000}, {}, r"'duration', row 2: .* Set unit to 's'"),
        ({}, {"unit": "s"}, "Set unit to 'ms'"),
        ({}, {"unit": "sec"}, "'ms' or 's'"),
        ({"duration": pl.col("duration").log()}, {}, "Convert the column to milliseconds"),
        (at_row(4, "duration", 0.09), {}, r"vowels.csv, column 'duration', row 6: .* one unit"),
        ({"duration": 100}, {}, "every row's value"),
        (at_row(1, "voicing", "voicless"), {}, r"'voicing', row 3: 'voicless' .* Set voiced"),
        ({"voicing": recode(VOICED, 2, 1)}, {}, r"row 2: '2' .* Set voiced"),
        ({"voicing": pl.Series([1, 0, 1, -1] * 2)}, {}, r"row 5: '-1' is unclear"),
        ({"syllables": pl.Series([1, 1, 2, 2, 0, 0, 2, 2])}, {}, "unclear .* Set monosyllable"),
        ({}, {"voiced": "b"}, "no row has 'b'. Set voiced to some of 'voiced', 'voiceless'"),
        (at_row(1, "voicing", "voiced"), {}, r"row 2: .* nothing to compare"),
        (at_row(7, "language", "thai"), {}, r"row 9: 'thai' differs .* only in case"),
        (at_row(1, "speaker", "S10"), {}, r"row 3: 'S10' differs from 's10'"),
        ({}, {"voiced": "voiceless"}, "'voiced' is not known"),
        ({}, {"voiced": "voiced", "voiceless": "voiced"}, "cannot be both"),
        *(
            (
                {"voicing": pl.Series([*"dtgkdtg", odd])},
                {"voiced": "d,g"},
                "row 9: '.*' is not known",
            )
            for odd in ("Voiced", "ɡ", "?", "D", "b", "unclear", "xxx", "sp")
        ),
        ({}, {"rate": "speed"}, "no column 'speed'"),
        ({}, {"rename": {"language": "langauge"}}, "Did you mean 'langauge'"),
        ({}, {"rename": {"speaker": "speakers"}}, "Did you mean 'speakers'"),
    ],
)
def test_a_doubtful_file_is_refused_with_a_remedy(read, changes, options, message):
    with pytest.raises(DataError, match=message):
        read(changes, **options)


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (0, 1), (2, 1)])
@pytest.mark.parametrize(
    ("role", "header", "option"),
    [
        *(("voicing", name, "voiced") for name in ("aspiration", "not_voiced", "devoiced", "c2")),
        *(
            ("syllables", name, "monosyllable")
            for name in ("long", "non_mono", "word type", "following_syllables", "syllable")
        ),
    ],
)
def test_a_header_that_does_not_settle_the_labels_is_asked_about(
    read, role, header, option, labels
):
    changes = {role: recode(VOICED if role == "voicing" else MONO, *labels)}
    options = {"rename": {role: header}, role: header}
    with pytest.raises(DataError, match=f"column '{header}', row 2: .* Set {option}"):
        read(changes, **options)
    answer = {option: str(labels[0]).lower()}
    assert read(changes, **options, **answer).tokens.equals(read().tokens)


@pytest.mark.parametrize("limit", ["MAX_SPEAKERS", "MAX_LANGUAGES"])
def test_the_limits_are_enforced(read, monkeypatch, limit):
    monkeypatch.setattr(durations, limit, 1)
    with pytest.raises(DataError, match="the limit is 1"):
        read()


def test_unusable_rows_are_counted(read):
    result = read(at_row(4, "duration", -1.0) | at_row(5, "rate", None))
    assert result.source.left_out.drop("file").rows() == [
        (6, "duration", "zero or negative"),
        (7, "rate", "missing"),
    ]
    assert len(result.tokens) == 6


def test_three_columns_are_enough(read):
    bare = read_durations(CLEAN.select("speaker", "voicing", "duration", vowel=pl.lit("i")))
    assert bare.unused == ["vowel"]
    assert bare.tokens.select("syllables", "rate").unique().rows() == [(0, 0)]
    assert read(language=None, syllables=None, rate=None).tokens.equals(bare.tokens)
