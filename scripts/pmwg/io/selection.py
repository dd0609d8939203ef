"""A reader's own choices among a table's rows and labels: `where` and `labels`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import polars as pl

from .columns import NO_NUMBER, DataError, as_label
from .labels import levels, look, spelling

if TYPE_CHECKING:
    from .tables import Table

type Relabelling = Mapping[str, Mapping[Any, Any]]  # for a column, each old label's new one

QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`"""
QUOTED_OR_DOTTED = re.compile(rf"{QUOTED}|\b([^\W\d]\w*(?:\.\w+)+)")
QUOTED_OR_BITWISE = re.compile(rf"{QUOTED}|\s*([&|])+\s*")


def holds(table: Table, where: str) -> pl.Series:
    """Whether an SQL condition is true of each row. The table is not yet typed."""
    _refuse_bitwise(where)
    # SQL would take PsychoPy's key_resp.corr for a column of another table.
    quoted = QUOTED_OR_DOTTED.sub(lambda x: f'"{x[1]}"' if x[1] else x[0], spelling(where))
    try:
        condition = pl.sql_expr(f"({quoted})")
    except pl.exceptions.PolarsError:
        raise DataError(
            f"where is an SQL condition, such as block > 1 AND task != 'practice', not {where}"
        ) from None
    names = condition.meta.root_names()
    try:
        columns = {name: _comparable(table.frame[table.column(name)]) for name in names}
    except DataError as error:
        raise DataError(f"{error} In where, a label takes single quotation marks.") from None
    _refuse_near_misses(where, list(columns.values()))
    with suppress(pl.exceptions.PolarsError):
        found = pl.DataFrame(columns).select(condition).to_series()
        if found.dtype == pl.Boolean and len(found) == len(table.frame):
            return found.fill_null(False)
    kinds = (
        f"'{name}' holds {'numbers' if column.dtype.is_numeric() else 'labels'}. "
        for name, column in columns.items()
    )
    raise DataError(
        f"{table.name}: {where} is not true or false of each row. {''.join(kinds)}"
        "Compare labels with text in single quotation marks, and numbers with numbers."
    )


def _refuse_bitwise(where: str) -> None:
    """R's & and | mean something else in SQL, which gives an answer all the same."""
    words = {"&": " AND ", "|": " OR "}
    if (meant := QUOTED_OR_BITWISE.sub(lambda x: words.get(x[1], x[0]), where)) != where:
        raise DataError("In where, write AND and OR in place of & and |.", {"where": meant})


def _comparable(column: pl.Series) -> pl.Series:
    """Numbers, or true and false, if that is all that it holds besides gaps."""
    if column.dtype != pl.String:
        return column
    lower = column.str.to_lowercase()
    filled = column.set(lower.is_in(NO_NUMBER).fill_null(False), None)
    if lower.filter(filled.is_not_null()).is_in(["true", "false"]).all():
        return filled.str.to_lowercase() == "true"
    numbers = as_label(filled, is_name=False)
    return numbers if numbers.dtype.is_numeric() else as_label(column, is_name=False)


def _refuse_near_misses(where: str, columns: list[pl.Series]) -> None:
    """block != 'Practice' would keep every row of 'practice', and id != '2' those of '002'."""
    labelled = (c.cast(pl.String) for c in columns if c.dtype in (pl.String, pl.Boolean))
    present = {label for column in labelled for label in column.drop_nulls().unique()}
    by_look = {look(label).lstrip("0"): label for label in present}
    for typed in set(re.findall(r"'([^']*)'", spelling(where))) - present:
        if "%" in typed:  # a pattern
            continue
        # With a number in it, a label that is merely close is another block's or person's.
        closeness = 1 if re.search(r"\d", typed) else 0.85
        for near in get_close_matches(look(typed).lstrip("0"), by_look, 1, closeness):
            raise DataError(
                f"where has '{typed}', but the label is '{by_look[near]}'.",
                {"where": spelling(where).replace(f"'{typed}'", f"'{by_look[near]}'")},
            )


def relabelled(table: Table, labels: Relabelling) -> list[pl.Series]:
    """Each of these columns with its new labels, as text."""
    if not (isinstance(labels, Mapping) and all(isinstance(x, Mapping) for x in labels.values())):
        raise DataError("labels gives each column's changes, as in {color: {red: r, blue: b}}.")
    columns = []
    for name, changes in labels.items():
        column = as_label(table.frame[table.column(name)], is_name=True).cast(pl.String)
        if table.frame[column.name].dtype == pl.Boolean:
            changes = {str(old).lower(): new for old, new in changes.items()}
        new = {spelling(old): None if x is None else spelling(x) for old, x in changes.items()}
        if absent := new.keys() - set(column.unique()):
            raise DataError(
                f"{table.name}, column '{name}': no row has '{min(absent)}', which labels would "
                f"change. It has {levels(column)[:20]}."
            )
        columns.append(column.replace(new))
    return columns
