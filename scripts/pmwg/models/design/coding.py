"""How one family of parameters, such as the thresholds, is made up on each trial."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..links import to_natural

MAX_PARAMETERS = 40
MAX_COEFFICIENTS = 200
MANY_ROWS = 64  # with more than this, too few trials share a row for that to save time


class Family(NamedTuple):
    """What a model asks of one family."""

    name: str
    link: int
    varies_by: list[str]  # beside a formula, the factor within which that is nested
    formula: str | None
    fixed: Mapping[str, float]  # the model's, for all its families


class Effect(NamedTuple):
    """One of a subject's parameters, or one of the group's coefficients."""

    name: str
    family: str
    term: str = ""  # of a formula, after the family's name
    is_level: bool = True  # a value of the family itself, and not a slope or a difference
    unit: float = 1.0  # of a slope: one over its covariate's SD


@dataclass(frozen=True)
class Coding:
    """The family's value is its inverse link of `matrix` @ alpha + `offset`, or else a `constant`.

    A subject's alpha is expected to be `between` @ the group's coefficients.
    """

    link: int
    columns: list[str]  # the factors and covariates, as the model names them
    parameters: list[Effect]
    coefficients: list[Effect]
    fixed: dict[Effect, float]
    between: np.ndarray  # by subject, parameter and coefficient
    condition: np.ndarray  # of each trial
    row: np.ndarray  # by condition and accumulator, or in one column for all accumulators
    matrix: np.ndarray  # by row and parameter
    offset: np.ndarray  # by row
    constant: np.ndarray  # by row, in natural units; NaN where the value is free

    @property
    def is_by_trial(self) -> bool:
        return len(self.matrix) > MANY_ROWS and bool(np.isnan(self.constant).all())

    def values(self, alpha: np.ndarray, subject: np.ndarray) -> np.ndarray:
        """In natural units, by trial and accumulator. `alpha` holds this family's parameters."""
        rows = self.row[self.condition]
        if self.is_by_trial:
            return self._natural(np.matvec(self.matrix[rows], alpha[subject]) + self.offset[rows])
        free = self._natural(alpha @ self.matrix.T + self.offset)
        return np.where(np.isnan(self.constant), free, self.constant)[subject[:, None], rows]

    def _natural(self, linear: np.ndarray) -> np.ndarray:
        return to_natural(linear, np.full(linear.shape[1], self.link))
