"""The prior on the group distribution: normal means and Huang and Wand's (2013) covariance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import invwishart

from .likelihood import Likelihood

type ByName = float | Mapping[str, float]


class GroupPrior(NamedTuple):
    """A `Prior` with one entry a parameter.

    Given half-normal spreads with variances df * scale**2, the covariance is inverse Wishart with
    df + d - 1 degrees of freedom and the squared spreads on the diagonal of its scale matrix.
    """

    mean: np.ndarray
    sd: np.ndarray
    scale: np.ndarray
    df: float

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Group means, their covariance and its spreads."""
        d = len(self.mean)
        spread = np.sqrt(self.df) * self.scale * np.abs(rng.standard_normal(d))
        unscaled = invwishart.rvs(self.df + d - 1, np.eye(d), random_state=rng)
        return rng.normal(self.mean, self.sd), unscaled * np.outer(spread, spread), spread


@dataclass(frozen=True)
class Prior:
    """Group means are normal(mean, sd); group SDs are half-t with `df` and `scale`.

    All are on the sampler's scale. Give one number for every parameter, or a mapping from names
    (`b1`, or `b` for all thresholds) to numbers; a parameter left out keeps the default.
    """

    mean: ByName = 0.0
    sd: ByName = 3.0
    scale: ByName = 1.0
    df: float = 2.0

    def bind(self, likelihood: Likelihood) -> GroupPrior:
        mean, sd, scale = (self._expand(field, likelihood) for field in ("mean", "sd", "scale"))
        positive = np.r_[sd, scale, self.df]
        if not (np.isfinite(np.r_[mean, positive]).all() and (positive > 0).all()):
            raise ValueError("A prior's numbers must be finite, and sd, scale and df above zero.")
        return GroupPrior(mean, sd, scale, float(self.df))

    def _expand(self, field: str, likelihood: Likelihood) -> np.ndarray:
        given, names = getattr(self, field), likelihood.parameters
        if not isinstance(given, Mapping):
            if np.shape(given) not in [(), (len(names),)]:
                raise ValueError(
                    f"The prior's {field} needs one number, or one for each of {names}."
                )
            return np.full(len(names), given, float)
        if unknown := [name for name in given if name not in names + likelihood.families]:
            raise ValueError(
                f"The prior's {field} names {unknown[0]!r}, which is no free parameter. "
                f"The parameters are {', '.join(names)}."
            )
        default = getattr(Prior, field)
        pairs = zip(names, likelihood.families, strict=True)
        return np.array(
            [given.get(own, given.get(family, default)) for own, family in pairs], float
        )
