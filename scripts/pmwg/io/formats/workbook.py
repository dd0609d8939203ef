"""Spreadsheets, in which we look for the sheet and the header."""

import io
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fastexcel
import polars as pl

from ..columns import DataError
from .grid import HEADER_WITHIN, Grid, likeness, readable_as

ERROR_TAG = re.compile(rb' t="e"(?=[^<>]*>)')  # the type of a cell in a sheet's XML


def read(path: Path, wanted: Sequence[str], encoding: str | None) -> Grid:
    with readable_as("a workbook", path):
        return _best_sheet(path, wanted)


def _best_sheet(path: Path, wanted: Sequence[str]) -> Grid:
    book = fastexcel.read_excel(_with_errors_as_text(path))

    def load(sheet: str, kind: Any) -> pl.DataFrame:
        return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()

    sheets = {sheet: load(sheet, "string") for sheet in book.sheet_names}
    candidates = [
        (likeness(cells, wanted, row), sheet, row, cells)
        for sheet, text in sheets.items()
        for row, cells in enumerate(text.head(HEADER_WITHIN).rows(), start=1)
    ]
    if not candidates:
        return Grid([], pl.DataFrame())
    best, sheet, row, headers = max(candidates, key=lambda c: c[0])
    rivals = [
        other for score, other, *_ in candidates if other != sheet and score[0] == best[0] > 1
    ]
    if rivals:
        raise DataError(
            f"{path.name}: the sheets '{sheet}' and '{rivals[0]}' both hold such a table. "
            "Save the rows to be fitted as one sheet, in a file of their own."
        )
    # As text, a number comes rounded to nine decimals: put its other digits back.
    columns = []
    for text, exact in zip(sheets[sheet], load(sheet, "float"), strict=True):
        was_rounded = (text.cast(float, strict=False) != exact).fill_null(False)
        columns.append(exact.cast(pl.String).zip_with(was_rounded, text))
    names = [(header or "").strip() for header in headers]
    return Grid(names, pl.DataFrame(columns)[row:], row + 1)


def _with_errors_as_text(path: Path) -> Path | bytes:
    """An xlsx file in which a cell such as #REF! is text, as it would be in a CSV file.

    fastexcel reads an error that it knows as an empty cell, and gives up at one that it does not.
    """
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return path
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    if not any(b't="e"' in part for part in parts.values()):
        return path
    with zipfile.ZipFile(retagged := io.BytesIO(), "w") as book:
        for name, part in parts.items():
            book.writestr(name, ERROR_TAG.sub(b' t="str"', part))
    return retagged.getvalue()
