"""The central interval that a report gives, and how its numbers are written."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from scripts.prose import figure


@dataclass(frozen=True)
class Interval:
    width: float

    @classmethod
    def read(cls, typed: object) -> Self:
        """From 95, 95% or 0.95."""
        try:
            width = float(str(typed).removesuffix("%"))
        except ValueError:
            width = math.nan
        width = width / 100 if width > 1 else width
        if not 0.5 <= width <= 0.99:  # a fit has too few draws for tails beyond that
            raise ValueError(f"Set interval to a percentage from 50 to 99, not {typed}.")
        return cls(width)

    def __str__(self) -> str:
        return f"{100 * self.width:g}%"

    @property
    def quantiles(self) -> list[float]:
        """The median and the two ends."""
        return [0.5, round(0.5 - self.width / 2, 6), round(0.5 + self.width / 2, 6)]

    @property
    def headings(self) -> dict[str, str]:
        """For a table with these three columns."""
        _, low, high = (f"{100 * share:g}%" for share in self.quantiles)
        return {"median": "Median", "low": low, "high": high}

    def of(self, draws: ArrayLike) -> np.ndarray:
        return np.quantile(np.asarray(draws), self.quantiles)


def decimals(low: float, high: float) -> int:
    """As many as give an interval's length two digits, and one more if an end would seem zero."""
    places = int(np.clip(1 - math.floor(math.log10(max(high - low, 1e-9))), 0, 4))
    return places + (round(min(abs(low), abs(high)), places) == 0)


def estimate(median: float, low: float, high: float) -> str:
    """As in "3.1 (−1.0 to 4.2)"."""
    return "{} ({} to {})".format(*(figure(x, ".1f") for x in (median, low, high)))


def probability(share: float) -> str:
    """No surer than some thousands of draws can be."""
    return "over 0.99" if share > 0.99 else "under 0.01" if share < 0.01 else f"{share:.2f}"
