"""Each format gives what its CSV would, and no bytes give anything but a table or a DataError."""

import csv
import gzip
import io
import json
from contextlib import suppress

import pandas as pd
import polars as pl
import pyreadstat
import pytest
import rdata
from hypothesis import example, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from scripts.pmwg.io.columns import DataError
from scripts.pmwg.io.formats import grid, read_file
from scripts.pmwg.io.trials import read_trials, trial_table

CLEAN = pl.DataFrame(
    {
        "subject": ["007", "7", "Zoë", "Zoë"],
        "rt": [0.432, 1.25, 0.855883114586048, None],
        "resp": [1, 2, 1, None],
        "cue": ["speed", "accuracy", None, "speed"],
    }
)
SEEDED = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def for_r():
    return CLEAN.to_pandas().astype(
        {"subject": "category", "resp": "Int32", "cue": "string[python]"}
    )


def write_spss(path):
    coded = CLEAN.with_columns(pl.col("cue").replace_strict({"speed": 1.0, "accuracy": 2.0}))
    labels = {"cue": {1: "speed", 2: "accuracy"}}
    pyreadstat.write_sav(coded.to_pandas(), path, variable_value_labels=labels)


WRITERS = {
    "a.parquet": CLEAN.write_parquet,
    "a [1].parquet": CLEAN.cast({"cue": pl.Categorical, "resp": pl.Int8}).write_parquet,
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.write_csv().encode())),
    "rows.json": CLEAN.write_json,
    "columns.json": lambda path: path.write_text(json.dumps(CLEAN.to_dict(as_series=False))),
    "a.json.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.write_json().encode())),
    "a.rds": lambda path: rdata.write_rds(path, for_r()),
    "a.RData": lambda path: rdata.write_rda(
        path, {"n": 3, "people": pd.DataFrame({"subject": [1]}), "trials": for_r()}
    ),
    "a.sav": write_spss,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.filterwarnings("error")
def test_each_format_gives_the_clean_result(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_frame_equal(read_trials(tmp_path / name), CLEAN, check_exact=True)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_was_cut_short_is_named(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(DataError, match="cannot be read as"):
        read_trials(path)


def test_two_frames_of_trials_in_one_r_file_are_ambiguous(tmp_path):
    rdata.write_rda(tmp_path / "a.rda", {"day1": for_r(), "day2": for_r()})
    with pytest.raises(DataError, match="'day1' and 'day2'"):
        read_trials(tmp_path / "a.rda")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_another_encoding_is_asked_for_and_then_read(tmp_path, encoding):
    text = "C:\\study\\merged.emrg\r\n" + CLEAN.write_csv(separator="\t", line_terminator="\r\n")
    (path := tmp_path / "export.txt").write_bytes(text.encode(encoding))
    with pytest.raises(DataError, match="export.txt is not UTF-8") as raised:
        read_trials(path)
    assert {"encoding": "utf-16"} in raised.value.remedies
    assert_frame_equal(read_trials(path, encoding=encoding), CLEAN)
    with pytest.raises(DataError, match="no encoding 'unicode-ish'"):
        read_trials(path, encoding="unicode-ish")


def test_the_limit_is_on_what_a_gzipped_file_holds(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"subject,rt,resp\n" * 1000))
    monkeypatch.setattr(grid, "MAX_BYTES", 1000)
    with pytest.raises(DataError, match="limit"):
        read_trials(path)


WANTED = ["subject", "rt", "resp"]
CELL = st.text("ab1. ,;\t|\"'\né", max_size=6) | st.sampled_from([*WANTED, "a,b,c,d,e,f,g,h"])
TITLE = st.text("ab ,;\t|\"'", max_size=20) | st.sampled_from(["subject,rt", "sep=;", "rt;resp"])


@st.composite
def saved_tables(draw):
    """Rows under a header, and their text with titles above and any separator and quoting."""
    others = draw(
        st.lists(st.text("xy ,;|\t", min_size=1, max_size=9).map("x{}y".format), max_size=3)
    )
    headers = draw(st.permutations([*WANTED, *others]))
    row = st.lists(CELL, min_size=len(headers), max_size=len(headers))
    rows = draw(st.lists(row, min_size=1, max_size=5))
    ending = draw(st.sampled_from(["\n", "\r\n"]))
    text = io.StringIO()
    text.writelines(title + ending for title in draw(st.lists(TITLE, max_size=3)))
    csv.writer(
        text,
        delimiter=draw(st.sampled_from(",;\t|")),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        lineterminator=ending,
    ).writerows([headers, *rows])
    return headers, rows, text.getvalue()


@SEEDED
@given(saved_tables())
@example(([*WANTED, "x", "x"], [["1", "2", *WANTED]], "subject,rt,resp,x,x\n1,2,subject,rt,resp\n"))
def test_the_header_and_the_separator_are_found(tmp_path_factory, table):
    headers, rows, text = table
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(text.encode())
    found = read_file(path, WANTED, None)
    assert found.headers == headers
    assert [list(row[: len(headers)]) for row in found.cells.fill_null("").rows()] == rows


@SEEDED
@given(
    saved_tables(),
    st.integers(0, 200),
    st.integers(0, 5),
    st.binary(max_size=3) | CELL.map(str.encode),
)
def test_a_damaged_file_raises_nothing_but_a_data_error(tmp_path_factory, table, at, cut, junk):
    whole = table[2].encode()
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(
        whole[:at] + junk + whole[at + cut :]
    )
    with suppress(DataError):
        assert trial_table(path).frame["rt"].dtype == pl.Float64
