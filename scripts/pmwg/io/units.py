"""Times in seconds or milliseconds, and the refusal of a column that is in neither as declared."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from .columns import DataError
from .tables import Table

NAMES = {"s": "seconds", "ms": "milliseconds"}


@dataclass(frozen=True)
class TimeScale:
    """The unit in which we want some times, and the range of a credible median in that unit."""

    what: str
    unit: str
    least_median: float
    greatest_median: float

    def check_name(self, unit: str) -> None:
        if unit not in NAMES:
            choices = f"'{self.unit}' or '{_other(self.unit)}'"
            raise DataError(f"The unit of {self.what} is {choices}, not {unit!r}.")

    def is_credible(self, time: pl.Expr) -> pl.Expr:
        return time.is_between(self.least_median, self.greatest_median)

    def convert(self, table: Table, column: str, unit: str) -> pl.Series:
        """A column that is said to be in `unit`, in ours. DataError if its median belies that."""
        given = table.frame[column].to_numpy()
        times = pl.Series(column, self._converted(given, unit), nan_to_null=True)
        middle = np.nanquantile(given, 0.5, method="lower")
        median, otherwise = (self._converted(middle, u) for u in (unit, _other(unit)))
        if not self.least_median <= median <= self.greatest_median:
            remedy, options = f"Convert the column to {NAMES[self.unit]}.", []
            if self.least_median <= otherwise <= self.greatest_median:
                remedy, options = f"Set unit to '{_other(unit)}'.", [{"unit": _other(unit)}]
            problem = f"is not credible in {unit}: the median would be {median:.3g} {self.unit}."
            table.refuse(~self.is_credible(pl.lit(times)), column, f"{problem} {remedy}", *options)
        return times

    def _converted(self, times: np.ndarray, unit: str) -> np.ndarray:
        """NumPy divides exactly, so that 432 ms is the very number that a file in seconds holds."""
        if unit == self.unit:
            return times
        return times / 1000 if unit == "ms" else times * 1000


def _other(unit: str) -> str:
    return "ms" if unit == "s" else "s"
