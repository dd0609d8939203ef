"""A prior that is stated in natural units, and is ready-made for each built-in model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from .io.outcomes import accuracy_order
from .models.compiled.cells import CellLikelihood
from .models.design import Effect
from .models.likelihood import Likelihood
from .models.links import from_natural
from .models.process import Range
from .priors import GroupPrior, Prior

SDS_IN_RANGE = 2 * ndtri(0.975)
BETWEEN_SUBJECTS = 0.5  # the scale of the SD between people, over the SD between studies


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
        whole = [Effect(family, family, is_level=False) for family in families]
        ends = {effect.name: self._ends(effect, likelihood) for effect in (*whole, *levels)}
        sd = {name: (high - low) / SDS_IN_RANGE for name, (low, high) in ends.items()}
        return Prior(
            mean={effect.name: sum(ends[effect.name]) / 2 for effect in levels},
            sd=sd,
            scale={f: BETWEEN_SUBJECTS * sd[f] for f in likelihood.families[: design.varying]},
        )

    def _ends(self, effect: Effect, likelihood: Likelihood) -> Range:
        """Of a range on the sampler's scale."""
        given = self.ranges.get(effect.name, self.ranges.get(effect.family))
        given = _usual_range(effect, likelihood) if given is None else given
        link = likelihood.design.codings[effect.family].link
        try:
            low, high = (from_natural(float(end), link) for end in given or ())
        except TypeError, ValueError:
            low = high = np.nan
        if not -np.inf < low < high < np.inf:
            raise ValueError(
                f"The prior needs a range for {effect.name}: a low and a high value in natural "
                f"units, both of which its link allows. It has {given}."
            )
        return low, high


def _usual_range(effect: Effect, likelihood: Likelihood) -> Range | None:
    if not isinstance(likelihood, CellLikelihood):
        return None
    model, parameter = likelihood.model, likelihood.model.PARAMETERS[effect.family]
    usual = parameter.plausible
    if effect.is_level and len(serves := _serves_correct(effect, likelihood)):
        usual = (parameter.if_correct if serves.all() else None) or usual
        usual = (None if serves.any() else parameter.if_wrong) or usual
    if usual is None:
        return None
    low, high = usual
    if parameter.allows(-1) and model.links.get(effect.family) == "identity" != parameter.link:
        low = -high / 2  # that link is chosen to let it be negative
    unit = model.unit(effect.family, likelihood.design)
    return unit * low, unit * high


def _serves_correct(effect: Effect, likelihood: CellLikelihood) -> np.ndarray:
    """For each use of a coefficient, whether it is for the correct response; none if not known."""
    factors, coding = likelihood.design.factors, likelihood.design.codings[effect.family]
    if likelihood.model.stimulus:
        correct = factors.correct
    elif order := accuracy_order(factors.responses):
        correct = np.full(len(factors.correct), factors.responses.index(order[-1]))
    else:
        return np.zeros(0, bool)
    if not likelihood.model.IS_RACE:
        return np.array([likelihood.model.stimulus or order == factors.responses], bool)
    parameters = coding.between[..., coding.coefficients.index(effect)].any(axis=0)
    is_used = coding.matrix[:, parameters].any(axis=1)[coding.row[coding.condition]]
    is_correct = correct[:, None] == np.arange(len(factors.responses))
    return is_correct[np.broadcast_to(is_used, is_correct.shape)]
