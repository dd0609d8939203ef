"""The prior on the population, as a user gives it and as the sampler takes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import invwishart

from .models.design import Effect
from .models.likelihood import Likelihood

type ByName = float | Mapping[str, float]


class Weights(NamedTuple):
    """`Means.weights` by its entries: each adds `weight` times `coefficient` to `parameter`."""

    parameter: np.ndarray
    coefficient: np.ndarray
    weight: np.ndarray  # by entry and subject
    is_sole: np.ndarray  # by entry: whether it is its coefficient's only one
    parameters: int  # how many a subject has, the shared ones included
    shared: int  # how many of the coefficients, at the end, bear on a shared parameter
    lift: np.ndarray  # by coefficient and parameter: what raises every subject's mean by 1, if any

    @classmethod
    def of(cls, weights: np.ndarray, shared: int = 0) -> Weights:
        subjects, parameters, coefficients = weights.shape
        parameter, coefficient = np.ascontiguousarray(np.nonzero(weights.any(axis=0)))
        stacked = weights.reshape(-1, coefficients)
        ones = np.tile(np.eye(parameters), (subjects, 1))
        lift = np.linalg.lstsq(stacked, ones)[0]
        is_exact = np.allclose(stacked @ lift, ones)
        weight = weights[:, parameter, coefficient].T.copy()
        is_sole = np.bincount(coefficient)[coefficient] == 1
        lift = (lift * is_exact).copy()
        return cls(parameter, coefficient, weight, is_sole, parameters, shared, lift)


class GroupPrior(NamedTuple):
    """A `Prior` for one design."""

    mean: np.ndarray  # by coefficient
    sd: np.ndarray
    scale: np.ndarray  # by parameter that varies between subjects
    df: float
    weights: Weights

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The group's coefficients and its covariance."""
        d = len(self.scale)
        spread = np.sqrt(self.df) * self.scale * np.abs(rng.standard_normal(d))
        unscaled = invwishart.rvs(self.df + d - 1, np.eye(d), random_state=rng)
        return rng.normal(self.mean, self.sd), unscaled * np.outer(spread, spread)


@dataclass(frozen=True)
class Prior:
    """Group means are normal(mean, sd); group SDs are half-t with `df` and `scale`.

    All are on the sampler's scale. Give one number for every parameter, or a mapping from names
    (`b1`, or `b` for all thresholds) to numbers; a parameter left out keeps the default.
    Unless it is named, a formula's slope has mean 0, and its `sd` and `scale` are for one SD of
    its covariate.
    """

    mean: ByName = 0.0
    sd: ByName = 3.0
    scale: ByName = 1.0
    df: float = 2.0

    def bind(self, likelihood: Likelihood) -> GroupPrior:
        design, means = likelihood.design, likelihood.design.means
        mean, sd = (self._expand(field, means.coefficients) for field in ("mean", "sd"))
        scale = self._expand("scale", design.parameters[: design.varying])
        positive = np.r_[sd, scale, self.df]
        if not (np.isfinite(np.r_[mean, positive]).all() and (positive > 0).all()):
            raise ValueError("A prior's numbers must be finite, and sd, scale and df above zero.")
        return GroupPrior(mean, sd, scale, float(self.df), Weights.of(means.weights, means.shared))

    def _expand(self, field: str, effects: Sequence[Effect]) -> np.ndarray:
        given, default = getattr(self, field), getattr(Prior, field)
        names = [effect.name for effect in effects if effect.name]
        if not isinstance(given, Mapping):
            if np.shape(given) not in [(), (len(names),)]:
                raise ValueError(
                    f"The prior's {field} needs one number, or one for each of {names}."
                )
            default = default if np.shape(given) else given
            given = dict(zip(names, given, strict=True)) if np.shape(given) else {}
        if unknown := set(given) - set(names) - {effect.family for effect in effects}:
            raise ValueError(
                f"The prior's {field} names {min(unknown, key=str)!r}, which is no free parameter. "
                f"The parameters are {', '.join(names)}."
            )

        def value(effect: Effect) -> float:
            factor = effect.is_level if field == "mean" else effect.unit
            return given.get(effect.name, factor * given.get(effect.family, default))

        return np.array([value(effect) for effect in effects], float)
