"""The diffusion decision model (Ratcliff, 1978), with or without variability in z and t0."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._numerics.compilation import column_of, inlined
from ..io.columns import DataError
from ..io.outcomes import is_wrong_then_right
from .design import Design
from .diffusion import variability, wiener
from .process import (
    NON_DECISION_TIME,
    Density,
    Parameter,
    Process,
    Survival,
    any_number,
    not_negative,
    proportion,
)

RANGES = ("sz", "st0")


class DDM(Process):
    """The diffusion model: boundary a, drift v with SD sv, relative start z, noise SD 1.

    The second response is the upper boundary. A positive drift runs towards it or, if `stimulus`
    is given, towards the correct response. With only right and wrong recorded, z is one half.

    sz and st0 are 0 unless they are freed, varied or fixed. A trial's start is then uniform about
    z, over the share sz of the widest range that fits, and its non-decision time from t0 to
    t0 + st0.
    """

    PARAMETERS = {
        "a": Parameter("Boundary separation", plausible=(0.6, 4)),
        "v": Parameter("Drift", "identity", any_number, plausible=(-4, 4), if_correct=(-0.5, 4.5)),
        "z": Parameter("Relative start point", "logit", proportion, plausible=(0.35, 0.65)),
        "sv": Parameter("SD of the drift", allows=not_negative, plausible=(0.2, 2.5)),
        "sz": Parameter(
            "Relative start-point range",
            "logit",
            allows=lambda share: 0 <= share <= 1,
            default=0.0,
            plausible=(0.05, 0.7),
        ),
        "st0": Parameter(
            "Range of non-decision time (s)",
            allows=not_negative,
            default=0.0,
            plausible=(0.03, 0.35),
        ),
        "t0": replace(NON_DECISION_TIME, plausible=(0.12, 0.7)),
    }

    @property
    def is_full(self) -> bool:
        return any(self.is_freed(family) or self.fixed.get(family) for family in RANGES)

    @property
    def families(self) -> list[str]:
        return [family for family in self.PARAMETERS if self.is_full or family not in RANGES]

    @property
    def kind(self) -> type[Process]:
        return _FullDDM if self.is_full else type(self)

    @classmethod
    def density(cls, by_trial: bool) -> Density:
        def diffusion(
            rt: np.ndarray,
            values: np.ndarray,
            column: int,
            response: int,
            correct: int,
            out: np.ndarray,
        ) -> None:
            boundary = wiener.prepare(values[0, :, column], response, correct)
            for i in range(len(rt)):
                if by_trial:
                    boundary = wiener.prepare(column_of(values[0], i), response, correct)
                out[i] = wiener.pdf(rt[i], boundary)

        return inlined(diffusion)

    @classmethod
    def joint_survival(cls) -> Survival:
        return wiener.survival

    def simulate_decisions(
        self, rng: np.random.Generator, values: dict[str, np.ndarray], correct: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        a, v, z, sv = (values[family][:, 0] for family in ("a", "v", "z", "sv"))
        delay = np.zeros(len(z))
        if self.is_full:
            z = z + values["sz"][:, 0] * np.minimum(z, 1 - z) * rng.uniform(-1, 1, len(z))
            delay = values["st0"][:, 0] * rng.random(len(z))
        times, responses = wiener.simulate(rng, a, np.where(correct == wiener.LOWER, -v, v), z, sv)
        return times + delay, responses

    def guess(self, decision_time: float) -> dict[str, float]:
        plain = {"a": np.log(2.5 * np.sqrt(decision_time)), "v": 0.0, "z": 0.0, "sv": -0.5}
        return plain | {"sz": -1.0, "st0": np.log(0.3 * decision_time)}

    def defaults(self, responses: list[Any]) -> dict[str, float]:
        middle = {"z": 0.5} if is_wrong_then_right(responses) else {}
        return super().defaults(responses) | middle

    def check(self, design: Design) -> None:
        responses = design.factors.responses
        if len(responses) != 2:
            raise DataError(
                f"The DDM has two responses, not {responses}. If one marks a missed trial, name it "
                "in `missed` when you read the trials. If not, use the LBA.",
                {"missed": "LABEL"},
                {"model": "LBA"},
            )
        if is_wrong_then_right(responses) and design.codings["z"].parameters:
            raise DataError(
                "Nobody can lean towards the correct response before seeing the stimulus. With "
                "only right and wrong recorded, z stays in the middle and cannot vary."
            )


class _FullDDM(DDM):
    """Compiled apart, so that a model without sz and st0 pays nothing for them."""

    @classmethod
    def density(cls, by_trial: bool) -> Density:
        def averaged(
            rt: np.ndarray,
            values: np.ndarray,
            column: int,
            response: int,
            correct: int,
            out: np.ndarray,
        ) -> None:
            if by_trial:
                for i in range(len(rt)):
                    own = slice(i, i + 1)
                    variability.density(rt[own], values[0, :, i], response, correct, out[own])
            else:
                variability.density(rt, values[0, :, column], response, correct, out)

        return inlined(averaged)

    @classmethod
    def joint_survival(cls) -> Survival:
        return variability.survival
