"""The options that every model takes: its design, and how its trials were recorded."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

import polars as pl

from .likelihood import Likelihood

type Limit = float | str | Mapping[str, Any]  # seconds, a column of them, or {"within": columns}
RECORDING = ("deadline", "trimmed", "resolution", "withheld")  # `fit` fills in those left None


@dataclass(frozen=True, kw_only=True)
class AnyModel:
    """A built-in model and a `Model` alike.

    vary: for a family of parameters, the column or columns that it varies by.
    formula: for a family, a formula such as "cue * age", on the sampler's scale.
    shared: the parameters that all subjects have in common.
    adjusted: whether every parameter may differ between subjects in each way that any does.
    deadline: a trial with no response, or with a time at or past this, is censored.
    trimmed: the earliest and the latest time that were kept. Either may be None, or
        {"within": "subject"} for wherever each subject's own times end.
    resolution: the step, in seconds, to which times were rounded.

    Each of the last three may be False, for none. If it is None, `fit` looks for it in the trials.
    """

    vary: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    formula: Mapping[str, str] = field(default_factory=dict)
    shared: Sequence[str] = ()
    adjusted: bool = True
    deadline: Limit | Literal[False] | None = None
    trimmed: tuple[Limit | None, Limit | None] | Literal[False] | None = None
    resolution: float | Literal[False] | None = None

    def bind(self, trials: pl.DataFrame, fitted: pl.DataFrame | None = None) -> Likelihood:
        """The likelihood of these trials. Without `rt` and `resp` it can only simulate.

        If other trials were `fitted`, the parameters keep the meaning that they had there.
        """
        raise NotImplementedError

    def __post_init__(self) -> None:
        object.__setattr__(self, "shared", tuple(listed(self.shared or [])))
        if not isinstance(self.adjusted, bool):
            raise ValueError(f"adjusted is True or False, not {self.adjusted!r}.")
        if not all(isinstance(option, Mapping) for option in (self.vary, self.formula)):
            raise ValueError("vary and formula are mappings, as in vary={'b': 'cue'}.")
        if both := [family for family in self.vary if family in self.formula]:
            raise ValueError(f"{both[0]} is in both vary and formula. Keep one.")
        if self.deadline is not False:
            _check_limit("deadline", self.deadline, least=math.ulp(0))
        if self.trimmed not in (None, False):
            if not (isinstance(self.trimmed, list | tuple) and len(self.trimmed) == 2):
                raise ValueError("trimmed is (earliest, latest), as in (0.2, None), or False.")
            object.__setattr__(self, "trimmed", tuple(self.trimmed))
            for limit in self.trimmed:
                if not (isinstance(limit, Mapping) and list(limit) == ["within"]):
                    _check_limit("A limit in trimmed", limit, least=0)
        step = self.resolution
        if not (step is None or step is False or (_is_number(step) and 0 < step <= 1)):
            raise ValueError(f"resolution is in seconds, above 0 and at most 1, not {step!r}.")

    def named_factors(self, family: str) -> list[str]:
        """The factors that `vary` or `formula` gives for a family."""
        if family in self.formula:
            from .design.formulas import variables  # formulaic takes half a second to load

            return variables(self.formula[family])
        return listed(self.vary.get(family) or [])

    def condition_columns(self) -> list[str]:
        """The columns in which every trial needs a value, as the options name them."""
        return [
            name for family in (*self.vary, *self.formula) for name in self.named_factors(family)
        ]

    def limit_columns(self) -> list[str]:
        """The columns that hold a deadline or a window."""
        limits = (self.deadline, *(self.trimmed or ()))
        groups = [name for x in limits if isinstance(x, Mapping) for name in listed(x["within"])]
        return [limit for limit in limits if isinstance(limit, str)] + groups

    def _check_families(self, families: Sequence[str], **options: Iterable[str]) -> None:
        for option, given in {"vary": self.vary, "formula": self.formula, **options}.items():
            if unknown := [name for name in given if name not in families]:
                model = type(self).__name__
                raise ValueError(f"{option} names '{unknown[0]}', but the {model} has {families}.")


def listed(names: str | Sequence[str]) -> list[str]:
    return [str(names)] if isinstance(names, str | int) else list(names)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _check_limit(option: str, limit: Any, least: float) -> None:
    if not (limit is None or isinstance(limit, str) or (_is_number(limit) and limit >= least)):
        raise ValueError(f"{option} is a positive number of seconds or a column, not {limit!r}.")
