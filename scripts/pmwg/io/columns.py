"""What a column is called, and whether its cells are labels, numbers or missing."""

import re
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import polars as pl

from .labels import find_slip, spelling

NO_LABEL = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "--undefined--"]  # the last is Praat's
NO_NUMBER = [*map(str.lower, NO_LABEL), "none", "null", ".", "-", "?", "[]"]  # in any case
LISTED = 20  # headers in a message


class DataError(ValueError):
    """Data that cannot be read without guessing. The message says where, and what to do.

    Each of its `remedies` is a set of options that might settle the matter.
    """

    def __init__(self, message: str, *remedies: Mapping[str, Any]) -> None:
        super().__init__(message)
        self.remedies = remedies


def refuse_slip(column: pl.Series) -> None:
    """Refuse 'Speed' beside 'speed', in trials that no longer know their file."""
    if slip := find_slip(column):
        label, problem = slip
        trial = (column == label).arg_true()[0] + 1
        raise DataError(f"Column '{column.name}', trial {trial}: '{label}' {problem}")


def find_column(columns: Sequence[str], wanted: str, where: str = "the data") -> str:
    """The one column called `wanted`, give or take case, spaces, dots and underscores."""
    matches = [c for c in columns if c == wanted]
    matches = matches or [c for c in columns if loose(c) == loose(wanted)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise DataError(f"{where} has {len(matches)} columns called '{wanted}'. Keep one of them.")
    named = {loose(c): c for c in columns if c}
    near = get_close_matches(loose(wanted), named, n=1)
    remedy = f"Did you mean '{named[near[0]]}'?" if near else "Say which column to use for it."
    raise DataError(f"{where} has no column '{wanted}'. {remedy} It has {some_of(columns)}.")


def some_of(headers: Sequence[str]) -> str:
    """The first few, in quotation marks."""
    named = [header for header in headers if header]
    more = f" and {len(named) - LISTED} more" * (len(named) > LISTED)
    return ", ".join(f"'{header[:40]}'" for header in named[:LISTED]) + more


def loose(header: object) -> str:
    return re.sub(r"[\s_.]", "", spelling(header)).casefold()


def trimmed(column: pl.Series) -> pl.Series:
    """Text in one Unicode spelling, without the spaces around it; null for an empty cell or NaN."""
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        text = column.cast(pl.String).str.strip_chars().replace("", None)
        is_ascii = text.str.len_bytes().equals(text.str.len_chars())  # far quicker to find out
        return text if is_ascii else text.str.normalize("NFC")
    return column.fill_nan(None) if column.dtype.is_float() else column


def as_label(column: pl.Series, is_name: bool) -> pl.Series:
    """Labels as typed, except that 1.0 is 1. Fractions such as 1.10 are numbers unless names."""
    if column.dtype == pl.String:
        column = column.replace(NO_LABEL, None)
        typed = column.drop_nulls().unique()
        if typed.str.contains(r"^(0|-?[1-9][0-9]{0,17})([.,]0+)?$").all():
            return column.str.replace(r"[.,]0+$", "").cast(pl.Int64)
        number = r"^-?(0|[1-9][0-9]{0,14})([.,][0-9]+)?([eE][+-][0-9]+)?$"
        if not is_name and typed.str.contains(number).all():
            return as_label(column.str.replace(",", ".").cast(pl.Float64), is_name)
        short = column.str.replace(r"^(0|-?[1-9][0-9]*)[.,]0+$", "$1")
        return short.zip_with(short.is_in(typed.implode()), column)
    if column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < 2**53)).all():
        return column.cast(pl.Int64)
    return (
        column.cast(pl.Int64) if column.dtype.is_integer() and column.dtype != pl.UInt64 else column
    )


def as_number(text: pl.Series, refuse: Callable[[pl.Series, str, str], None]) -> pl.Series:
    """Numbers with a decimal point or a decimal comma. A mark that may group thousands stops us."""
    column = text.name
    if text.dtype.is_numeric():
        return text.cast(pl.Float64)
    if text.dtype not in (pl.String, pl.Null):
        refuse(text.is_not_null(), column, "is not a plain number. Convert the column.")
    text = text.cast(pl.String)
    text = text.set(text.str.to_lowercase().is_in(NO_NUMBER).fill_null(False), None)
    values = text.str.replace(",", ".").str.replace("−", "-").cast(pl.Float64, strict=False)
    not_number = "is not a number. Correct it, empty the cell or delete the row."
    refuse(values.is_null() & text.is_not_null(), column, not_number)

    comma, point = text.str.contains(",", literal=True), text.str.contains(".", literal=True)
    if point.any():
        refuse(comma, column, "has a comma where other rows have a point. Use only one.")
    marked = comma | point
    grouped = text.filter(marked).str.contains(r"^[1-9][0-9]{0,2}[.,][0-9]{3}$").all()
    if grouped and (values.filter(~marked) >= 100).any():
        refuse(marked, column, "may be a decimal or thousands. Save it without separators.")
    return values
