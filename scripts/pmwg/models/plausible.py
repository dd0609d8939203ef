"""Which of a process's plausible ranges applies to each part of a design, and in what units."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..io.outcomes import accuracy_order
from .compiled.cells import CellLikelihood
from .design import Effect
from .likelihood import Likelihood
from .links import IDENTITY, LOG
from .process import Parameter, Range
from .race import fixed_in_evidence_units


class Plausible:
    """Each method gives None for a reader's own model, which has no such ranges."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.design = likelihood.design
        self.model = likelihood.model if isinstance(likelihood, CellLikelihood) else None

    def of_family(self, family: str) -> Range | None:
        return self.serving(family, self._is_correct)

    def of(self, level: Effect) -> Range | None:
        """The range for one of the group's coefficients."""
        if level.name == level.family and self.advantage(level.family):
            return self.serving(level.family, [False])
        coding = self.design.codings[level.family]
        parameters = coding.between[..., coding.coefficients.index(level)].any(axis=0)
        uses = self._uses(level.family, coding.matrix[:, parameters].any(axis=1))
        return self.serving(level.family, uses)

    def advantage(self, family: str) -> Effect | None:
        """A formula's term for the correct accumulator. Its intercept then serves the others."""
        coding, is_correct = self.design.codings[family], self._is_correct
        if not (self._parameter(family).if_wrong and is_correct.size):
            return None
        has_intercept = any(effect.name == family for effect in coding.coefficients)
        for effect, column in zip(coding.parameters, coding.matrix.T, strict=True):
            if has_intercept and (column[coding.row[coding.condition]] == is_correct).all():
                return effect if effect in coding.coefficients else None
        return None

    def serving(self, family: str, is_correct: ArrayLike) -> Range | None:
        """The range for a value with these uses, each for the correct response or not."""
        parameter, link = self._parameter(family), self.design.codings[family].link
        if not (declared := _declared(parameter, is_correct)):
            return None
        low, high = declared
        if link == IDENTITY and parameter.link == "log" and parameter.allows(-1):
            low = -high / 2  # that link is chosen so that it can be negative
        elif link == LOG and low <= 0:
            low = high / 20
        unit = 1.0 if family == "t0" else self._unit_of_evidence
        return unit * low, unit * high

    def _parameter(self, family: str) -> Parameter:
        return self.model.PARAMETERS[family] if self.model else Parameter(family)

    @cached_property
    def _is_correct(self) -> np.ndarray:
        """By trial and accumulator, or empty if no response is known to be the correct one."""
        factors, unknown = self.design.factors, np.zeros((0, 0), bool)
        if self.model is None:
            return unknown
        order, correct = accuracy_order(factors.responses), factors.correct
        if not self.model.IS_RACE:  # a positive drift may run towards the correct response
            is_known = self.model.stimulus or order == factors.responses
            return np.ones((len(correct), 1), bool) if is_known else unknown
        if not self.model.stimulus:
            if not order:
                return unknown
            correct = np.full(len(correct), factors.responses.index(order[-1]))
        return correct[:, None] == np.arange(len(factors.responses))

    def _uses(self, family: str, is_row: np.ndarray) -> np.ndarray:
        """The entries of `_is_correct` at which a family takes one of these rows of its coding."""
        coding, is_correct = self.design.codings[family], self._is_correct
        if not is_correct.size:
            return is_correct
        return is_correct[np.broadcast_to(is_row[coding.row[coding.condition]], is_correct.shape)]

    @cached_property
    def _unit_of_evidence(self) -> float:
        """In a race, the fixed value that sets the scale, over what that usually is."""
        if not (self.model and self.model.IS_RACE):
            return 1.0
        scales = self.model.defaults(self.design.factors.responses)
        of_evidence = fixed_in_evidence_units(self.design)
        if not (scales and of_evidence):
            return 1.0
        family, value = max(of_evidence, key=lambda one: one[0] in scales)
        uses = self._uses(family, self.design.codings[family].constant == value)
        middle = math.sqrt(math.prod(_declared(self._parameter(family), uses) or (1, 1)))
        return abs(value) / scales.get(family, middle)


def _declared(parameter: Parameter, is_correct: ArrayLike) -> Range | None:
    if np.size(is_correct) and np.all(is_correct):
        return parameter.if_correct or parameter.plausible
    if np.size(is_correct) and not np.any(is_correct):
        return parameter.if_wrong or parameter.plausible
    return parameter.plausible
