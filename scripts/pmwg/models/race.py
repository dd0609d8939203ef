"""A race of independent accumulators, one for each response. The first to arrive responds.

A model supplies one accumulator's pdf, survival function and simulator, and gets the rest here.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .._numerics.compilation import column_of, inlined
from .compiled.kernel import INSTANT, T0
from .design import Design
from .process import Density, Process, Survival


@inlined
def _probability(x: float) -> float:
    """From 0 to 1, and 0 for NaN."""
    return min(x, 1.0) if x > 0 else 0.0


def fixed_in_evidence_units(design: Design) -> list[tuple[str, float]]:
    """Each fixed value that could set a race's scale, with its family. A slope or a zero cannot."""
    return [
        (effect.family, value)
        for effect, value in design.fixed.items()
        if effect.is_level and effect.family != "t0" and value != 0
    ]


class Race(Process):
    """A subclass declares `PARAMETERS`, `guess` and these four functions of one accumulator.

    The first three are `inlined`, so that the loops over trials are vectorised.
    """

    IS_RACE = True

    prepare: ClassVar[Callable[..., Any]]  # (values, with t0 last): whatever the next two need
    pdf: ClassVar[Callable[..., float]]  # (t, prepared): the density of arriving at t
    survival: ClassVar[Callable[..., float]]  # (t, prepared): the chance of not having arrived
    arrival_times: ClassVar[Callable[..., np.ndarray]]  # (rng, **values but t0)

    @classmethod
    def density(cls, by_trial: bool) -> Density:
        prepare, pdf, survival = cls.prepare, cls.pdf, cls.survival

        def race(
            rt: np.ndarray,
            values: np.ndarray,
            column: int,
            response: int,
            correct: int,
            out: np.ndarray,
        ) -> None:
            """The winner arrives at the time of the response, and no other has arrived yet."""
            winner, t0 = prepare(values[response, :, column]), values[0, T0, column]
            for i in range(len(rt)):
                if by_trial:
                    winner, t0 = prepare(column_of(values[response], i)), values[0, T0, i]
                arrives = pdf(max(rt[i] - t0, INSTANT), winner)
                out[i] = arrives if (arrives > 0) & (rt[i] > t0) else 0.0
            for other in range(len(values)):
                if other != response:
                    loser = prepare(values[other, :, column])
                    for i in range(len(rt)):
                        if by_trial:
                            loser, t0 = prepare(column_of(values[other], i)), values[0, T0, i]
                        out[i] *= _probability(survival(max(rt[i] - t0, INSTANT), loser))

        return inlined(race)

    @classmethod
    def joint_survival(cls) -> Survival:
        prepare, survival = cls.prepare, cls.survival

        def none_has_arrived(
            time: float, values: np.ndarray, correct: int, out: np.ndarray
        ) -> None:
            for row in range(len(values)):
                for i in range(len(out)):
                    t = max(time - values[0, T0, i], INSTANT)
                    accumulator = prepare(column_of(values[row], i))
                    out[i] = _probability(survival(t, accumulator)) * (out[i] if row else 1.0)

        return inlined(none_has_arrived)

    def simulate_decisions(
        self, rng: np.random.Generator, values: dict[str, np.ndarray], correct: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        times = type(self).arrival_times(rng, **values)
        return times.min(axis=1), times.argmin(axis=1)

    def check(self, design: Design) -> None:
        """Evidence has no unit. If the parameter that sets its scale is freed, another must."""
        scales = list(self.defaults(design.factors.responses))
        if scales and not fixed_in_evidence_units(design):
            example = next(e.name for e in design.parameters if e.family == scales[0])
            raise ValueError(
                f"Nothing sets the {type(self).__name__}'s scale. "
                f"Fix one value: fixed={{'{example}': 1}}."
            )
