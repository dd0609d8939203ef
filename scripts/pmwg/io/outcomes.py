"""How files code an outcome that is no plain response: a missed trial, or only right and wrong."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from .columns import loose
from .sources import Sheet
from .tables import Table

MISSED_WORDS = ["timeout", "timedout", "tooslow", "toolate", "noresponse", "noresp", "missed"]
NULLS = ["None", "null"]  # as Python and JavaScript write it
NEVER_TIMED = 3  # a response with this many trials, none of which has a time, marks a miss

RIGHT, WRONG = ["correct", "right"], ["error", "incorrect", "wrong"]
YES, NO = ["1", "true", "yes", "y"], ["0", "false", "no", "n"]
HEADERS = {
    "correct": ["correct", "corr", "acc", "accuracy", "accurate", "iscorrect"],
    "error": ["error", "errors", "err", "incorrect", "wrong", "iserror"],
}


def blank_missed(table: Table, missed: Any) -> Table:
    """Empty the cells that hold a code for a missed trial, and such a trial's response.

    The table is not yet typed. A number may be a code in one column and a real value in the other,
    as -1 is among responses and 999 among milliseconds.
    """
    is_many = isinstance(missed, Iterable) and not isinstance(missed, str)
    codes = pl.Series([str(code) for code in (missed if is_many else [missed])], dtype=pl.String)
    numbers = _as_float(codes)
    words = [*MISSED_WORDS, *_as_word(codes.filter(numbers.is_null()))]
    (rt, in_rt), (resp, in_resp) = (_split(table.frame[name], words) for name in ("rt", "resp"))
    for code in numbers.drop_nulls():
        is_time, is_response = rt.eq_missing(code), resp.eq_missing(code)
        is_among_times = code > 0 and (rt > code).any() and (rt.filter(rt > 0) < code).any()
        if is_time.any() and not (is_among_times and is_response.any()):
            in_rt |= is_time
            is_response &= ~(rt > 0).fill_null(False)
        in_resp |= is_response
    return table.with_columns(
        pl.when(~in_rt).then("rt").alias("rt"),
        pl.when(~in_rt & ~in_resp).then("resp").alias("resp"),
    )


def _split(column: pl.Series, words: list[str]) -> tuple[pl.Series, pl.Series]:
    """A column's numbers, and where it holds one of these words."""
    numbers = _as_float(column)
    if column.dtype != pl.String:
        return numbers, pl.repeat(False, len(column), eager=True)
    text = column.filter(numbers.is_null()).unique()
    as_typed = text.filter(_as_word(text).is_in(words))
    return numbers, column.is_in(as_typed.implode()).fill_null(False)


def _as_float(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column.str.replace_many({",": ".", "−": "-"}).cast(pl.Float64, strict=False)
    if column.dtype.is_numeric():
        return column.cast(pl.Float64)
    return pl.repeat(None, len(column), dtype=pl.Float64, eager=True)


def _as_word(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().str.replace_all(r"[\s_.!-]", "")


def blank_untimed(table: Table) -> Table:
    """Empty a response that never has a time, such as PsychoPy's None, and its time too."""
    has_time = ((pl.col("rt") > 0) & pl.col("rt").is_finite()).fill_null(False)
    if table.frame.select(has_time.all() | ~has_time.any()).item():
        return table
    is_code = (~has_time.any() & (pl.len() >= NEVER_TIMED)).over("resp")
    table = table.with_columns(pl.when(~is_code).then("resp").alias("resp"))
    is_kept = has_time | pl.col("resp").is_not_null()  # to be left out, for a reason that is given
    return table.with_columns(pl.when(is_kept).then("rt").alias("rt")).typed()


def blank_nulls(table: Table) -> Table:
    """Empty a response that is a program's word for none, unless its times are like any other's.

    OpenSesame gives a missed trial the response None, and the deadline for its time.
    """
    resp, rt = table.frame["resp"], table.frame["rt"]
    for word in NULLS if resp.dtype == pl.String else []:
        is_word = resp.eq_missing(word)
        if is_word.any() and not is_word.all() and not _is_as_quick(rt, is_word):
            table = table.with_columns(pl.when(~is_word).then("resp").alias("resp")).typed()
    return table


def name_spaces(sheet: Sheet, rt: str, resp: str) -> Sheet:
    """jsPsych writes the space bar as a space, and SPSS an empty cell. Times tell them apart."""
    columns = dict(zip(map(loose, sheet.headers), sheet.cells, strict=False))
    times, keys = columns.get(loose(rt)), columns.get(loose(resp))
    if times is None or keys is None or keys.dtype != pl.String or " " not in keys:
        return sheet
    if not _is_as_quick(_as_float(times), keys.eq_missing(" ")):
        return sheet
    return sheet._replace(cells=sheet.cells.with_columns(pl.col(pl.String).replace(" ", "space")))


def _is_as_quick(rt: pl.Series, is_one: pl.Series) -> bool:
    """Whether some trials have times like the others', and so are not those that were missed."""
    own, slow = rt.filter(is_one).quantile(0.5), rt.filter(~is_one).quantile(0.9)
    is_mostly_timed = 2 * (rt.filter(is_one) > 0).sum() > is_one.sum()
    return is_mostly_timed and own is not None and (slow is None or own <= slow)


def accuracy_by_header(header: str) -> str | None:
    """'correct' or 'error', for a header such as acc, Error or key_resp.corr."""
    ending = loose(header.rpartition(".")[2])
    return next((meaning for meaning, headers in HEADERS.items() if ending in headers), None)


def is_yes_or_no(column: pl.Series) -> bool:
    return set(_as_word(column.drop_nulls().unique().cast(pl.String))) <= {*YES, *NO}


def as_accuracy(table: Table, meaning: str | None) -> Table:
    """The responses as 'correct' and 'error', from a column that flags one of the two."""
    yes, no = ("correct", "error") if meaning == "correct" else ("error", "correct")
    known = dict.fromkeys(YES, yes) | dict.fromkeys(NO, no)
    known |= dict.fromkeys(RIGHT, "correct") | dict.fromkeys(WRONG, "error")
    given = table.frame["resp"].cast(pl.String).str.to_lowercase()
    resp = given.replace_strict(known, default=None, return_dtype=pl.String)
    problem = "is neither 1 nor 0. If it marks a missed trial, name it in `missed`."
    is_other = resp.is_null() & given.is_not_null()
    others = table.frame["resp"].filter(is_other).unique(maintain_order=True).head(3).to_list()
    table.refuse(is_other, "resp", problem, {"missed": others})
    return table.with_columns(resp)


def accuracy_order(labels: Sequence[Any]) -> list[Any] | None:
    """The wrong label and the right one, if that is what these responses mean."""
    right, wrong = ([x for x in labels if loose(x) in words] for words in (RIGHT, WRONG))
    if list(labels) == ["correct"]:
        wrong = ["error"]
    return wrong + right if len(wrong) == len(right) == 1 and len(labels) <= 2 else None


def is_wrong_then_right(responses: list[Any]) -> bool:
    """Whether the responses are the wrong label and the right one, in that order."""
    return accuracy_order(responses) == responses
