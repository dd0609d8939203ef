"""Files as people have them give the clean file's result, or a message that names the cause."""

import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from scripts.pmwg.io import tables
from scripts.pmwg.io.columns import DataError, find_column
from scripts.pmwg.io.formats import grid
from scripts.pmwg.io.labels import levels
from scripts.pmwg.io.tables import read_table
from scripts.pmwg.io.trials import read_trials, trial_table

TEXT = "subject,rt,resp,condition\ns2,0.432,1,1\ns10,1.25,2,2\nZoë,0.6,1,2\n"
CLEAN = pl.DataFrame(
    {
        "subject": ["s2", "s10", "Zoë"],
        "rt": [0.432, 1.25, 0.6],
        "resp": [1, 2, 1],
        "condition": [1, 2, 2],
    }
)
HEADER, *ROWS = TEXT.splitlines()
SAME = {
    "clean": TEXT,
    "tabs": TEXT.replace(",", "\t"),
    "decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'subject,rt,resp,condition\ns2,"0,432",1,1\ns10,"1,25",2,2\n'
    'Zoë,"0,6",1,2',
    "byte-order mark": "\ufeff" + TEXT,
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "empty rows": TEXT.replace("\n", "\n\n,,,\n  \n"),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "spaces": TEXT.replace(",", " , "),
    "header case": TEXT.replace(HEADER, "Subject , RT,RESP,Condition "),
    "title": 'Study 1, "pilot\nSubject,all\n\n' + TEXT,
    "write.csv": f'"",{HEADER}\n' + "".join(f'"{i}",{row}\n' for i, row in enumerate(ROWS)),
    "write.table": f"{HEADER}\n" + "".join(f'"{i}",{row}\n' for i, row in enumerate(ROWS)),
    "combining accents": TEXT.replace("ë", "e\u0308"),
    "1 and 1.0": TEXT.replace(",1,2", ",1.0,2.00"),
}


@pytest.fixture
def save(tmp_path):
    def save(text, name="trials.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(i, 1, row)
    return path


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_clean_result(save, form):
    assert_frame_equal(read_trials(save(SAME[form])), CLEAN, check_exact=True)


def test_workbook_keeps_labels_digits_and_row_numbers(tmp_path):
    rows = [["Pilot"], [], ["Subject", "RT", "resp"], ["007", 0.855883114586048, 1], []]
    rows += [[7, 0.5, 2.0], [7, None, 1]]
    table = trial_table(workbook(tmp_path / "a.XLSX", notes=[["subject"]], empty=[], data=rows))
    assert table.frame.rows() == [("007", 0.855883114586048, 1), ("7", 0.5, 2)]
    assert table.left_out.drop("file").rows() == [(7, "RT", "missing")]


def test_two_sheets_of_trials_are_ambiguous(tmp_path):
    rows = [CLEAN.columns, *CLEAN.rows()]
    with pytest.raises(DataError, match="'day1' and 'day2'"):
        read_trials(workbook(tmp_path / "a.xlsx", day1=rows, day2=rows))


def with_error(path, code):
    """Turn the workbook's cells that hold ERROR into errors, as Excel saves them."""
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, part in parts.items():
            book.writestr(name, part.replace("><v>987</v>", f' t="e"><v>{code}</v>'))
    return path


ERROR = 987


@pytest.mark.parametrize("code", ["#DIV/0!", "#REF!", "#SPILL!", "#NAME?"])
def test_a_workbooks_errors_are_refused_only_where_they_matter(tmp_path, code):
    rows, path = [CLEAN.columns, *CLEAN.rows()], tmp_path / "a.xlsx"
    elsewhere = with_error(workbook(path, notes=[[ERROR]], data=rows), code)
    assert_frame_equal(read_trials(elsewhere), CLEAN)
    for column, row in {"rt": ["s2", ERROR, 1, 1], "subject": [ERROR, 0.5, 1, 1]}.items():
        with pytest.raises(DataError, match=f"'{column}', row 5: '{code[:-1]}"):
            read_trials(with_error(workbook(path, data=[*rows, row]), code))


def test_the_missing_values_of_excel_and_praat(tmp_path, save):
    rows = [CLEAN.columns, *CLEAN.rows(), ["s2", ERROR, 1, 1]]
    book = with_error(workbook(tmp_path / "a.xlsx", data=rows), "#N/A")
    for path in book, save(TEXT + "s2,--undefined--,1,1"), save(TEXT + "--undefined--,1,1,1", "b"):
        table = trial_table(path)
        assert_frame_equal(table.frame, CLEAN)
        assert table.left_out.select("row", "reason").rows() == [(5, "missing")]


@pytest.mark.parametrize("kind", ["Int64", "UInt64", "int64[pyarrow]", "category"])
def test_long_numbers_with_a_gap_among_them_stay_apart(kind):
    labels = [2**53, 2**53 + 1, None]
    subjects = pd.Series(labels, dtype="Int64").astype(kind)
    table = trial_table(pd.DataFrame({"subject": subjects, "rt": 0.5, "resp": 1}))
    assert table.frame["subject"].to_list() == labels[:2]


def test_an_unused_pandas_column_may_be_of_any_type():
    unused = {
        "day": np.array(["2020-01-01", "NaT", "2020-01-02"], "datetime64[s]"),
        "wait": np.array([1, 2, 3], "timedelta64[s]"),
        "zoned": pd.date_range("2020", periods=3, tz="UTC", unit="s"),
        "month": pd.period_range("2020", periods=3, freq="M"),
        "phase": np.array([1j, 2, 3]),
        "half": np.ones(3, "float16"),
        "flag": pd.array([True, None, False]),
        "keys": [[1], [], None],
    }
    trials = read_trials(CLEAN.to_pandas().assign(**unused))
    assert_frame_equal(trials.drop(list(unused)), CLEAN)


def test_peoples_own_files_can_be_joined(save):
    people = ["001", "101", "7", "s2"]
    files = [save(f"subject,rt,resp\n{person},0.5,1", f"{person}.csv") for person in people]
    assert pl.concat(map(read_trials, files))["subject"].to_list() == people


def test_frames_give_the_clean_result():
    pandas = pd.DataFrame(CLEAN.to_dict(as_series=False))
    for frame in [
        CLEAN.lazy(),
        CLEAN.cast({"subject": pl.Categorical, "resp": pl.Int8, "condition": pl.Float32}),
        pandas,
        pandas.set_index("subject"),
        pandas.astype({"subject": "category", "resp": "Int64", "condition": float}),
        pandas.assign(**{"Unnamed: 0": range(3)}).rename(columns={"rt": "RT"}),
    ]:
        assert_frame_equal(read_trials(frame), CLEAN, check_exact=True)


def test_pandas_and_workbooks_need_no_pyarrow(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[CLEAN.columns, *CLEAN.rows()])
    code = f"""
import sys; sys.modules["pyarrow"] = None
import pandas as pd
from scripts.pmwg.io.trials import read_trials
frame = pd.DataFrame({CLEAN.to_dict(as_series=False)})
assert read_trials(frame).rows() == read_trials({str(path)!r}).rows() == {CLEAN.rows()}
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "7"],
        ["1.1", "1.10", "2.0"],
        ["e", "é", "è"],
        ["<b>x</b>", "$x$", "=1+1"],
        ["None", "null", "1e3", "1000"],
        ["12345678901234567890", "12345678901234567891"],
    ],
)
def test_labels_come_back_as_typed(save, labels):
    path = save("subject,rt,resp\n" + "".join(f"{label},0.5,{label}\n" for label in labels))
    trials = read_trials(path)
    assert trials["subject"].to_list() == trials["resp"].to_list() == labels


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        (["-1", "1", "1.0"], [-1, 1, 1]),
        (["1", "1.0", "catch"], ["1", "1", "catch"]),
        (["0,5", "0,50", "1"], [0.5, 0.5, 1.0]),
        (["01", "1", "NA"], ["01", "1", None]),
    ],
)
def test_one_condition_however_it_is_written(save, typed, read):
    path = save("subject;rt;resp;level\n" + "".join(f"1;0,5;left;{level}\n" for level in typed))
    assert read_trials(path)["level"].to_list() == read


def test_blog_trials():
    path = ROOT / "tests" / "reference" / "blog-trials.csv"
    assert_frame_equal(read_trials(path), pl.read_csv(path), check_exact=True)


def test_unusable_trials_are_counted_by_their_rows_in_the_file(save):
    path = save(f"Title\n{TEXT}\ns2,NA,1,1\nNA,0.5,1,1\ns2,0,1,1\ns2,-1,1,1\ns2,inf,1,1\n")
    assert trial_table(path).left_out.drop("file").rows() == [
        (7, "rt", "missing"),
        (8, "subject", "missing"),
        (9, "rt", "zero or negative"),
        (10, "rt", "zero or negative"),
        (11, "rt", "infinite"),
    ]
    with pytest.warns(UserWarning, match=r"kept 3 of 8 .* 2 where 'rt' is zero .*rows 9, 10"):
        assert_frame_equal(read_trials(path), CLEAN)


def test_a_missed_trial_stays_but_a_row_of_totals_does_not(save):
    table = trial_table(save("subject,rt,resp\n1,0.5,1\n1,,\n2,0.6,2\n2,1.5,\nMean,0.55,\n"))
    assert table.frame.rows() == [(1, 0.5, 1), (1, None, None), (2, 0.6, 2), (2, 1.5, None)]
    assert table.left_out.drop("file").rows() == [(6, "resp", "missing")]


def test_a_page_can_require_further_columns(save):
    table = trial_table(save(TEXT + "s2,0.5,1,NA\n")).require("Condition")
    assert_frame_equal(table.frame, CLEAN)
    assert table.tally().rows() == [("condition", "missing", 1, "5")]


def test_columns_are_named_and_milliseconds_converted(save):
    path = save("ID,Latency (ms),Key,rt\n1,432,z,9\n1,1250,m,9\n")
    trials = read_trials(path, subject="id", rt="latency (ms)", resp="key", unit="ms")
    assert trials.columns == ["subject", "rt", "resp", "rt_2"]
    assert trials["rt"].to_list() == [0.432, 1.25]


def test_one_persons_file_needs_no_subject_column(save):
    assert read_trials(save("rt,resp\n0.5,a\n"), subject=None).rows() == [(1, 0.5, "a")]


def test_optional_columns_may_be_absent_or_incomplete(save):
    labels = {"speaker": "who", "language": "language", "syllables": "n"}
    path = save("who,n,ms\na,1,80\nb,,90\n")
    table = read_table(path, labels=labels, numbers={"ms": "ms"}, optional=list(labels)[1:])
    assert table.frame.rows() == [("a", 1, 80.0), ("b", None, 90.0)]


def trials_text(times, subject="a"):
    return "".join(f"{subject};{time};1\n" for time in times)


TOP = "subject;rt;resp\n"


@pytest.mark.parametrize(
    ("text", "unit", "message"),
    [
        (TEXT.replace("1.25", "slow"), "s", "column 'rt', row 3: 'slow' is not a number"),
        (TEXT.replace("subject", "subjet"), "s", "no column 'subject'. Did you mean 'subjet'"),
        (TEXT.replace("condition", "rt"), "s", "2 columns called 'rt'"),
        (TEXT.replace(".", ","), "s", "row 2: more cells than the header"),
        (TEXT.replace("s10", '"s10'), "s", "row 3: a stray quotation mark"),
        (TEXT, "ms", "column 'rt', row 2: .* Set unit to 's'"),
        (TEXT, "minutes", "'s' or 'ms'"),
        (TOP + trials_text([432, 610]), "s", "column 'rt', row 2: .* Set unit to 'ms'"),
        (TOP + trials_text([432000, 610000]), "ms", "Convert the column"),
        (TOP + trials_text([432, "1.250"]), "ms", "row 3: '1.250' may be a decimal or thousands"),
        (TOP + trials_text([432, "1,250"]), "ms", "row 3: '1,250' may be a decimal or thousands"),
        (TOP + trials_text([432.5, "1,250"]), "ms", "row 3: '1,250' has a comma"),
        (TOP + trials_text([0.5] * 9) + trials_text([500] * 5, "b"), "s", "row 11: .*another unit"),
        (
            TOP + trials_text([500] * 9) + trials_text([0.5] * 5, "b"),
            "ms",
            "row 11: .*another unit",
        ),
        (TOP + trials_text([0.5, -0.4, -0.5, -0.6, -0.7]), "s", "row 3: .* sign"),
        (TOP + trials_text(["NA", ""]), "s", "no usable row"),
        (TOP, "s", "no rows"),
        ("", "s", "is empty"),
        (TOP + "a;0,5;z\na;0,5;Z", "s", "column 'resp', row 3: 'Z' differs .* in case"),
        (TOP + "anna;0,5;z\nANNA;0,5;z", "s", "'subject', row 3: 'ANNA' differs from 'anna'"),
        (TOP + "a b;0,5;z\na\xa0 b;0,5;z", "s", "'subject', row 3: .* spaces"),
        (TOP + "a;0,5;z\na\u200b;0,5;z", "s", "'subject', row 3: .* unseen marks"),
        (TOP + "a;0,5;z\n#REF!;0,5;z", "s", "'subject', row 3: '#REF!' is a spreadsheet's error"),
    ],
)
def test_ambiguity_is_refused_with_its_place(save, text, unit, message):
    with pytest.raises(DataError, match=message) as raised:
        read_trials(save(text), unit=unit)
    assert "trials.csv" in str(raised.value) or unit == "minutes"


def test_unreadable_files_are_named(save, tmp_path):
    for path in save(TEXT, encoding="cp1252"), save(TEXT, "a.txt", "utf-16"), save(TEXT, "a.xlsx"):
        with pytest.raises(DataError, match=f"{path.name} .* 'CSV UTF-8'"):
            read_trials(path)
    with pytest.raises(DataError, match="absent.csv: No such file"):
        read_trials(tmp_path / "absent.csv")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_SUBJECTS"])
def test_limits(save, monkeypatch, limit):
    size = len(TEXT.encode()) if limit == "MAX_BYTES" else 3
    module = tables if limit == "MAX_SUBJECTS" else grid
    monkeypatch.setattr(module, limit, size)
    assert_frame_equal(read_trials(save(TEXT)), CLEAN)
    monkeypatch.setattr(module, limit, size - 1)
    with pytest.raises(DataError, match="limit"):
        read_trials(save(TEXT))


def test_outliers_and_heavy_tails_are_kept():
    times = [0.05, 600.0, *(0.2 + 1 / np.random.default_rng(1).uniform(size=2000))]
    trials = pl.DataFrame({"subject": np.arange(len(times)) // 20, "rt": times, "resp": 1})
    assert read_trials(trials)["rt"].to_list() == times


def test_levels_are_in_natural_order():
    ordered = ["-1", "2", "007", "7", "10", "s2", "S3", "s10", "é"]
    assert levels(pl.Series([*ordered[::-1], None, "7"])) == ordered
    assert levels(pl.Series([10, 2, 10])) == [2, 10]


def test_find_column_prefers_the_exact_name():
    assert find_column(["S", "s", "Stim Side"], "s") == "s"
    assert find_column(["S", "s", "Stim Side"], "stim_side") == "Stim Side"


LABELS = st.text('0127.-sé,;" ', min_size=1, max_size=4).filter(str.strip)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(LABELS, st.floats(0.1, 9), LABELS, LABELS), min_size=1, max_size=6))
def test_a_file_its_frame_and_a_second_reading_agree(tmp_path_factory, rows):
    frame = pl.DataFrame(rows, schema=CLEAN.columns, orient="row")
    path = tmp_path_factory.getbasetemp() / "any.csv"
    frame.write_csv(path)
    trials = read_trials(path)
    assert_frame_equal(read_trials(frame), trials, check_exact=True)
    assert_frame_equal(read_trials(trials), trials, check_exact=True)
    assert_frame_equal(read_trials(frame.reverse()).reverse(), trials, check_exact=True)


def test_the_order_of_labels_is_the_released_one():
    """It decides which response is a DDM's upper boundary, and a fit's order of parameters."""
    order = ["-10", "-2", "0.5", "007", "7", "faux", "S2", "s10", "z", "égal"]
    assert levels(pl.Series(order[::-1])) == order
