"""A prior that is stated in natural units, and is ready-made for each built-in model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from scipy.special import ndtri

from .models.design import Design
from .models.likelihood import Likelihood
from .models.links import from_natural
from .models.plausible import Plausible
from .models.process import Range
from .priors import GroupPrior, Prior

SDS_IN_RANGE = 2 * float(ndtri(0.975))
BETWEEN_SUBJECTS = 0.5  # the scale of the SD between people, over the SD between studies
DF = 4.0  # with the default 2, a few studies in a hundred have people who take minutes


@dataclass(frozen=True)
class RealisticPrior:
    """Each group median lies in a range that is usual for speeded choices, with probability 0.95.

    ranges: for a family or one of the group's means, a range of your own, in natural units, as in
        {"t0": (0.3, 0.9)}. A model of your own needs one for each of its families.
    """

    ranges: Mapping[str, Range] = field(default_factory=dict)

    def bind(self, likelihood: Likelihood) -> GroupPrior:
        return self.on_sampler_scale(likelihood).bind(likelihood)

    def on_sampler_scale(self, likelihood: Likelihood) -> Prior:
        design = likelihood.design
        levels = [effect for effect in design.means.named if effect.is_level]
        families = list(dict.fromkeys(likelihood.families))
        if unknown := set(self.ranges) - {*families, *(effect.name for effect in levels)}:
            raise ValueError(
                f"The prior has a range for {min(unknown, key=str)!r}, but the families are "
                f"{families} and the group's medians {[effect.name for effect in levels]}."
            )

        # A whole family's range sets the SDs of its slopes and of its subjects.
        usual = Plausible(likelihood)
        of_families = {f: self._normal(f, f, usual.of_family(f), design) for f in families}
        of_levels = {e.name: self._normal(e.name, e.family, usual.of(e), design) for e in levels}
        mean = {name: normal.mean for name, normal in of_levels.items()}
        for family in families:
            if family not in self.ranges and (advantage := usual.advantage(family)):
                correct = self._normal(family, family, usual.serving(family, [True]), design)
                mean[advantage.name] = correct.mean - mean[family]
        varying = likelihood.families[: design.varying]
        return Prior(
            mean=mean,
            sd={name: normal.sd for name, normal in (of_families | of_levels).items()},
            scale={family: BETWEEN_SUBJECTS * of_families[family].sd for family in varying},
            df=DF,
        )

    def _normal(self, name: str, family: str, usual: Range | None, design: Design) -> _Normal:
        """The normal, on the sampler's scale, whose central 95% is this name's range."""
        given = self.ranges.get(name, self.ranges.get(family, usual))
        try:
            low, high = (from_natural(float(x), design.codings[family].link) for x in given or ())
        except TypeError, ValueError:
            low = high = math.nan
        if not -math.inf < low < high < math.inf:
            raise ValueError(
                f"The prior needs a range for {name}: a low and a high value in natural units, "
                f"both of which its link allows. It has {given}."
            )
        return _Normal((low + high) / 2, (high - low) / SDS_IN_RANGE)


class _Normal(NamedTuple):
    mean: float
    sd: float
