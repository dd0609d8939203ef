"""Find the header and the cells of a CSV, TSV or xlsx file, or of a polars or pandas frame."""

import csv
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import fastexcel
import polars as pl

from .columns import DataError, loose, trimmed

MAX_BYTES = 1_000_000_000
MAX_ROWS = 5_000_000
HEADER_WITHIN = 100  # rows from the top
ERROR_TAG = re.compile(rb' t="e"(?=[^<>]*>)')  # the type of a cell in a sheet's XML

type Source = str | os.PathLike[str] | pl.DataFrame | Any  # or a pandas frame


class Sheet(NamedTuple):
    name: str  # for messages
    headers: list[str]
    cells: pl.DataFrame  # a file's are text
    first_row: int  # as a spreadsheet numbers it
    is_file: bool


def read_sheet(source: Source, wanted: Sequence[str]) -> Sheet:
    """What a source holds. A file's header is the row that has the most of the `wanted` names."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        found = Sheet(path.name, *_read_file(path, wanted), is_file=True)
    else:
        found = Sheet("the data frame", *_read_frame(source), first_row=1, is_file=False)
    if not any(found.headers):
        raise DataError(f"{found.name} is empty. Check that it was saved whole.")
    if len(found.cells) > MAX_ROWS:
        raise DataError(f"{found.name} has more than {MAX_ROWS:,} rows, the limit. Fit a subset.")
    return found


def _read_frame(frame: Any) -> tuple[list[str], pl.DataFrame]:
    """The headers and cells of a polars or pandas frame. Neither pandas nor pyarrow is imported."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.head(MAX_ROWS + 1).collect()
    if isinstance(frame, pl.DataFrame):
        return frame.columns, frame
    if not hasattr(frame, "reset_index"):
        raise DataError(f"Give a file's path or a data frame, not a {type(frame).__name__}.")
    in_index = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(in_index) if in_index else frame
    cells = [
        pl.Series(str(place), _pandas_values(column))
        for place, (_, column) in enumerate(frame.items())
    ]
    return ["" if str(c).startswith("Unnamed: ") else str(c) for c in frame], pl.DataFrame(cells)


def _pandas_values(column: Any) -> Any:
    """A column as an array of a type that polars has, or else as text."""
    values = column.to_numpy()
    kind = values.dtype.kind
    if kind in "mM":
        in_seconds = values.dtype.name.endswith("[s]")  # polars' coarsest unit is the millisecond
        return values.astype(f"{kind}8[ms]") if in_seconds else values
    # Integers with a gap among them come as floats, in which long numbers run together.
    was_cast = kind == "f" and column.dtype.kind != "f" and column.hasnans
    if kind in "biuf" and not was_cast:
        return values
    cells = zip(column.array, column.isna(), strict=True)
    return [None if is_missing else str(value) for value, is_missing in cells]


def _read_file(path: Path, wanted: Sequence[str]) -> tuple[list[str], pl.DataFrame, int]:
    """A file's headers, the cells below them as text, and the row number of the first."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path.name} is over {MAX_BYTES:,} bytes, the limit. Save less of it.")
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
            return _read_workbook(path, wanted)
        return _read_text(path, wanted)
    except OSError as error:
        raise DataError(f"{path.absolute()}: {error.strerror}. Check the path.") from None
    except (
        UnicodeDecodeError,
        csv.Error,
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
    ):
        raise DataError(
            f"{path.name} is neither UTF-8 text nor a sound workbook with a workbook's extension. "
            "Save it again as 'CSV UTF-8' or as xlsx."
        ) from None


def _likeness(cells: Iterable[str | None], wanted: Sequence[str]) -> tuple[int, int]:
    """How much a row looks like the header: the wanted names in it, and then its cells."""
    names = {loose(cell) for cell in cells if cell}
    return sum(loose(header) in names for header in wanted), len(names)


def _read_text(path: Path, wanted: Sequence[str]) -> tuple[list[str], pl.DataFrame, int]:
    lines = path.read_text(encoding="utf-8-sig").split("\n", HEADER_WITHIN)
    candidates = [
        (row, separator, next(csv.reader([line], delimiter=separator)))
        for row, line in enumerate(lines[:HEADER_WITHIN], start=1)
        for separator in ",;\t|"
    ]
    row, separator, headers = max(candidates, key=lambda c: _likeness(c[2], wanted))
    headers, body = [header.strip() for header in headers], "\n".join(lines[row:])
    try:
        cells = pl.read_csv(
            f"\n{body}".encode(),  # an empty first row, so that there always is one
            has_header=False,
            separator=separator,
            schema={str(place): pl.String for place in range(len(headers) + 2)},
            missing_columns="insert",
            truncate_ragged_lines=True,
            n_rows=MAX_ROWS + 2,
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
    return headers, cells, row + 1


def _are_row_names(column: pl.Series, body: str) -> bool:
    return body.startswith('"') and column.drop_nulls().is_unique().all()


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


def _read_workbook(path: Path, wanted: Sequence[str]) -> tuple[list[str], pl.DataFrame, int]:
    book = fastexcel.read_excel(_with_errors_as_text(path))

    def load(sheet: str, kind: Any) -> pl.DataFrame:
        return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()

    sheets = {sheet: load(sheet, "string") for sheet in book.sheet_names}
    candidates = [
        (_likeness(cells, wanted), sheet, row, cells)
        for sheet, text in sheets.items()
        for row, cells in enumerate(text.head(HEADER_WITHIN).rows(), start=1)
    ]
    if not candidates:
        return [], pl.DataFrame(), 1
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
    columns = [
        exact.cast(pl.String).zip_with(
            (text.cast(float, strict=False) != exact).fill_null(False), text
        )
        for text, exact in zip(sheets[sheet], load(sheet, "float"), strict=True)
    ]
    return [(header or "").strip() for header in headers], pl.DataFrame(columns)[row:], row + 1
