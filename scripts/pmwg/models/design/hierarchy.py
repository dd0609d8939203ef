"""A model's design: a subject's parameters, the group's coefficients, and what joins the two."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...io.columns import DataError
from ..links import IDENTITY
from .coding import MAX_COEFFICIENTS, MAX_PARAMETERS, Coding, Effect, Family
from .factors import Factors
from .vary import code_cells

MAX_EFFECTS = 20_000  # subjects times parameters


@dataclass(frozen=True)
class Means:
    """What the population expects of each subject: `weights` @ the coefficients.

    The first few coefficients are `adjustments`, which no model names. Parameters are correlated,
    so a difference between groups that one of them was not allowed would show up in the others.
    Each is therefore allowed all of them, in columns that leave its own coefficients' meaning as
    it is. The last few are `shared`: they bear on a parameter that does not vary between subjects.
    """

    coefficients: list[Effect]
    weights: np.ndarray  # by subject, parameter and coefficient
    adjustments: int
    shared: int

    @property
    def named(self) -> list[Effect]:
        return self.coefficients[self.adjustments :]


@dataclass(frozen=True)
class Design:
    factors: Factors
    families: dict[str, Family]
    codings: dict[str, Coding]  # by family
    parameters: list[Effect]  # first those that vary between subjects, then the shared ones
    varying: int
    is_adjusted: bool

    @property
    def fixed(self) -> dict[Effect, float]:
        return {e: value for coding in self.codings.values() for e, value in coding.fixed.items()}

    @property
    def columns(self) -> list[str]:
        """The columns that the design uses, as the trials name them."""
        names = (name for coding in self.codings.values() for name in coding.columns)
        factors = self.factors
        found = (factors.column(name).name for name in names if not factors.is_per_response(name))
        return list(dict.fromkeys(found))

    def links(self, effects: Sequence[Effect]) -> np.ndarray:
        """A slope has no natural units of its own."""
        return np.array([self.codings[e.family].link if e.is_level else IDENTITY for e in effects])

    def places(self, family: str) -> np.ndarray:
        """The places of a family's parameters among all the parameters."""
        return np.array([self.parameters.index(e) for e in self.codings[family].parameters], int)

    def values(self, family: str, alpha: np.ndarray) -> np.ndarray:
        """A family's values in natural units, by trial and accumulator."""
        return self.codings[family].values(alpha[:, self.places(family)], self.factors.subject)

    @cached_property
    def means(self) -> Means:
        effects = [effect for coding in self.codings.values() for effect in coding.coefficients]
        _check_limit(len(effects), MAX_COEFFICIENTS, "group coefficients")
        weights = np.zeros((len(self.factors.subjects), len(self.parameters), len(effects)))
        for family, coding in self.codings.items():
            own = [effects.index(effect) for effect in coding.coefficients]
            weights[:, self.places(family)[:, None], own] = coding.between
        is_shared = weights[:, self.varying :].any(axis=(0, 1))
        order = np.argsort(is_shared, kind="stable")
        adjustments, their_weights = self._adjustments(weights, effects)
        return Means(
            coefficients=adjustments + [effects[k] for k in order],
            weights=np.dstack([*their_weights, weights[..., order]]),
            adjustments=len(adjustments),
            shared=int(is_shared.sum()),
        )

    def _adjustments(
        self, weights: np.ndarray, effects: list[Effect]
    ) -> tuple[list[Effect], list[np.ndarray]]:
        subjects, ones = len(weights), [np.ones(len(weights))]
        differs = np.ptp(weights, axis=0) > 1e-9 * np.abs(weights).max(axis=0)
        differences = _orthogonal_part(ones, [weights[:, i, k] for i, k in np.argwhere(differs)])
        if differences and len(differences) + 1 >= subjects:
            names = [effects[k].name for k in np.flatnonzero(differs.any(axis=0))]
            raise DataError(
                f"The design cannot be estimated: {subjects} subjects leave nothing over, after "
                f"{', '.join(names[:8])}, to show how much people vary. Drop a term."
            )
        adjustments, their_weights = [], []
        adjusted = self.parameters[: self.varying] if differences and self.is_adjusted else []
        for i, parameter in enumerate(adjusted):
            for column in _orthogonal_part([*ones, *weights[:, i].T], differences):
                adjustments.append(parameter._replace(name="", is_level=False))
                their_weights.append(np.outer(column, np.arange(weights.shape[1]) == i))
            _check_limit(len(effects) + len(adjustments), MAX_COEFFICIENTS, "group coefficients")
        return adjustments, their_weights


def make_design(
    families: Sequence[Family],
    shared: Collection[str],
    is_adjusted: bool,
    factors: Factors,
    fitted: Factors | None,
) -> Design:
    """The design of some trials. If others were `fitted`, its parameters mean what theirs do.

    `shared` is then ignored, since these trials may lack a parameter that it names. Such a design
    serves for given subject effects, and not for sampling the group.
    """
    codings = {family.name: _code(family, factors, fitted) for family in families}
    parameters = [effect for coding in codings.values() for effect in coding.parameters]
    _check_limit(len(parameters), MAX_PARAMETERS, "free parameters")
    if (effects := len(factors.subjects) * len(parameters)) > MAX_EFFECTS:
        raise ValueError(
            f"{len(factors.subjects):,} subjects with {len(parameters)} parameters make "
            f"{effects:,} subject effects; a model may have {MAX_EFFECTS:,}."
        )
    coefficients = [effect for coding in codings.values() for effect in coding.coefficients]
    for some in (parameters, coefficients):
        if twice := [name for name, n in Counter(effect.name for effect in some).items() if n > 1]:
            raise DataError(f"Two parameters would both be called '{twice[0]}'. Change a label.")

    shared_effects = [] if fitted else [e for name in shared for e in _named(name, parameters)]
    varying = [effect for effect in parameters if effect not in shared_effects]
    if not varying:
        raise ValueError("Every parameter is shared. At least one must vary between subjects.")
    ordered = varying + [effect for effect in parameters if effect in shared_effects]
    by_name = {family.name: family for family in families}
    return Design(factors, by_name, codings, ordered, len(varying), is_adjusted)


def _code(family: Family, factors: Factors, fitted: Factors | None) -> Coding:
    if family.formula is None:
        return code_cells(family, factors, fitted)
    from .formulas import code_formula  # formulaic and pandas take half a second to load

    return code_formula(family, factors, fitted)


def _named(name: str, parameters: list[Effect]) -> list[Effect]:
    """One parameter, or else all those of a term or of a family."""
    found = [effect for effect in parameters if effect.name == name]
    found = found or [effect for effect in parameters if name in (effect.term, effect.family)]
    if not found:
        names = ", ".join(effect.name for effect in parameters)
        raise ValueError(f"shared names '{name}', but a subject's parameters are {names}.")
    return found


def _check_limit(count: int, most: int, what: str) -> None:
    if not 1 <= count <= most:
        raise ValueError(f"The model has {count:,} {what}; it may have 1 to {most}.")


def _orthogonal_part(given: list[np.ndarray], columns: list[np.ndarray]) -> list[np.ndarray]:
    """By Gram and Schmidt: what the columns add to the `given` ones, with mean squares of one."""
    basis: list[np.ndarray] = []
    added = []
    for k, column in enumerate([*given, *columns]):
        rest = column
        for earlier in basis:
            rest = rest - np.mean(rest * earlier) * earlier
        if np.mean(rest**2) > 1e-14 * np.mean(column**2):
            basis.append(rest / np.sqrt(np.mean(rest**2)))
            added += basis[-1:] if k >= len(given) else []
    return added
