"""One reader for tables as people have them: CSV, TSV, xlsx, or a polars or pandas frame."""

import csv
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

import fastexcel
import polars as pl

MAX_BYTES = 1_000_000_000
MAX_ROWS = 5_000_000
MAX_SUBJECTS = 5_000
HEADER_WITHIN = 100  # rows from the top
NO_LABEL = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan"]
NO_NUMBER = ["", "na", "n/a", "#n/a", "nan", "none", "null", ".", "-", "[]"]  # in any case
LEFT_OUT = pl.Schema({"row": pl.Int64, "column": pl.String, "reason": pl.String})

type Source = str | os.PathLike[str] | pl.DataFrame | Any  # or a pandas frame


class DataError(ValueError):
    """Data that cannot be read without guessing. The message says where, and what to do."""


@dataclass(frozen=True)
class Table:
    """Clean rows that remember where they came from."""

    frame: pl.DataFrame
    name: str  # of the file
    headers: Mapping[str, str]  # what the file calls each column of the frame
    rows: pl.Series  # each row's number in the file, as a spreadsheet shows it
    left_out: pl.DataFrame  # row, column, reason: one line for each row that was dropped
    labels: Collection[str]
    numbers: Collection[str]

    def refuse(self, where: pl.Expr | pl.Series, column: str, problem: str) -> None:
        """Raise a DataError about the first row at which `where` holds, if there is one."""
        found = self._mask(where).arg_true()
        if len(found):
            place = f"{self.name}, column '{self.headers[column]}', row {self.rows[found[0]]}"
            value = self.frame[column][found[0]]
            raise DataError(f"{place}: '{'' if value is None else value}' {problem}")

    def leave_out(self, where: pl.Expr | pl.Series, column: str, reason: str) -> Self:
        """Drop the rows at which `where` holds, and record why."""
        mask = self._mask(where)
        if not mask.any():
            return self
        if mask.all():
            self.refuse(mask, column, f"is {reason}, and no usable row is left. Check the column.")
        record = {"row": self.rows.filter(mask), "column": self.headers[column], "reason": reason}
        return replace(
            self,
            frame=self.frame.filter(~mask),
            rows=self.rows.filter(~mask),
            left_out=pl.concat([self.left_out, pl.DataFrame(record)]).sort("row"),
        )._typed()

    def require(self, *columns: str) -> Self:
        """Drop the rows that have no value in one of these columns."""
        for wanted in columns:
            column = find_column(self.frame.columns, wanted, self.name)
            self = self.leave_out(pl.col(column).is_null(), column, "missing")
        return self

    def limit_subjects(self, *columns: str) -> None:
        """Refuse more subjects than the limit. A subject is one combination of these columns."""
        if (count := self.frame.n_unique(columns)) > MAX_SUBJECTS:
            raise DataError(
                f"{self.name}, column '{self.headers[columns[-1]]}': {count:,} labels, where the "
                f"limit is {MAX_SUBJECTS:,}. Check that it identifies people, or fit a subset."
            )

    def tally(self) -> pl.DataFrame:
        """What was left out, in short: column, reason, count and the first few row numbers."""
        first = pl.col("row").head(5).cast(pl.String).str.join(", ")
        rows = pl.when(pl.len() > 5).then(first + ", …").otherwise(first)
        groups = self.left_out.group_by("column", "reason", maintain_order=True)
        return groups.agg(count=pl.len(), rows=rows)

    def report(self) -> str:
        """How many rows were kept and why the others were not, as one sentence."""
        reasons = [
            f"; left out {count:,} where '{column}' is {reason} (row{'s' * (count > 1)} {rows})"
            for column, reason, count, rows in self.tally().rows()
        ]
        total = len(self.frame) + len(self.left_out)
        return f"{self.name}: kept {len(self.frame):,} of {total:,} rows{''.join(reasons)}."

    def _typed(self) -> Self:
        """Give each column the type that its remaining rows allow."""
        columns = [
            _as_number(self, c.name)
            if c.name in self.numbers
            else _as_label(c, c.name in self.labels)
            for c in self.frame
        ]
        return replace(self, frame=pl.DataFrame(columns))

    def _mask(self, where: pl.Expr | pl.Series) -> pl.Series:
        return self.frame.select(where).to_series().fill_null(False)


def read_table(
    source: Source,
    *,
    labels: Mapping[str, str],
    numbers: Mapping[str, str],
    optional: Collection[str] = (),
) -> Table:
    """Read a table. `labels` and `numbers` map the names you want to the source's headers.

    These columns come first, and rows with no value in one of them are left out. The names in
    `optional` may lack values or be absent altogether. All other named columns follow.
    """
    wanted = {**labels, **numbers}
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    name = path.name if path else "the data frame"
    if path:
        headers, cells, first_row = _read_file(path, list(wanted.values()))
    else:
        headers, cells, first_row = *_read_frame(source), 1
    if not any(headers):
        raise DataError(f"{name} is empty. Check that it was saved whole.")
    if len(cells) > MAX_ROWS:
        raise DataError(f"{name} has more than {MAX_ROWS:,} rows, the limit. Fit a subset.")

    known = {_loose(header) for header in headers}
    places = {
        new: headers.index(find_column(headers, header, name))
        for new, header in wanted.items()
        if new not in optional or _loose(header) in known
    }
    for place, header in enumerate(headers):
        if header and place not in places.values():
            new = "_".join(header.lower().split()) if path else header
            new = header if new in headers else new  # 'A' beside 'a' stays 'A'
            while new in places or new in wanted:
                new += "_2"
            places[new] = place

    frame = pl.DataFrame({new: _trimmed(cells.to_series(at)) for new, at in places.items()})
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not filled.any():
        raise DataError(f"{name} has no rows below its header. Check that it was saved whole.")
    table = Table(
        frame.filter(filled),
        name,
        headers={new: headers[at] for new, at in places.items()},
        rows=filled.arg_true().cast(pl.Int64) + first_row,
        left_out=pl.DataFrame(schema=LEFT_OUT),
        labels=tuple(labels),
        numbers=tuple(numbers),
    )
    return table._typed().require(*(new for new in wanted if new not in optional))


def find_column(columns: Sequence[str], wanted: str, where: str = "the data") -> str:
    """The one column called `wanted`, give or take case, spaces, dots and underscores."""
    matches = [c for c in columns if c == wanted]
    matches = matches or [c for c in columns if _loose(c) == _loose(wanted)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise DataError(f"{where} has {len(matches)} columns called '{wanted}'. Keep one of them.")
    named = {_loose(c): c for c in columns if c}
    near = get_close_matches(_loose(wanted), named, n=1)
    remedy = f"Did you mean '{named[near[0]]}'?" if near else "Say which column to use for it."
    listed = ", ".join(f"'{c[:40]}'" for c in list(named.values())[:40])
    raise DataError(f"{where} has no column '{wanted}'. {remedy} It has {listed}.")


def levels(labels: pl.Series) -> list[Any]:
    """The distinct labels in natural order (s2 before s10), whatever the order of the rows."""
    distinct = labels.drop_nulls().unique()
    if distinct.dtype.is_numeric():
        return distinct.sort().to_list()
    return sorted(distinct, key=lambda label: _natural(str(label)))


def _natural(label: str) -> tuple[Any, ...]:
    if re.fullmatch(r"[+-]?\d+(\.\d+)?", label):
        return 0, float(label), label
    runs = re.split(r"(\d+)", label.casefold())
    return 1, [int(run) if i % 2 else run for i, run in enumerate(runs)], label


def _loose(header: object) -> str:
    return re.sub(r"[\s_.]", "", str(header)).casefold()


def _trimmed(column: pl.Series) -> pl.Series:
    """Text without the spaces around it, and null for an empty cell or NaN."""
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return column.cast(pl.String).str.strip_chars().replace("", None)
    return column.fill_nan(None) if column.dtype.is_float() else column


def _as_label(column: pl.Series, is_name: bool) -> pl.Series:
    """Labels as typed, except that 1.0 is 1. Fractions such as 1.10 are numbers unless names."""
    if column.dtype == pl.String:
        column = column.replace(NO_LABEL, None)
        typed = column.drop_nulls().unique()
        if typed.str.contains(r"^(0|-?[1-9][0-9]{0,17})([.,]0+)?$").all():
            return column.str.replace(r"[.,]0+$", "").cast(pl.Int64)
        number = r"^-?(0|[1-9][0-9]{0,14})([.,][0-9]+)?([eE][+-][0-9]+)?$"
        if not is_name and typed.str.contains(number).all():
            return _as_label(column.str.replace(",", ".").cast(pl.Float64), is_name)
        short = column.str.replace(r"^(0|-?[1-9][0-9]*)[.,]0+$", "$1")
        return short.zip_with(short.is_in(typed.implode()), column)
    if column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < 2**53)).all():
        return column.cast(pl.Int64)
    return (
        column.cast(pl.Int64) if column.dtype.is_integer() and column.dtype != pl.UInt64 else column
    )


def _as_number(table: Table, column: str) -> pl.Series:
    """Numbers with a decimal point or a decimal comma. A mark that may group thousands stops us."""
    text = table.frame[column]
    if text.dtype.is_numeric():
        return text.cast(pl.Float64)
    if text.dtype not in (pl.String, pl.Null):
        table.refuse(text.is_not_null(), column, "is not a plain number. Convert the column.")
    text = text.cast(pl.String)
    text = text.set(text.str.to_lowercase().is_in(NO_NUMBER).fill_null(False), None)
    values = text.str.replace(",", ".").str.replace("−", "-").cast(pl.Float64, strict=False)
    not_number = "is not a number. Correct it, empty the cell or delete the row."
    table.refuse(values.is_null() & text.is_not_null(), column, not_number)

    comma, point = text.str.contains(",", literal=True), text.str.contains(".", literal=True)
    if point.any():
        table.refuse(comma, column, "has a comma where other rows have a point. Use only one.")
    marked = comma | point
    grouped = text.filter(marked).str.contains(r"^[1-9][0-9]{0,2}[.,][0-9]{3}$").all()
    if grouped and (values.filter(~marked) >= 100).any():
        table.refuse(marked, column, "may be a decimal or thousands. Save it without separators.")
    return values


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
    cells = []
    for place, (_, column) in enumerate(frame.items()):
        values = column.to_numpy()
        if values.dtype == object:
            values = [None if na else str(v) for v, na in zip(values, column.isna(), strict=True)]
        cells.append(pl.Series(str(place), values))
    return ["" if str(c).startswith("Unnamed: ") else str(c) for c in frame], pl.DataFrame(cells)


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
    except (UnicodeDecodeError, csv.Error, fastexcel.FastExcelError):
        raise DataError(
            f"{path.name} is neither UTF-8 text nor a sound workbook with a workbook's extension. "
            "Save it again as 'CSV UTF-8' or as xlsx."
        ) from None


def _likeness(cells: Iterable[str | None], wanted: Sequence[str]) -> tuple[int, int]:
    """How much a row looks like the header: the wanted names in it, and then its cells."""
    names = {_loose(cell) for cell in cells if cell}
    return sum(_loose(header) in names for header in wanted), len(names)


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

    first, spare, beyond = (_trimmed(cells.to_series(place)) for place in (0, -2, -1))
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


def _read_workbook(path: Path, wanted: Sequence[str]) -> tuple[list[str], pl.DataFrame, int]:
    book = fastexcel.read_excel(path)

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
