"""One reader for tables as people have them, which accounts for every row that it leaves out."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import polars as pl

from .columns import DataError, as_label, as_number, find_column, loose, trimmed
from .labels import find_slip
from .sources import Source, read_sheet

MAX_SUBJECTS = 5_000
LEFT_OUT = pl.Schema({"row": pl.Int64, "column": pl.String, "reason": pl.String})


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
        ).typed()

    def with_columns(self, *columns: pl.Expr | pl.Series) -> Self:
        return replace(self, frame=self.frame.with_columns(*columns))

    def require(self, *columns: str) -> Self:
        """Drop the rows that have no value in one of these columns."""
        for wanted in columns:
            column = find_column(self.frame.columns, wanted, self.name)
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
    labels: Mapping[str, str],
    numbers: Mapping[str, str],
    optional: Collection[str] = (),
) -> Table:
    """As `read_table`, but a file's cells are still text, and only empty rows are left out."""
    wanted = {**labels, **numbers}
    name, headers, cells, first_row, is_file = read_sheet(source, list(wanted.values()))
    known = {loose(header) for header in headers}
    places = {
        new: headers.index(find_column(headers, header, name))
        for new, header in wanted.items()
        if new not in optional or loose(header) in known
    }
    for place, header in enumerate(headers):
        if header and place not in places.values():
            new = "_".join(header.lower().split()) if is_file else header
            new = header if new in headers else new  # 'A' beside 'a' stays 'A'
            while new in places or new in wanted:
                new += "_2"
            places[new] = place

    frame = pl.DataFrame({new: trimmed(cells.to_series(at)) for new, at in places.items()})
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not filled.any():
        raise DataError(f"{name} has no rows below its header. Check that it was saved whole.")
    return Table(
        frame.filter(filled),
        name,
        headers={new: headers[at] for new, at in places.items()},
        rows=filled.arg_true().cast(pl.Int64) + first_row,
        left_out=pl.DataFrame(schema=LEFT_OUT),
        labels=tuple(labels),
        numbers=tuple(numbers),
    )
