"""The headers and cells of a frame, of a file, or of a folder's files as one table."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from .columns import DataError, loose
from .formats import read_file
from .formats.folders import files_in, short_names
from .formats.frames import of_frame
from .formats.grid import Grid, limit_bytes, limit_rows

RUN = 5  # rows, which one after another do not recur by chance
LONGEST_ALIKE = 20  # such runs in a file that is too short to be judged

type Source = str | os.PathLike[str] | pl.DataFrame | Any  # or a pandas frame, or a `Sheet`


class Sheet(NamedTuple):
    name: str  # for messages
    headers: list[str]
    cells: pl.DataFrame
    origins: pl.DataFrame  # each row's `file`, and its `row` there as a spreadsheet numbers it
    is_file: bool  # or several
    is_joined: bool = False
    lacking: Mapping[str, str] = {}  # for a header that some files lack, the first of them


def read_sheet(source: Source, wanted: Sequence[str], encoding: str | None = None) -> Sheet:
    """What a source holds. A file's header is the row that has the most of the `wanted` names."""
    if isinstance(source, Sheet):
        return source
    if not isinstance(source, str | os.PathLike):
        return _sheet("the data frame", of_frame(source))._replace(is_file=False)
    path = Path(source).expanduser()
    files = files_in(path)
    name = path.name if files == [path] or path.is_dir() else f"{path.parent.name}/{path.name}"
    limit_bytes(name, sum(file.stat().st_size for file in files))
    if files == [path]:
        return _sheet(name, read_file(path, wanted, encoding))
    sheets, rows = [], 0
    for file, short in zip(files, short_names(files), strict=True):
        sheets.append(_sheet(short, read_file(file, wanted, encoding)))
        limit_rows(name, rows := rows + len(sheets[-1].cells))
    return _joined(name or path.resolve().name, sheets)


def _sheet(name: str, grid: Grid) -> Sheet:
    if not any(grid.headers):
        raise DataError(f"{name} is empty. Check that it was saved whole.")
    limit_rows(name, len(grid.cells))
    if grid.cells.is_empty():
        raise DataError(f"{name} has no rows below its header. Check that it was saved whole.")
    rows = pl.int_range(grid.first_row, grid.first_row + len(grid.cells), eager=True)
    origins = pl.select(file=pl.lit(name), row=rows)
    return Sheet(name, grid.headers, grid.cells, origins, is_file=True)


def _joined(name: str, sheets: list[Sheet]) -> Sheet:
    """Columns are matched by name. Each is spelt as in the first file that has it."""
    spelt: dict[str, str] = {}
    frames = {sheet.name: _by_key(sheet, spelt) for sheet in sheets}
    try:
        cells = pl.concat(frames.values(), how="diagonal_relaxed").select(*spelt)
    except pl.exceptions.PolarsError as error:
        raise DataError(f"The files of {name} cannot be joined: {error}") from None
    lacking: dict[str, str] = {}
    for file, frame in frames.items():
        for key in spelt.keys() - frame.columns:
            lacking.setdefault(spelt[key], file)
    origins = pl.concat(sheet.origins for sheet in sheets)
    _refuse_copies(cells, origins["file"])
    return Sheet(name, list(spelt.values()), cells, origins, True, True, lacking)


def _by_key(sheet: Sheet, spelt: dict[str, str]) -> pl.DataFrame:
    """Its named columns, under keys that other files' will share. New ones are added to `spelt`."""
    names, columns = [loose(header) for header in sheet.headers], {}
    for header, name, column in zip(sheet.headers, names, sheet.cells, strict=False):
        key = f"~{name}" if names.count(name) == 1 else f"={header}"  # 'A' beside 'a'
        while key in columns:
            key += " "
        if header:
            spelt.setdefault(key, header)
            columns[key] = column.cast(pl.String) if column.dtype == pl.Categorical else column
    return pl.DataFrame(columns)


def _refuse_copies(cells: pl.DataFrame, files: pl.Series) -> None:
    """A file that mostly repeats another is a second save, or a part of a file that merges all."""
    rows = pl.DataFrame({"file": files, "row": cells.hash_rows()})
    following = (pl.col("row").shift(-k).over("file").alias(str(k)) for k in range(RUN))
    runs = rows.select("file", run=pl.struct(following).hash()).unique(maintain_order=True)
    is_repeated = pl.col("run").is_duplicated()
    is_copy = (pl.col("repeated").mean() > 0.5) & (pl.len() > LONGEST_ALIKE)
    copies = runs.with_columns(repeated=is_repeated).filter("repeated", is_copy.over("file"))
    if len(copies):
        one, other = runs.filter(run=pl.lit(copies["run"][0], pl.UInt64))["file"][:2]
        raise DataError(f"{one} and {other} have the same rows. Remove one of them.")
