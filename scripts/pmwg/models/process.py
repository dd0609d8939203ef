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
from ..io.labels import levels
from ..io.outcomes import accuracy_order
from . import by_trial
from .by_trial import ByTrial
from .compiled import kernel
from .compiled.cells import CellLikelihood
from .design import PER_RESPONSE, Design, Factors, Family, like, make_design
from .links import link_of
from .observation import NOT_WITHHELD, Recording, without_response
from .options import AnyModel, listed

MOST_BEFORE_T0 = 0.1  # of the trials, besides contaminants; more means a t0 in the wrong unit

_NOT_NATURAL = "{} cannot be {!r}. Fix it at a number in natural units."

type Density = Callable[[np.ndarray, np.ndarray, int, int, int, np.ndarray], None]
type Range = tuple[float, float]
type Survival = Callable[[float, np.ndarray, int, np.ndarray], None]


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
    allows: Callable[[float], bool] = positive  # the values that it may take
    default: float | None = None  # it is fixed at this, unless an option names it
    follows_response: bool = False  # whether it always differs between a race's accumulators
    plausible: Range | None = None  # where a group's median lies, in 19 studies out of 20
    if_correct: Range | None = None  # the same, for a value that serves only the correct response
    if_wrong: Range | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf if self.allows(-1) else 0.0, math.inf if self.allows(2) else 1.0

    def holds(self, values: np.ndarray) -> np.ndarray:
        """Whether each is within the bounds."""
        least, greatest = self.bounds
        return (least <= values) & (values <= greatest)


NON_DECISION_TIME = Parameter("Non-decision time (s)", allows=not_negative, plausible=(0.08, 0.6))


@dataclass(frozen=True, kw_only=True)
class Process(AnyModel, ABC):
    """A built-in model. A subclass declares `PARAMETERS`, with `t0` among them, and four methods.

    Beside the options of `AnyModel`:

    fixed: for a family or a single parameter, its value in natural units.
    free: families that are estimated, although the model usually holds them fixed.
    links: for a family, the scale on which it is sampled: "log", "identity" or "logit".
    stimulus: the column that holds the correct response; drifts then follow it.
    responses: the possible responses, if the trials do not show them all.
    withheld: the response that leaves no record, in a go/no-go task.
    contaminant: the share of trials that are guesses, with density 1 / (1 + rt)^2.
    """

    fixed: Mapping[str, float] = field(default_factory=dict)
    free: Sequence[str] = ()
    links: Mapping[str, str] = field(default_factory=dict)
    stimulus: str | None = None
    responses: Sequence[Any] | None = None
    withheld: Any = None
    contaminant: float = 0.01

    PARAMETERS: ClassVar[dict[str, Parameter]]
    IS_RACE: ClassVar[bool] = False  # whether each response has an accumulator of its own

    @classmethod
    @abstractmethod
    def density(cls, by_trial: bool) -> Density:
        """An `inlined` function of (rt, values, column, response, correct, out), which fills `out`.

        It gives the densities of trials that share their response. `values` runs by accumulator,
        of which there may be one; by parameter, with t0 last; and by trial. Each time takes the
        values in `column` or, `by_trial`, those in its own place. Responses count from 0, and
        `correct` is `NO_STIMULUS` if none is the correct one.
        """

    @classmethod
    @abstractmethod
    def joint_survival(cls) -> Survival:
        """An `inlined` function of (time, values, correct, out), with `values` as above.

        It fills `out` with the first few trials' chances of no response by that time.
        """

    @abstractmethod
    def simulate_decisions(
        self, rng: np.random.Generator, values: dict[str, np.ndarray], correct: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Decision times and responses. Each of the `values` runs by trial and accumulator."""

    @abstractmethod
    def guess(self, decision_time: float) -> dict[str, float]:
        """Where to start looking for each parameter but t0, on the scale of its usual link."""

    def rival_guesses(self, decision_time: float) -> list[dict[str, float]]:
        """Likewise, for any other modes that this process is known to have."""
        return []

    def check(self, design: Design) -> None:
        """Refuse a design or a choice of fixed values that does not suit the process."""

    def defaults(self, responses: list[Any]) -> dict[str, float]:
        """The families that are fixed unless an option names them."""
        usual = {family: parameter.default for family, parameter in self.PARAMETERS.items()}
        return {family: value for family, value in usual.items() if value is not None}

    @property
    def families(self) -> list[str]:
        """Those of the `PARAMETERS` that the density takes."""
        return list(self.PARAMETERS)

    @property
    def kind(self) -> type[Process]:
        """The class whose density and survival function are compiled for this model."""
        return type(self)

    def is_freed(self, family: str) -> bool:
        return family in (*self.free, *self.vary, *self.formula)

    def held(self, responses: list[Any]) -> dict[str, float]:
        """The values that are fixed, by default or by the option."""
        usual = self.defaults(responses)
        return {f: value for f, value in usual.items() if not self.is_freed(f)} | dict(self.fixed)

    def refuse_impossible(self, values: dict[str, np.ndarray]) -> None:
        for family, value in values.items():
            if not self.PARAMETERS[family].holds(value).all():
                least, greatest = self.PARAMETERS[family].bounds
                raise ValueError(f"These effects take {family} outside {least} to {greatest}.")

    def by_trial(self) -> ByTrial:
        """Its density, survival function and simulator, for use in a model of your own."""
        return ByTrial(self)

    @classmethod
    def recompile(cls) -> None:
        """As a Numba function's: compiled code keeps the values that globals had at the time."""
        kernel.forget(cls)
        by_trial.compiled_for.cache_clear()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.contaminant < 1:
            raise ValueError(f"contaminant is a share from 0 up to 1, not {self.contaminant}.")
        object.__setattr__(self, "free", tuple(listed(self.free or [])))
        self._check_families(list(self.PARAMETERS), links=self.links, free=self.free)
        if both := [family for family in self.free if family in self.fixed]:
            raise ValueError(f"{both[0]} is in both free and fixed. Keep one.")
        for family in self.PARAMETERS:
            self._link(family)
            by_response = set(self.named_factors(family)) & set(PER_RESPONSE)
            if by_response and (family == "t0" or not self.IS_RACE):
                model = type(self).__name__
                raise ValueError(f"The {model}'s {family} cannot depend on the response.")
            if "match" in by_response and not self.stimulus:
                raise ValueError(
                    "To vary by 'match', give the column of correct responses as `stimulus`."
                )

    def bind(self, trials: pl.DataFrame, fitted: pl.DataFrame | None = None) -> CellLikelihood:
        if self.withheld is not None and not self.deadline:
            raise ValueError("With a response that is withheld, give the trials' `deadline` too.")
        basis = None if fitted is None else self._factors(fitted, self.responses)
        factors = self._factors(trials, basis.responses if basis else self.responses)
        self._check_values()
        families = [self._family(name, self.held(factors.responses)) for name in self.families]
        design = make_design(families, self.shared, self.adjusted, factors, basis)
        self._check_fixed(design, is_whole=fitted is None)
        self.check(design)

        withheld = NOT_WITHHELD
        if self.withheld is not None:
            withheld = factors.responses.index(like(factors.responses[0], self.withheld))
        recording = Recording.of(self, factors.trials, fitted, withheld)
        if "rt" in trials.columns:
            self._check_fixed_t0(recording.rt, design)
        return CellLikelihood(self, design, recording)

    def factors(self, family: str) -> list[str]:
        """What a family of parameters varies by."""
        factors = self.named_factors(family)
        if self.PARAMETERS[family].follows_response and not set(factors) & set(PER_RESPONSE):
            factors.append("match" if self.stimulus else "resp")
        return factors

    def condition_columns(self) -> list[str]:
        names = [name for name in super().condition_columns() if name not in PER_RESPONSE]
        return [*names, self.stimulus] if self.stimulus else names

    def _link(self, family: str) -> int:
        return link_of(self.links.get(family, self.PARAMETERS[family].link))

    def _family(self, name: str, fixed: Mapping[str, float]) -> Family:
        in_formula = self.named_factors(name) if name in self.formula else []
        varies_by = [factor for factor in self.factors(name) if factor not in in_formula]
        return Family(name, self._link(name), varies_by, self.formula.get(name), fixed)

    def _factors(self, trials: pl.DataFrame, responses: Sequence[Any] | None) -> Factors:
        names_match = any("match" in self.named_factors(family) for family in self.PARAMETERS)
        if names_match and "match" in trials.columns:
            raise DataError("'match' means a response's match to the stimulus. Rename that column.")
        trials = without_response(trials, self)
        if responses is None and "resp" in trials.columns and not (self.IS_RACE or self.stimulus):
            responses = accuracy_order(levels(trials["resp"]))  # so that upwards is correct
        return Factors.of_choices(trials, self.stimulus, responses, self.withheld)

    def _check_values(self) -> None:
        for name, value in self.fixed.items():
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise ValueError(_NOT_NATURAL.format(name, value))

    def _check_fixed(self, design: Design, is_whole: bool) -> None:
        """Trials that are not the whole of a study may lack a parameter that is fixed."""
        for name, value in self.fixed.items():
            found = [e for e in design.fixed if name == e.name]
            if name not in self.formula:
                found = found or [e for e in design.fixed if name == e.family]
            if is_whole and not found and (name not in self.PARAMETERS or name in self.formula):
                every = [*design.parameters, *design.means.named, *design.fixed]
                names = list(dict.fromkeys(effect.name for effect in every))
                raise ValueError(f"fixed names '{name}', but the parameters are {names}.")
            if any(e.is_level and not self.PARAMETERS[e.family].allows(value) for e in found):
                raise ValueError(_NOT_NATURAL.format(name, value))

    def _check_fixed_t0(self, rt: np.ndarray, design: Design) -> None:
        coding = design.codings["t0"]
        t0 = coding.constant[coding.row[coding.condition, 0]]  # NaN where it is free
        too_early = np.mean(rt < t0)
        if too_early > MOST_BEFORE_T0 + self.contaminant:
            raise ValueError(f"t0 is fixed above {too_early:.0%} of the times. It is in seconds.")
