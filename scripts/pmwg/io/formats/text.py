"""Delimited text, in which we look for the header and the separator."""

import codecs
import csv
import gzip
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ..columns import DataError, trimmed
from . import grid
from .grid import HEADER_WITHIN, Grid, likeness, limit_bytes, readable_as

SEPARATORS = ",;\t|"


def decoded(path: Path, encoding: str | None) -> str:
    """The text of a file that may be gzipped, without a byte-order mark."""
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise DataError(f"There is no encoding '{encoding}'. Try utf-16 or cp1252.") from None
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with readable_as("text", path), opener(path, "rt", encoding=encoding or "utf-8") as file:
        try:
            content = file.read(grid.MAX_BYTES + 1)
        except UnicodeError:
            content = "\0"
    if "\0" in content:  # as UTF-16 has, when it is taken for another encoding
        remedy = "All files must have one encoding, though Praat chooses for each."
        options = []
        if not encoding:
            remedy = (
                "Set encoding to utf-16 for E-Prime's or Praat's files, or to cp1252 for Excel's "
                "plain CSV in a Western language."
            )
            options = [{"encoding": "utf-16"}, {"encoding": "cp1252"}]
        problem = f"{path.name} is not {encoding or 'UTF-8'} text."
        raise DataError(f"{problem} {remedy} Or save it again as 'CSV UTF-8'.", *options)
    limit_bytes(path.name, len(content))
    return content.removeprefix("\ufeff")


def read(path: Path, wanted: Sequence[str], encoding: str | None) -> Grid:
    lines = decoded(path, encoding).split("\n", HEADER_WITHIN)
    with readable_as("a table", path):
        candidates = [
            (row, separator, next(csv.reader([line], delimiter=separator)))
            for row, line in enumerate(lines[:HEADER_WITHIN], start=1)
            for separator in SEPARATORS
        ]
    row, separator, headers = max(candidates, key=lambda c: likeness(c[2], wanted, c[0]))
    headers, body = [header.strip() for header in headers], "\n".join(lines[row:])
    try:
        cells = pl.read_csv(
            f"\n{body}".encode(),  # an empty first row, so that there always is one
            has_header=False,
            separator=separator,
            schema={str(place): pl.String for place in range(len(headers) + 2)},
            missing_columns="insert",
            truncate_ragged_lines=True,
            n_rows=grid.MAX_ROWS + 2,
        )[1:]
    except pl.exceptions.ComputeError:
        odd = (i for i, line in enumerate(body.split("\n"), row + 1) if line.count('"') % 2)
        place = f", row {at}" if (at := next(odd, None)) else ""
        raise DataError(f"{path.name}{place}: a stray quotation mark. Delete it.") from None

    first, spare, beyond = (trimmed(cells.to_series(place)) for place in (0, -2, -1))
    if spare.is_not_null().any() and beyond.is_null().all() and _are_row_names(first, body):
        headers = ["", *headers]  # R's write.table gives the row names no header
    elif len(long := (spare.is_not_null() | beyond.is_not_null()).arg_true()):
        raise DataError(
            f"{path.name}, row {row + 1 + long[0]}: more cells than the header has names. Quote "
            f"any value that holds a {separator!r}, or save the file as xlsx."
        )
    return Grid(headers, cells, row + 1)


def _are_row_names(column: pl.Series, body: str) -> bool:
    return body.startswith('"') and column.drop_nulls().is_unique().all()
