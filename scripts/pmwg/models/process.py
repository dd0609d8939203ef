"""What a built-in model declares about its process, and the options that all such models share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import polars as pl

from ..io.columns import DataError
from .cells import CellLikelihood, forget_kernel
from .design import PER_RESPONSE, Design, make_design

MOST_BEFORE_T0 = 0.1  # of the trials, besides contaminants; more means a t0 in the wrong unit

type Density = Callable[[np.ndarray, float, np.ndarray, int, int, np.ndarray], None]


def positive(value: float) -> bool:
    return value > 0


def not_negative(value: float) -> bool:
    return value >= 0


def proportion(value: float) -> bool:
    return 0 < value < 1


def any_number(value: float) -> bool:
    return True


@dataclass(frozen=True)
class Parameter:
    """One family of a process's parameters, such as its thresholds."""

    meaning: str
    link: str = "log"
    allows: Callable[[float], bool] = positive  # the values at which it may be fixed
    default: float | None = None  # it is fixed at this, unless it is in `vary` or `fixed`
    follows_response: bool = False  # whether it always differs between a race's accumulators


NON_DECISION_TIME = Parameter("Non-decision time (s)", allows=not_negative)


@dataclass(frozen=True, kw_only=True)
class Process(ABC):
    """A built-in model. A subclass declares `PARAMETERS`, with `t0` among them, and three methods.

    vary: for a family of parameters, the column or columns that it varies by.
    fixed: for a family or a single parameter, its value in natural units.
    stimulus: the column that holds the correct response; drifts then follow it.
    responses: the possible responses, if the trials do not show them all.
    contaminant: the share of trials that are guesses, with density 1 / (1 + rt)^2.
    """

    vary: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)
    stimulus: str | None = None
    responses: Sequence[Any] | None = None
    contaminant: float = 0.01

    PARAMETERS: ClassVar[dict[str, Parameter]]
    IS_RACE: ClassVar[bool] = False  # whether each response has an accumulator of its own

    @classmethod
    @abstractmethod
    def density(cls) -> Density:
        """A compiled function of (rt, t0, values, response, correct, out), which fills `out`.

        It gives the densities of trials that share their parameters and their response. `values`
        has a row for each accumulator, or a single row, and a column for each parameter but t0.
        Responses count from 0, and `correct` is `NO_STIMULUS` if none is the correct one.
        """

    @abstractmethod
    def simulate_decisions(
        self, rng: np.random.Generator, values: dict[str, np.ndarray], correct: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Decision times and responses. Each of the `values` runs by trial and accumulator."""

    @abstractmethod
    def guess(self, decision_time: float) -> dict[str, float]:
        """Where to start looking for each parameter but t0, on the sampler's scale."""

    def check(self, design: Design, constants: np.ndarray) -> None:  # noqa: B027
        """Refuse a design or a choice of fixed values that does not suit the process."""

    @classmethod
    def recompile(cls) -> None:
        """As a Numba function's: compiled code keeps the values that globals had at the time."""
        forget_kernel(cls)

    def __post_init__(self) -> None:
        model, families = type(self).__name__, list(self.PARAMETERS)
        if not 0 <= self.contaminant < 1:
            raise ValueError(f"contaminant is a share from 0 up to 1, not {self.contaminant}.")
        for family in self.vary:
            if family not in families:
                raise ValueError(f"vary names '{family}', but the {model} has {families}.")
            by_response = set(self._named_factors(family)) & set(PER_RESPONSE)
            if by_response and (family == "t0" or not self.IS_RACE):
                raise ValueError(f"The {model}'s {family} cannot depend on the response.")
            if "match" in by_response and not self.stimulus:
                raise ValueError(
                    "To vary by 'match', give the column of correct responses as `stimulus`."
                )

    def bind(self, trials: pl.DataFrame) -> CellLikelihood:
        """The likelihood of these trials. Without `rt` and `resp` it can only simulate."""
        design = self._design(trials)
        constants = self._constants(design)
        self.check(design, constants)
        if {"rt", "resp"} <= set(trials.columns):
            self._check_fixed_t0(trials["rt"].to_numpy(), design, constants)
        else:
            trials = trials.with_columns(rt=1.0, resp=pl.lit(design.responses[0]))
        return CellLikelihood(self, trials, design, constants)

    def factors(self, family: str) -> list[str]:
        """What a family of parameters varies by."""
        factors = self._named_factors(family)
        if self.PARAMETERS[family].follows_response and not set(factors) & set(PER_RESPONSE):
            factors.append("match" if self.stimulus else "resp")
        return factors

    def _named_factors(self, family: str) -> list[str]:
        given = self.vary.get(family) or []
        return [str(given)] if isinstance(given, str | int) else list(given)

    def _design(self, trials: pl.DataFrame) -> Design:
        names_match = any("match" in self._named_factors(family) for family in self.vary)
        if names_match and "match" in trials.columns:
            raise DataError("'match' means a response's match to the stimulus. Rename that column.")
        factors = {family: self.factors(family) for family in self.PARAMETERS}
        return make_design(trials, factors, self.stimulus, self.responses)

    def _constants(self, design: Design) -> np.ndarray:
        """Each of the design's parameters' fixed value, or NaN if it is free."""
        family_of = dict(zip(design.names, design.families, strict=True))
        for name, value in self.fixed.items():
            parameter = self.PARAMETERS.get(family_of.get(name, name))
            if parameter is None:
                raise ValueError(f"fixed names '{name}', but the parameters are {design.names}.")
            if not (isinstance(value, Real) and math.isfinite(value) and parameter.allows(value)):
                raise ValueError(
                    f"{name} cannot be {value!r}. Fix it at a number in natural units."
                )
        defaults = {
            family: parameter.default
            for family, parameter in self.PARAMETERS.items()
            if parameter.default is not None and family not in self.vary
        }
        fixed = defaults | dict(self.fixed)
        values = [fixed.get(name, fixed.get(family, np.nan)) for name, family in family_of.items()]
        return np.array(values, float)

    def _check_fixed_t0(self, rt: np.ndarray, design: Design, constants: np.ndarray) -> None:
        t0 = constants[design.where["t0"][design.condition, 0]]  # NaN where it is free
        too_early = np.mean(rt < t0)
        if too_early > MOST_BEFORE_T0 + self.contaminant:
            raise ValueError(f"t0 is fixed above {too_early:.0%} of the times. It is in seconds.")
