"""A folder of raw files gives what one tidy file would, and every row is accounted for."""

import json

import numpy as np
import polars as pl
import pytest
from few_tokens import simulated
from polars.testing import assert_frame_equal

from scripts import pmwg
from scripts.durations import read_durations
from scripts.pmwg.io.columns import DataError
from scripts.pmwg.io.tables import Reading
from scripts.pmwg.io.trials import read_trials, trial_table

pytestmark = pytest.mark.filterwarnings("ignore:.*left out")

PEOPLE = ["007", "7", "10"]
ROW = pl.int_range(pl.len())
TIDY = pl.DataFrame(
    {
        "subject": np.repeat(PEOPLE, 30),
        "rt": np.random.default_rng(1).integers(300, 900, 90) / 1000,
        "resp": ["f", "j", "j"] * 30,
        "cue": ["speed", "accuracy"] * 45,
    }
).with_columns(pl.when(ROW % 30 != 4).then(pl.col("rt", "resp")))  # one miss each
MS = (1000 * pl.col("rt")).round().cast(int)


def psychopy(own):
    trials = own.select(
        "cue",
        pl.col("resp").fill_null("None").alias("key_resp.keys"),
        pl.col("rt").alias("key_resp.rt"),
        ROW.alias("trials.thisN"),
    )
    welcome = pl.DataFrame({"welcome.keys": "space", "welcome.rt": 7.5})
    rows = pl.concat([welcome, trials], how="diagonal")
    text = rows.with_columns(participant=pl.lit(own["subject"][0])).write_csv()
    return "\ufeff" + text.replace("\n", ",\n")


def opensesame(own):
    response = pl.col("resp").fill_null("None")
    number = pl.lit(own["subject"][0])
    rows = own.select("cue", response=response, response_time=MS.fill_null(2001), subject_nr=number)
    return rows.write_csv(quote_style="always")


def jspsych(own):
    rows = [{"trial_type": "survey", "rt": 5120.5, "response": {"age": "31"}}]
    for cue, resp, rt in own.select("cue", "resp", MS).rows():
        rows.append({"trial_type": "html", "rt": None, "response": None, "stimulus": "<p>+</p>"})
        rows.append({"trial_type": "html", "rt": rt, "response": resp, "cue": cue, "real": True})
    return json.dumps(rows)


def gorilla(own):
    trials = own.select(
        ROW.alias("Event Index"),
        pl.col("subject").alias("Participant Private ID"),
        pl.lit("response_keyboard").alias("Zone Type"),
        MS.alias("Reaction Time"),
        pl.col("resp").alias("Response"),
        "cue",
    )
    fixation = trials[:1].with_columns(pl.lit("fixation").alias("Zone Type"), Response=None)
    return pl.concat([fixation, trials], how="vertical_relaxed").write_csv() + "END OF FILE\n"


PROGRAMS = {
    psychopy: ("{}_task_2027-01-04.csv", "key_resp.rt", "key_resp.keys", "s", "trials.thisN >= 0"),
    opensesame: ("subject-{}.csv", "response_time", "response", "ms", None),
    jspsych: ("{}.json", "rt", "response", "ms", "real = true"),
    gorilla: ("data_{}.csv", "Reaction Time", "Response", "ms", "zone_type LIKE 'response%'"),
}


def write(folder, name="{}.csv", text=lambda own: own.drop("subject").write_csv()):
    folder.mkdir(exist_ok=True)
    for person in PEOPLE:
        (path := folder / name.format(person)).parent.mkdir(exist_ok=True)
        path.write_text(text(TIDY.filter(subject=person)))
    return folder


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_each_programs_files_give_the_tidy_trials(tmp_path, program):
    name, rt, resp, unit, where = PROGRAMS[program]
    folder = write(tmp_path / "raw [new]", name, program)
    for stray in (".DS_Store", "._7.csv", "~$7.xlsx", "README.txt", "7.log", "7.psydat"):
        (folder / stray).write_bytes(b"\xff")
    with pytest.raises(DataError) as raised:
        read_trials(folder)
    assert {"rt": "rt"} | raised.value.remedies[0] == {"rt": rt, "resp": resp}

    for source in (folder, folder / name.format("*")):
        table = trial_table(source, rt=rt, resp=resp, unit=unit, reading=Reading(where))
        answered = table.frame.with_columns(pl.when(pl.col("resp").is_not_null()).then("rt"))
        assert_frame_equal(answered[TIDY.columns], TIDY, check_exact=True)
        assert set(table.left_out["column"]) <= {where}


def test_files_that_share_a_name_are_told_apart_by_their_folders(tmp_path):
    trials = read_trials(write(tmp_path, "{}/trials.csv") / "*/trials.csv")
    assert set(trials["subject"]) == {f"{person}/trials" for person in PEOPLE}


def test_columns_are_joined_by_name_and_one_that_is_needed_must_be_in_every_file(tmp_path):
    folder, own = write(tmp_path), TIDY.filter(subject="7")
    own.select(Note=1, CUE="cue", RT="rt", Resp="resp").write_csv(folder / "7.csv", separator=";")
    assert_frame_equal(read_trials(folder).drop("note"), TIDY)
    with pytest.raises(DataError, match="007.csv has no column 'Note', as other files do"):
        read_trials(folder, where="note = 1")
    own.select("rt", "resp").write_csv(folder / "7.csv")
    with pytest.raises(DataError, match="^7.csv has no column 'cue'"):
        trial_table(folder).require("cue")
    own.select("cue", "resp").write_csv(folder / "7.csv")
    with pytest.raises(DataError, match="^7.csv has no column 'rt'"):
        read_trials(folder)


@pytest.mark.parametrize("header", ["subject_nr", "subject"])
def test_a_column_of_people_that_disagrees_with_the_files_is_asked_about(tmp_path, header):
    write(tmp_path, text=lambda own: own.drop("subject").with_columns(**{header: 0}).write_csv())
    with pytest.raises(DataError, match=f"'{header}' does not have one label for each") as raised:
        read_trials(tmp_path)
    by_column, by_file = (read_trials(tmp_path, **x)["subject"] for x in raised.value.remedies)
    assert by_column.n_unique() == 1 and by_file.equals(TIDY["subject"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("7 (1).csv", None, r"7 \(1\).csv and 7.csv have the same rows"),
        ("7.txt", None, "7.csv and 7.txt may hold the same data"),
        ("8.csv", "", "8.csv is empty"),
        ("8.csv", "rt,resp,cue\n,,\n", "8.csv has no rows"),
        ("8.csv", "rt,resp,cue\n0.5,f,a\nslow,f,a\n", "8.csv, column 'rt', row 3: 'slow'"),
        ("8.csv", "rt,resp,cue\n" + "500,f,a\n" * 9, "8.csv, .* another unit"),
    ],
)
def test_a_file_at_fault_is_named(tmp_path, name, text, message):
    (write(tmp_path) / name).write_text((tmp_path / "7.csv").read_text() if text is None else text)
    with pytest.raises(DataError, match=message):
        read_trials(tmp_path)


def test_a_file_that_merges_the_others_is_refused(tmp_path):
    TIDY.write_csv(write(tmp_path, text=pl.DataFrame.write_csv) / "all.csv")
    with pytest.raises(DataError, match="007.csv and all.csv have the same rows"):
        read_trials(tmp_path)


def test_a_space_is_a_key_if_it_has_times_and_else_an_empty_cell():
    spaced = TIDY.with_columns(pl.col("resp").replace("f", " "))
    assert read_trials(spaced)["resp"].equals(TIDY["resp"].replace("f", "space"))
    assert_frame_equal(read_trials(TIDY.with_columns(pl.col("resp").fill_null(" "))), TIDY)


def test_true_and_false_are_compared_however_they_are_spelt():
    flagged = TIDY.with_columns(warmup=(ROW < 5).cast(str).str.to_titlecase())
    assert len(read_trials(flagged, where="NOT warmup")) == len(TIDY) - 5
    with pytest.raises(DataError) as raised:
        read_trials(flagged, where="warmup != 'True'")
    assert len(read_trials(flagged, **raised.value.remedies[0])) == len(TIDY) - 5


def test_a_folder_or_a_pattern_with_no_file(tmp_path):
    for source in (tmp_path, tmp_path / "*.csv"):
        with pytest.raises(DataError, match="no data file|No file matches"):
            read_trials(source)


def test_durations_come_from_a_folder_too(tmp_path):
    tokens = simulated({"A": 3}, ()).drop("language")
    for (speaker,), own in tokens.group_by("speaker"):
        takes = pl.concat([own.with_columns(take=1), own[:2].with_columns(take=2)])
        text = takes.drop("speaker").write_csv(separator="\t")
        (tmp_path / f"{speaker}.txt").write_text(text, "utf-16")
    read = read_durations(tmp_path, encoding="utf-16", where="take = 1")
    assert_frame_equal(read.tokens, read_durations(tokens).tokens)
    assert len(read.source.left_out) == 6


def test_every_row_that_is_left_out_is_counted_once(tmp_path):
    table = trial_table(write(tmp_path), window=(0.4, 0.8), reading=Reading("cue != 'accuracy'"))
    speeded = TIDY.filter(cue="speed")
    assert {reason: count for _, reason, count, _ in table.tally().rows()} == {
        "not true": 45,
        "below 0.4 s": (speeded["rt"] < 0.4).sum(),
        "above 0.8 s": (speeded["rt"] > 0.8).sum(),
    }
    accounted = pl.concat([table.origins, table.left_out["file", "row"]])
    assert accounted.n_unique() == len(accounted) == len(TIDY)
    assert "(rows 3 of 007.csv, 5 of 007.csv, …)" in table.report()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "cue != 'Speed'"}, "the label is 'speed'"),
        ({"where": 'cue != "speed"'}, "no column 'speed'.* single quotation marks"),
        ({"where": "cue > 1"}, "'cue' holds labels"),
        ({"where": "cue != 'acuracy'"}, "the label is 'accuracy'"),
        ({"where": "rt > 0.4 & rt < 0.8"}, "AND and OR"),
        ({"where": "rt"}, "not true or false"),
        ({"where": "rt > 0.4 cue"}, "an SQL condition"),
        ({"where": "rt > 9"}, "no row has"),
        ({"window": (200, 3000)}, "in seconds"),
        ({"window": (1, 0.2)}, "the earliest and the latest"),
        ({"window": 3}, "the earliest and the latest"),
        ({"labels": {"f": "left"}}, "each column's changes"),
        ({"labels": {"resp": {"F": "left"}}}, "no row has 'F'"),
    ],
)
def test_a_mistaken_choice_is_refused(options, message):
    with pytest.raises(DataError, match=message):
        read_trials(TIDY, **options)


def test_labels_may_be_swapped_merged_and_emptied():
    labels = {
        "Resp": {"f": "j", "j": "f"},
        "cue": {"speed": 1, "accuracy": 1},
        "subject": {10: None},
    }
    trials = read_trials(TIDY, labels=labels)
    assert trials["resp"][:3].to_list() == ["j", "f", "f"]
    assert set(trials["cue"]) == {1} and set(trials["subject"]) == {"007", "7"}


def test_none_is_a_response_if_it_is_as_quick_as_the_others():
    trials = TIDY.drop_nulls().with_columns(pl.col("resp").replace("f", "None"))
    assert_frame_equal(read_trials(trials), trials)


@pytest.fixture(scope="module")
def with_deadline():
    design = pl.DataFrame({"subject": np.repeat(range(4), 500)})
    model = pmwg.DDM(fixed={"z": 0.5, "sv": 0}, deadline=2)
    return pmwg.simulate(model, design, [[0.7, 0.5, -1.2]] * 4, seed=1)


@pytest.mark.parametrize("deadline", [None, 2])
@pytest.mark.parametrize(("latest", "keeps_misses"), [(1.2, False), (10, True), (None, True)])
def test_a_window_is_trimming_and_has_misses_only_if_it_outlasts_the_deadline(
    with_deadline, deadline, latest, keeps_misses
):
    kept = read_trials(with_deadline, window=(0.4, latest))
    model, trials, _ = pmwg.screen(pmwg.DDM(deadline=deadline), kept)
    assert model.trimmed == (0.4, latest)
    assert trials["resp"].has_nulls() == bool(model.deadline) == keeps_misses
    assert pmwg.screen(model, trials).notes == []


def test_a_wide_window_hides_neither_an_earlier_cut_nor_a_deadline(with_deadline):
    timed = with_deadline.filter(pl.col("rt").fill_null(2.001) > 0.5).with_columns(
        pl.col("rt").fill_null(2.001)
    )
    model, trials, _ = pmwg.screen(pmwg.DDM(), read_trials(timed, window=(0.2, 2.1)))
    assert model.trimmed[0] == pytest.approx(0.5, abs=0.005)
    assert model.deadline == pytest.approx(2, abs=0.02) and len(trials) == len(timed)
    assert pmwg.screen(model, trials).notes == []


def test_a_window_narrows_the_trimming_that_a_model_names(with_deadline):
    kept = read_trials(with_deadline.filter(pl.col("rt") > 0.45), window=(0.4, 1.5))
    assert pmwg.screen(pmwg.DDM(trimmed=(0.45, 3)), kept).model.trimmed == (0.45, 1.5)
