"""A race of independent accumulators, one for each response. The first to arrive responds.

A model supplies one accumulator's pdf, survival function and simulator, and gets the rest here.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .._numerics.compilation import inlined
from .design import Design
from .process import Density, Process

EARLIEST = 1e-12  # seconds of decision time; before it nothing has arrived


class Race(Process):
    """A subclass declares `PARAMETERS`, `guess` and these four functions of one accumulator.

    The first three are `inlined`, so that the loops over trials are vectorised.
    """

    IS_RACE = True

    prepare: ClassVar[Callable[..., Any]]  # (values but t0): whatever the next two need
    pdf: ClassVar[Callable[..., float]]  # (t, prepared): the density of arriving at t
    survival: ClassVar[Callable[..., float]]  # (t, prepared): the chance of not having arrived
    arrival_times: ClassVar[Callable[..., np.ndarray]]  # (rng, **values but t0)

    @classmethod
    def density(cls) -> Density:
        prepare, pdf, survival = cls.prepare, cls.pdf, cls.survival

        def race(
            rt: np.ndarray,
            t0: float,
            values: np.ndarray,
            response: int,
            correct: int,
            out: np.ndarray,
        ) -> None:
            """The winner arrives at the time of the response, and no other has arrived yet."""
            winner = prepare(values[response])
            for i in range(len(rt)):
                arrives = pdf(max(rt[i] - t0, EARLIEST), winner)
                out[i] = arrives if (arrives > 0) & (rt[i] > t0) else 0.0
            for other in range(len(values)):
                if other != response:
                    loser = prepare(values[other])
                    for i in range(len(rt)):
                        survives = survival(max(rt[i] - t0, EARLIEST), loser)
                        survives = min(survives, 1.0) if survives > 0 else 0.0
                        out[i] *= survives

        return inlined(race)

    def simulate_decisions(
        self, rng: np.random.Generator, values: dict[str, np.ndarray], correct: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        times = type(self).arrival_times(rng, **values)
        return times.min(axis=1), times.argmin(axis=1)

    def check(self, design: Design, constants: np.ndarray) -> None:
        """Evidence has no unit. If the parameter that sets its scale is freed, another must."""
        scales = [name for name, family in self.PARAMETERS.items() if family.default is not None]
        of_evidence = np.nan_to_num(constants[np.array(design.families) != "t0"])
        if scales and not of_evidence.any():
            example = design.names[design.families.index(scales[0])]
            raise ValueError(
                f"Nothing sets the {type(self).__name__}'s scale. "
                f"Fix one value: fixed={{'{example}': 1}}."
            )
