"""Response times from a file or a frame, in seconds, with unusable trials counted."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from . import outcomes
from .columns import DataError
from .roles import AUTO
from .selection import Relabelling
from .sources import Sheet, Source, read_sheet
from .tables import Reading, Table, read_cells
from .units import TimeScale

SECONDS = TimeScale("response times", "s", least_median=0.02, greatest_median=60.0)
OTHER_UNIT = 200  # a time this many times the median, or this fraction of it, may be in one
REMARK_ROWS = 2  # a 'subject' with so few rows and no response is a row of units, or a total
CODES = [99.0, 999.0, 9999.0]  # for a missed trial; `fit` finds them piled up at the end
WINDOW = ("window_from", "window_to")  # the columns in which trials carry their window to `fit`

type Window = Sequence[float | None]


def read_trials(
    source: Source,
    *,
    subject: str | None = "auto",
    rt: str = "rt",
    resp: str = "resp",
    unit: str = "s",
    missed: Any = (),
    correct: str | None = None,
    error: str | None = None,
    where: str | None = None,
    window: Window | None = None,
    labels: Relabelling | None = None,
    encoding: str | None = None,
) -> pl.DataFrame:
    """Trials in their own order: `subject`, `rt` in seconds, `resp`, then the other columns.

    `source` is a file, a folder, a pattern such as "raw/*.csv", or a polars or pandas frame.
    `subject`, `rt` and `resp` name its columns, and `unit` is "s" or "ms". With `subject=None`, or
    no such column in a folder's files, each file is one person's. In place of `resp`, `correct` or
    `error` names a column that says only which trials were so.

    A trial with no response stays, with a null `resp`. `missed` lists the codes for one, in either
    column. Trials with no subject, or with a response and no positive time, are left out.

    where: an SQL condition on the file's columns, for the rows to keep: "block != 'practice'".
    window: the earliest and the latest time to keep, in seconds. Either may be None. They come
        along as the columns `window_from` and `window_to`, which `fit` takes as trimming.
    labels: for a column, each old label's new one: {"color": {"red": "r"}}.
    encoding: of text that is not UTF-8, such as "utf-16".

    A warning counts the rows that were left out.
    """
    columns: dict[str, Any] = {"subject": subject, "rt": rt, "resp": resp}
    columns |= {"unit": unit, "missed": missed, "correct": correct, "error": error}
    table = trial_table(source, **columns, window=window, reading=Reading(where, labels, encoding))
    if len(table.left_out):
        warnings.warn(table.report(), stacklevel=2)
    return table.frame


def trial_table(
    source: Source,
    *,
    subject: str | None = "auto",
    rt: str = "rt",
    resp: str = "resp",
    unit: str = "s",
    missed: Any = (),
    correct: str | None = None,
    error: str | None = None,
    window: Window | None = None,
    reading: Reading | None = None,
) -> Table:
    """As `read_trials`, but in place of a warning the Table records what was left out."""
    SECONDS.check_name(unit)
    if correct and error:
        raise DataError("Name the column as `correct` or as `error`, and not both.")
    resp = correct or error or resp
    sheet = outcomes.name_spaces(sheet_of_trials(source, subject, rt, resp, reading), rt, resp)
    labels = {"subject": subject, "resp": resp}
    table = read_cells(sheet, labels=labels, numbers={"rt": rt}, reading=reading)
    table = outcomes.blank_missed(table, missed).typed()
    if "subject" not in table.frame.columns:
        table = table.with_columns(pl.lit(1, pl.Int64).alias("subject"))
    frame = table.frame.select("subject", "rt", pl.exclude("subject", "rt"))
    table = replace(table, frame=frame).require("subject")
    table = outcomes.blank_untimed(outcomes.blank_nulls(table))
    is_remark = (pl.col("resp").is_null().all() & (pl.len() <= REMARK_ROWS)).over("subject")
    table = table.leave_out(is_remark, "resp", "missing")
    table.limit_subjects("subject")
    meaning = outcomes.accuracy_by_header(table.headers["resp"])
    if correct or error or (meaning and outcomes.is_yes_or_no(table.frame["resp"])):
        table = outcomes.as_accuracy(table, "correct" if correct else "error" if error else meaning)

    time, has_response = pl.col("rt"), pl.col("resp").is_not_null()
    for column in ("resp", "rt"):
        is_empty = pl.col(column).is_null() & pl.col(column).is_null().all()
        table.refuse(is_empty, column, "is missing, and no usable row is left. Check the column.")
    table = table.leave_out(time.is_null() & has_response, "rt", "missing")
    negative = table.frame["rt"].filter(table.frame["rt"] < 0)
    if negative.n_unique() > max(3, 0.05 * len(frame)):
        signed = "is one of many negative times. If the sign codes the response, drop the sign."
        table.refuse(time < 0, "rt", signed)
    table = table.leave_out(time <= 0, "rt", "zero or negative")
    table = table.leave_out(time.is_infinite(), "rt", "infinite")
    seconds = SECONDS.convert(table, "rt", unit)
    _refuse_mixed_units(table, seconds)
    table.refuse_slips("subject", "resp")
    table = table.with_columns(seconds)
    return table if window is None else _within(table, window)


def sheet_of_trials(
    source: Source, subject: str | None, rt: str, resp: str, reading: Reading | None
) -> Sheet:
    """The cells below the row that has these headers."""
    wanted = ["subject" if subject == AUTO else subject, rt, resp]
    return read_sheet(source, list(filter(None, wanted)), reading.encoding if reading else None)


def _within(table: Table, window: Window) -> Table:
    """Whether missed trials belong to a window depends on their deadline, so they stay."""
    try:
        earliest, latest = (None if limit is None else float(limit) for limit in window)
        is_sound = 0 <= (earliest or 0) < (math.inf if latest is None else latest)
    except TypeError, ValueError:
        is_sound = False
    if not is_sound or isinstance(window, str):
        raise DataError(
            f"window is the earliest and the latest time, as in [0.2, 3], not {window}."
        )
    if any(limit and limit > SECONDS.greatest_median for limit in (earliest, latest)):
        in_seconds = [
            x / 1000 if x and x > SECONDS.greatest_median else x for x in (earliest, latest)
        ]
        raise DataError("window is in seconds, whatever the file's unit.", {"window": in_seconds})
    time = pl.when(pl.col("resp").is_not_null()).then("rt")
    if earliest:
        table = table.leave_out(time < earliest, "rt", f"below {earliest:g} s")
    if latest:
        table = table.leave_out(time > latest, "rt", f"above {latest:g} s")
    limits = zip(WINDOW, (earliest, latest), strict=True)
    return table.with_columns(*(pl.lit(limit).alias(name) for name, limit in limits if limit))


def _refuse_mixed_units(table: Table, seconds: pl.Series) -> None:
    """One wild time is a contaminant. A good part of a subject's trials is another unit."""
    time = pl.lit(seconds)
    credible = SECONDS.is_credible(time)
    median = table.frame.select(time.filter(credible).median()).item()
    is_wild = ~credible & ~(time / median).is_between(1 / OTHER_UNIT, OTHER_UNIT)
    is_wild &= ~time.is_in(CODES)
    wild = table.frame.select("subject", wild=is_wild)
    count, share = pl.sum("wild").over("subject"), pl.mean("wild").over("subject")
    many = wild.select(pl.col("wild") & (count >= 5) & (share >= 0.1)).to_series()
    mixed = "and more of this subject's times seem to be in another unit. Use one unit throughout."
    table.refuse(many, "rt", mixed)
