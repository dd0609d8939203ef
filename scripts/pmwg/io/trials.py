"""Response times from a file or a frame, in seconds, with unusable trials counted."""

import warnings
from dataclasses import replace

import polars as pl

from .sources import Source
from .tables import Table, read_table
from .units import TimeScale

SECONDS = TimeScale("response times", "s", least_median=0.02, greatest_median=60.0)
OTHER_UNIT = 200  # a time this many times the median, or this fraction of it, may be in one


def read_trials(
    source: Source,
    *,
    subject: str | None = "subject",
    rt: str = "rt",
    resp: str = "resp",
    unit: str = "s",
) -> pl.DataFrame:
    """Trials in their own order: `subject`, `rt` in seconds, `resp`, then the other columns.

    `source` is a path to a CSV, TSV or xlsx file, or a polars or pandas frame. `subject`, `rt`
    and `resp` name its columns (`subject=None` if it is one person's), and `unit` is "s" or "ms".
    Trials with no subject, no response or no positive time are left out, with a warning.
    """
    table = trial_table(source, subject=subject, rt=rt, resp=resp, unit=unit)
    if len(table.left_out):
        warnings.warn(table.report(), stacklevel=2)
    return table.frame


def trial_table(
    source: Source,
    *,
    subject: str | None = "subject",
    rt: str = "rt",
    resp: str = "resp",
    unit: str = "s",
) -> Table:
    """As `read_trials`, but in place of a warning the Table records what was left out."""
    SECONDS.check_name(unit)
    labels = {"resp": resp} if subject is None else {"subject": subject, "resp": resp}
    table = read_table(source, labels=labels, numbers={"rt": rt})
    frame = table.frame
    if subject is None:
        frame = frame.with_columns(subject=pl.lit(1, pl.Int64))
    table = replace(table, frame=frame.select("subject", "rt", pl.exclude("subject", "rt")))
    table.limit_subjects("subject")

    time = pl.col("rt")
    negative = table.frame["rt"].filter(table.frame["rt"] < 0)
    if negative.n_unique() > max(3, 0.05 * len(frame)):
        signed = "is one of many negative times. If the sign codes the response, drop the sign."
        table.refuse(time < 0, "rt", signed)
    table = table.leave_out(time <= 0, "rt", "zero or negative")
    table = table.leave_out(time.is_infinite(), "rt", "infinite")
    seconds = SECONDS.convert(table, "rt", unit)
    _refuse_mixed_units(table, seconds)
    table.refuse_slips("subject", "resp")
    return replace(table, frame=table.frame.with_columns(rt=seconds))


def _refuse_mixed_units(table: Table, seconds: pl.Series) -> None:
    """One wild time is a contaminant. A good part of a subject's trials is another unit."""
    time = pl.lit(seconds)
    credible = SECONDS.is_credible(time)
    median = table.frame.select(time.filter(credible).median()).item()
    is_wild = ~credible & ~(time / median).is_between(1 / OTHER_UNIT, OTHER_UNIT)
    wild = table.frame.select("subject", wild=is_wild)
    count, share = pl.sum("wild").over("subject"), pl.mean("wild").over("subject")
    many = wild.select(pl.col("wild") & (count >= 5) & (share >= 0.1)).to_series()
    mixed = "and more of this subject's times seem to be in another unit. Use one unit throughout."
    table.refuse(many, "rt", mixed)
