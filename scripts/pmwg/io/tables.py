"""One reader for tables as people have them, which accounts for every row that it leaves out."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import polars as pl

from . import roles, selection
from .columns import DataError, as_label, as_number, find_column, loose, trimmed
from .labels import find_slip
from .roles import AUTO
from .selection import Relabelling
from .sources import Sheet, Source, read_sheet

MAX_SUBJECTS = 5_000
LEFT_OUT = pl.Schema({"file": pl.String, "row": pl.Int64, "column": pl.String, "reason": pl.String})


@dataclass(frozen=True)
class Reading:
    """What a reader says of their files, whatever is to be fitted."""

    where: str | None = None
    labels: Relabelling | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Table:
    """Clean rows that remember where they came from."""

    frame: pl.DataFrame
    name: str  # of the file, the folder or the pattern
    headers: Mapping[str, str]  # what the file calls each column of the frame
    origins: pl.DataFrame  # each row's `file`, and its `row` there as a spreadsheet numbers it
    left_out: pl.DataFrame  # file, row, column, reason: one line for each row that was dropped
    labels: Collection[str]
    numbers: Collection[str]
    lacking: Mapping[str, str]  # for a header that some files lack, the first of them
    where: str | None = None  # the reader's condition on the rows

    def refuse(
        self, where: pl.Expr | pl.Series, column: str, problem: str, *remedies: Mapping
    ) -> None:
        """Raise a DataError about the first row at which `where` holds, if there is one."""
        found = self._mask(where).arg_true()
        if len(found):
            (file, row), value = self.origins.row(found[0]), self.frame[column][found[0]]
            place = f"{file}, column '{self.headers[column]}', row {row}"
            raise DataError(f"{place}: '{'' if value is None else value}' {problem}", *remedies)

    def leave_out(self, where: pl.Expr | pl.Series, column: str, reason: str) -> Self:
        """Drop the rows at which `where` holds, and record why."""
        mask = self._mask(where)
        if not mask.any():
            return self
        if mask.all():
            self.refuse(mask, column, f"is {reason}, and no usable row is left. Check the column.")
        return self._without(mask, self.headers[column], reason).typed()

    def keep(self, where: str) -> Self:
        """Drop the rows of which an SQL condition is not true, and record that."""
        is_kept = selection.holds(self, where)
        if not is_kept.any():
            raise DataError(f"{self.name}: no row has {where}. Check the condition.")
        return replace(self._without(~is_kept, where, "not true"), where=where)

    def _without(self, mask: pl.Series, column: str, reason: str) -> Self:
        record = self.origins.filter(mask).with_columns(
            column=pl.lit(column), reason=pl.lit(reason)
        )
        return replace(
            self,
            frame=self.frame.filter(~mask),
            origins=self.origins.filter(~mask),
            left_out=pl.concat([self.left_out, record]).sort("file", "row"),
        )

    def column(self, name: str) -> str:
        """The frame's name for a column that every file must have, from that or from its header."""
        by_header = {header: column for column, header in self.headers.items()}
        is_ours = name in self.frame.columns and name not in by_header
        column = name if is_ours else by_header[find_column(list(by_header), name, self.name)]
        roles.refuse_lacking(self.lacking, self.headers.get(column, column))
        return column

    def with_columns(self, *columns: pl.Expr | pl.Series) -> Self:
        return replace(self, frame=self.frame.with_columns(*columns))

    def require(self, *columns: str) -> Self:
        """Drop the rows that have no value in one of these columns."""
        for wanted in columns:
            column = find_column(self.frame.columns, wanted, self.name)
            roles.refuse_lacking(self.lacking, self.headers.get(column, column))
            self = self.leave_out(pl.col(column).is_null(), column, "missing")
        return self

    def refuse_slips(self, *columns: str, within: str | None = None) -> None:
        """Refuse 'Speed' beside 'speed': anywhere, or only `within` a value of another column."""
        parts = self.frame.partition_by(within) if within else [self.frame]
        for column, part in product(columns, parts):
            if slip := find_slip(part[column]):
                label, problem = slip
                in_part = pl.col(within) == part[within][0] if within else True
                self.refuse((pl.col(column) == label) & in_part, column, problem)

    def limit_subjects(self, *columns: str) -> None:
        """Refuse more subjects than the limit. A subject is one combination of these columns."""
        if (count := self.frame.n_unique(columns)) > MAX_SUBJECTS:
            raise DataError(
                f"{self.name}, column '{self.headers[columns[-1]]}': {count:,} labels, where the "
                f"limit is {MAX_SUBJECTS:,}. Check that it identifies people, or fit a subset."
            )

    @property
    def rows_read(self) -> int:
        """The number of rows, kept or left out."""
        return len(self.frame) + len(self.left_out)

    def tally(self) -> pl.DataFrame:
        """What was left out, in short: column, reason, count and the first few row numbers."""
        is_joined = (self.left_out["file"] != self.name).any()
        row, most = (pl.format("{} of {}", "row", "file"), 2) if is_joined else (pl.col("row"), 5)
        first = row.head(most).cast(pl.String).str.join(", ")
        rows = pl.when(pl.len() > most).then(first + ", …").otherwise(first)
        groups = self.left_out.group_by("column", "reason", maintain_order=True)
        return groups.agg(count=pl.len(), rows=rows)

    def report(self) -> str:
        """How many rows were kept and why the others were not, as one sentence."""
        reasons = [
            f"; left out {count:,} where '{column}' is {reason} (row{'s' * (count > 1)} {rows})"
            for column, reason, count, rows in self.tally().rows()
        ]
        return (
            f"{self.name}: kept {len(self.frame):,} of {self.rows_read:,} rows{''.join(reasons)}."
        )

    def typed(self) -> Self:
        """Give each column the type that its remaining rows allow."""
        return replace(self, frame=pl.DataFrame([self._type(column) for column in self.frame]))

    def _type(self, column: pl.Series) -> pl.Series:
        if column.name in self.numbers:
            return as_number(column, self.refuse)
        labels = as_label(column, is_name=column.name in self.labels)
        # In one person's file 101 stays text, as the 001 of the next person's file has to.
        is_one_person = column.name == "subject" and labels.drop_nulls().n_unique() == 1
        return labels.cast(pl.String) if is_one_person and column.dtype == pl.String else labels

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
    table = read_cells(source, labels=labels, numbers=numbers, optional=optional)
    return table.typed().require(*(new for new in (*labels, *numbers) if new not in optional))


def read_cells(
    source: Source,
    *,
    labels: Mapping[str, str | None],
    numbers: Mapping[str, str],
    optional: Collection[str] = (),
    reading: Reading | None = None,
) -> Table:
    """As `read_table`, but a file's cells are still text, and no row is left out for a gap.

    The first of the `labels` is the person, for whom a folder's files need no column. Its header
    may be `AUTO`, for its own name.
    """
    reading, role = reading or Reading(), next(iter(labels))
    named = {**labels, **numbers} | ({role: role} if labels[role] == AUTO else {})
    wanted = {new: header for new, header in named.items() if header}
    sheet = read_sheet(source, list(wanted.values()), reading.encoding)
    sheet = _without_empty_rows(sheet)
    if sheet.is_joined and labels[role] in (AUTO, role, None):
        sheet, header = roles.with_people(sheet, role, labels[role])
        wanted = {role: header} | {new: name for new, name in wanted.items() if new != role}
    known = {loose(header) for header in sheet.headers}
    wanted = {new: h for new, h in wanted.items() if new not in optional or loose(h) in known}
    roles.refuse_absent(sheet, {new: h for new, h in wanted.items() if loose(h) not in known}, role)

    headers = sheet.headers
    places = {new: headers.index(find_column(headers, h, sheet.name)) for new, h in wanted.items()}
    for place in places.values():
        roles.refuse_lacking(sheet.lacking, headers[place])
    for place, header in enumerate(headers):
        if header and place not in places.values():
            new = "_".join(header.lower().split()) if sheet.is_file else header
            new = header if new in headers else new  # 'A' beside 'a' stays 'A'
            while new in places or new in labels or new in numbers:
                new += "_2"
            places[new] = place

    table = Table(
        pl.DataFrame({new: sheet.cells.to_series(at) for new, at in places.items()}),
        sheet.name,
        headers={new: headers[at] for new, at in places.items()},
        origins=sheet.origins,
        left_out=pl.DataFrame(schema=LEFT_OUT),
        labels=tuple(labels),
        numbers=tuple(numbers),
        lacking=sheet.lacking,
    )
    table = table.keep(reading.where) if reading.where else table
    return table.with_columns(*selection.relabelled(table, reading.labels or {}))


def _without_empty_rows(sheet: Sheet) -> Sheet:
    """With every cell trimmed, too. A row is empty if its named columns are."""
    cells = pl.DataFrame(trimmed(column) for column in sheet.cells[:, : len(sheet.headers)])
    named = [column for column, header in zip(cells, sheet.headers, strict=True) if header]
    filled = pl.select(pl.any_horizontal(column.is_not_null() for column in named)).to_series()
    origins = sheet.origins.filter(filled)
    if empty := set(sheet.origins["file"].unique()) - set(origins["file"].unique()):
        raise DataError(
            f"{min(empty)} has no rows below its header. Check that it was saved whole."
        )
    return sheet._replace(cells=cells.filter(filled), origins=origins)
