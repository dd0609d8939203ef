"""A built-in process with a value for each trial, from which a reader can build a model."""

from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._numerics.compilation import compiled, named_apart
from .compiled.kernel import T0, with_t0_last
from .design.factors import NO_STIMULUS
from .observation import contaminate

if TYPE_CHECKING:
    from .process import Process

OPTIONS = ("responses", "fixed", "free", "contaminant")  # the rest belong to the reader's `Model`


@dataclass(frozen=True)
class ByTrial:
    """Each function takes the families as keywords, in natural units; a fixed one may be left out.

    A value is a number, or an array with one for each trial. In a race it may also be a tuple with
    one of those for each response. The responses are the model's `responses`, or else 1 and 2.
    Contaminants are mixed in as the model says, and nothing is floored.
    """

    model: Process

    def __post_init__(self) -> None:
        model, plain = self.model, type(self.model)()
        for name in (field.name for field in fields(model) if field.name not in OPTIONS):
            if getattr(model, name) != getattr(plain, name):
                raise ValueError(f"by_trial takes a model with only {OPTIONS}, and not {name}.")
        if unknown := set(model.fixed) - set(model.PARAMETERS):
            raise ValueError(f"fixed names '{min(unknown)}', which is none of {model.families}.")
        if len(self.responses) < 2 or (len(self.responses) > 2 and not model.IS_RACE):
            raise ValueError(f"The {type(model).__name__} cannot have {model.responses}.")

    def log_density(self, rt: ArrayLike, resp: ArrayLike, **values: Any) -> np.ndarray:
        """Each trial's log density; -inf if its values are impossible."""
        rt, share = np.array(rt, float, ndmin=1), self.model.contaminant
        is_given = np.reshape(resp, (-1, 1)) == self.responses
        if is_given.sum() != len(rt):
            raise ValueError(
                f"Each trial needs a time and one of the responses {self.responses.tolist()}. If "
                "yours are others, list them in the built-in model's `responses`."
            )
        density, _ = compiled_for(self.model.kind)
        process = density(rt, is_given, self._table(values, len(rt)), self._bounds)
        contaminants = share / len(self.responses) / (1 + rt) ** 2
        with np.errstate(divide="ignore"):
            return np.log(np.fmax((1 - share) * process + contaminants, 0))

    def survival(self, rt: ArrayLike, **values: Any) -> np.ndarray:
        """Each trial's chance of no response by its time; NaN if its values are impossible."""
        rt, share = np.array(rt, float, ndmin=1), self.model.contaminant
        table, process = self._table(values, len(rt)), np.empty(len(rt))
        is_possible = (table >= self._bounds[:, :1]) & (table <= self._bounds[:, 1:])
        table[:, T0] -= rt  # so that every trial's time falls at zero
        _, survival = compiled_for(self.model.kind)
        survival(table, process)
        process[~is_possible.all(axis=(0, 1))] = np.nan
        return (1 - share) * process + share / (1 + rt)

    def simulate(self, rng: np.random.Generator, **values: Any) -> tuple[np.ndarray, np.ndarray]:
        """Times and responses: one trial, unless a value has an entry for each of several."""
        parts = (x for value in values.values() for x in _by_response(value))
        table = self._table(values, max(map(np.size, parts), default=1))
        by_family = dict(zip(self._families, table.transpose(1, 2, 0), strict=True))
        self.model.refuse_impossible(by_family)
        t0 = by_family.pop("t0")[:, 0]
        correct = np.full(len(t0), NO_STIMULUS)
        time, response = self.model.simulate_decisions(rng, by_family, correct)
        rt = t0 + time
        contaminate(rng, rt, response, self.model.contaminant, len(self.responses))
        return rt, self.responses[response]

    @cached_property
    def responses(self) -> np.ndarray:
        return np.array((1, 2) if self.model.responses is None else self.model.responses)

    @cached_property
    def _families(self) -> list[str]:
        return with_t0_last(self.model.families)

    @cached_property
    def _bounds(self) -> np.ndarray:
        return np.array([self.model.PARAMETERS[family].bounds for family in self._families])

    @cached_property
    def _fixed(self) -> dict[str, float]:
        held = self.model.held(self.responses.tolist())
        return {family: held[family] for family in self._families if family in held}

    def _table(self, given: dict[str, Any], trials: int) -> np.ndarray:
        """The values by accumulator, family and trial."""
        values = self._fixed | given
        accumulators = len(self.responses) if self.model.IS_RACE else 1
        if values.keys() != set(self._families):
            raise ValueError(
                f"This {type(self.model).__name__} takes {self._families}, and has {list(values)}. "
                "It takes any other of its parameters only if that is in its `free`."
            )
        table = np.empty((accumulators, len(values), trials))
        for f, family in enumerate(self._families):
            parts = _by_response(values[family])
            try:
                if len(parts) == 1 or family == "t0":
                    (table[:, f],) = parts
                else:
                    for row, part in zip(table[:, f], parts, strict=True):
                        row[:] = part
            except ValueError:
                raise ValueError(
                    f"{family} must be a number, or have one for each of the {trials} trials. In a "
                    "race, all but t0 may be a tuple with either of those for each response."
                ) from None
        return table


def _by_response(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


@cache
def compiled_for(kind: type[Process]) -> tuple[Any, Any]:
    """A process's density and survival function, for calling from Python."""
    density, survival = kind.density(by_trial=True), kind.joint_survival()

    def densities(
        rt: np.ndarray, is_given: np.ndarray, values: np.ndarray, bounds: np.ndarray
    ) -> np.ndarray:
        """The trials of each response are put side by side. One with impossible values gets NaN."""
        out, found = np.empty(len(rt)), np.empty(len(rt))
        times, gathered = np.empty(len(rt)), np.ones(values.shape)
        for response in range(is_given.shape[1]):
            (own,) = is_given[:, response].nonzero()
            for j, i in enumerate(own):
                times[j], out[i] = rt[i], 0.0
            for row, f in np.ndindex(values.shape[:2]):
                for j, i in enumerate(own):
                    gathered[row, f, j] = values[row, f, i]
                    if not bounds[f, 0] <= values[row, f, i] <= bounds[f, 1]:
                        out[i] = np.nan
            if len(own):
                density(times[: len(own)], gathered, 0, response, NO_STIMULUS, found[: len(own)])
            for j, i in enumerate(own):
                out[i] += found[j]
        return out

    def survivals(values: np.ndarray, out: np.ndarray) -> None:
        survival(0.0, values, NO_STIMULUS, out)

    compiled_densities = compiled(named_apart(densities, kind), kind)
    compiled_survivals = compiled(named_apart(survivals, kind), kind)
    return compiled_densities, compiled_survivals
